"""Drive many runs through the lanes of the kernel that steps circuits abreast."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from misspec._checks import Floats
from misspec.neuro.pyloric._circuit import CURRENTS, Circuit
from misspec.neuro.pyloric._equations import LANES, STATE, VARIANTS, aligned_zeros, packed_table
from misspec.neuro.pyloric.stepping import _abreast as kernel
from misspec.neuro.pyloric.stepping._integrate import DivergenceError, Integration
from misspec.neuro.pyloric.stepping._kernel import ERROR_SCALE
from misspec.neuro.pyloric.stepping._stages import LAYERS, ROWS, SCRATCH, START, WIDTH, WINDOW, Bank

Receiver: TypeAlias = Callable[[int, list[Floats]], bool]
"""Takes the position of a run and each cell's new spike times, and says whether the run should go on."""

# All lanes together cost about as much as two circuits alone.
_FEWEST_ABREAST = 3
_TIGHTEST_ABREAST = 1e-8  # beyond it, the limit on the rate of an open synapse would set the accuracy
# The explicit pair overstates its error more than the additive one, and an error in a synapse is wiped out by the spike
# that causes it. These weights give spike times of the same accuracy at the same tolerance.
_ERROR_SCALE = ERROR_SCALE[:ROWS] / 3 * np.array([0.02 if name.startswith("s_") else 1 for name in STATE])


def shape_of(circuit: Circuit) -> Hashable:
    """Circuits of one shape can be stepped abreast."""
    return len(circuit.cells), circuit.variant


def better_abreast(n_circuits: int, tolerance: float) -> bool:
    return n_circuits >= _FEWEST_ABREAST and tolerance >= _TIGHTEST_ABREAST


def run_singly(runs: Sequence[Integration], duration: float, receive: Receiver) -> dict[int, str]:
    """As `run_abreast`, one after another."""
    errors = {}
    for index, run in enumerate(runs):
        try:
            all(receive(index, spikes) for spikes in run.stretches(duration))
        except DivergenceError as error:
            errors[index] = str(error)
    return errors


def run_abreast(runs: Sequence[Integration], duration: float, receive: Receiver) -> dict[int, str]:
    """Take runs of one shape and one kind of noise to ``duration``. Returns the errors of those that diverged.

    A lane whose run has ended takes up the next one.
    """
    first = runs[0].next_leg(duration)
    links = [_links(run) for run in runs]
    order = {link: row for row, link in enumerate(sorted(set().union(*links)))}
    bank = _empty_bank(runs[0].circuit, list(order), first.drive.bump_weights.shape[1])
    clock, tally = aligned_zeros(kernel.CLOCK_ROWS, WIDTH), np.zeros((kernel.TALLY_ROWS, WIDTH), np.int64)
    waiting, seated, legs, errors = iter(range(len(runs))), [0] * WIDTH, [first] * WIDTH, {}

    def start_leg(k: int) -> None:
        run = runs[seated[k]]
        legs[k] = leg = run.next_leg(duration)
        clock[: kernel.STEP, k] = run.t, leg.stop, run.proposal, run.longest, run.tolerance
        tally[:, k] = kernel.FRESH, leg.switch, 0, 0, 0, False

    def seat_next(k: int) -> None:
        tally[kernel.STATUS, k] = kernel.IDLE
        if (index := next(waiting, None)) is not None:
            seated[k], run = index, runs[index]
            bank.work[..., k], bank.links[..., k] = 0, 0
            bank.work[START, ..., k], bank.conductances[..., k] = run.raw_state, run.wiring.conductances
            for link, sums in links[index].items():
                bank.links[order[link], :, k] = sums
            start_leg(k)

    for k in range(WIDTH):
        seat_next(k)
    while tally[kernel.STATUS].any():
        kernel.advance_abreast(bank, clock, tally, tuple(leg.drive for leg in legs), tuple(leg.output for leg in legs))
        for k in np.flatnonzero(tally[kernel.STATUS] == kernel.FINISHED).tolist():
            index, run = seated[k], runs[seated[k]]
            reached = clock.item(kernel.T, k), clock.item(kernel.PROPOSAL, k)
            counts = tally.item(kernel.N_STEPS, k), tally.item(kernel.N_SAMPLES, k)
            try:
                spikes = run.finish(legs[k], bank.work[START, ..., k], *reached, *counts)
            except DivergenceError as error:
                errors[index] = str(error)
            if index not in errors and receive(index, spikes) and run.t < duration:
                start_leg(k)
            else:
                seat_next(k)
    return errors


def _links(run: Integration) -> Mapping[tuple[int, int], tuple[float, float]]:
    """By receiving cell and row of the source, the sums of strength and of strength · reversal."""
    wiring, links = run.wiring, dict[tuple[int, int], tuple[float, float]]()
    posts = wiring.first_synapse.searchsorted(np.arange(len(wiring.sources)), side="right") - 1
    columns = (posts, wiring.sources, wiring.strengths, wiring.reversals)
    for post, source, strength, reversal in zip(*(column.tolist() for column in columns), strict=True):
        link = post, source // LANES * ROWS + source % LANES
        total, pull = links.get(link, (0.0, 0.0))
        links[link] = total + strength, pull + strength * reversal
    return links


def _empty_bank(circuit: Circuit, links: Sequence[tuple[int, int]], n_streams: int) -> Bank:
    n_cells, variant = len(circuit.cells), VARIANTS[circuit.variant]
    posts, sources = np.array(links, np.int64).reshape(-1, 2).T.copy()
    return Bank(
        aligned_zeros(LAYERS, n_cells, ROWS, WIDTH),
        aligned_zeros(n_cells, SCRATCH, WIDTH),
        aligned_zeros(n_cells, len(CURRENTS), WIDTH),
        aligned_zeros(len(links), 2, WIDTH),
        aligned_zeros(n_cells, WIDTH),
        aligned_zeros(n_streams, WINDOW, WIDTH),
        posts.searchsorted(np.arange(n_cells + 1)).astype(np.int64),
        sources,
        packed_table(variant),
        _ERROR_SCALE,
        variant.calcium_factor,
    )
