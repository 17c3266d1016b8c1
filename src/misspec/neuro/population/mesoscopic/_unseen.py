"""The likelihood of a recording that sees only some of the neurons.

Each population is split into a seen and an unseen part, which share their parameters and their input. The recursion
takes the recorded counts for the seen part, and its own expectation for the unseen one. What the unseen neurons really
fired differs from that, and reaches every neuron through the synapses. This shared noise correlates the seen counts,
and a fit that ignored it would take it for excitation. So a Kalman filter follows the deviation of the true state from
the recursion's, linearised in each bin, and scales each part's hazard by its expected effect.

For each unseen part, the deviation holds the surplus spikes of the last few bins (as many as the delay), their trace in
the synapses, and their traces in that part's own reset and adaptation. For each population it holds the potential.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import exp1

from misspec._checks import Floats
from misspec.neuro._compiled import cached_njit
from misspec.neuro.population._exp import capped_exp
from misspec.neuro.population._network import KINDS, PAIRWISE, Network
from misspec.neuro.population.mesoscopic import _recursion as recursion
from misspec.neuro.population.mesoscopic._recursion import Coefficients, Cohorts, Dynamics, advance

# The variance of a log hazard at which its effect levels off, as that on a real rate must. It keeps the filter finite
# where the linearised network is unstable.
_LARGEST_VARIANCE = 2.0
# Recovery from the reset is neither sudden nor exponential. So many exponential stages in a row match its spread.
_STAGES = 3


class SeenAndUnseen(NamedTuple):
    """The model with a population for each part, the ``n_seen`` seen ones first. ``of`` is each one's population."""

    dynamics: Dynamics
    of: NDArray[np.int64]
    n_seen: int


class Deviation(NamedTuple):
    """How the deviation moves in one bin, as the entries of a sparse matrix, and what it does to the hazards."""

    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    entries: Floats
    effect: Floats  # (part, state): on the log hazard
    # By unseen part:
    newest: NDArray[np.int64]  # where the last bin's surplus is held, whose row is `effect` times the count's slope
    recovering: NDArray[np.int64]  # the first of the stages of recovery
    dead_bins: Floats  # how long they last together


def split(dynamics: Dynamics, seen: NDArray[np.int64]) -> SeenAndUnseen:
    network = dynamics.network
    sizes = np.r_[seen, np.array(list(network.sizes.values())) - seen]
    of = np.flatnonzero(sizes) % len(seen)
    values = {kind: getattr(network, kind)[np.ix_(of, of) if kind in PAIRWISE else of] for kind in KINDS}
    parts = Network({str(part): int(size) for part, size in enumerate(sizes[sizes > 0])}, **values)
    history = tuple(dynamics.history[population] for population in of)
    return SeenAndUnseen(dynamics._replace(network=parts, history=history), of, int(np.count_nonzero(seen)))


def filtered_probability(parts: SeenAndUnseen, current: Floats, seen_counts: NDArray[Any]) -> Floats:
    """The chance that a neuron fires, (bin, part), given the input and the earlier counts that were seen."""
    fixed, state = recursion.coefficients(parts.dynamics), recursion.initial_state(parts.dynamics)
    deviation = _linearised(parts, fixed)
    current, (counts, expected) = np.ascontiguousarray(current[:, parts.of]), np.zeros((2, len(current), len(parts.of)))
    counts[:, : parts.n_seen] = seen_counts[:, parts.of[: parts.n_seen]]
    sources = np.where(np.arange(len(parts.of)) < parts.n_seen, recursion.OBSERVED, recursion.EXPECTED)
    n_states = deviation.effect.shape[1]
    belief = np.zeros(n_states), np.zeros((n_states, n_states)), np.zeros(len(deviation.newest))
    for first, stop in recursion.stretches(len(counts)):
        _filter(fixed, state, deviation, *belief, current, counts, expected, first, stop, sources, recursion.NO_DRAWS)
    return np.asarray(expected / fixed.size)


def _linearised(parts: SeenAndUnseen, fixed: Coefficients) -> Deviation:
    network, dt, place = parts.dynamics.network, fixed.dt, itertools.count()
    unseen = range(parts.n_seen, len(parts.of))
    potential = {population: next(place) for population in np.unique(parts.of).tolist()}
    queue = {part: [next(place) for _ in range(fixed.delay[part])] for part in unseen}
    synapse = {part: next(place) for part in unseen}
    stages = {part: [next(place) for _ in range(_STAGES)] for part in unseen}
    # A spike lowers its own neuron's hazard by the share 1 - exp(-depth · exp(-t / tau)). For the reset that stands
    # here as a dead time of the same area, and for adaptation as an exponential of the same area and height.
    depth = np.maximum(network.u_rest - network.u_r, 0) / network.delta_u
    dead_bins = np.maximum(fixed.refractory + network.tau_m * _area(depth) / dt, _STAGES)
    depths = np.maximum(network.j_theta / network.tau_theta / network.delta_u[:, None], 1e-12)
    heights = -np.expm1(-depths)
    decays = np.exp(-dt * heights / (network.tau_theta * _area(depths)))
    traces = {part: {kind: next(place) for kind in np.flatnonzero(network.j_theta[part])} for part in unseen}

    n_states = next(place)
    step, effect = np.zeros((n_states, n_states)), np.zeros((len(parts.of), n_states))
    for part, population in enumerate(parts.of):
        row = potential[population]
        step[row, row] = fixed.leak[part]
        for sender in unseen:
            step[row, queue[sender][-1]] = fixed.rate_gain[part, sender] / (fixed.size[sender] * dt)
            step[row, synapse[sender]] = fixed.filtered_gain[part, sender] / (fixed.size[sender] * dt)
        # The hazard of a bin is the mean of those at its two ends.
        effect[part] = (step[row] + np.eye(n_states)[row]) * fixed.sharpness[part] / 2
    for part in unseen:
        step[queue[part][1:], queue[part][:-1]] = 1
        step[synapse[part], [synapse[part], queue[part][-1]]] = (decay := fixed.synaptic_decay[part]), 1 - decay
        for kind, trace in traces[part].items():
            step[trace, [trace, queue[part][0]]] = decays[part, kind], 1
            effect[part] -= step[trace] * heights[part, kind] / fixed.size[part]
        chain, leaving = stages[part], _STAGES / dead_bins[part]
        step[chain, chain], step[chain[1:], chain[:-1]] = 1 - leaving, leaving
        step[chain[:2], queue[part][0]] = 1 - leaving, leaving
        effect[part, [queue[part][0], *chain]] -= 1 / fixed.size[part]
        step[queue[part][0]] = effect[part]
    rows, columns = (np.ascontiguousarray(index) for index in np.nonzero(step))
    newest, recovering = (np.array([places[part][0] for part in unseen]) for places in (queue, stages))
    return Deviation(rows, columns, step[rows, columns], effect, newest, recovering, dead_bins[parts.n_seen :])


def _area(depth: Floats) -> Floats:
    """The integral of 1 - exp(-depth · exp(-t)) over t from 0 on."""
    large = np.maximum(depth, 1e-3)
    return np.where(depth < 1e-3, depth - depth**2 / 4, exp1(large) + np.log(large) + np.euler_gamma)


@cached_njit(nogil=True, fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")
def _filter(
    fixed: Coefficients,
    state: Cohorts,
    deviation: Deviation,
    mean: Floats,
    covariance: Floats,
    dead: Floats,
    current: Floats,
    counts: Floats,
    expected: Floats,
    first: int,
    stop: int,
    sources: NDArray[np.int64],
    rng: np.random.Generator,
) -> None:
    """Step through bins ``first`` to ``stop``. ``dead`` is the share of each unseen part that is still recovering."""
    rows, columns, entries, effect, newest, recovering, dead_bins = deviation
    n_parts, n = effect.shape
    n_seen, size, boost = n_parts - len(newest), fixed.size, state.boost
    shift, response, slope = np.zeros(n_parts), np.zeros(n_parts), np.zeros(n_parts)
    link, moved, half, owner = np.zeros(n), np.zeros(n), np.zeros((n, n)), np.full(n, -1)
    for part in range(n_seen, n_parts):
        owner[newest[part - n_seen]] = part
    for k in range(first, stop):
        for part in range(n_parts):
            shift[part], variance = _projected(effect, part, mean, covariance, link)
            response[part] = 1 / np.sqrt(np.sqrt(1 + (variance / _LARGEST_VARIANCE) ** 2))
            boost[part] = capped_exp(shift[part] + response[part] ** 2 * variance / 2)
        advance(fixed, state, current, counts, expected, k, k + 1, sources, rng)

        for part in range(n_parts):
            slope[part] = response[part] * expected[k, part] * (1 - expected[k, part] / size[part])

        for part in range(n_seen):
            now, variance = _projected(effect, part, mean, covariance, link)
            gain = response[part] / (1 + slope[part] * response[part] * variance)
            surprise = counts[k, part] - expected[k, part] - slope[part] * (now - shift[part])
            for i in range(n):
                mean[i] += gain * link[i] * surprise
                learnt = gain * slope[part] * link[i]
                for j in range(n):
                    covariance[i, j] -= learnt * link[j]

        for entry in range(len(rows)):
            sender = owner[rows[entry]]
            if sender >= 0:
                entries[entry] = slope[sender] * effect[sender, columns[entry]]
        _move(rows, columns, entries, mean, covariance, moved, half)
        for part in range(n_seen, n_parts):
            own = part - n_seen
            slot = newest[own]
            # The recursion's count already holds what was expected before this bin was seen.
            mean[slot] -= slope[part] * shift[part]
            covariance[slot, slot] += slope[part] / response[part]
            # A surplus spike takes one neuron from those that are ready to fire.
            dead[own] += expected[k, part] / size[part] - dead[own] / dead_bins[own]
            for stage in range(_STAGES):
                effect[part, recovering[own] + stage] = -1 / (size[part] * max(1 - dead[own], 0.2))


@cached_njit(inline="always")
def _move(
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    entries: Floats,
    mean: Floats,
    covariance: Floats,
    moved: Floats,
    half: Floats,
) -> None:
    """Turn m and P into F m and F P Fᵀ, for the sparse matrix F. ``moved`` and ``half`` are room to work in."""
    n = len(mean)
    for i in range(n):
        moved[i] = 0
        for j in range(n):
            half[i, j] = 0
    for entry in range(len(rows)):
        row, column, factor = np.uint64(rows[entry]), np.uint64(columns[entry]), entries[entry]
        moved[row] += factor * mean[column]
        for j in range(n):
            half[j, row] += factor * covariance[column, j]
    for i in range(n):
        mean[i] = moved[i]
        for j in range(n):
            covariance[i, j] = 0
    for entry in range(len(rows)):
        row, column, factor = np.uint64(rows[entry]), np.uint64(columns[entry]), entries[entry]
        for j in range(n):
            covariance[row, j] += factor * half[column, j]
    # No observation corrects an asymmetry from round-off, which would grow wherever the network is unstable.
    for i in range(n):
        for j in range(i):
            covariance[j, i] = covariance[i, j]


@cached_njit(inline="always")
def _projected(effect: Floats, part: int, mean: Floats, covariance: Floats, link: Floats) -> tuple[float, float]:
    """The mean and variance of one part's log hazard. ``link`` is filled with its covariance with the state."""
    n, shift, variance = len(mean), 0.0, 0.0
    for j in range(n):
        link[j] = 0
    for i in range(n):
        weight = effect[part, i]
        if weight != 0:
            shift += weight * mean[i]
            for j in range(n):
                link[j] += weight * covariance[i, j]
    for j in range(n):
        variance += effect[part, j] * link[j]
    return shift, max(variance, 0.0)
