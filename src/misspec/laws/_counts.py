"""Laws of counts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.laws._gamma_terms import digamma_rest, log_gamma_rest, log_less_line, log_ratio
from misspec.laws._law import EPSILON, TINY, Argument, At, Law, LimitingArgument, Mask, Scoring, matrix
from misspec.laws._standardised import diagonal

# NumPy draws Poisson counts as 64-bit integers.
_LARGEST_RATE = 1e18
_TIMES, _TIME_WEIGHTS = np.polynomial.laguerre.laggauss(8)


class Poisson(Law):
    """The curve is the expected count. The other laws of counts override what differs."""

    name = "poisson"
    curve_is = "centre"
    discrete = positive = True
    needs = "a value above 0"
    hessian_errors = False

    def loss(self, y: Floats, at: At) -> Any:
        mean = at["mean"]
        if np.ndim(y) == 0 and y == 0:
            return np.where(mean >= 0, mean, np.nan)
        deviance = np.where(y > 0, -y * log_less_line(mean, y), mean)
        return np.where(mean >= 0, deviance + _saturated(y), np.nan)

    def cdf(self, y: Floats, at: At) -> Any:
        return np.where(y < 0, 0.0, special.pdtr(np.floor(y), at["mean"]))

    def log_survival(self, y: Floats, at: At) -> Any:
        return np.where(y < 0, 0.0, np.log(special.pdtrc(np.floor(y), at["mean"])))

    def quantile(self, p: Any, at: At) -> Any:
        """Bisection on the `cdf`, between the limits that Cantelli's inequality sets."""
        centre, deviation = self.outcome(at, 0.0), self.outcome(at, 1.0) - self.outcome(at, 0.0)
        p = np.clip(p, TINY, 1 - EPSILON)
        below = np.maximum(np.floor(centre - deviation * np.sqrt((1 - p) / p)), 0) - 1
        above = np.ceil(centre + deviation * np.sqrt(p / (1 - p)))
        for _ in range(100):
            if not np.any(above - below > 1):
                break
            middle = np.floor((below + above) / 2)
            reached = self.cdf(middle, at) >= p
            below, above = np.where(reached, below, middle), np.where(reached, middle, above)
        return above

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return rng.poisson(np.minimum(at["mean"], _LARGEST_RATE), shape).astype(np.float64)

    def possible(self, at: At) -> Mask:
        return np.asarray(np.isfinite(self.loss(np.round(self.outcome(at, 0.0)), at)))

    def width(self, at: At) -> Any:
        return np.sqrt(np.maximum(at["mean"], TINY))

    def residual(self, y: Floats, at: At) -> Any:
        """Pearson's."""
        return (self.as_curve(y, at) - at["mean"]) / self.width(at)

    def outcome(self, at: At, residual: Any) -> Any:
        return at["mean"] + self.width(at) * residual

    def perturbed(self, at: At, bias: Any, level: float, scatter: Floats, rng: np.random.Generator) -> Any:
        # Counts cannot vary less than their law says, so only a level above 1 adds to their spread.
        mean = at["mean"] + self.width(at) * (bias + math.sqrt(max(level**2 - 1, 0)) * scatter)
        return self.draw({**at, "mean": np.maximum(mean, 0)}, scatter.shape, rng)

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        return [self.residual(y, at) / self.width(at) for _ in varying]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        return matrix({("mean", "mean"): lambda: self.width(at) ** -2}, varying)

    def scoring(self, y: Floats, at: At, varying: Sequence[str], *, expected: bool = False) -> Scoring:
        if tuple(varying) == ("mean",):
            return diagonal([1 / self.width(at)], [self.residual(y, at)])
        return super().scoring(y, at, varying)


class Binomial(Poisson):
    """The curve is the chance of success, and the outcome the number of successes."""

    name = "binomial"
    curve_is = "chance"
    arguments = (Argument("trials", default=1.0, given=True),)
    needs = "a chance between 0 and 1"

    @property
    def outcomes(self) -> str:
        return "counts of successes (whole numbers from 0 up to trials, which is 1 unless you name its column)"

    def allows(self, y: Floats, at: At | None = None) -> Mask:
        return np.asarray(super().allows(y) & (y <= (at or {}).get("trials", np.inf)))

    def loss(self, y: Floats, at: At) -> Any:
        # A formula such as 1 - exp(-exp(x)) rounds to 1 long before a failure is out of the question.
        chance, trials = np.minimum(at["mean"], 1 - EPSILON / 2), at["trials"]
        ways = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        loss = -ways - special.xlogy(y, chance) - special.xlog1py(trials - y, -chance)
        return np.where((at["mean"] >= 0) & (at["mean"] <= 1 + 4 * EPSILON), loss, np.nan)

    def cdf(self, y: Floats, at: At) -> Any:
        count = np.floor(y)
        inside = special.betainc(at["trials"] - count, count + 1, np.maximum(1 - at["mean"], 0))
        return np.where(y < 0, 0.0, np.where(y >= at["trials"], 1.0, inside))

    def log_survival(self, y: Floats, at: At) -> Any:
        count = np.floor(y)
        inside = special.betainc(count + 1, at["trials"] - count, np.minimum(at["mean"], 1))
        return np.log(np.where(y < 0, 1.0, np.where(y >= at["trials"], 0.0, inside)))

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        trials = np.asarray(at["trials"]).astype(np.int64)
        return rng.binomial(trials, np.minimum(at["mean"], 1), shape).astype(np.float64)

    def width(self, at: At) -> Any:
        # Nearer to 1 than this, the rounding of a chance would pass for a change.
        return np.sqrt(np.maximum(at["mean"], TINY) * np.maximum(1 - at["mean"], 1e-9) / at["trials"])

    def outcome(self, at: At, residual: Any) -> Any:
        return at["trials"] * super().outcome(at, residual)

    def as_curve(self, y: Floats, at: At) -> Any:
        return y / at["trials"]


def _moment_shape(y: Floats, mean: Floats) -> Any:
    excess = np.sum((y - mean) ** 2 - mean, axis=-1) / np.sum(np.broadcast_arrays(mean**2, y)[0], axis=-1)
    return 1 / np.clip(excess, 0.1, 2)


class NegativeBinomial(Poisson):
    """The curve is the mean, and the variance is mean + mean² / shape."""

    name = "negative-binomial"
    # Counts that spread no more than Poisson's take the shape to its limit.
    arguments = (LimitingArgument("shape", start=_moment_shape, upper=1e9, limit="poisson"),)
    needs = "a value and a shape above 0"

    def loss(self, y: Floats, at: At) -> Any:
        mean, shape = at["mean"], at["shape"]
        if np.ndim(y) == 0 and y == 0:
            return np.where(mean >= 0, shape * np.log1p(mean / shape), np.nan)
        deviance = np.where(y > 0, -y * log_ratio(mean, y, mean - y), 0.0)
        deviance = deviance - (shape + y) * log_ratio(shape + y, shape + mean, y - mean)
        return np.where(mean >= 0, deviance + _by_count(self._saturated, y, shape), np.nan)

    @staticmethod
    def _saturated(y: Floats, shape: Any) -> Any:
        return 0.5 * np.log1p(y / shape) + log_gamma_rest(shape) - log_gamma_rest(shape + y) + _saturated(y)

    def cdf(self, y: Floats, at: At) -> Any:
        share = at["shape"] / (at["shape"] + at["mean"])
        return np.where(y < 0, 0.0, special.betainc(at["shape"], np.floor(y) + 1, share))

    def log_survival(self, y: Floats, at: At) -> Any:
        share = at["mean"] / (at["shape"] + at["mean"])
        return np.where(y < 0, 0.0, np.log(special.betainc(np.floor(y) + 1, at["shape"], share)))

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return super().draw({"mean": at["mean"] * rng.standard_gamma(at["shape"], shape) / at["shape"]}, shape, rng)

    def width(self, at: At) -> Any:
        return np.sqrt(np.maximum(at["mean"] * (1 + at["mean"] / at["shape"]), TINY))

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        mean, shape = at["mean"], at["shape"]
        scores = {"mean": (y - mean) / self.width(at) ** 2}
        if "shape" in varying:
            gap = y - mean
            rest = _by_count(lambda count, shape: digamma_rest(shape + count) - digamma_rest(shape), y, shape)
            scores["shape"] = log_ratio(shape + y, shape + mean, gap) - gap / (shape + mean) + rest
        return [scores[name] for name in varying]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        entries = {("mean", "mean"): lambda: self.width(at) ** -2, ("shape", "shape"): lambda: self._about_shape(at)}
        return matrix(entries, varying)

    @staticmethod
    def _about_shape(at: At) -> Any:
        """Fisher's (1941) series, summed as a Laguerre integral to about 1%."""
        shape = at["shape"]
        share = at["mean"] / (at["mean"] + shape)
        total = 0.0
        for time, weight in zip(_TIMES, _TIME_WEIGHTS, strict=True):
            reach = -np.expm1(-time / shape)
            x = np.minimum(share * reach, 1 - EPSILON)
            total = total + weight * np.where(x < 1e-5, x**2 / 2, -np.log1p(-x) - x) / reach
        return total / shape


def _by_count(function: Callable[[Floats, Any], Any], y: Floats, shape: Any) -> Any:
    """``function(y, shape)``. Where the rows share their shape and many share a count, it is taken once for each."""
    n = np.shape(y)[-1] if np.ndim(y) else 0
    if n < 32 or np.size(y) != n or np.shape(shape)[-1:] == (n,):
        return function(y, shape)
    counts, places = np.unique(y, return_inverse=True)
    return function(counts, shape)[..., places.ravel()]


def _saturated(y: Floats) -> Any:
    """The Poisson loss of ``y`` at a mean of ``y``."""
    return special.gammaln(y + 1) - special.xlogy(y, y) + y
