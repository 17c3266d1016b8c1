"""The compiled integrator: adaptive steps of fifth order, explicit in V and Ca and implicit in the gates.

The gates hold the stiffness, but each is linear in itself once V and Ca are known, so an implicit stage costs one
division. numba renews its cache only when this file changes: delete the cache after editing a module that it imports.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.neuro._compiled import cached_njit
from misspec.neuro.pyloric._equations import DEGREE, LANES, ROWS_PER_MV, STATE, VOLTAGE_LIMIT
from misspec.neuro.pyloric.stepping._lanes import access, lane, with_lane
from misspec.neuro.pyloric.stepping._tableau import DIAGONAL, ERROR_WEIGHTS, EXPLICIT, IMPLICIT, NODES, ORDER, STAGES

SPIKE_THRESHOLD = -10.0
NOISE_REACH = 10  # bumps on either side of a time; the next one weighs less than 2e-11
WORK_ROWS = STAGES + 4
NERNST = 12.2  # RT/2F in mV
SMALLEST_STEP = 1e-9
_ATTEMPTS_PER_CALL = 200_000  # a fraction of a second, after which Python can answer Ctrl-C

_V, _CA, _M_NA, _M_CAT, _M_CAS, _M_A, _M_KCA, _M_KD, _M_H, _H_NA, _H_CAT, _H_CAS, _H_A = range(len(STATE) - 2)
_COEFFICIENTS = np.stack([EXPLICIT] * 2 + [IMPLICIT] * (LANES - 2), axis=-1)
BUMP = np.exp(-(np.arange(-NOISE_REACH, NOISE_REACH + 1) ** 2) / 4)

# The tolerance is in units of 100 mV, of 10 µM, and of a gate's full range.
ERROR_SCALE = np.array([0.01, 0.1] + [1.0] * (LANES - 2))

load, store, filled = access(LANES, LANES)


class Wiring(NamedTuple):
    conductances: Floats  # (cells, 8), mS/cm²
    first_synapse: NDArray[np.uint64]  # (cells + 1,); synapses are sorted by the cell that receives them
    sources: NDArray[np.uint64]  # (synapses,): where each one's s stands in the flattened state
    strengths: Floats  # mS/cm²
    reversals: Floats  # mV
    calcium_factor: float


class Drive(NamedTuple):
    switches: Floats  # ms; levels[i] holds until switches[i], and the last is infinite
    levels: Floats  # (switches, cells), µA/cm²
    bump_weights: Floats  # (bumps, streams), µA/cm², with no stream, one for all cells or one for each
    bump_start: float  # ms
    bump_spacing: float  # ms


class Output(NamedTuple):
    times: Floats
    voltage: Floats  # (cells, times)
    spikes: Floats  # (cells, capacity)
    n_spikes: NDArray[np.int64]


# Left as a call, it rounds in one way in the process that compiles and in another in those that load the cache.
@njit(error_model="numpy", fastmath={"contract"}, forceinline=True)
def smooth_noise(weights: Floats, stream: int, position: float) -> float:
    """Σ_k weights[k, stream] exp(-(position - k)²/4), as a polynomial in exp(offset/2): two exponentials in all."""
    nearest = int(position + 0.5)
    offset = position - nearest
    ratio, total = math.exp(offset / 2), 0.0
    for k in range(2 * NOISE_REACH, -1, -1):
        total = total * ratio + BUMP[k] * weights[nearest - NOISE_REACH + k, stream]
    return total * math.exp(-offset * (offset / 4 + NOISE_REACH / 2))


@cached_njit()
def sample_noise(weights: Floats, positions: Floats, out: Floats) -> None:
    for i in range(len(positions)):
        out[i] = smooth_noise(weights, 0, positions[i])


@njit(error_model="numpy")
def hermite(x: float, start: float, end: float, start_slope: float, end_slope: float) -> float:
    rise = end - start
    return start + x * (rise + (1 - x) * ((1 - x) * (start_slope - rise) - x * (end_slope - rise)))


@njit(error_model="numpy")
def crossing(start: float, end: float, start_slope: float, end_slope: float) -> float:
    x, width = 0.5, 0.25
    for _ in range(30):
        x += width if hermite(x, start, end, start_slope, end_slope) < SPIKE_THRESHOLD else -width
        width /= 2
    return x


@cached_njit(nogil=True, error_model="numpy", fastmath={"contract"})
def advance(
    work: Floats,
    wiring: Wiring,
    drive: Drive,
    table: Floats,
    output: Output,
    t: float,
    stop: float,
    proposal: float,
    longest: float,
    tolerance: float,
    switch: int,
) -> tuple[float, float, int, int]:
    """Integrate from ``t`` toward ``stop``, with ``switch`` the row of the current's levels that holds at ``t``.

    ``work`` is (WORK_ROWS, cells, LANES): the state, which is updated, and then scratch space that starts as zeros.
    Returns the time reached, the next step to propose (0 if no step succeeds), and the numbers of steps and samples.
    It returns early when a cell's spikes fill their buffer, or after many attempts.
    """
    g, first_synapse, sources, strengths, reversals, calcium_factor = wiring
    switches, levels, bump_weights, bump_start, bump_spacing = drive
    times, voltage, spikes, n_spikes = output
    state, x, anchors, slopes = work[0], work[1], work[2], work[3:]
    flat = x.reshape(-1)
    n_cells, n_streams = len(g), bump_weights.shape[1]
    one = filled(1.0)
    n_steps = n_samples = 0
    # A first step of length zero fills in the slope at the start.
    step, end, rejected, full = 0.0, t, False, False

    for _ in range(_ATTEMPTS_PER_CALL):
        in_range = True
        for stage in range(1, STAGES + 1):
            implicit_step = filled(step * DIAGONAL[stage])
            for c in range(n_cells):
                total = filled(0.0)
                for j in range(stage):
                    total = total + load(_COEFFICIENTS, stage * STAGES + j) * load(slopes, j * n_cells + c)
                known = load(state, c) + filled(step) * total
                v, calcium = lane(known, _V), lane(known, _CA)
                if not abs(v) <= VOLTAGE_LIMIT:
                    in_range, v = False, 0.0
                place = (v + VOLTAGE_LIMIT) * ROWS_PER_MV
                row = int(place)
                within, first = filled(place - row), row * 2 * (DEGREE + 1)
                steady, rate = load(table, first), load(table, first + 1)
                for k in range(1, DEGREE + 1):
                    steady = steady * within + load(table, first + 2 * k)
                    rate = rate * within + load(table, first + 2 * k + 1)
                steady = steady * with_lane(one, calcium / (calcium + 3), _M_KCA)
                slope = (steady - known) * (rate / (one + implicit_step * rate))
                store(slopes, stage * n_cells + c, slope)
                store(x, c, known + implicit_step * slope)

            noise = 0.0
            for c in range(n_cells):
                if c < n_streams:
                    noise = smooth_noise(bump_weights, c, (t + NODES[stage] * step - bump_start) / bump_spacing)
                v, calcium = x[c, _V], x[c, _CA]
                # Near a value whose logarithm is known, the series of atanh gives Nernst's potential to 1e-11 mV.
                u = (calcium - anchors[c, 0]) / (calcium + anchors[c, 0])
                if not abs(u) < 0.02:
                    u, anchors[c, 0], anchors[c, 1] = 0.0, calcium, NERNST * math.log(3000 / calcium)
                calcium_reversal = anchors[c, 1] - 2 * NERNST * u * (1 + u * u * (1 / 3 + u * u * 0.2))
                g_na = g[c, 0] * x[c, _H_NA] * x[c, _M_NA] ** 3
                g_ca = g[c, 1] * x[c, _H_CAT] * x[c, _M_CAT] ** 3 + g[c, 2] * x[c, _H_CAS] * x[c, _M_CAS] ** 3
                g_k = g[c, 3] * x[c, _H_A] * x[c, _M_A] ** 3 + g[c, 4] * x[c, _M_KCA] ** 4 + g[c, 5] * x[c, _M_KD] ** 4
                inward = levels[switch, c] + noise + g[c, 7] * (-50 - v) + g[c, 6] * x[c, _M_H] * (-20 - v)
                for s in range(first_synapse[c], first_synapse[c + 1]):
                    inward += strengths[s] * flat[sources[s]] * (reversals[s] - v)
                calcium_current = g_ca * (calcium_reversal - v)
                inward += g_na * (50 - v) + g_k * (-80 - v) + calcium_current
                calcium_slope = (calcium_factor * calcium_current + 0.05 - calcium) * (1 / 200)
                row = stage * n_cells + c
                store(slopes, row, with_lane(with_lane(load(slopes, row), inward, _V), calcium_slope, _CA))

        # The worst cell sets the step, so that quiet cells do not dilute the error of one that spikes.
        error = 1e-30
        for c in range(n_cells):
            total = filled(0.0)
            for j in range(STAGES):
                total = total + filled(ERROR_WEIGHTS[j]) * load(slopes, j * n_cells + c)
            total = total * load(ERROR_SCALE, 0)
            squares = 0.0
            for k in range(LANES):
                squares += lane(total * total, k)
            in_range &= math.isfinite(squares + slopes[STAGES, c, _V])
            error = max(error, squares)
        error = math.sqrt(error) * step / tolerance if in_range else math.inf

        if error <= 1:
            for c in range(n_cells):
                ends = (state[c, _V], x[c, _V], step * slopes[0, c, _V], step * slopes[STAGES, c, _V])
                if ends[0] < SPIKE_THRESHOLD <= ends[1]:
                    spikes[c, n_spikes[c]] = t + step * crossing(*ends)
                    n_spikes[c] += 1
                    full |= n_spikes[c] == spikes.shape[1]
                sample = n_samples
                while sample < len(times) and times[sample] <= end:
                    voltage[c, sample] = hermite((times[sample] - t) / step if step else 0.0, *ends)
                    sample += 1
                store(state, c, load(x, c))
                store(slopes, c, load(slopes, STAGES * n_cells + c))
            n_samples = sample
            n_steps += step > 0
            t = end
            if t == switches[switch]:
                switch += 1
                for c in range(n_cells):
                    slopes[0, c, _V] += levels[switch, c] - levels[switch - 1, c]

        # A step that was cut short to land on a given time says little about the next.
        if error > 1 or step == proposal:
            growth = min(max(0.85 * error ** (-1 / ORDER), 0.2), 1.0 if rejected else 3.0)
            proposal = min(step * growth, longest)
        rejected = error > 1
        if proposal < SMALLEST_STEP:
            return t, 0.0, n_steps, n_samples
        if t == stop or full:
            break
        landing = min(stop, switches[switch])
        step, end = (proposal, t + proposal) if t + proposal < landing else (landing - t, landing)
    return t, proposal, n_steps, n_samples
