"""What a noise law is: a density, a distribution function and quantiles, from which the rest follows.

``at`` maps ``"mean"``, the value of the curve, and each of the law's arguments to arrays that broadcast, with rows
along the last axis. The caller silences NumPy's warnings.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats

# Values are arrays or plain numbers, and SciPy's functions carry no types.
At: TypeAlias = Mapping[str, Any]
Mask: TypeAlias = NDArray[np.bool_]

EPSILON = float(np.finfo(float).eps)
TINY = float(np.finfo(float).tiny)
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(10)
LEVELS, LEVEL_WEIGHTS = special.ndtr(_NODES), _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True)
class Argument:
    """A number that a `Law` needs beside the value of the curve, such as a width or a shape.

    Attributes
    ----------
    name
        Its key in ``at``, and its name among the parameters when it is fitted.
    start
        Where a fit starts: a number, or a function of the outcomes and the curve that reduces their last axis.
    lower, upper
        The range within which it is fitted.
    default
        Its value when the model does not state one. With None, it is then fitted.
    given
        Whether it is part of the data, as a number of trials is, and so never fitted.
    """

    name: str
    start: float | Callable[[Floats, Floats], Any] = 1.0
    lower: float = 0.0
    upper: float = math.inf
    default: float | None = None
    given: bool = False


@dataclass(frozen=True)
class LimitingArgument(Argument):
    """One whose upper bound stands for infinity, where the law becomes the simpler one named ``limit``."""

    limit: str = ""


class Scoring(NamedTuple):
    """A law near one point, as least squares: the `changes` of its arguments should meet ``target``.

    ``root`` is upper triangular, with None for 0. In each row, rootᵀ root is the information and
    rootᵀ target the score.
    """

    root: list[list[Any]]
    target: list[Floats]

    def changes(self, moves: Sequence[Floats]) -> list[Floats]:
        changes = []
        for i, weights in enumerate(self.root):
            others = [weights[j] * moves[j] for j in range(i + 1, len(moves)) if weights[j] is not None]
            changes.append(sum(others, weights[i] * moves[i]))
        return changes


class Law(ABC):
    """The distribution of an outcome about a curve. A subclass gives `loss`, `cdf` and `quantile`.

    Each takes ``at``, a dict of ``"mean"`` (the value of the curve) and of the law's ``arguments``, whose values are
    arrays that broadcast. The other methods are derived numerically; override them for speed.

    Attributes
    ----------
    name
        For reports.
    arguments
        An `Argument` for each number that the law needs beside the curve.
    discrete
        Whether outcomes are whole numbers, so that the loss is that of a probability and not of a density.
    positive
        Whether outcomes cannot be negative.
    """

    name: str = "custom"
    arguments: tuple[Argument, ...] = ()
    discrete: bool = False
    positive: bool = False
    needs: str = "values within its range"
    # The argument that is a pure scale, which `best_factor` then solves for.
    scale: str | None = None
    # Whether standard errors should come from the observed Hessian, since `information` is rough or not the custom.
    hessian_errors: bool = True
    # Whether the outcome, or if it is positive its logarithm, is normal about the curve with the deviation sigma.
    normal_residuals: bool = False
    # Whether the outcome is the curve plus sigma times a symmetric noise.
    symmetric: bool = False
    # Whether `atoms` adds outcomes that have a probability of their own, as censoring does.
    adds_atoms: bool = False
    # What the curve is to the outcomes: their "centre", "location" or "chance". If none, only this law gives it sense.
    curve_is: str = ""

    @abstractmethod
    def loss(self, y: Floats, at: At) -> Any:
        """The negative log density or probability, in nats; NaN or infinite where ``at`` rules ``y`` out."""

    @abstractmethod
    def cdf(self, y: Floats, at: At) -> Any:
        """P(Y ≤ y)."""

    @abstractmethod
    def quantile(self, p: Any, at: At) -> Any:
        """The least y whose `cdf` reaches ``p``."""

    def __repr__(self) -> str:
        return f"<{self.name} noise>"

    @property
    def least_squares(self) -> bool:
        """Whether the loss is quadratic in the curve."""
        return self.normal_residuals and not self.positive

    @property
    def outcomes(self) -> str:
        if self.discrete:
            return "counts (whole numbers from 0 up)" if self.positive else "whole numbers"
        return "numbers above 0" if self.positive else "finite numbers"

    def allows(self, y: Floats, at: At | None = None) -> Mask:
        allowed = y == np.round(y) if self.discrete else np.isfinite(y)
        if self.positive:
            allowed &= y >= 0 if self.discrete else y > 0
        return np.asarray(allowed)

    def possible(self, at: At) -> Mask:
        """Whether ``at`` describes a distribution."""
        return np.asarray(np.isfinite(self.loss(self.quantile(0.5, at), at)))

    def atoms(self, y: Floats, at: At) -> Mask:
        """The rows whose loss is that of a probability."""
        return np.full(np.shape(y), self.discrete)

    def starts(self, y: Floats, at: At) -> dict[str, Any]:
        found = {}
        for argument in self.arguments:
            if not argument.given:
                start = argument.start(y, at["mean"]) if callable(argument.start) else argument.start
                start = np.where(np.isfinite(start) & (start > argument.lower), start, 1.0)
                found[argument.name] = np.clip(start, argument.lower, argument.upper)[()]
        return found

    def log_cdf(self, y: Floats, at: At) -> Any:
        return np.log(self.cdf(y, at))

    def log_survival(self, y: Floats, at: At) -> Any:
        """ln P(Y > y)."""
        return np.log1p(-self.cdf(y, at))

    def cdf_range(self, y: Floats, at: At) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y)."""
        high = self.cdf(y, at)
        return (self.cdf(y - 1, at) if self.discrete else high), high

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.quantile(np.maximum(rng.random(shape), EPSILON), at)

    def quantile_residual(self, y: Floats, at: At, rng: np.random.Generator | None = None) -> Floats:
        """Standard normal if the law is right (Dunn and Smyth 1996). Without ``rng``, an atom gets its middle."""
        low, high = self.cdf_range(y, at)
        share = 0.5 if rng is None else rng.random(np.shape(high))
        return np.asarray(special.ndtri(np.clip(low + share * (high - low), TINY, 1 - EPSILON)))

    def residual(self, y: Floats, at: At) -> Any:
        """The distance from the curve, in widths of the noise."""
        return self.quantile_residual(y, at)

    def outcome(self, at: At, residual: Any) -> Any:
        """The outcome that has this residual."""
        return self.quantile(np.clip(special.ndtr(residual), TINY, 1 - EPSILON), at)

    def width(self, at: At) -> Any:
        """The change of the mean that moves a residual by about one."""
        return np.maximum((self.outcome(at, 1.0) - self.outcome(at, -1.0)) / 2, 0.5 if self.discrete else 0.0)

    def as_curve(self, y: Floats, at: At) -> Any:
        """Outcomes on the scale of the curve."""
        return y

    def perturbed(self, at: At, bias: Any, level: float, scatter: Floats, rng: np.random.Generator) -> Any:
        """Outcomes whose residuals are shifted by ``bias``, and are ``level`` times ``scatter`` about that."""
        return self.outcome(at, bias + level * scatter)

    def best_factor(self, y: Floats, at: At, used: Mask) -> Floats:
        """The multiple of the `scale` with the highest likelihood on the ``used`` rows."""
        squares = np.where(used, self.residual(y, at) ** 2, 0.0).sum(axis=-1, keepdims=True)
        return np.asarray(np.sqrt(squares / used.sum(axis=-1, keepdims=True)))

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        """The slope of the log density in each of the ``varying`` arguments."""
        return self.slopes(lambda moved: -self.loss(y, moved), at, varying)

    def slopes(self, function: Callable[[At], Any], at: At, varying: Sequence[str]) -> list[Any]:
        """Central differences, with steps that keep to each argument's range."""
        ranges = {argument.name: (argument.lower, argument.upper) for argument in self.arguments}
        found = []
        for name in varying:
            value = at[name]
            if name == "mean":
                step = np.fmin(self.width(at), np.abs(value)) if self.positive else self.width(at)
            else:
                low, high = ranges[name]
                step = np.minimum(value - low, high - value)
                step = np.where(np.isfinite(step), step, np.maximum(np.abs(value), 1.0))
            above, below = (value + sign * np.maximum(1e-5 * step, 4 * EPSILON * np.abs(value)) for sign in (1, -1))
            found.append((function({**at, name: above}) - function({**at, name: below})) / (above - below))
        return found

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        """Fisher's information of one row about the ``varying`` arguments; None stands for 0."""
        return self.mean_square_score(at, varying, 0.0, 1.0)

    def mean_square_score(self, at: At, varying: Sequence[str], low: Any, high: Any) -> list[list[Any]]:
        """The part of the information that outcomes between two levels of the `cdf` give, by quadrature."""
        nodes = (-1,) + (1,) * max(np.ndim(value) for value in (low, high, *at.values()))
        y = self.quantile(np.clip(low + (high - low) * LEVELS.reshape(nodes), TINY, 1 - EPSILON), at)
        scores = [np.where(np.isfinite(score), score, 0.0) for score in self.score(y, at, varying)]
        weights = (high - low) * LEVEL_WEIGHTS.reshape(nodes)
        return [[(weights * first * second).sum(axis=0) for second in scores] for first in scores]

    def scoring(self, y: Floats, at: At, varying: Sequence[str], *, expected: bool = False) -> Scoring:
        """The step of Fisher scoring. Unless ``expected``, a law may use a curvature that suits ``y`` better."""
        return factorise(self.information(at, varying), self.score(y, at, varying))


def factorise(information: list[list[Any]], score: list[Any]) -> Scoring:
    """Cholesky's factor of each row's information. A row that says nothing of an argument gets 0 for it."""
    size = len(score)
    root: list[list[Any]] = [[None] * size for _ in range(size)]
    target: list[Floats] = []
    for i in range(size):
        earlier = [k for k in range(i) if root[k][i] is not None]
        own = information[i][i]
        # One row may tell two arguments apart hardly or not at all; the floor keeps its target finite.
        rest = np.maximum(own - sum(root[k][i] ** 2 for k in earlier), 1e-8 * own) if earlier else own
        root[i][i] = np.sqrt(np.where((rest > 0) & (rest < np.inf), rest, 0.0))
        inverse = np.where(root[i][i] > 0, 1 / root[i][i], 0.0)
        for j in range(i + 1, size):
            shared = [root[k][i] * root[k][j] for k in earlier if root[k][j] is not None]
            if shared or information[i][j] is not None:
                entry = (0.0 if information[i][j] is None else information[i][j]) - sum(shared)
                root[i][j] = np.where(inverse > 0, entry * inverse, 0.0)
        target.append(np.where(inverse > 0, (score[i] - sum(root[k][i] * target[k] for k in earlier)) * inverse, 0.0))
    return Scoring(root, target)


def matrix(entries: Mapping[tuple[str, str], Callable[[], Any]], varying: Sequence[str]) -> list[list[Any]]:
    """A symmetric matrix over ``varying``, computing only those of its nonzero entries that are asked for."""
    found = {frozenset(pair): entry() for pair, entry in entries.items() if set(pair) <= set(varying)}
    return [[found.get(frozenset((first, second))) for second in varying] for first in varying]


def root_mean_square(values: Floats) -> Any:
    return np.sqrt(np.mean(values**2, axis=-1))
