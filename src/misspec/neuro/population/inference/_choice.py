"""The error that comes from which neurons happened to be seen.

Neurons differ, so those that were seen fire a little more or less than their population, however long the record is.
The likelihood knows nothing of that. Here it is a variance of the score, which shrinks to 0 as the share seen nears 1.
"""

import numpy as np

from misspec._checks import Floats
from misspec.neuro.population._network import Network
from misspec.neuro.population.inference._objective import LogPosterior, Point, scored_counts
from misspec.neuro.population.mesoscopic import MesoscopicModel, spike_probability
from misspec.neuro.population.recordings import labels_seen, without_neurons

_MOST_GROUPS = 25
_FEWEST_NEURONS = 5


def choice_covariance(posterior: LogPosterior, point: Point, laplace: Floats) -> Floats:
    """What to add to the ``laplace`` covariance of the coordinates."""
    total = np.zeros(laplace.shape)
    if not posterior.partial:
        return total
    model, spread = posterior.model_at(point.coordinates), posterior.spread(point)
    slopes = np.array([[own[index] for index in range(len(laplace))] for own in posterior.slopes(point)])
    # How far one more spike moves the estimate: (parameter, bin, population).
    influence = np.einsum("ij,pjk->ikp", laplace, slopes) / spread
    for column, size in enumerate(model.network.sizes.values()):
        seen = posterior.size[:, column].max()
        if not 0 < seen < size:
            continue
        shifts = _shifts_by_group(posterior, model, influence, column) if seen >= _FEWEST_NEURONS else None
        if shifts is None:
            shifts = _shifts_by_wiring(model.network, point.probability, column, model.dt) / np.sqrt(seen)
            shifts = (influence[..., column] * spread[:, column] ** 2) @ shifts
        else:
            # Neurons that were all alike would scatter too, and the Laplace errors hold that already.
            found, alike = np.sum(shifts**2, axis=1), np.sum((laplace @ slopes[column]) ** 2, axis=1)
            shifts *= np.sqrt(np.maximum(found - alike, 0) / np.where(found > 0, found, 1))[:, None]
        total += (1 - seen / size) * shifts @ shifts.T
    return total


def _shifts_by_group(posterior: LogPosterior, model: MesoscopicModel, influence: Floats, column: int) -> Floats | None:
    """The jackknife, (parameter, group): how far each group of one population's neurons moves the estimate."""
    trials = posterior.recordings
    labels = [found for data in trials if (found := labels_seen(data, column)) is not None]
    if len(labels) < len(trials):
        return None
    # Trials that share a label share the neuron. The order of labels may follow the neurons' properties.
    everyone = np.random.default_rng(0).permutation(sorted(set().union(*labels))).tolist()
    count = min(len(everyone), _MOST_GROUPS)
    groups = [set(everyone[first::count]) for first in range(count)]

    def estimate(left_out: set[str]) -> Floats:
        rest = [
            without_neurons(data, column, sorted(left_out & set(own))) for data, own in zip(trials, labels, strict=True)
        ]
        counts, size = scored_counts(rest)
        probability = np.concatenate([spike_probability(model._dynamics, data) for data in rest])
        return np.asarray(np.einsum("ikp,kp->i", influence, counts - size * probability))

    shifts = estimate(set())[:, None] - np.array([estimate(group) for group in groups]).T
    shares = np.array([len(group) for group in groups]) / len(everyone)
    return np.asarray((shifts - np.outer(shifts.sum(axis=1), shares)) * np.sqrt(count / (count - 1)))


def _shifts_by_wiring(network: Network, probability: Floats, column: int, dt: float) -> Floats:
    """(bin, source): the change in a neuron's log hazard from one standard deviation in its number of senders."""
    p, size = network.p[column], np.array(list(network.sizes.values()))
    millivolts = np.sqrt(size * p * (1 - p)) * network.w[column] * network.tau_m[column] * probability / dt
    return np.asarray(millivolts / network.delta_u[column])
