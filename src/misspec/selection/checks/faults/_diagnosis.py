"""What every test returns, and the algebra that several share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.selection.checks._finding import View
from misspec.selection.checks._residuals import Residuals


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A fault in words, the nats that allowing for it gains, and the residuals that are then left."""

    text: str
    remedy: str
    gain: float
    after: Residuals
    view: View
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Test:
    """One question put to the residuals. Most pass, so the diagnosis waits until it is wanted.

    ``weight`` is its claim, among the tests of its kind, on the chance of a false finding. ``strength`` orders tests
    whose p has underflowed.
    """

    kind: str
    column: str | None
    p: float
    strength: float
    diagnose: Callable[[], Diagnosis]
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Nested:
    """Least squares on ever more shapes: ``kept`` numbers those that add something, and ``steps`` says what."""

    kept: list[int]
    steps: Floats
    factor: Floats

    def squares(self, order: int) -> float:
        return float(self.steps[:order] @ self.steps[:order])

    def curve(self, shapes: Floats, order: int) -> Floats:
        """The fit with the first ``order`` shapes that were kept."""
        coefficients = np.linalg.solve(self.factor[:order, :order].T, self.steps[:order])
        return np.asarray(shapes[:, self.kept[:order]] @ coefficients)


def nested(shapes: Floats, scores: Floats, information: Floats, cross: Floats, most: int) -> Nested:
    """Regress on ``shapes``, (bins, shapes), from sums by bin with covariance diag(information) - cross crossᵀ."""
    shapes = shapes[:, : most + 6]
    shared = shapes.T @ cross
    plain = shapes.T @ (information[:, None] * shapes)
    gram, target = plain - shared @ shared.T, shapes.T @ scores
    kept, steps, columns = list[int](), list[float](), list[Floats]()
    for j in range(len(gram)):
        # A shape that the model, or the shapes before it, can nearly make would waste a degree of freedom.
        if len(kept) < most and gram[j, j] > 0.005 * plain[j, j] > 0:
            column = gram[j] / np.sqrt(gram[j, j])
            kept.append(j)
            steps.append(target[j] / column[j])
            columns.append(column)
            gram, target = gram - np.outer(column, column), target - steps[-1] * column
    return Nested(kept, np.array(steps), np.tril(np.array(columns).reshape(-1, len(gram))[:, kept].T))


def f_test(squares: float, order: float, total: float, df: float) -> float:
    """The chance that ``order`` of ``df`` directions take so much of the ``total`` sum of squares."""
    if not 0 < order < df:
        return 1.0
    return float(special.betainc((df - order) / 2, order / 2, np.clip(1 - squares / total, 0, 1)))


def explained(squares: float, total: float, df: float) -> float:
    """The nats gained by explaining part of a sum of squares."""
    return -0.5 * df * float(np.log(max(1 - squares / total, 1e-16)))


def either(chances: Mapping[Any, float], weights: Mapping[Any, float]) -> float:
    """Bonferroni's bound on the smallest of several p, each with its share."""
    whole = sum(weights[key] for key in chances)
    return min([1.0, *(p * whole / weights[key] for key, p in chances.items())])


def count_score(observed: Any, expected: Any, variance: Any, rows: Any) -> Any:
    """The normal score of a count of independent events: the root of its binomial deviance, for this variance."""
    expected = np.clip(expected, 1e-3, rows - 1e-3)
    gap = np.sign(observed - expected) * np.maximum(np.abs(observed - expected) - 0.25, 0)
    count = expected + gap
    deviance = 2 * (special.kl_div(count, expected) + special.kl_div(rows - count, rows - expected))
    binomial = expected * (1 - expected / rows)
    return np.sign(gap) * np.sqrt(np.maximum(deviance, 0) * binomial / np.maximum(variance, np.minimum(binomial, 1.0)))
