"""The distribution of a new outcome: the noise, and the doubt about the fit that predicts it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting.optimiser import Arguments, Mask
from misspec.laws import Law

_SMALLEST, _LARGEST = 1e-300, 1e300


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


class Uncertainty(NamedTuple):
    """What a fit does not know of each row.

    Attributes
    ----------
    leverage
        The variance of the curve's value, over the square of the law's width.
    degrees
        The degrees of freedom with which that width is known; infinite if it is given.
    inflation
        What the width's square must be multiplied by, since maximum likelihood puts it too low: n / (n - k).
    """

    leverage: Any = 0.0
    degrees: Any = np.inf
    inflation: Any = 1.0


@dataclass(frozen=True, eq=False)
class Predictive:
    """Independent rows, each with the law at its own arguments ``at``, of which ``"mean"`` has the shape (n,).

    Gaussian and log-normal noise give Student's t, which is exact for a linear model with one fitted sigma. Any other
    law is mixed over the values that its mean and its width may have.
    """

    law: Law
    at: Arguments
    values: Floats
    converged: Mask
    uncertainty: Uncertainty = Uncertainty()  # noqa: RUF009

    @property
    def mean(self) -> Floats:
        return self.at["mean"]

    @property
    def width(self) -> Floats:
        return np.broadcast_to(self.law.width(self.at) * self._widening, self.mean.shape)

    def loss(self, y: Floats) -> Floats:
        return self._shape.loss(y)

    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        return self._shape.cdf(y)

    def residuals(self, y: Floats) -> Floats:
        return np.asarray(self.law.residual(y, self.at) / self._widening)

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        drawn = self._shape.draw(rng, (*size, self.mean.size))
        # With a degree of freedom or two, a positive outcome can overflow or underflow.
        return np.clip(drawn, _SMALLEST, _LARGEST) if self._excludes_zero else drawn

    def quantile(self, level: float) -> Floats:
        return self._shape.quantile(level)

    @cached_property
    def _excludes_zero(self) -> bool:
        return self.law.positive and not self.law.allows(np.zeros(1))[0]

    @cached_property
    def _widening(self) -> Floats:
        return np.asarray(np.sqrt((1 + self.uncertainty.leverage) * self.uncertainty.inflation))

    @cached_property
    def _shape(self) -> "_Student | _MixedLaws":
        if self.law.normal_residuals:
            return _Student(self.law, {**self.at, "sigma": self.at["sigma"] * self._widening}, self.uncertainty.degrees)
        return _MixedLaws(self.law, self.at, self.uncertainty)


class _Student:
    """The residuals of a Gaussian or log-normal law have Student's distribution."""

    def __init__(self, law: Law, at: Arguments, degrees: Any) -> None:
        self._law, self._at = law, at
        self._known = not np.isfinite(degrees).any()
        self._degrees = np.minimum(degrees, 1e12)
        self._constant = np.log(at["sigma"]) + 0.5 * np.log(self._degrees) + special.betaln(0.5, self._degrees / 2)

    def loss(self, y: Floats) -> Floats:
        if self._known:
            return np.asarray(self._law.loss(y, self._at))
        loss = (self._degrees + 1) / 2 * np.log1p(self._law.residual(y, self._at) ** 2 / self._degrees) + self._constant
        return np.asarray(loss + np.log(y) if self._law.positive else loss)

    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        level = special.stdtr(self._degrees, self._law.residual(y, self._at))
        return level, level

    def quantile(self, level: float) -> Floats:
        return np.asarray(self._law.outcome(self._at, special.stdtrit(self._degrees, level)))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        # The normal part comes first, so that rival models share it.
        residuals = rng.standard_normal(shape)
        if not self._known:
            residuals /= np.sqrt(rng.chisquare(self._degrees, shape) / self._degrees)
        return np.asarray(self._law.outcome(self._at, residuals))


class _MixedLaws:
    """Each row has as many components as its uncertainty needs, which is one in a large table. They lie end to end."""

    def __init__(self, law: Law, at: Arguments, uncertainty: Uncertainty) -> None:
        n = at["mean"].size
        leverage, degrees, inflation = (np.broadcast_to(part, n) for part in uncertainty)
        spread, power = spread_of(law, at)
        degrees = degrees if spread else np.full(n, np.inf)
        # The curve is uncertain on the scale on which it is free: its logarithm, or the log odds of a chance.
        chance = law.positive and not np.any(law.possible({**at, "mean": np.full(n, 2.0)}))
        unit = at["mean"] * (1 - at["mean"] * chance) if law.positive else np.ones(n)
        deviation = np.nan_to_num(np.sqrt(leverage) * law.width(at) / unit, posinf=0)
        if law.positive:
            deviation = np.minimum(deviation, 10 if chance else 3)
            leverage = np.fmax(leverage, deviation**2)
        along = np.where(leverage > 2e-3, np.clip(np.ceil(2.5 * np.sqrt(leverage)), 1, 20) * 2 + 1, 1).astype(np.intp)
        across = np.where(degrees > 300, 1, np.where(degrees > 15, 3, 5))

        counts = along * across
        self._law, self._first, self._row = law, counts.cumsum() - counts, np.repeat(np.arange(n), counts)
        row = self._row
        places = np.divmod(np.arange(row.size) - self._first[row], across[row])
        scores = [
            (place - (count[row] - 1) / 2) * np.minimum(3**0.5, 7 / count[row])
            for place, count in zip(places, (along, across), strict=True)
        ]
        weights = np.exp(-0.5 * (scores[0] ** 2 + scores[1] ** 2))
        self._weights = weights / self._sum(weights)[row]
        shift, stretch = (np.nan_to_num(score / np.sqrt(self._sum(self._weights * score**2))[row]) for score in scores)

        self._at = {name: np.broadcast_to(value, n)[row] for name, value in at.items()}
        factor: Any = 1.0
        if spread:
            free = np.minimum(degrees, 1e9)[row]
            share = np.maximum(1 - 2 / (9 * free) + stretch * np.sqrt(2 / (9 * free)), 0.1) ** 3  # χ²/ν, after Wilson
            scaling = np.clip((inflation[row] / share) ** (power[row] / 2), 0.05, 20)
            self._at[spread] = self._at[spread] * scaling
            factor = np.nan_to_num(np.broadcast_to(law.width(at), n)[row] ** -1 * law.width(self._at), nan=1, posinf=1)
        moved, mean = shift * deviation[row] * factor, self._at["mean"]
        if chance:
            self._at["mean"] = np.where(moved == 0, mean, special.expit(special.logit(mean) + moved))
        else:
            self._at["mean"] = mean * np.exp(moved) if law.positive else mean + moved

    def _sum(self, terms: Floats) -> Floats:
        return np.asarray(np.add.reduceat(terms, self._first, axis=-1))

    def loss(self, y: Floats) -> Floats:
        losses = self._law.loss(y[..., self._row], self._at)
        least = np.fmin.reduceat(losses, self._first, axis=-1)
        return np.asarray(least - np.log(self._sum(self._weights * np.fmax(np.exp(least[..., self._row] - losses), 0))))

    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        low, high = (
            np.minimum(self._sum(self._weights * side), 1) for side in self._law.cdf_range(y[..., self._row], self._at)
        )
        return low, high

    def quantile(self, level: float) -> Floats:
        """By bisection between the components' own."""
        own = self._law.quantile(level, self._at)
        low, high = np.minimum.reduceat(own, self._first) - self._law.discrete, np.maximum.reduceat(own, self._first)
        for _ in range(30):
            middle = np.ceil((low + high) / 2) if self._law.discrete else (low + high) / 2
            reached = self._sum(self._weights * self._law.cdf(middle[self._row], self._at)) >= level
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return np.asarray(high)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        if self._row.size == shape[-1]:
            return np.asarray(self._law.draw(self._at, shape, rng))
        # Each row's weights sum to 1, so those of row i lie between i and i + 1 of their running sum.
        chosen = np.searchsorted(self._weights.cumsum(), np.arange(shape[-1]) + rng.random(shape))
        chosen = np.clip(chosen, self._first, np.append(self._first[1:], self._row.size) - 1)
        return np.asarray(self._law.draw({name: value[chosen] for name, value in self._at.items()}, shape, rng))


def spread_of(law: Law, at: Arguments) -> tuple[str | None, Floats]:
    """The argument that sets the law's width, if any, and the power of the width in proportion to which it grows."""
    names = [argument.name for argument in law.arguments if not argument.given and argument.lower == 0]
    if not names or names[0] in ("zeros", "hurdle"):
        return None, np.ones(at["mean"].shape)
    slope = np.log(law.width({**at, names[0]: 1.001 * at[names[0]]}) / law.width(at)) / np.log(1.001)
    return names[0], np.broadcast_to(np.clip(np.nan_to_num(1 / slope), -2, 2), at["mean"].shape)
