"""The numbers that a curve takes from a table."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves.formulas import suggestion
from misspec.data.tables import describe_columns, find_column, finite_column, match_column, source_of

Table: TypeAlias = pd.DataFrame | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Rows:
    """``inputs`` by the names that the curve uses, and the outcomes."""

    inputs: Mapping[str, Floats]
    y: Floats

    def take(self, positions: Any) -> Self:
        return type(self)({name: column[positions] for name, column in self.inputs.items()}, self.y[positions])

    def followed_by(self, other: Self) -> Self:
        inputs = {name: np.concatenate([column, other.inputs[name]]) for name, column in self.inputs.items()}
        return type(self)(inputs, np.concatenate([self.y, other.y]))


def as_frame(data: Table) -> pd.DataFrame:
    if not isinstance(data, pd.DataFrame):
        if not isinstance(data, Mapping):
            raise InputError(
                f"The data must be a DataFrame or a dict of columns, not a {type(data).__name__}. "
                "To read a file, use misspec.data.read_table."
            )
        shapes = {name: np.shape(column) for name, column in data.items()}
        if len(set(shapes.values())) > 1 or any(len(shape) != 1 for shape in shapes.values()):
            raise InputError(f"The columns must be vectors of one length, but their shapes are {shapes}.")
        frame = pd.DataFrame(dict(data))
        if any(len(frame) != shape[0] for shape in shapes.values()):
            raise InputError("The columns have different labels. Join them in one DataFrame first.")
        data = frame
    if not data.columns.is_unique:
        twice = data.columns[data.columns.duplicated()][0]
        raise InputError(f"{source_of(data)}: two columns are named {twice!r}. Rename one.")
    if not len(data):
        raise InputError(f"{source_of(data)} has no rows.")
    return data


def input_columns(table: pd.DataFrame, names: Collection[str], y: str, parameters: Collection[str]) -> dict[str, str]:
    """The table's own spelling of each name."""
    outcome = match_column(table, y)
    columns: dict[str, str] = {}
    for name in names:
        column = match_column(table, name)
        if column is None:
            advice = " For powers of e, write exp(...)." if name == "e" else suggestion(name, parameters)
            raise InputError(
                f"{name!r} is neither a column nor a parameter.{advice} A parameter needs a value in start. "
                f"{source_of(table)}: {describe_columns(table, name)}"
            )
        if column == outcome:
            raise InputError(
                f"{name!r} is the measured column {column!r}, which a model may not use to predict itself. "
                "In sigma, write mean for the value of the curve, as in 0.05 * mean."
            )
        for other, taken in columns.items():
            if column == taken:
                raise InputError(
                    f"{other!r} and {name!r} would both be the column {column!r}. "
                    "Use one spelling, or give the one that is a parameter a value in start."
                )
        columns[name] = column
    return columns


def read_columns(data: Table, names: Collection[str], y: str, *, with_y: bool) -> dict[str, Floats]:
    """The named columns, and ``y`` if asked, as finite vectors of one length."""
    wanted = [*names, y] if with_y else list(names)
    if isinstance(data, Mapping):
        # Samplers ask for the loss of a dict of arrays tens of thousands of times; a DataFrame would slow them tenfold.
        with suppress(KeyError):
            columns = {name: data[name] for name in wanted}
            if all(_is_clean(column) for column in columns.values()) and len(set(map(len, columns.values()))) == 1:
                return {name: column.astype(np.float64, copy=False) for name, column in columns.items()}
    table = as_frame(data)
    spelt = input_columns(table, names, y, ()) | ({y: find_column(table, y)} if with_y else {})
    return {name: finite_column(table, column) for name, column in spelt.items()}


def _is_clean(column: object) -> bool:
    is_vector = type(column) is np.ndarray and column.dtype.kind in "fiu" and column.ndim == 1 and column.size > 0
    return is_vector and bool(np.isfinite(column).all())  # type: ignore[call-overload]


def with_outcomes(data: Table, y: str, outcomes: Floats) -> Table:
    """A copy of ``data``, of the same kind, with other outcomes."""
    column = y if y in data else match_column(as_frame(data), y) or y
    changed = data.copy() if isinstance(data, pd.DataFrame) else dict(data)
    changed[column] = outcomes
    return changed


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
