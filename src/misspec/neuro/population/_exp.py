"""Exponentials made of plain arithmetic. A call to the C library would stop a loop from using vector instructions."""

import math

import numba
import numpy as np

# "nnan" turns min and max into single instructions; no argument here is ever NaN.
_FLAGS = {"contract", "nnan", "nsz"}
_LOG_2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(order) for order in range(13))
# Adding this leaves k + 1023, the exponent field of 2**k, in the lowest bits of a float.
_EXPONENT_SHIFT = 2.0**52 + 1023
LARGEST_EXPONENT = 50.0
_SMALLEST_EXPONENT = -300.0
SMALL_HAZARD = 0.1


@numba.njit(fastmath=_FLAGS, forceinline=True)
def _split(x: float) -> tuple[float, float]:
    """A power of two and a small excess, with exp(x) = power · (1 + excess)."""
    x = min(max(x, _SMALLEST_EXPONENT), LARGEST_EXPONENT)
    k = np.rint(x * (1 / _LOG_2))
    r = x - k * _LOG_2
    r2, c = r * r, _TAYLOR
    r4 = r2 * r2
    # Estrin's scheme: its short chains of dependent operations overlap in the processor.
    low = (c[2] + c[3] * r) + r2 * (c[4] + c[5] * r)
    middle = (c[6] + c[7] * r) + r2 * (c[8] + c[9] * r)
    high = (c[10] + c[11] * r) + r2 * c[12]
    power = np.int64(np.float64(k + _EXPONENT_SHIFT).view(np.int64) << 52).view(np.float64)
    return power, r + r2 * (low + r4 * (middle + r4 * high))


@numba.njit(fastmath=_FLAGS, forceinline=True)
def capped_exp(x: float) -> float:
    """exp(x) to about 1e-14, with x held between -300 and 50."""
    power, excess = _split(x)
    return power + power * excess


@numba.njit(fastmath=_FLAGS, forceinline=True)
def firing_probability(hazard_integral: float) -> float:
    """1 - exp(-s), which keeps its relative precision for small s."""
    power, excess = _split(-hazard_integral)
    return (1.0 - power) - power * excess


@numba.njit(fastmath=_FLAGS, forceinline=True)
def small_firing_probability(s: float) -> float:
    """The same to round-off, in a third of the time, for s up to SMALL_HAZARD."""
    s2, c = s * s, _TAYLOR
    low, high = (c[2] - c[3] * s) + s2 * (c[4] - c[5] * s), (c[6] - c[7] * s) + s2 * (c[8] - c[9] * s)
    return s - s2 * (low + s2 * s2 * high)
