"""Checks of arguments, made once at the entrance of a public function."""

import math
import numbers
from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from misspec._errors import InputError

Floats: TypeAlias = NDArray[np.float64]
Seed: TypeAlias = int | Sequence[int] | np.random.SeedSequence | np.random.BitGenerator | np.random.Generator | None


class NotFiniteError(InputError):
    """An array holds NaN or an infinity. ``value`` is the first such."""

    value = math.nan


def finite_array(values: object, what: str, *, ndim: int | None = None, item: str = "index") -> Floats:
    """Return ``values`` in float64, or name ``what`` and the first ``item`` that is not a finite number."""
    if np.ma.is_masked(values):
        raise InputError(f"{what}: some values are masked. Remove or fill them.")
    try:
        given = np.asarray(values)
        if given.dtype.kind in "cmM":
            raise TypeError(f"the type is {given.dtype}")
        array = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what}: expected real numbers ({error}).") from None
    if ndim is not None and array.ndim != ndim:
        raise InputError(f"{what}: expected {ndim} dimension{'s' * (ndim != 1)}, but the shape is {array.shape}.")
    finite = np.isfinite(array)
    if not finite.all():
        first = tuple(int(i) for i in np.unravel_index(np.argmin(finite), array.shape))
        place = first[0] if len(first) == 1 else first
        count = f"{array.size - finite.sum():,} of {array.size:,}"
        refusal = NotFiniteError(f"{what}: {item} {place} is {array[first]}; {count} values are not finite.")
        refusal.value = float(array[first])
        raise refusal
    return array


def integer(value: object, name: str, *, minimum: int = 1, maximum: int | None = None) -> int:
    """Return ``value`` if it is a whole number within the limits."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        whole = int(value)
        if whole >= minimum and (maximum is None or whole <= maximum):
            return whole
    limits = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise InputError(f"{name} must be a whole number {limits}, not {value!r}.")


def positive(value: object, name: str, *, or_zero: bool = False) -> float:
    """Return ``value`` if it is a finite number above zero."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        real = float(value)
        if math.isfinite(real) and (real > 0 or (or_zero and real == 0)):
            return real
    raise InputError(f"{name} must be a finite number {'of at least' if or_zero else 'above'} 0, not {value!r}.")


def of_type(value: object, name: str, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}.")


def one_of(value: object, name: str, options: Collection[str]) -> str:
    """Return ``value`` if it is among ``options``."""
    if isinstance(value, str) and value in options:
        return value
    raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
