"""Laws that shift and stretch one standard distribution, of the outcome or of its logarithm."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.laws._law import Argument, At, Law, Scoring, matrix, root_mean_square


class Standard(NamedTuple):
    """A distribution of z. With g the ``slope`` of its loss, ``information`` is E[g²], E[g (gz - 1)], E[(gz - 1)²]."""

    loss: Callable[[Any], Any]
    slope: Callable[[Any], Any]
    log_cdf: Callable[[Any], Any]
    log_survival: Callable[[Any], Any]
    quantile: Callable[[Any], Any]
    information: tuple[float, float, float]


_SKEW = 1 - np.euler_gamma
NORMAL = Standard(
    loss=lambda z: 0.5 * z**2 + 0.5 * math.log(2 * math.pi),
    slope=lambda z: z,
    log_cdf=special.log_ndtr,
    log_survival=lambda z: special.log_ndtr(-z),
    quantile=special.ndtri,
    information=(1.0, 0.0, 2.0),
)
LOGISTIC = Standard(
    loss=lambda z: np.abs(z) + 2 * np.log1p(np.exp(-np.abs(z))),
    slope=lambda z: np.tanh(z / 2),
    log_cdf=special.log_expit,
    log_survival=lambda z: special.log_expit(-z),
    quantile=special.logit,
    information=(1 / 3, 0.0, (math.pi**2 + 3) / 9),
)
SMALLEST = Standard(
    loss=lambda z: np.exp(z) - z,
    slope=np.expm1,
    log_cdf=lambda z: np.log(-np.expm1(-np.exp(z))),
    log_survival=lambda z: -np.exp(z),
    quantile=lambda p: np.log(-np.log1p(-p)),
    information=(1.0, _SKEW, math.pi**2 / 6 + _SKEW**2),
)
LARGEST = Standard(
    loss=lambda z: np.exp(-z) + z,
    slope=lambda z: -np.expm1(-z),
    log_cdf=lambda z: -np.exp(-z),
    log_survival=lambda z: np.log(-np.expm1(-np.exp(-z))),
    quantile=lambda p: -np.log(-np.log(p)),
    information=(1.0, -_SKEW, math.pi**2 / 6 + _SKEW**2),
)

SIGMA = Argument("sigma", start=lambda y, mean: root_mean_square(y - mean))
LOG_SIGMA = Argument("sigma", start=lambda y, mean: root_mean_square(np.log(y / mean)))
LOG_SHAPE = Argument("shape", start=lambda y, mean: 1 / root_mean_square(np.log(y / mean)))


class Standardised(Law):
    """z = (y - mean) / sigma has the ``standard`` distribution; if ``positive``, z = ln(y / mean) / sigma.

    The ``spread`` is sigma, or a shape that stands for 1 / sigma, or None for a sigma of 1.
    """

    def __init__(
        self,
        name: str,
        standard: Standard,
        spread: Argument | None,
        *,
        positive: bool = False,
        curve_is: str = "centre",
    ) -> None:
        self.name, self.positive, self.curve_is, self._standard = name, positive, curve_is, standard
        self.symmetric = standard in (NORMAL, LOGISTIC) and not positive
        self.arguments = () if spread is None else (spread,)
        self._spread = "" if spread is None else spread.name
        self.needs = ("a value" if positive else "a finite value") + (f" and a {self._spread}" if spread else "")
        self.needs += " above 0"

    def loss(self, y: Floats, at: At) -> Any:
        loss = self._standard.loss(self._z(y, at)) + np.log(self._sigma(at))
        # With log y this is a density of y, as that of the other laws is.
        return loss + np.log(y) if self.positive else loss

    def cdf(self, y: Floats, at: At) -> Any:
        return np.exp(self.log_cdf(y, at))

    def log_cdf(self, y: Floats, at: At) -> Any:
        return self._standard.log_cdf(self._z(np.maximum(y, 0) if self.positive else y, at))

    def log_survival(self, y: Floats, at: At) -> Any:
        return self._standard.log_survival(self._z(np.maximum(y, 0) if self.positive else y, at))

    def quantile(self, p: Any, at: At) -> Any:
        return self._y(self._standard.quantile(p), at)

    def residual(self, y: Floats, at: At) -> Any:
        below, above = self.log_cdf(y, at), self.log_survival(y, at)
        return np.where(below < above, special.ndtri_exp(below), -special.ndtri_exp(above))

    def width(self, at: At) -> Any:
        return self._unit(at) / math.sqrt(self._standard.information[0])

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        z = self._z(y, at)
        slope = self._standard.slope(z)
        return [slope / self._unit(at) if name == "mean" else (slope * z - 1) * self._rate(at) for name in varying]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        about_mean, shared, about_spread = self._standard.information
        entries = {
            ("mean", "mean"): lambda: about_mean / self._unit(at) ** 2,
            ("mean", self._spread): lambda: shared * self._rate(at) / self._unit(at) if shared else None,
            (self._spread, self._spread): lambda: about_spread * self._rate(at) ** 2,
        }
        return matrix(entries, varying)

    def _sigma(self, at: At) -> Any:
        return at["sigma"] if self._spread == "sigma" else 1 / np.asarray(at["shape"]) if self._spread else 1.0

    def _rate(self, at: At) -> Any:
        """The slope of ln sigma in the spread."""
        return (1 if self._spread == "sigma" else -1) / np.asarray(at[self._spread])

    def _unit(self, at: At) -> Any:
        return at["mean"] * self._sigma(at) if self.positive else self._sigma(at)

    def _z(self, y: Floats, at: At) -> Any:
        return (np.log(y / at["mean"]) if self.positive else y - at["mean"]) / self._sigma(at)

    def _y(self, z: Any, at: At) -> Any:
        return at["mean"] * np.exp(self._sigma(at) * z) if self.positive else at["mean"] + self._sigma(at) * z


class Gaussian(Standardised):
    """Residuals are z itself, so the best sigma has a closed form."""

    scale = "sigma"
    hessian_errors = False
    normal_residuals = True

    def residual(self, y: Floats, at: At) -> Any:
        return self._z(y, at)

    def outcome(self, at: At, residual: Any) -> Any:
        return self._y(residual, at)

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._y(rng.standard_normal(shape), at)

    def scoring(self, y: Floats, at: At, varying: Sequence[str], *, expected: bool = False) -> Scoring:
        # Most fits come through here. Nothing is squared, so outcomes may be as small or large as float64 allows.
        z = self._z(y, at)
        units = [1 / self._unit(at) if name == "mean" else math.sqrt(2) * self._rate(at) for name in varying]
        return diagonal(units, [z if name == "mean" else (z**2 - 1) / math.sqrt(2) for name in varying])


def diagonal(units: Sequence[Any], target: list[Floats]) -> Scoring:
    return Scoring([[unit if i == j else None for j in range(len(units))] for i, unit in enumerate(units)], target)
