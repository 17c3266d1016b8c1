"""Pieces of messages."""

import difflib
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import pandas as pd

from misspec._errors import InputError


class FitError(InputError):
    """A model that is well stated cannot be fitted to these rows. Its rivals can still be judged."""


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest of ``known``, if one is near."""
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


def place(table: pd.DataFrame, position: int) -> str:
    """A row as its user knows it: by its line in the file, or by its label."""
    row = f"{'line' if table.index.name == 'line' else 'row'} {table.index[position]}"
    return f"{row} of {table.attrs['source']}" if "source" in table.attrs else row


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put ``subject``, unless it is None, before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if subject is None else f"{subject}: {error}") from None


def with_error(value: float, error: float) -> str:
    """A value, rounded to the second digit of its standard error."""
    if not (1e-300 < error < math.inf and abs(value) < 1e14 * error):
        return f"{value:.8g}"
    last = math.floor(math.log10(error)) - 1
    first = math.floor(math.log10(max(abs(value), error)))
    if -4 <= first <= 5 and last >= -12:
        return f"{value:.{max(-last, 0)}f} ± {error:.{max(-last, 0)}f}"
    digits = first - last
    return f"({value / 10.0**first:.{digits}f} ± {error / 10.0**first:.{digits}f})e{first}"


def with_interval(value: float, low: float, high: float, *, ends_only: bool = False) -> str:
    """A value and its interval, rounded to the second digit of its shorter side."""
    side = min((gap for gap in (value - low, high - value) if 0 < gap < math.inf), default=math.nan)

    def text(number: float) -> str:
        if not (math.isfinite(side) and math.isfinite(number) and number):
            return f"{number:.4g}".replace("inf", "∞")
        digits = min(math.floor(math.log10(abs(number))) - math.floor(math.log10(side)) + 2, 15)
        # A far end is known no better than to a few digits of its own distance.
        digits = max(digits if abs(number - value) < 100 * side else 3, 2)
        return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e6 else f"{number:#.{digits}g}"

    ends = f"{text(low)} to {text(high)}"
    return ends if ends_only else text(value) if math.isnan(low) else f"{text(value)} [{ends}]"
