"""The law of a recording's counts, whether it sees all neurons or only some."""

import math

import numpy as np
from scipy.special import gammaln

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.neuro.population.mesoscopic import _recursion as recursion
from misspec.neuro.population.mesoscopic._recursion import Dynamics
from misspec.neuro.population.mesoscopic._unseen import filtered_probability, split
from misspec.neuro.population.recordings import Recording, check_populations, first_scored, sizes_of, with_counts

# The finite-size correction can push an expected count to 0, where one spike would have no likelihood at all.
SMALLEST_PROBABILITY = 1e-8


def check_recording(dynamics: Dynamics, data: Recording) -> None:
    check_populations(data, dynamics.network.sizes)
    if not math.isclose(data.dt, dynamics.dt):
        raise InputError(
            f"The recording has bins of {data.dt:g} s and the model of {dynamics.dt:g} s. "
            f"Make the model with dt={data.dt:g}."
        )


def is_partial(dynamics: Dynamics, data: Recording) -> bool:
    return data.sizes != dynamics.network.sizes


def firing_chance(dynamics: Dynamics, data: Recording) -> Floats:
    """That a neuron fires given the recorded past, (bin, population): a seen one, unless the population has none."""
    check_recording(dynamics, data)
    if not is_partial(dynamics, data):
        expected = recursion.run(dynamics, data.current, data.counts.astype(np.float64), recursion.OBSERVED)
        return np.asarray(expected / sizes_of(data))
    parts = split(dynamics, sizes_of(data))
    return filtered_probability(parts, data.current, data.counts)[:, np.unique(parts.of, return_index=True)[1]]


def spike_probability(dynamics: Dynamics, data: Recording) -> Floats:
    """`firing_chance` as the likelihood takes it: in the scored bins, and never quite 0 or 1."""
    return _scored(firing_chance(dynamics, data), data)


def drawn(dynamics: Dynamics, layout: Recording, rng: np.random.Generator) -> tuple[Recording, Floats | None]:
    """A trial like ``layout``, and its `spike_probability` if the draw has given that too."""
    parts = split(dynamics, sizes_of(layout))
    every, counts = np.empty((len(layout.counts), len(parts.of))), np.zeros(layout.counts.shape)
    expected = recursion.run(parts.dynamics, layout.current[:, parts.of], every, recursion.DRAWN, rng)
    counts[:, parts.of[: parts.n_seen]] = every[:, : parts.n_seen]
    probability = None if is_partial(dynamics, layout) else _scored(expected / sizes_of(layout), layout)
    return with_counts(layout, counts), probability


def log_binomial(data: Recording, probability: Floats) -> Floats:
    counts, size = data.counts[first_scored(data) :], sizes_of(data)
    return np.asarray(log_choose(data) + counts * np.log(probability) + (size - counts) * np.log1p(-probability))


def log_choose(data: Recording) -> Floats:
    """log C(N, n) for each scored bin and population."""
    counts, size = data.counts[first_scored(data) :], sizes_of(data)
    return np.asarray(gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1))


def _scored(chance: Floats, data: Recording) -> Floats:
    return np.clip(chance[first_scored(data) :], SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
