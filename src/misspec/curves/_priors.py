"""Priors written as text, such as ``uniform(1, 5)``."""

import math
import re
from contextlib import suppress
from typing import Any

from misspec._errors import InputError

_FORMS = "uniform(low, high), log-uniform(low, high), normal(mean, sd) or log-normal(median, sd of the logarithm)"


def prior_of(name: str, given: object) -> Any:
    """A frozen SciPy distribution, from itself or from its text."""
    if all(hasattr(given, method) for method in ("logpdf", "ppf", "dist")):
        return given
    from scipy import stats

    written = re.fullmatch(r"([a-z]+)\(([^,]+),([^,]+)\)", re.sub(r"\s|(?<=log)[-_]", "", str(given).lower()))
    if written is not None:
        with suppress(ValueError):
            family, first, second = written[1], float(written[2]), float(written[3])
            if math.isfinite(second - first):
                if family == "uniform" and first < second:
                    return stats.uniform(first, second - first)
                if family == "loguniform" and 0 < first < second:
                    return stats.loguniform(first, second)
                if family == "normal" and second > 0:
                    return stats.norm(first, second)
                if family == "lognormal" and min(first, second) > 0:
                    return stats.lognorm(second, scale=first)
    raise InputError(
        f"The prior of {name!r} is {given!r}. Write {_FORMS}, of positive width; or pass a SciPy distribution."
    )
