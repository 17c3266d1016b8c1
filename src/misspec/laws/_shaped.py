"""Continuous laws with a shape of their own: Student's t, the gamma law and the generalised extreme-value law."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.laws._gamma_terms import digamma_rest, log_gamma_rest, log_less_line
from misspec.laws._law import Argument, At, Law, LimitingArgument, Mask, Scoring, factorise, matrix, root_mean_square
from misspec.laws._standardised import LARGEST, SIGMA


class StudentT(Law):
    """``sigma`` is the scale, not the standard deviation."""

    name = "student-t"
    curve_is = "centre"
    symmetric = True
    # Beyond 10,000 degrees of freedom no data set tells it from a Gaussian.
    arguments = (SIGMA, LimitingArgument("df", start=4.0, lower=0.5, upper=1e4, default=4.0, limit="gaussian"))
    needs = "a finite value and a sigma above 0"
    scale = "sigma"
    hessian_errors = False

    def loss(self, y: Floats, at: At) -> Any:
        df = at["df"]
        constant = 0.5 * np.log(df) + special.betaln(0.5, df / 2)
        return (df + 1) / 2 * np.log1p(self.residual(y, at) ** 2 / df) + (np.log(at["sigma"]) + constant)

    def cdf(self, y: Floats, at: At) -> Any:
        return special.stdtr(at["df"], self.residual(y, at))

    def log_survival(self, y: Floats, at: At) -> Any:
        return np.log(special.stdtr(at["df"], -self.residual(y, at)))

    def quantile(self, p: Any, at: At) -> Any:
        return self.outcome(at, special.stdtrit(at["df"], p))

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self.outcome(at, rng.standard_t(at["df"], shape))

    def residual(self, y: Floats, at: At) -> Any:
        return (y - at["mean"]) / at["sigma"]

    def outcome(self, at: At, residual: Any) -> Any:
        return at["mean"] + at["sigma"] * residual

    def width(self, at: At) -> Any:
        return at["sigma"]

    def best_factor(self, y: Floats, at: At, used: Mask) -> Floats:
        # Newton's method on the mean of w·z² = 1, which is concave and rising in 1/factor²: from 0 it cannot overshoot.
        start, df = super().best_factor(y, at, used), at["df"]
        squares = np.where(used, (self.residual(y, at) / start) ** 2, 0.0) / df
        count = used.sum(axis=-1, keepdims=True)
        precision = np.zeros_like(start)
        for _ in range(100):
            shrink = 1 / (1 + precision * squares)
            shrunk = (df + 1) * squares * shrink
            lack = count - precision * shrunk.sum(axis=-1, keepdims=True)
            step = lack / (shrunk * shrink).sum(axis=-1, keepdims=True)
            precision += step
            if not (step > 1e-7 * precision).any():
                break
        return np.where(start > 0, start / np.sqrt(precision), start)

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        z, sigma, df = self.residual(y, at), at["sigma"], at["df"]
        weight = (df + 1) / (df + z**2)
        scores = {"mean": weight * z / sigma, "sigma": (weight * z**2 - 1) / sigma}
        if "df" in varying:
            constant = special.digamma((df + 1) / 2) - special.digamma(df / 2)
            scores["df"] = (constant - np.log1p(z**2 / df) + (weight * z**2 - 1) / df) / 2
        return [scores[name] for name in varying]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        """Lange, Little and Taylor (1989), appendix B."""
        sigma, df = at["sigma"], at["df"]
        entries = {
            ("mean", "mean"): lambda: (df + 1) / (df + 3) / sigma**2,
            ("sigma", "sigma"): lambda: 2 * df / (df + 3) / sigma**2,
            ("sigma", "df"): lambda: -2 / ((df + 1) * (df + 3) * sigma),
            ("df", "df"): lambda: (
                (special.zeta(2, df / 2) - special.zeta(2, (df + 1) / 2)) / 4
                - (df + 5) / (2 * df * (df + 1) * (df + 3))
            ),
        }
        return matrix(entries, varying)

    def scoring(self, y: Floats, at: At, varying: Sequence[str], *, expected: bool = False) -> Scoring:
        z, df = self.residual(y, at), at["df"]
        unit = {"mean": 0.0, "sigma": 1.0, "df": df}
        information, score = self.information(unit, varying), self.score(z, unit, varying)
        if not expected and "mean" in varying:
            # Steps use the weights of the residuals at hand, which keep outliers from dragging the fit.
            information[varying.index("mean")][varying.index("mean")] = (df + 1) / (df + z**2)
        root, target = factorise(information, score)
        units = [1.0 if name == "df" else at["sigma"] for name in varying]
        return Scoring(
            [[None if r is None else r / u for r, u in zip(row, units, strict=True)] for row in root], target
        )


class Gamma(Law):
    """The curve is the mean, and the variance is mean² / shape."""

    name = "gamma"
    curve_is = "centre"
    arguments = (Argument("shape", start=lambda y, mean: root_mean_square(np.log(y / mean)) ** -2),)
    positive = True
    needs = "a value and a shape above 0"
    hessian_errors = False

    def loss(self, y: Floats, at: At) -> Any:
        shape = at["shape"]
        constant = log_gamma_rest(shape) + 0.5 * np.log(2 * np.pi / shape)
        return constant - shape * log_less_line(y, at["mean"]) + np.log(y)

    def cdf(self, y: Floats, at: At) -> Any:
        return special.gammainc(at["shape"], at["shape"] * np.maximum(y, 0) / at["mean"])

    def log_survival(self, y: Floats, at: At) -> Any:
        return np.log(special.gammaincc(at["shape"], at["shape"] * np.maximum(y, 0) / at["mean"]))

    def quantile(self, p: Any, at: At) -> Any:
        return _above_zero(special.gammaincinv(at["shape"], p) / at["shape"]) * at["mean"]

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return _above_zero(rng.standard_gamma(at["shape"], shape) / at["shape"]) * at["mean"]

    def width(self, at: At) -> Any:
        return at["mean"] / np.sqrt(at["shape"])

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        mean, shape = at["mean"], at["shape"]
        return [
            shape * (y / mean - 1) / mean if name == "mean" else log_less_line(y, mean) - digamma_rest(shape)
            for name in varying
        ]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        shape = np.asarray(at["shape"])
        entries = {
            ("mean", "mean"): lambda: shape / at["mean"] ** 2,
            ("shape", "shape"): lambda: np.where(shape > 1e6, 0.5 / shape**2, special.zeta(2, shape) - 1 / shape),
        }
        return matrix(entries, varying)


class ExtremeValue(Law):
    """The curve is the location and ``sigma`` the scale. A shape above 0 gives a heavy upper tail."""

    name = "gev"
    curve_is = "location"
    # Below a shape of -1 the likelihood has no maximum.
    arguments = (SIGMA, Argument("shape", start=0.0, lower=-1.0))
    needs = "a finite value, a sigma above 0, and an outcome within the range that its shape allows"

    def loss(self, y: Floats, at: At) -> Any:
        reduced = self._reduced(y, at)
        loss = LARGEST.loss(reduced) + at["shape"] * reduced + np.log(at["sigma"])
        return np.where(np.isinf(reduced), np.inf, loss)

    def cdf(self, y: Floats, at: At) -> Any:
        return np.exp(self.log_cdf(y, at))

    def log_cdf(self, y: Floats, at: At) -> Any:
        return LARGEST.log_cdf(self._reduced(y, at))

    def log_survival(self, y: Floats, at: At) -> Any:
        return LARGEST.log_survival(self._reduced(y, at))

    def quantile(self, p: Any, at: At) -> Any:
        reduced = LARGEST.quantile(p)
        return at["mean"] + at["sigma"] * reduced * special.exprel(at["shape"] * reduced)

    def width(self, at: At) -> Any:
        return at["sigma"]

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        sigma, shape = at["sigma"], at["shape"]
        z, reduced = (y - at["mean"]) / sigma, self._reduced(y, at)
        slope, stretch = LARGEST.slope(reduced) + shape, 1 + shape * z
        bend = np.where(np.abs(shape * z) < 1e-5, z**2 * (2 / 3 * shape * z - 0.5), (z / stretch - reduced) / shape)
        scores = {
            "mean": slope / stretch / sigma,
            "sigma": (slope * z / stretch - 1) / sigma,
            "shape": -reduced - slope * bend,
        }
        return [scores[name] for name in varying]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        # It is infinite from a shape of -0.5 down, where steps then borrow that of a shape just above.
        unit = super().information({"mean": 0.0, "sigma": 1.0, "shape": np.maximum(at["shape"], -0.45)}, varying)
        scales = [1.0 if name == "shape" else at["sigma"] for name in varying]
        return [[unit[i][j] / (a * b) for j, b in enumerate(scales)] for i, a in enumerate(scales)]

    @staticmethod
    def _reduced(y: Floats, at: At) -> Any:
        """The Gumbel variate of ``y``; infinite beyond the end of the range."""
        z = (y - at["mean"]) / at["sigma"]
        return np.where(at["shape"] == 0, z, np.log1p(np.maximum(at["shape"] * z, -1.0)) / at["shape"])


def _above_zero(ratio: Floats) -> Floats:
    """A small shape gives values that round to 0, which the law rules out."""
    return np.maximum(ratio, 1e-200)
