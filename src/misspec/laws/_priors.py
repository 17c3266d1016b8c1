"""Priors, written as text such as ``uniform(1, 5)`` or given as SciPy distributions."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from misspec._errors import InputError

# The words for each family's two numbers, whether they are valid, and its name and arguments in SciPy.
_FAMILIES: dict[str, tuple[str, Callable[[float, float], bool], str, Callable[[float, float], tuple[float, ...]]]] = {
    "uniform": ("low, high", lambda a, b: a < b, "uniform", lambda a, b: (a, b - a)),
    "log-uniform": ("low, high", lambda a, b: 0 < a < b, "loguniform", lambda a, b: (a, b)),
    "normal": ("mean, sd", lambda a, b: b > 0, "norm", lambda a, b: (a, b)),
    "log-normal": ("median, sd of the logarithm", lambda a, b: min(a, b) > 0, "lognorm", lambda a, b: (b, 0, a)),
}


def prior_of(name: str, given: Any) -> Any:
    """A continuous distribution of one number, from its text or from itself."""
    if not isinstance(given, str):
        with suppress(AttributeError, TypeError):
            if hasattr(given, "logpdf") and np.isfinite(float(_method(given, "ppf", "icdf")(0.5))):
                return given
    elif written := re.fullmatch(r"(log|)[-_]?([a-z]+)\(([^,]+),([^,]+)\)", re.sub(r"\s", "", given.lower())):
        with suppress(ValueError, KeyError):
            _, valid, family, arguments = _FAMILIES[f"log-{written[2]}" if written[1] else written[2]]
            first, second = float(written[3]), float(written[4])
            if math.isfinite(second - first) and valid(first, second):
                from scipy import stats

                return getattr(stats, family)(*arguments(first, second))
    *forms, last = (f"{family}({entry[0]})" for family, entry in _FAMILIES.items())
    raise InputError(
        f"The prior of {name!r} is {given!r}. Write {', '.join(forms)} or {last}, of positive width; or pass a frozen, "
        "continuous SciPy distribution of one number."
    )


def cut_prior(name: str, prior: Any, lower: float, upper: float) -> Any:
    """The prior, given that the parameter keeps to its bounds."""
    low, high = (float(end) for end in prior.support())
    if lower <= low and high <= upper:
        return prior
    cut = _Cut(prior, max(low, lower), min(high, upper))
    if not (cut.low < cut.high and cut.mass > 0):
        raise InputError(
            f"The prior of {name!r} gives no chance to the values within its bounds, {lower:g} to {upper:g}. "
            "Change one of the two."
        )
    return cut


@dataclass(frozen=True)
class _Cut:
    """A distribution between two values, with the methods of a frozen SciPy one."""

    whole: Any
    low: float
    high: float

    @property
    def mass(self) -> float:
        return float(abs(self._level(self.high) - self._level(self.low)))

    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def logpdf(self, x: Any) -> Any:
        return np.where((self.low <= x) & (x <= self.high), self.whole.logpdf(x) - math.log(self.mass), -np.inf)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Any:
        return np.abs(self._level(np.clip(x, self.low, self.high)) - self._level(self.low)) / self.mass

    def ppf(self, share: Any) -> Any:
        return self._inward(self.low, 1, share)

    def isf(self, share: Any) -> Any:
        return self._inward(self.high, -1, share)

    def _level(self, x: Any) -> Any:
        # A range in the upper tail keeps its digits only when measured from above.
        return _method(self.whole, "sf", "ccdf")(x) if self.whole.cdf(self.low) > 0.5 else self.whole.cdf(x)

    def _inward(self, end: float, direction: int, share: Any) -> Any:
        """The value that lies this share of the mass from one end."""
        if self.whole.cdf(end) > 0.5:
            level = _method(self.whole, "sf", "ccdf")(end) - direction * share * self.mass
            value = _method(self.whole, "isf", "iccdf")(np.clip(level, 0, 1))
        else:
            value = _method(self.whole, "ppf", "icdf")(
                np.clip(self.whole.cdf(end) + direction * share * self.mass, 0, 1)
            )
        return np.clip(value, self.low, self.high)


def _method(prior: Any, frozen: str, newer: str) -> Any:
    """SciPy's newer distributions, such as ``stats.Normal``, have other names for the same methods."""
    return getattr(prior, frozen, None) or getattr(prior, newer)
