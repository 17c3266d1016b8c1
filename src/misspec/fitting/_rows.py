"""The numbers and labels that a model takes from a table."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables import (
    TimeAxis,
    describe_columns,
    find_column,
    finite_column,
    match_column,
    source_of,
    text_column,
    with_times,
)
from misspec.fitting._words import suggestion

Table: TypeAlias = pd.DataFrame | Mapping[str, Any]
# Columns of float64, or of text.
Inputs: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Rows:
    """``inputs`` by the names that the model uses, and the outcomes."""

    inputs: Inputs
    y: Floats

    def take(self, positions: Any) -> Self:
        return type(self)({name: column[positions] for name, column in self.inputs.items()}, self.y[positions])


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
            if table.select_dtypes(exclude="number").isin([name]).any(axis=None):
                advice = f" A label goes between quotes, as in == {name!r}."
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


def read_columns(
    data: Table,
    numbers: Collection[str],
    labels: Collection[str],
    y: str,
    *,
    with_y: bool,
    times: Mapping[str, TimeAxis],
) -> dict[str, Any]:
    """The named columns, and ``y`` if asked, as vectors of one length: finite ``numbers``, and ``labels`` as text."""
    wanted = [*numbers, y] if with_y else list(numbers)
    if isinstance(data, Mapping):
        # Samplers ask for the loss of a dict of arrays tens of thousands of times; a DataFrame would slow them tenfold.
        with suppress(KeyError):
            values, texts = {name: data[name] for name in wanted}, {name: data[name] for name in labels}
            clean = all(_is_vector(column, "fiu") and np.isfinite(column).all() for column in values.values())
            clean = clean and all(_is_vector(column, "U") for column in texts.values())
            if clean and len(set(map(len, (values | texts).values()))) == 1:
                return texts | {name: column.astype(np.float64, copy=False) for name, column in values.items()}
    table = with_times(as_frame(data), {name: axis for name, axis in times.items() if name in wanted})
    spelt = input_columns(table, [*numbers, *labels], y, ()) | ({y: find_column(table, y)} if with_y else {})
    return {name: (read_labels if name in labels else finite_column)(table, column) for name, column in spelt.items()}


read_labels = text_column


def _is_vector(column: object, kinds: str) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in kinds and column.ndim == 1 and column.size > 0


def with_outcomes(data: Table, y: str, outcomes: Floats) -> Table:
    """A copy of ``data``, of the same kind, with other outcomes."""
    column = y if y in data else match_column(as_frame(data), y) or y
    changed = data.copy() if isinstance(data, pd.DataFrame) else dict(data)
    changed[column] = outcomes
    return changed
