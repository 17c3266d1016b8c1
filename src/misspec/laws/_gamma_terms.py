"""Terms of the gamma and counting laws, less their leading parts, so that large shapes and counts cost no digits."""

import math
from typing import Any

import numpy as np
from scipy import special

# From here on, four terms of Stirling's series are exact to rounding.
_LARGE = 30.0


def log_gamma_rest(x: Any) -> Any:
    """ln Γ(x) - (x - ½) ln x + x - ½ ln 2π."""
    x = np.asarray(x, dtype=np.float64)
    u = 1 / (x * x)
    series = (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / x
    return np.where(x > _LARGE, series, special.gammaln(x) - (x - 0.5) * np.log(x) + x - 0.5 * math.log(2 * math.pi))


def digamma_rest(x: Any) -> Any:
    """ψ(x) - ln x."""
    x = np.asarray(x, dtype=np.float64)
    u = 1 / (x * x)
    series = -0.5 / x - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240)))
    return np.where(x > _LARGE, series, special.digamma(x) - np.log(x))


def log_ratio(top: Any, bottom: Any, difference: Any) -> Any:
    """ln(top / bottom), given top - bottom too, with all its digits near 1 and far below it."""
    relative = difference / bottom
    far_below = relative < -0.999
    logarithm = np.log1p(relative)
    return np.where(far_below, np.log(top / bottom), logarithm) if np.any(far_below) else logarithm


def log_less_line(top: Any, bottom: Any) -> Any:
    """ln r - (r - 1) for r = top / bottom."""
    difference = top - bottom
    return log_ratio(top, bottom, difference) - difference / bottom
