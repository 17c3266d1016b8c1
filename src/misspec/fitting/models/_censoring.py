"""From a table's flags of censoring to the limits that the censored law needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables import find_column, finite_column, match_column
from misspec.fitting._rows import Table, as_frame, read_labels
from misspec.fitting._words import place

_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Limit:
    """Where each row's record would stop: above if ``side`` is 1, and below if it is -1. A predictor for the law.

    ``flag`` is a formula of columns that is true on the censored rows, whose outcome is their limit. The other rows
    never met theirs, which matters to simulations alone. They take one from the Kaplan-Meier estimate of the limits,
    given that it lay beyond their outcome, as in Davison and Hinkley's (1997) conditional bootstrap.
    """

    flag: Any
    side: int
    y: str
    names: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return str(self.flag.text)

    @property
    def setting(self) -> str:
        return "censored" if self.side > 0 else "censored_below"

    @property
    def column(self) -> str:
        """Its name among the inputs, and in a simulated table, whose limits are all known."""
        return f"{'upper' if self.side > 0 else 'lower'} limit of {self.y}"

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        return np.asarray(values.get(self.column, self.side * np.inf))

    def read(self, data: Table, y: Floats, constants: Mapping[str, Any]) -> Floats:
        if self.column in data:
            return np.asarray(data[self.column], dtype=np.float64)
        table, symbols = as_frame(data), dict(constants)
        for name in set(self.flag.names) - constants.keys():
            column = find_column(table, name)
            symbols[name] = (read_labels if name in self.flag.labels else finite_column)(table, column)
        flags = np.broadcast_to(self.flag(symbols), y.shape)
        for row in np.flatnonzero((flags != 0) & (flags != 1))[:1]:
            raise InputError(
                f"{self.setting} must be true or false on each row, but {self.text} is {flags[row]:g} on "
                f'{place(table, row)}. Write a comparison, such as "status == 0".'
            )
        return self.side * _limits(self.side * y, flags == 1)

    def record(self, simulated: Any, before: Floats, after: Floats, limits: Floats, inputs: tuple[str, ...]) -> None:
        """Write the limits into a simulated table, and bring its column of flags into line with the outcomes."""
        simulated[self.column] = limits
        table = as_frame(simulated)
        columns = {match_column(table, name) for name in self.flag.names} - {None}
        was, now = (self.side * y >= self.side * limits for y in (before, after))
        if len(columns) == 1 and not columns & {match_column(table, name) for name in (self.y, *inputs)}:
            (column,) = columns
            example = np.where(now, was.argmax(), was.argmin())
            simulated[column] = np.asarray(simulated[column])[np.where(was == now, np.arange(was.size), example)]


def _limits(y: Floats, censored: Any) -> Floats:
    """Upper limits. Evenly spread shares stand in for random ones, so that a table always gives the same."""
    times, counts = np.unique(y[censored], return_counts=True)
    at_risk = counts + y.size - np.searchsorted(np.sort(y), times, side="right")
    remaining = np.append(1.0, np.cumprod(1 - counts / at_risk))
    passed = np.searchsorted(times, y, side="right")
    share = (0.5 + _GOLDEN * np.argsort(np.argsort(y, kind="stable"))) % 1
    reached = np.maximum(np.searchsorted(-remaining[1:], -share * remaining[passed]), passed)
    return np.where(censored, y, np.append(times, np.inf)[reached])
