"""Correlated Gaussian errors, as the law of each row given the rows before it.

The losses of those laws add up to the joint one, and each is a proper score. A held-out row is scored by the fit that
did not see its fold, given the outcomes of all earlier rows: a rival with independent errors has them too, and
finds no use for them. For log-normal noise, all of this holds for the logarithms.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from misspec._checks import Floats
from misspec.fitting._rows import Rows
from misspec.fitting.models import DependentRows, Model, Perturbation
from misspec.fitting.optimiser import Arguments, Likelihood, Mask
from misspec.fitting.scoring import Folds, Predictive
from misspec.laws import LAWS, Law


class Conditional(DependentRows, ABC):
    """A subclass says how each row's residual follows from those before it."""

    @abstractmethod
    def expected(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats, residuals: Floats) -> tuple[Any, Any]:
        """The mean and deviation of each of the standardised ``residuals`` (..., n), given the earlier ones."""

    @abstractmethod
    def weights(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats) -> tuple[Any, Floats]:
        """For one set of parameters: the sparse matrix that gives the `expected` mean, and the deviation."""

    def given(self, law: Law, rows: Rows, symbols: Mapping[str, Any], at: Arguments) -> Arguments:
        """The law's arguments, given the earlier rows."""
        mean, deviation = self.expected(rows, symbols, at["sigma"], law.residual(rows.y, at))
        return {"mean": law.outcome(at, mean), "sigma": at["sigma"] * deviation}

    def coloured(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats, noise: Floats) -> Floats:
        """Correlated residuals, from independent ones."""
        weights, deviation = self.weights(rows, symbols, sigma)
        return _unrolled(weights, deviation * noise)

    def arguments(self, model: Model, rows: Rows, values: Floats) -> Arguments:
        symbols = model.symbols(rows.inputs, values)
        return self.given(model.law, rows, symbols, model.evaluate(symbols))

    def problem(self, model: Model, rows: Rows) -> Likelihood:
        return self.likelihood(model, rows)

    def simulate(
        self, model: Model, rows: Rows, values: Floats, rng: np.random.Generator, size: tuple[int, ...]
    ) -> Floats:
        noise = rng.standard_normal((*size, rows.y.shape[-1]))
        return self.perturbed(model, rows, values, Perturbation(np.zeros(()), 1, noise), rng)

    def perturbed(
        self, model: Model, rows: Rows, values: Floats, shift: Perturbation, rng: np.random.Generator
    ) -> Floats:
        symbols = model.symbols(rows.inputs, values)
        at = model.evaluate(symbols)
        scatter = self.coloured(rows, symbols, at["sigma"], shift.scatter)
        return np.asarray(model.law.outcome(at, shift.bias + shift.level * scatter))

    def hold_out(
        self, model: Model, rows: Rows, folds: Folds | None, values: Floats, *, test: Rows | None, tolerance: float
    ) -> "ChainScores":
        scored, forecast = test or rows, self.forecasts(model, rows, folds, values, test, tolerance)
        fold = np.zeros(scored.y.size, dtype=int) if folds is None else folds.fold
        parts = []
        for index, fit in enumerate(forecast.values):
            symbols, held = model.symbols(scored.inputs, fit), np.flatnonzero(fold == index)
            sigma = np.broadcast_to(model.evaluate(symbols)["sigma"], fold.shape)
            standardised = self.weights(scored, symbols, sigma)[0][held]
            parts.append(sparse.diags_array(sigma[held]) @ standardised @ sparse.diags_array(1 / sigma))
        weights = sparse.vstack(parts, format="csr")[np.argsort(np.argsort(fold, kind="stable"))]
        mean, y = np.log([forecast.mean, scored.y]) if model.law.positive else (forecast.mean, scored.y)
        news = replace(forecast, law=LAWS["gaussian"], at=forecast.at | {"mean": mean - weights @ y})
        return ChainScores(weights, news, forecast.mean, forecast.width, model.law.positive)


@dataclass(frozen=True, eq=False)
class ChainScores:
    """Each outcome is a sum of ``weights`` times the earlier ones, plus independent ``news``."""

    weights: Any
    news: Predictive
    mean: Floats
    width: Floats
    logarithmic: bool

    @property
    def values(self) -> Floats:
        return self.news.values

    @property
    def converged(self) -> Mask:
        return self.news.converged

    def loss(self, y: Floats) -> Floats:
        return self.news.loss(self._news(y)) + (np.log(y) if self.logarithmic else 0.0)

    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        return self.news.cdf(self._news(y))

    def residuals(self, y: Floats) -> Floats:
        return self.news.residuals(self._news(y))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        drawn = _unrolled(self.weights, self.news.draw(rng, size))
        return np.exp(drawn) if self.logarithmic else drawn

    def _news(self, y: Floats) -> Floats:
        y = np.log(y) if self.logarithmic else y
        return np.asarray(y - (y.reshape(-1, y.shape[-1]) @ self.weights.T).reshape(y.shape))


def _unrolled(weights: Any, news: Floats) -> Floats:
    """The x for which x = weights · x + news, along the last axis."""
    from scipy.sparse.linalg import spsolve_triangular

    system = sparse.eye_array(news.shape[-1], format="csr") - weights
    # SciPy 1.15 solves only with indices of this type.
    system.indices, system.indptr = system.indices.astype(np.intc), system.indptr.astype(np.intc)
    return np.asarray(spsolve_triangular(system, news.reshape(-1, news.shape[-1]).T).T.reshape(news.shape))
