"""A table's columns as a network's inputs: a number as it is, a category as indicators, and what is unknown as NaN."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.data.datasets._disk import gather
from misspec.data.datasets._targets import MAX_INFERRED_CLASSES, as_text, listing, lookalikes, natural_order, positions
from misspec.data.tables import (
    TimeAxis,
    find_column,
    finite_column,
    is_number,
    label_column,
    midnight_doubts,
    source_of,
    time_axes,
    with_times,
)

MAX_CATEGORIES = 1000
_MOST_NAMED = 5
# What people write around a quantity: $5, 5%, 5 cm, and an accountant's (5) or 5-.
_DRESS = re.compile(r"^-?[($€£]+|[)%€-]+$| [^\d\s]+$")


def describe_inputs(table: pd.DataFrame, names: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    """How to read each of these columns, as plain JSON values; and doubts about them."""
    source, axes = source_of(table), time_axes(table, names)
    doubts = [*midnight_doubts(table, axes), *(f"{source}: {axis}" for axis in axes.values())]
    table = with_times(table, axes)
    inputs: list[dict[str, Any]] = [{"name": name, "categories": _categories(table, name)} for name in names]
    for column in inputs:
        if column["name"] in axes:
            column["time"] = axes[column["name"]].to_dict()
        categories, place = column["categories"] or [], f"{source}, column {column['name']!r}"
        doubts += lookalikes(categories, place)
        if cell := dressed_number(categories):
            doubts.append(
                f"{place}: it is taken as {len(categories):,} categories, since {cell!r} is not a number. If it is a "
                "quantity, write the numbers alone, with any unit in the header."
            )
    return inputs, doubts


def encode_inputs(
    table: pd.DataFrame, inputs: Sequence[Mapping[str, Any]]
) -> tuple[NDArray[np.float64], dict[str, int], list[str]]:
    """The rows; the number of gaps in each column that has some; and a doubt for each with new categories."""
    table = with_times(table, {each["name"]: TimeAxis(**each["time"]) for each in inputs if "time" in each})
    widths = [len(column["categories"] or [None]) for column in inputs]
    values = np.full((len(table), len(inputs)), np.nan)  # a number, or the index of a category
    gaps, doubts = {}, []
    for index, column in enumerate(inputs):
        name = find_column(table, column["name"])
        filled = table[name].notna().to_numpy()
        if not filled.all():
            gaps[name] = int((~filled).sum())
        if not filled.any():
            continue
        if column["categories"] is None:
            values[filled, index] = finite_column(_filled(table, name), name)
            continue
        cells = labels_as_text(_filled(table, name), name)
        found = positions(cells, column["categories"])
        values[filled, index] = np.where(found < 0, np.nan, found)
        if (new := cells[found < 0]).size:
            doubts.append(
                f"{source_of(table)}, column {name!r}: {new.size:,} of {len(table):,} rows hold a category that "
                f"training did not, {listing(np.unique(new).tolist())}. They are predicted as if it were missing."
            )
    owners = np.repeat(np.arange(len(inputs)), widths)
    codes = np.concatenate([np.arange(width) for width in widths])
    numeric = np.array([column["categories"] is None for column in inputs])[owners]

    def rows(start: int) -> NDArray[np.float64]:
        block = values[start : start + 1024, owners]
        return np.where(numeric | np.isnan(block), block, block == codes)

    shape = len(table), len(owners)
    return gather(map(rows, range(0, len(table), 1024)), shape, np.float64, source_of(table)), gaps, doubts


def gap_doubts(table: pd.DataFrame, gaps: Mapping[str, int]) -> list[str]:
    if not gaps:
        return []
    most = sorted(gaps, key=gaps.__getitem__, reverse=True)
    named = ", ".join(f"{gaps[name]:,} in {name!r}" for name in most[:_MOST_NAMED])
    others = f", and some in {len(most) - _MOST_NAMED} more" * (len(most) > _MOST_NAMED)
    total = sum(gaps.values())
    return [
        f"{source_of(table)}: the inputs have {total:,} gap{'s' * (total > 1)} ({named}{others}). A network takes "
        "the training mean for a gap, and learns from the gaps that it trains on."
    ]


def is_numeric(column: pd.Series) -> bool:
    """A column of numbers with a few slips in it is still one, so that the slips are reported."""
    if column.dtype.kind in "iuf":
        return True
    counts = column.value_counts()
    return bool(sum(count for cell, count in counts.items() if is_number(str(cell))) >= 0.8 * counts.sum())


def dressed_number(labels: Sequence[str]) -> str | None:
    """One of these distinct labels, such as "12 cm", if they are too many for classes and mostly numbers in a dress."""
    numbers = [label for label in labels if is_number(_DRESS.sub("", label))]
    if len(labels) <= MAX_INFERRED_CLASSES or len(numbers) < 0.8 * len(labels):
        return None
    return next((label for label in numbers if not is_number(label)), None)


def labels_as_text(table: pd.DataFrame, name: str) -> NDArray[np.str_]:
    return as_text(label_column(table, name))


def _filled(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table.loc[table[name].notna().to_numpy(), [name]] if table[name].hasnans else table


def _categories(table: pd.DataFrame, name: str) -> list[str] | None:
    if is_numeric(table[name]):
        return None
    categories = natural_order(np.unique(labels_as_text(_filled(table, name), name)).tolist())
    if len(categories) > min(MAX_CATEGORIES, max(2, len(table) // 2)):
        raise InputError(
            f"{source_of(table)}: column {name!r} is text with {len(categories):,} different values in {len(table):,} "
            f"rows, such as {categories[0]!r}: too many for categories. Make it numbers, or leave it out (--ignore)."
        )
    return categories
