"""The log posterior of a mesoscopic model as a function of the free coordinates, and its derivatives."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.neuro.population.inference._free import FreeParameters
from misspec.neuro.population.mesoscopic import MesoscopicModel, is_partial, log_choose, spike_probability
from misspec.neuro.population.recordings import Recording, first_scored, sizes_of

_DIFFERENCE = 1e-6


class Point(NamedTuple):
    coordinates: Floats
    probability: Floats  # (scored bin, population)
    log_likelihood: float
    log_posterior: float


class FisherTerms(NamedTuple):
    """What a step of Fisher scoring needs."""

    gradient: Floats  # of the log posterior
    information: Floats  # Fisher's, of the data alone
    precision: Floats  # the same with the prior's


class LogPosterior:
    """Counts its passes over the data in ``n_passes``."""

    def __init__(self, model: MesoscopicModel, recordings: Sequence[Recording], free: FreeParameters) -> None:
        self.model, self.recordings, self.free = model, recordings, free
        self.n_passes = 0
        self.counts, self.size = scored_counts(recordings)
        self.partial = any(is_partial(model._dynamics, data) for data in recordings)
        self._constant = sum(float(log_choose(data).sum()) for data in recordings)
        # Given the counts of all neurons, a parameter touches the likelihood of its own population alone, unless it is
        # a tau_s. So one pass can vary a parameter of every population at once.
        everyone = range(len(model.network.sizes))
        self._touched = [everyone if kind == "tau_s" or self.partial else index[:1] for kind, index in free.places]
        self._varied_together: dict[tuple[bool, int], list[int]] = {}
        seen: Counter[Sequence[int]] = Counter()
        for parameter, touched in enumerate(self._touched):
            self._varied_together.setdefault((touched is everyone, seen[touched]), []).append(parameter)
            seen[touched] += 1

    @property
    def passes_per_curvature(self) -> int:
        return len(self._varied_together)

    def model_at(self, coordinates: Floats) -> MesoscopicModel:
        return self.model.with_parameters(self.free.named_values(coordinates))

    def probability(self, coordinates: Floats) -> Floats:
        self.n_passes += 1
        model = self.model_at(coordinates)
        return np.concatenate([spike_probability(model._dynamics, data) for data in self.recordings])

    def log_likelihood(self, probability: Floats) -> float:
        # Not a dot product, whose last digits depend on how many threads BLAS has in this process.
        fired = np.einsum("ij,ij->", self.counts, np.log(probability))
        silent = np.einsum("ij,ij->", self.size - self.counts, np.log1p(-probability))
        return float(self._constant + fired + silent)

    def at(self, coordinates: Floats) -> Point:
        probability = self.probability(coordinates)
        value = self.log_likelihood(probability)
        return Point(coordinates, probability, value, value + float(self.free.log_priors(coordinates).sum()))

    def separation(self, first: Point, second: Point) -> float:
        """How many standard errors apart two points' predictions are, whatever their parameters."""
        middle = (first.probability + second.probability) / 2
        return float(np.sqrt(np.sum(self.size * (first.probability - second.probability) ** 2 / (middle - middle**2))))

    def slopes(self, point: Point) -> list[dict[int, Floats]]:
        """By population and parameter: the change of each bin's expected count, in its standard deviations."""
        weight = np.sqrt(self.size / (point.probability * (1 - point.probability))) / _DIFFERENCE
        slopes: list[dict[int, Floats]] = [{} for _ in self.model.network.sizes]
        for parameters in self._varied_together.values():
            moved = point.coordinates.copy()
            moved[parameters] += _DIFFERENCE
            change = (self.probability(moved) - point.probability) * weight
            for parameter in parameters:
                for population in self._touched[parameter]:
                    slopes[population][parameter] = change[:, population]
        return slopes

    def spread(self, point: Point) -> Floats:
        """The standard deviation of each count; that of one neuron where none was seen."""
        return np.asarray(np.sqrt(np.maximum(self.size, 1) * point.probability * (1 - point.probability)))

    def curvature(self, point: Point) -> FisherTerms:
        """Derivatives from forward differences of the firing probabilities."""
        residuals = (self.counts - self.size * point.probability) / self.spread(point)
        gradient, prior_precision = self.free.prior_derivatives(point.coordinates)
        information = np.zeros((len(gradient), len(gradient)))
        for population, own in enumerate(self.slopes(point)):
            if own:
                jacobian = np.array(list(own.values()))
                gradient[list(own)] += jacobian @ residuals[:, population]
                information[np.ix_(list(own), list(own))] += jacobian @ jacobian.T
        return FisherTerms(gradient, information, information + np.diag(prior_precision))


def scored_counts(recordings: Sequence[Recording]) -> tuple[Floats, Floats]:
    """The counts, and the numbers of neurons that they are of: (scored bin, population), trial after trial."""
    counts = [data.counts[first_scored(data) :] for data in recordings]
    sizes = np.repeat([sizes_of(data) for data in recordings], list(map(len, counts)), axis=0)
    return np.concatenate(counts).astype(np.float64), sizes.astype(np.float64)
