"""The error that comes from which neurons happened to be seen.

Neurons differ, so those that were seen fire a little more or less than their population, however long the record is.
The likelihood knows nothing of that. Here it is a variance of the score, which shrinks to 0 as the share seen nears 1.
"""

import numpy as np

from misspec._checks import Floats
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
            shifts = _shifts_by_wiring(posterior, model, point.probability, column) / np.sqrt(seen)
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


def _shifts_by_wiring(posterior: LogPosterior, model: MesoscopicModel, probability: Floats, column: int) -> Floats:
    """The change in a neuron's log hazard from one standard deviation in its number of senders, (bin, kind of sender).

    The seen senders count apart: the fit reads a weight from the response to their spikes.
    """
    from scipy.signal import lfilter  # slow to import

    network, dt = model.network, model.dt
    p, tau_m = network.p[column], network.tau_m[column]
    unseen = np.array(list(network.sizes.values())) - posterior.size
    spikes = np.stack([posterior.counts / np.sqrt(np.maximum(posterior.size, 1)), probability * np.sqrt(unseen)])
    for source, tau_s in enumerate(network.tau_s):
        for decay in np.exp(-dt / np.array([tau_s, tau_m])):
            spikes[..., source] = lfilter([1 - decay], [1, -decay], spikes[..., source])
    # A spike has no effect within its own bin.
    millivolts = np.roll(spikes, 1, axis=1) * np.sqrt(p * (1 - p)) * network.w[column] * tau_m / dt
    return np.asarray(np.hstack(list(millivolts)) / network.delta_u[column])
