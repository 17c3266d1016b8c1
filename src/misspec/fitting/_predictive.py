"""The distribution of each held-out row, as a fit that did not see it predicts it."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from misspec._checks import Floats
from misspec.fitting._folds import Folds
from misspec.fitting.optimiser import Arguments, Likelihood, Mask, partial_fits
from misspec.laws import Law


class Scores(Protocol):
    """Outcomes have the shape (..., n). ``values`` (folds, k) and ``converged`` (folds,) describe the fits."""

    @property
    def mean(self) -> Floats: ...
    @property
    def width(self) -> Floats: ...
    @property
    def values(self) -> Floats: ...
    @property
    def converged(self) -> Mask: ...
    def loss(self, y: Floats) -> Floats: ...
    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y)."""

    def residuals(self, y: Floats) -> Floats: ...
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Predictive:
    """Independent rows, each with the law at its own arguments."""

    law: Law
    at: Arguments
    values: Floats
    converged: Mask

    @property
    def mean(self) -> Floats:
        return self.at["mean"]

    @property
    def width(self) -> Floats:
        return np.broadcast_to(self.law.width(self.at), self.mean.shape)

    def loss(self, y: Floats) -> Floats:
        return np.asarray(self.law.loss(y, self.at))

    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        return self.law.cdf_range(y, self.at)

    def residuals(self, y: Floats) -> Floats:
        return np.asarray(self.law.residual(y, self.at))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return np.asarray(self.law.draw(self.at, (*size, self.mean.size), rng))


def fold_scores(likelihood: Likelihood, folds: Folds, best: Floats, tolerance: float) -> Predictive:
    batch = replace(likelihood, used=(training := folds.training))
    start = np.where(np.isnan(likelihood.start), best, likelihood.start)
    found = partial_fits(batch, np.tile(start, (len(training), 1)), best, tolerance)
    at: Arguments = {}
    for part, some in batch.parts(len(training)):
        fit, row = np.nonzero(~training[part])
        for name, value in some.evaluate(found.values[part, None])[1].items():
            whole = np.broadcast_to(value, (len(training[part]), 1, batch.n_rows))
            at.setdefault(name, np.empty(batch.n_rows))[row] = whole[fit, 0, row]
    return Predictive(batch.law, at, batch.complete(found.values), found.converged)


def test_scores(likelihood: Likelihood, test: Likelihood, best: Floats, tolerance: float) -> Predictive:
    found = partial_fits(likelihood, best[None], best, tolerance)
    values = likelihood.complete(found.values)
    at = {name: np.broadcast_to(value, (1, test.n_rows))[0] for name, value in test.arguments(values).items()}
    return Predictive(test.law, at, values, found.converged)
