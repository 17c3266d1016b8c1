"""The compiled recursion of the mesoscopic model (Schwalger, Deger and Gerstner 2017).

Neurons are sorted by age, the number of bins since their last spike. The K youngest ages are cohorts, and all older
neurons form the free pool. Cohorts lie oldest first in a window that slides along a buffer of 2K, so that ageing
moves no data and every loop runs over adjacent memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.neuro._compiled import cached_njit
from misspec.neuro.population._exp import SMALL_HAZARD, capped_exp, firing_probability, small_firing_probability
from misspec.neuro.population._network import Network, adaptation, synaptic_gain, whole_steps

# Where the count of a bin comes from: the data, a binomial draw, or its own expectation.
OBSERVED, DRAWN, EXPECTED = range(3)
NO_DRAWS = np.random.default_rng(0)

_BINS_PER_CALL = 1 << 15  # Ctrl-C is noticed between calls.
_FREE_POTENTIAL, _FREE_HAZARD, _FREE_MEAN, _FREE_VARIANCE, _FILTERED_RATE = range(5)
_FIRED, _POTENTIAL, _HAZARD, _MEAN, _VARIANCE = range(5)
_ONE = np.uint64(1)
_FLAGS = {"contract", "reassoc", "nsz"}


class Dynamics(NamedTuple):
    """A network, and how it is stepped."""

    network: Network
    dt: float
    history: tuple[int, ...]
    start: str


class Coefficients(NamedTuple):
    """All that stays the same from bin to bin. The first axis is the population."""

    dt: float
    size: NDArray[np.int64]
    history: NDArray[np.int64]
    refractory: NDArray[np.int64]
    delay: NDArray[np.int64]
    leak: Floats
    resting_drive: Floats
    current_gain: Floats
    rate_gain: Floats  # (target, source)
    filtered_gain: Floats  # (target, source)
    synaptic_decay: Floats
    reset: Floats
    threshold: Floats
    sharpness: Floats
    half_bin_hazard: Floats
    old_decay: Floats  # (population, component)
    old_gain: Floats  # (population, component)
    own_adaptation: Floats  # (population, cohort), oldest first
    shared_adaptation: Floats  # (population, cohort), oldest first


class Cohorts(NamedTuple):
    """All that a run remembers. Hazards are stored times dt / 2, as the trapezoid rule uses them."""

    pool: Floats  # (population, field)
    old_rate: Floats  # (population, component)
    cohorts: Floats  # (population, field, buffer)
    rate: Floats  # as it arrives at the synapses
    boost: Floats  # a factor on each population's hazard, which the caller may set for each bin
    scratch: Floats


def coefficients(dynamics: Dynamics) -> Coefficients:
    network, dt, history, _ = dynamics
    size, lengths = np.array(list(network.sizes.values())), np.array(history)
    growth = -np.expm1(-dt / network.tau_m)
    coupling = network.p * size * network.w
    filtered_gain = coupling * synaptic_gain(network.tau_m[:, None], network.tau_s, dt)
    ages = np.maximum(lengths[:, None] - np.arange(lengths.max()), 0)
    own = adaptation(network, ages * dt)
    softness = network.delta_u[:, None]
    return Coefficients(
        dt=dt,
        size=size,
        history=lengths,
        refractory=whole_steps(network.t_ref, dt),
        delay=whole_steps(network.delay, dt),
        leak=1 - growth,
        resting_drive=growth * network.u_rest,
        current_gain=growth * network.resistance,
        rate_gain=coupling * (network.tau_m * growth)[:, None] - filtered_gain,
        filtered_gain=filtered_gain,
        synaptic_decay=np.exp(-dt / network.tau_s),
        reset=network.u_r.copy(),
        threshold=network.u_th.copy(),
        sharpness=1 / network.delta_u,
        half_bin_hazard=network.c * dt / 2,
        old_decay=np.exp(-dt / network.tau_theta),
        old_gain=network.j_theta * np.exp(-lengths[:, None] * dt / network.tau_theta),
        own_adaptation=own,
        shared_adaptation=-softness * np.expm1(-own / softness) / size[:, None],
    )


def initial_state(dynamics: Dynamics) -> Cohorts:
    network, _, history, start = dynamics
    count = len(history)
    state = Cohorts(
        pool=np.zeros((count, 5)),
        old_rate=np.zeros(network.j_theta.shape),
        cohorts=np.zeros((count, 5, 2 * max(history))),
        rate=np.zeros(count),
        boost=np.ones(count),
        scratch=np.zeros(max(history)),
    )
    state.cohorts[:, _POTENTIAL] = network.u_r[:, None]
    size = list(network.sizes.values())
    if start == "silent":
        state.pool[:, _FREE_POTENTIAL], state.pool[:, _FREE_MEAN] = network.u_rest, size
    else:
        state.pool[:, _FREE_POTENTIAL] = network.u_r
        for field in (_FIRED, _MEAN):
            state.cohorts[np.arange(count), field, np.array(history) - 1] = size
    return state


def run(
    dynamics: Dynamics, current: Floats, counts: Floats, source: int, rng: np.random.Generator = NO_DRAWS
) -> Floats:
    """The expected count of each bin. ``counts`` is read if ``source`` is OBSERVED, and else filled in."""
    fixed, state, expected = coefficients(dynamics), initial_state(dynamics), np.empty(counts.shape)
    current = current.copy()  # numba would compile once more for a read-only array
    for first, stop in stretches(len(counts)):
        advance(fixed, state, current, counts, expected, first, stop, np.full(counts.shape[1], source), rng)
    return expected


def stretches(n_bins: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + _BINS_PER_CALL, n_bins)) for first in range(0, n_bins, _BINS_PER_CALL))


@cached_njit(nogil=True, fastmath=_FLAGS, error_model="numpy")
def advance(
    fixed: Coefficients,
    state: Cohorts,
    current: Floats,
    counts: Floats,
    expected: Floats,
    first: int,
    stop: int,
    sources: NDArray[np.int64],
    rng: np.random.Generator,
) -> None:
    """Step through bins ``first`` to ``stop``: the one recursion behind simulation, likelihood and mean field."""
    pool, old_rate, cohorts, rate, boosts, scratch = state
    own_adaptation, shared_adaptation = fixed.own_adaptation, fixed.shared_adaptation
    n_populations = len(pool)
    for k in range(first, stop):
        for sender in range(n_populations):
            if k >= fixed.delay[sender]:
                rate[sender] = counts[k - fixed.delay[sender], sender] / (fixed.size[sender] * fixed.dt)

        for pop in range(n_populations):
            size, history, leak = fixed.size[pop], fixed.history[pop], fixed.leak[pop]
            sharpness, half_bin_hazard, boost = fixed.sharpness[pop], fixed.half_bin_hazard[pop], boosts[pop]
            # Unsigned indices spare the loops numba's test for negative ones, which would keep them scalar.
            oldest, n_active = np.uint64(k % history), np.uint64(history - fixed.refractory[pop])
            newborn = oldest + np.uint64(history)

            drive = fixed.resting_drive[pop] + fixed.current_gain[pop] * current[k, pop]
            for sender in range(n_populations):
                drive += fixed.rate_gain[pop, sender] * rate[sender]
                drive += fixed.filtered_gain[pop, sender] * pool[sender, _FILTERED_RATE]

            leaving, threshold = cohorts[pop, _FIRED, oldest], fixed.threshold[pop]
            for component in range(old_rate.shape[1]):
                decay = fixed.old_decay[pop, component]
                old_rate[pop, component] = decay * old_rate[pop, component] + (1 - decay) * leaving / (size * fixed.dt)
                threshold += fixed.old_gain[pop, component] * old_rate[pop, component]
            pool[pop, _FREE_POTENTIAL] = leak * pool[pop, _FREE_POTENTIAL] + drive
            hazard = half_bin_hazard * capped_exp((pool[pop, _FREE_POTENTIAL] - threshold) * sharpness)
            p_free = firing_probability((pool[pop, _FREE_HAZARD] + hazard) * boost)
            pool[pop, _FREE_HAZARD] = hazard

            # A cohort's threshold feels all older bins but the oldest, which `old_rate` already holds.
            threshold -= shared_adaptation[pop, 0] * leaving
            # The running total is the one serial part. It steps over pairs, which halves the wait for each addition.
            for pair in range((n_active + _ONE) >> _ONE):
                even = pair << _ONE
                share = shared_adaptation[pop, even] * cohorts[pop, _FIRED, oldest + even]
                scratch[even], scratch[even + _ONE] = threshold, threshold + share
                threshold += share + shared_adaptation[pop, even + _ONE] * cohorts[pop, _FIRED, oldest + even + _ONE]
            for i in range(n_active):
                potential = leak * cohorts[pop, _POTENTIAL, oldest + i] + drive
                cohorts[pop, _POTENTIAL, oldest + i] = potential
                scratch[i] = (potential - scratch[i] - own_adaptation[pop, i]) * sharpness
            any_large = False
            for i in range(n_active):
                hazard = half_bin_hazard * capped_exp(scratch[i])
                scratch[i] = (cohorts[pop, _HAZARD, oldest + i] + hazard) * boost
                cohorts[pop, _HAZARD, oldest + i] = hazard
                any_large |= scratch[i] > SMALL_HAZARD
            if any_large:
                for i in range(n_active):
                    scratch[i] = firing_probability(scratch[i])
            else:
                for i in range(n_active):
                    scratch[i] = small_firing_probability(scratch[i])

            free_mean, free_variance = pool[pop, _FREE_MEAN], pool[pop, _FREE_VARIANCE]
            total_mean, firing_mean = free_mean, p_free * free_mean
            total_variance, firing_variance = free_variance, p_free * free_variance
            for i in range(n_active):
                p, mean, variance = scratch[i], cohorts[pop, _MEAN, oldest + i], cohorts[pop, _VARIANCE, oldest + i]
                total_mean += mean
                firing_mean += p * mean
                total_variance += variance
                firing_variance += p * variance
                cohorts[pop, _VARIANCE, oldest + i] = (1 - p) * (1 - p) * variance + p * mean
                cohorts[pop, _MEAN, oldest + i] = (1 - p) * mean
            for i in range(oldest + n_active, newborn):
                total_mean += cohorts[pop, _MEAN, i]
            # Neurons that the means fail to account for are shared out in proportion to the variances.
            p_missing = firing_variance / total_variance if total_variance > 0 else 0.0
            expected[k, pop] = min(max(firing_mean + p_missing * (size - total_mean), 0.0), size)

            if sources[pop] == DRAWN:
                counts[k, pop] = rng.binomial(size, expected[k, pop] / size)
            elif sources[pop] == EXPECTED:
                counts[k, pop] = expected[k, pop]

            pool[pop, _FREE_MEAN] = (1 - p_free) * free_mean + cohorts[pop, _MEAN, oldest]
            pool[pop, _FREE_VARIANCE] = (
                (1 - p_free) * (1 - p_free) * free_variance + p_free * free_mean + cohorts[pop, _VARIANCE, oldest]
            )
            cohorts[pop, _FIRED, newborn] = cohorts[pop, _MEAN, newborn] = counts[k, pop]
            cohorts[pop, _HAZARD, newborn] = cohorts[pop, _VARIANCE, newborn] = 0.0
            cohorts[pop, _POTENTIAL, newborn] = fixed.reset[pop]
            if (k + 1) % history == 0:
                for field in range(cohorts.shape[1]):
                    for j in range(history):
                        cohorts[pop, field, j] = cohorts[pop, field, history + j]

        for sender in range(n_populations):
            lag = pool[sender, _FILTERED_RATE] - rate[sender]
            pool[sender, _FILTERED_RATE] = rate[sender] + fixed.synaptic_decay[sender] * lag
