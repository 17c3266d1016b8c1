"""One step of eight circuits: each vector holds one variable of them all, and no lane depends on another.

The method is the explicit pair of Dormand and Prince, which needs far fewer evaluations during spikes than the
additive one of `_kernel`. Two limits keep it stable: no step is long beside the time constant of m_na, and no gate
relaxes faster than the step can follow. The second binds only where a gate already sits at its steady state, as an open
synapse does.

Single precision would double the lanes, but not serve: some cells pass slowly through a Hopf bifurcation, and their
next spike then moves with errors as small as 1e-11.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.integrate import RK45

from misspec._checks import Floats
from misspec.neuro._compiled import Kernel
from misspec.neuro.pyloric._equations import DECAYS, DEGREE, ROWS_PER_MV, STATE, VOLTAGE_LIMIT
from misspec.neuro.pyloric.stepping._kernel import NERNST, NOISE_REACH
from misspec.neuro.pyloric.stepping._lanes import access, doubled, if_at_most, logarithm, scaled_exp, transposed

WIDTH = 8
WINDOW = 2 * NOISE_REACH + 1
ROWS = len(STATE)
V, _CA, _M_NA, _M_CAT, _M_CAS, _M_A, _M_KCA, _M_KD, _M_H, _H_NA, _H_CAT, _H_CAS, _H_A, _S_FAST, _S_SLOW = range(ROWS)

# The weights are a last stage: the new state, whose slope starts the next step.
STAGES = RK45.n_stages
_COEFFICIENTS = np.vstack([np.pad(RK45.A, [(0, 0), (0, 1)]), RK45.B])
_NODES, _ERROR_WEIGHTS = _COEFFICIENTS.sum(axis=1), np.array(RK45.E)
# Step times rate. The method is stable up to 3.3.
_LONGEST, _FASTEST = 2.5, 2.8

# The layers of the work: the state, that of a stage, and the slopes of each stage.
START, STAGE, SLOPES, LAYERS = 0, 1, 2, STAGES + 3
# A cell's scratch rows: its place in the table, the rate of m_na, and for each lane three rows from the table.
_PLACE, _SODIUM_RATE, _FOUND, SCRATCH = 0, 1, 2, 2 + 3 * WIDTH

load, store, _filled = access(WIDTH, WIDTH)
# Several rows as one vector. LLVM splits widths that are powers of two without shuffling them.
_load_2, _store_2, _filled_2 = access(2 * WIDTH, WIDTH)
_load_4, _store_4, _filled_4 = access(4 * WIDTH, WIDTH)
_load_8, _store_8, _filled_8 = access(8 * WIDTH, WIDTH)
# Nothing here allocates, and counting references to the arrays would cost more than the arithmetic.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
# Wrappers for calls from Python or C would only lengthen the compilation.
_HELPER: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper: Callable[[Kernel], Kernel] = njit(**_HELPER)
_inlined: Callable[[Kernel], Kernel] = njit(forceinline=True, **_HELPER)


class Bank(NamedTuple):
    """Circuits with one number of cells and one variant. The arrays up to ``window`` end in an axis of lanes."""

    work: Floats  # (LAYERS, cells, ROWS)
    scratch: Floats  # (cells, SCRATCH)
    conductances: Floats  # (cells, 8), mS/cm²
    links: Floats  # (links, 2): the sums of strength and of strength · reversal over the synapses from one source
    levels: Floats  # (cells,), the injected current in µA/cm²
    window: Floats  # (streams, WINDOW): the weights of the noise's nearest bumps, times their heights in the middle
    first_link: NDArray[np.int64]  # (cells + 1,); links are sorted by the cell that receives them
    sources: NDArray[np.int64]  # (links,): the row of each one's s in the flattened state
    table: Floats
    error_scale: Floats
    calcium_factor: float


@_inlined
def attempt(bank: Bank, step: Any, proposal: Any, noise_offset: Any, noise_span: Any) -> tuple[Any, Any]:
    """Fill in the stages of a ``step``, which is at most the ``proposal``.

    The step starts at ``noise_offset`` from the middle of the window and covers ``noise_span``, both in bumps. Returns
    the square of its error over its length, which is NaN if it failed, and the longest that the next may be.
    """
    work, scratch, n_cells, fastest = bank.work, bank.scratch, len(bank.scratch), _FASTEST / proposal
    for stage in range(1, STAGES + 1):
        for cell in range(n_cells):
            _sum_slopes(work, scratch, stage, cell, step)
        for cell in range(n_cells):
            _look_up(bank.table, scratch, cell)
        noise = _filled(0.0)
        for cell in range(n_cells):
            if cell < len(bank.window):
                noise = _noise(bank.window, cell, noise_offset + _NODES[stage] * noise_span)
            _currents(bank, stage, cell, noise)
            _gates(work, scratch, stage, cell, fastest)

    # The worst cell sets the step, so that quiet cells do not dilute the error of one that spikes.
    n_rows, worst, broken, rate = n_cells * ROWS, _filled(0.0), _filled(0.0), _filled(0.0)
    for cell in range(n_cells):
        squares, own_rate = _filled(0.0), load(scratch, cell * SCRATCH + _SODIUM_RATE)
        for row in range(ROWS):
            total = _filled(0.0)
            for j in range(STAGES + 1):
                if _ERROR_WEIGHTS[j]:
                    total = total + _ERROR_WEIGHTS[j] * load(work, (SLOPES + j) * n_rows + cell * ROWS + row)
            total = total * bank.error_scale[row]
            squares = squares + total * total
        broken = broken + 0 * squares
        worst, rate = if_at_most(squares, worst, worst, squares), if_at_most(own_rate, rate, rate, own_rate)
    return worst + broken, _LONGEST / rate


@_inlined
def accept(work: Floats, error: Any) -> None:
    """Move on the lanes whose ``error`` is at most 1. Their last slopes become the first of the next step."""
    n_rows = work.shape[1] * ROWS
    for row in range(n_rows):
        first, last = SLOPES * n_rows + row, (SLOPES + STAGES) * n_rows + row
        store(work, row, if_at_most(error, 1.0, load(work, STAGE * n_rows + row), load(work, row)))
        store(work, first, if_at_most(error, 1.0, load(work, last), load(work, first)))


@_inlined
def _sum_slopes(work: Floats, scratch: Floats, stage: int, cell: int, step: Any) -> None:
    """Find one cell's state at this stage, and its place in the table."""
    n_rows, own = work.shape[1] * ROWS, cell * ROWS
    eight, four, two, one = _filled_8(0.0), _filled_4(0.0), _filled_2(0.0), _filled(0.0)
    for j in range(stage):
        row, weight = (SLOPES + j) * n_rows + own, _COEFFICIENTS[stage, j]
        one, two = one + weight * load(work, row), two + weight * _load_2(work, row + 1)
        four, eight = four + weight * _load_4(work, row + 3), eight + weight * _load_8(work, row + 7)
    at = STAGE * n_rows + own
    _store_2(work, at + 1, _load_2(work, own + 1) + doubled(step) * two)
    _store_4(work, at + 3, _load_4(work, own + 3) + doubled(doubled(step)) * four)
    _store_8(work, at + 7, _load_8(work, own + 7) + doubled(doubled(doubled(step))) * eight)
    v = load(work, own + V) + step * one
    # Out of range, NaN spreads to the step's error, which rejects it.
    store(work, at + V, if_at_most(v * v, VOLTAGE_LIMIT**2, v, math.nan))
    store(scratch, cell * SCRATCH + _PLACE, if_at_most(v * v, VOLTAGE_LIMIT**2, (v + VOLTAGE_LIMIT) * ROWS_PER_MV, 0.0))


@_inlined
def _look_up(table: Floats, scratch: Floats, cell: int) -> None:
    """Each lane has its own row of the table, so here a vector holds several functions for one lane."""
    for k in range(WIDTH):
        place = scratch[cell, _PLACE, k]
        within, first = place - int(place), int(place) * 3 * (DEGREE + 1)
        most, rest = _load_2(table, first), load(table, first + 2)
        for row in range(3, 3 * (DEGREE + 1), 3):
            most, rest = most * within + _load_2(table, first + row), rest * within + load(table, first + row + 2)
        _store_2(scratch, cell * SCRATCH + _FOUND + 3 * k, most)
        store(scratch, cell * SCRATCH + _FOUND + 3 * k + 2, rest)


@_inlined
def _functions(scratch: Floats, at: int) -> Any:
    """The steady states and rates of four gates, each with the values of all lanes."""
    first = (load(scratch, at), load(scratch, at + 3), load(scratch, at + 6), load(scratch, at + 9))
    second = (load(scratch, at + 12), load(scratch, at + 15), load(scratch, at + 18), load(scratch, at + 21))
    return transposed(first + second)


@_inlined
def _gates(work: Floats, scratch: Floats, stage: int, cell: int, fastest: Any) -> None:
    """Find the slopes of one cell's gates. Those that are never faster than m_na need no limit."""
    n_rows, found = work.shape[1] * ROWS, cell * SCRATCH + _FOUND
    at, to = STAGE * n_rows + cell * ROWS, (SLOPES + stage) * n_rows + cell * ROWS
    calcium, rows = load(work, at + _CA), (work, at, to)
    t = _functions(scratch, found)
    store(scratch, cell * SCRATCH + _SODIUM_RATE, t[1])
    _relax(rows, _M_NA, t[0], t[1])
    _relax(rows, _M_CAT, t[2], t[3])
    _relax(rows, _M_CAS, t[4], t[5])
    _relax(rows, _M_A, t[6], t[7])
    t = _functions(scratch, found + 1)
    _relax(rows, _M_KCA, t[0] * (calcium / (calcium + 3)), t[1])
    _relax(rows, _M_KD, t[2], t[3])
    _relax(rows, _M_H, t[4], if_at_most(t[5], fastest, t[5], fastest))
    _relax(rows, _H_NA, t[6], if_at_most(t[7], fastest, t[7], fastest))
    t = _functions(scratch, found + 2)
    _relax(rows, _H_CAT, t[0], t[1])
    _relax(rows, _H_CAS, t[2], t[3])
    _relax(rows, _H_A, t[4], t[5])
    slower = t[7] * (DECAYS[0] / DECAYS[1])
    _relax(rows, _S_FAST, t[6], if_at_most(t[7], fastest, t[7], fastest))
    _relax(rows, _S_SLOW, t[6], if_at_most(slower, fastest, slower, fastest))


@_inlined
def _relax(rows: tuple[Floats, int, int], gate: int, steady: Any, rate: Any) -> None:
    work, at, to = rows
    store(work, to + gate, (steady - load(work, at + gate)) * rate)


@_inlined
def _open(work: Floats, at: int, m: int, other: int) -> Any:
    """m³ times another gate."""
    gate = load(work, at + m)
    return gate * gate * (gate * load(work, at + other))


@_inlined
def _currents(bank: Bank, stage: int, cell: int, noise: Any) -> None:
    """Find the slopes of one cell's V and Ca."""
    work, g, n_rows, first = bank.work, bank.conductances, len(bank.scratch) * ROWS, cell * 8
    at, to = STAGE * n_rows + cell * ROWS, (SLOPES + stage) * n_rows + cell * ROWS
    v, calcium = load(work, at + V), load(work, at + _CA)
    inward = load(bank.levels, cell) + noise + load(g, first + 7) * (-50 - v)
    for link in range(bank.first_link[cell], bank.first_link[cell + 1]):
        pull = load(bank.links, 2 * link + 1) - load(bank.links, 2 * link) * v
        inward = inward + load(work, STAGE * n_rows + bank.sources[link]) * pull
    inward = inward + load(g, first + 6) * load(work, at + _M_H) * (-20 - v)
    g_na = load(g, first) * _open(work, at, _M_NA, _H_NA)
    g_ca = load(g, first + 1) * _open(work, at, _M_CAT, _H_CAT) + load(g, first + 2) * _open(work, at, _M_CAS, _H_CAS)
    g_k = load(g, first + 3) * _open(work, at, _M_A, _H_A) + load(g, first + 4) * _open(work, at, _M_KCA, _M_KCA)
    g_k = g_k + load(g, first + 5) * _open(work, at, _M_KD, _M_KD)
    calcium_current = g_ca * (NERNST * math.log(3000) - v - NERNST * logarithm(calcium))
    store(work, to + V, inward + g_na * (50 - v) + g_k * (-80 - v) + calcium_current)
    store(work, to + _CA, (bank.calcium_factor * calcium_current + 0.05 - calcium) * (1 / 200))


@_inlined
def _noise(window: Floats, stream: int, offset: Any) -> Any:
    """As `smooth_noise`, at an ``offset`` from the middle of the window."""
    ratio, total = scaled_exp(offset, 0.5), _filled(0.0)
    for k in range(WINDOW - 1, -1, -1):
        total = total * ratio + load(window, stream * WINDOW + k)
    return total * scaled_exp(offset * (offset + 2 * NOISE_REACH), -0.25)
