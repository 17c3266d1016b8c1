"""A table's columns as inputs and targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.data.datasets._dataset import Contents, Split
from misspec.data.datasets._disk import gather
from misspec.data.datasets._targets import as_text, listing, lookalikes, natural_order, positions
from misspec.data.tables import (
    TimeAxis,
    column_doubts,
    find_column,
    finite_column,
    is_number,
    label_column,
    match_column,
    midnight_doubts,
    source_of,
    time_axes,
    with_times,
)

MAX_CATEGORIES = 1000


def from_table(table: pd.DataFrame, targets: Sequence[str], ignore: Sequence[str], task: str | None) -> Contents:
    """Every column that is neither a target nor ignored is an input."""
    source = source_of(table)
    if not targets:
        raise InputError(f"{source}: name the target column (--target), one of {listing(list(table.columns))}.")
    targets = [find_column(table, name) for name in targets]
    left_out = {*targets, *(find_column(table, name) for name in ignore)}
    doubts = []
    first = table.columns[0]
    # pandas and R write their row names into a first column that has no heading.
    if list(table.attrs["unnamed"]) == [first] and first not in left_out and table[first].is_unique:
        left_out.add(first)
        doubts.append(f"{source}: the first column has no name, and is left out as row names. To use it, name it.")
    names = [name for name in table.columns if name not in left_out]
    axes = time_axes(table, names)
    doubts += [*column_doubts(table, [*names, *targets]), *midnight_doubts(table, axes)]
    doubts += [f"{source}: {axis}" for axis in axes.values()]
    table = with_times(table, axes)
    inputs: list[dict[str, Any]] = [{"name": name, "categories": _categories(table, name)} for name in names]
    for column in inputs:
        if column["name"] in axes:
            column["time"] = axes[column["name"]].to_dict()
        doubts += lookalikes(column["categories"] or [], f"{source}, column {column['name']!r}")
    if not inputs:
        raise InputError(f"{source} has no column left for the inputs.")
    columns = {"inputs": inputs, "targets": targets}
    return Contents({"all": _encode(table, inputs, targets, task)}, columns=columns, doubts=tuple(doubts))


def from_table_like(table: pd.DataFrame, layout: Mapping[str, Any], labelled: bool) -> Contents:
    """Take by name the columns that a model was trained on, and its targets if they are filled in."""
    if "inputs" not in layout:
        raise InputError(f"{source_of(table)} is a table, but the model was trained on {layout['kind']}.")
    table = with_times(table, {each["name"]: TimeAxis(**each["time"]) for each in layout["inputs"] if "time" in each})
    # A run that knows the class "7" has read "007" as a number.
    if layout["classes"] and (target := match_column(table, layout["targets"][0])) is not None:
        labels = table[target]
        if (
            labels.dtype.kind in "iuf"
            and labels.notna().all()
            and positions(_text(table, target), layout["classes"]).min() < 0
        ):
            table = table.assign(**{target: as_text(labels.to_numpy())})
    found = [match_column(table, name) for name in layout["targets"]]
    labelled = labelled and None not in found and table[found].notna().any(axis=None)
    return Contents({"all": _encode(table, layout["inputs"], layout["targets"] if labelled else [], layout["task"])})


def _encode(
    table: pd.DataFrame, inputs: Sequence[Mapping[str, Any]], targets: Sequence[str], task: str | None
) -> Split:
    # A number is a column of its own, and a category is the position of a 1 among that column's indicators.
    widths = [len(column["categories"] or [None]) for column in inputs]
    places = np.tile(np.cumsum(widths) - widths, (len(table), 1))
    values = np.ones(places.shape)
    for index, column in enumerate(inputs):
        if column["categories"] is None:
            values[:, index] = finite_column(table, column["name"])
        else:
            places[:, index] += _category_indices(table, column["name"], column["categories"])

    def rows(start: int, count: int = 1024) -> NDArray[np.float64]:
        block = np.zeros((min(count, len(table) - start), sum(widths)))
        np.put_along_axis(block, places[start : start + count], values[start : start + count], axis=1)
        return block

    encoded = gather(map(rows, range(0, len(table), 1024)), (len(table), sum(widths)), np.float64, source_of(table))
    return Split(encoded, _outcomes(table, targets, task), np.arange(len(table)))


def _outcomes(table: pd.DataFrame, targets: Sequence[str], task: str | None) -> NDArray[Any] | None:
    if not targets:
        return None
    if len(targets) == 1 and task != "regression":
        column = table[find_column(table, targets[0])]
        if task == "classification" or not _is_numeric(column):
            return _text(table, targets[0])
    return np.column_stack([finite_column(table, name) for name in targets])


def _is_numeric(column: pd.Series) -> bool:
    """A column of numbers with a few slips in it is still one, so that the slips are reported."""
    if column.dtype.kind in "iuf":
        return True
    counts = column.value_counts()
    return bool(sum(count for cell, count in counts.items() if is_number(str(cell))) >= 0.8 * counts.sum())


def _categories(table: pd.DataFrame, name: str) -> list[str] | None:
    if _is_numeric(table[name]):
        return None
    categories = natural_order(np.unique(_text(table, name)).tolist())
    if len(categories) > min(MAX_CATEGORIES, max(2, len(table) // 2)):
        raise InputError(
            f"{source_of(table)}: column {name!r} is text with {len(categories):,} different values in {len(table):,} "
            f"rows, such as {categories[0]!r}: too many for categories. Make it numbers, or leave it out (--ignore)."
        )
    return categories


def _text(table: pd.DataFrame, name: str) -> NDArray[np.str_]:
    return as_text(label_column(table, name))


def _category_indices(table: pd.DataFrame, name: str, categories: Sequence[str]) -> NDArray[np.int64]:
    cells = _text(table, name)
    indices = positions(cells, categories)
    if (indices < 0).any():
        row = indices.argmin()
        raise InputError(
            f"{source_of(table)}, line {table.index[row]}, column {name!r}: the model knows only "
            f"{listing(categories)}, not {str(cells[row])!r}. Correct it, or remove the row."
        )
    return indices
