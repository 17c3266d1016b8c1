"""Noise models: the density of an outcome around a curve, and what a fit needs to know of it.

Arrays broadcast, with observations along the last axis. The caller silences NumPy's warnings.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats

NOISES = ("gaussian", "student-t", "poisson", "log-normal")
# NumPy draws Poisson counts as 64-bit integers.
_LARGEST_RATE = 1e18


@dataclass(frozen=True)
class Noise:
    """Gaussian noise of standard deviation ``sigma``. The other noise models override what differs."""

    has_sigma: ClassVar[bool] = True
    needs: ClassVar[str] = "a finite value and a sigma above 0"
    outcomes: ClassVar[str] = "finite numbers"

    def allows(self, y: Floats) -> NDArray[np.bool_]:
        return np.isfinite(y)

    def loss(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        """The negative log density, in nats; NaN or infinite where ``mean`` or ``sigma`` is impossible."""
        return 0.5 * self.residual(y, mean, sigma) ** 2 + (np.log(sigma) + 0.5 * math.log(2 * math.pi))

    def residual(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        """The distance from the curve, in widths of the noise."""
        return (y - mean) / sigma

    def width(self, mean: Floats, sigma: Floats) -> Floats:
        """The change of the mean that moves a residual by one."""
        return sigma

    def outcome(self, mean: Floats, sigma: Floats, residual: Floats | float) -> Floats:
        """The outcome that has this residual."""
        return mean + self.width(mean, sigma) * residual

    def draw(self, mean: Floats, sigma: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self.outcome(mean, sigma, rng.standard_normal(shape))

    def weight(self, residual: Floats) -> Floats | float:
        """The w for which the loss has slope -w·residual/width in the mean, and 1 - w·residual² in log sigma."""
        return 1.0

    @property
    def information(self) -> tuple[float, float]:
        """Fisher's information of one observation about mean/width and about log sigma."""
        return 1.0, 2.0

    def best_factor(self, residual: Floats, used: NDArray[np.bool_]) -> Floats:
        """The multiple of sigma with the highest likelihood on the ``used`` observations."""
        squares = np.where(used, residual**2, 0.0).sum(axis=-1, keepdims=True)
        return np.asarray(np.sqrt(squares / used.sum(axis=-1, keepdims=True)))


@dataclass(frozen=True)
class LogNormal(Noise):
    """The curve is the median, and ``sigma`` the standard deviation of the natural logarithm."""

    needs = "a value and a sigma above 0"
    outcomes = "numbers above 0"

    def allows(self, y: Floats) -> NDArray[np.bool_]:
        return y > 0

    def loss(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        # With log y this is a density of y, as that of the other models is.
        return np.asarray(super().loss(y, mean, sigma) + np.log(y))

    def residual(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        return np.asarray(np.log(y / mean) / sigma)

    def width(self, mean: Floats, sigma: Floats) -> Floats:
        return mean * sigma

    def outcome(self, mean: Floats, sigma: Floats, residual: Floats | float) -> Floats:
        return mean * np.exp(sigma * residual)


@dataclass(frozen=True)
class StudentT(Noise):
    """``sigma`` is the scale, not the standard deviation."""

    df: float

    def loss(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        constant = 0.5 * math.log(self.df) + float(special.betaln(0.5, self.df / 2))
        return (self.df + 1) / 2 * np.log1p(self.residual(y, mean, sigma) ** 2 / self.df) + (np.log(sigma) + constant)

    def draw(self, mean: Floats, sigma: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return self.outcome(mean, sigma, rng.standard_t(self.df, shape))

    def weight(self, residual: Floats) -> Floats:
        return (self.df + 1) / (self.df + residual**2)

    @property
    def information(self) -> tuple[float, float]:
        return (self.df + 1) / (self.df + 3), 2 * self.df / (self.df + 3)

    def best_factor(self, residual: Floats, used: NDArray[np.bool_]) -> Floats:
        # Newton's method on the mean of w·z² = 1, which is concave and rising in 1/factor²: from 0 it cannot overshoot.
        start = super().best_factor(residual, used)
        squares = np.where(used, (residual / start) ** 2, 0.0) / self.df
        target = used.sum(axis=-1, keepdims=True) / (self.df + 1)
        precision = np.zeros_like(start)
        for _ in range(100):
            shrink = 1 / (1 + precision * squares)
            shrunk = squares * shrink
            lack = target - precision * shrunk.sum(axis=-1, keepdims=True)
            step = lack / (shrunk * shrink).sum(axis=-1, keepdims=True)
            precision += step
            if not (step > 1e-7 * precision).any():
                break
        return np.where(start > 0, start / np.sqrt(precision), start)


@dataclass(frozen=True)
class Poisson(Noise):
    """The curve is the expected count."""

    has_sigma = False
    needs = "a value above 0"
    outcomes = "counts (whole numbers from 0 up)"

    def allows(self, y: Floats) -> NDArray[np.bool_]:
        return np.asarray((y >= 0) & (y == np.round(y)))

    def loss(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        # The deviance plus a term of y alone, so that large counts cost a fit no digits.
        deviance = np.where(y > 0, mean - y - y * np.log1p((mean - y) / y), mean)
        far_below = (mean < 1e-3 * y) & (mean > 0)
        if far_below.any():
            deviance = np.where(far_below, mean - y - y * np.log(mean / y), deviance)
        return np.where(mean >= 0, deviance + (special.gammaln(y + 1) - special.xlogy(y, y) + y), np.nan)

    def residual(self, y: Floats, mean: Floats, sigma: Floats) -> Floats:
        return (y - mean) / self.width(mean, sigma)

    def width(self, mean: Floats, sigma: Floats) -> Floats:
        return np.sqrt(np.maximum(mean, np.finfo(float).tiny))

    def draw(self, mean: Floats, sigma: Floats, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.poisson(np.minimum(mean, _LARGEST_RATE), shape).astype(np.float64)


def noise_named(name: str, df: float) -> Noise:
    return {"gaussian": Noise(), "student-t": StudentT(df), "poisson": Poisson(), "log-normal": LogNormal()}[name]
