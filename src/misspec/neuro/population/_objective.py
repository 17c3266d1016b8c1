"""The log posterior of a mesoscopic model as a function of the free coordinates, and its derivatives."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.neuro.population._free import FreeParameters
from misspec.neuro.population._mesoscopic import MesoscopicModel, log_choose, spike_probability
from misspec.neuro.population._recording import Recording, first_scored

_DIFFERENCE = 1e-6


class Point(NamedTuple):
    coordinates: Floats
    probability: Floats  # (scored bin, population)
    log_likelihood: float
    log_posterior: float


class Curvature(NamedTuple):
    gradient: Floats  # of the log posterior
    information: Floats  # Fisher's, of the data alone
    precision: Floats  # the same with the prior's


class LogPosterior:
    """Counts its passes over the data in ``n_passes``."""

    def __init__(self, model: MesoscopicModel, recordings: Sequence[Recording], free: FreeParameters) -> None:
        self.model, self.recordings, self.free = model, recordings, free
        self.n_passes = 0
        self._counts = np.concatenate([data.counts[first_scored(data) :] for data in recordings]).astype(np.float64)
        self._size = np.array(list(model.network.sizes.values()), dtype=np.float64)
        self._constant = sum(float(log_choose(data).sum()) for data in recordings)
        # Given the counts, a parameter touches the likelihood of its own population alone, unless it is a tau_s. So one
        # pass can vary a parameter of every population at once.
        everyone = range(len(self._size))
        self._touched = [everyone if kind == "tau_s" else index[:1] for kind, index in free.places]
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
        return np.concatenate([spike_probability(model, data) for data in self.recordings])

    def log_likelihood(self, probability: Floats) -> float:
        # Not a dot product, whose last digits depend on how many threads BLAS has in this process.
        fired = np.einsum("ij,ij->", self._counts, np.log(probability))
        silent = np.einsum("ij,ij->", self._size - self._counts, np.log1p(-probability))
        return float(self._constant + fired + silent)

    def at(self, coordinates: Floats) -> Point:
        probability = self.probability(coordinates)
        value = self.log_likelihood(probability)
        return Point(coordinates, probability, value, value + float(self.free.log_priors(coordinates).sum()))

    def separation(self, first: Point, second: Point) -> float:
        """How many standard errors apart two points' predictions are, whatever their parameters."""
        middle = (first.probability + second.probability) / 2
        return float(np.sqrt(np.sum(self._size * (first.probability - second.probability) ** 2 / (middle - middle**2))))

    def curvature(self, point: Point) -> Curvature:
        """Derivatives from forward differences of the firing probabilities."""
        spread = np.sqrt(self._size * point.probability * (1 - point.probability))
        residuals = (self._counts - self._size * point.probability) / spread
        slopes: list[dict[int, Floats]] = [{} for _ in self._size]
        for parameters in self._varied_together.values():
            moved = point.coordinates.copy()
            moved[parameters] += _DIFFERENCE
            change = (self.probability(moved) - point.probability) * (self._size / _DIFFERENCE) / spread
            for parameter in parameters:
                for population in self._touched[parameter]:
                    slopes[population][parameter] = change[:, population]
        gradient, prior_precision = self.free.prior_derivatives(point.coordinates)
        information = np.zeros((len(gradient), len(gradient)))
        for population, own in enumerate(slopes):
            if own:
                jacobian = np.array(list(own.values()))
                gradient[list(own)] += jacobian @ residuals[:, population]
                information[np.ix_(list(own), list(own))] += jacobian @ jacobian.T
        return Curvature(gradient, information, information + np.diag(prior_precision))
