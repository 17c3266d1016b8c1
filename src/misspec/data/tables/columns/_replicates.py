"""Replicates in side-by-side columns, as rows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from misspec._errors import InputError, warn
from misspec.data.tables._cells import is_missing
from misspec.data.tables.columns._finding import (
    column_doubts,
    describe_columns,
    finite_column,
    folded,
    match_column,
    row_word,
    source_of,
    without_unit,
)


def names_in(y: str | Sequence[str]) -> list[str]:
    """The names that ``y`` may stand for, for finding a header."""
    return [name.strip(" *") for name in ([y, *y.split(",")] if isinstance(y, str) else y)]


def stack_replicates(table: pd.DataFrame, y: str | Sequence[str]) -> tuple[pd.DataFrame, str]:
    """A row for each filled cell of the columns that ``y`` chooses, and the name of the column of their values.

    ``y`` is a list of names, or text with commas between them. The name of one column leaves the table as it is.
    A name may hold ``*`` for any text. It also takes the columns that share it, and the unnamed ones to its right,
    as under a merged cell. The new table has the values in ``y``, their column's name in ``column``, and their line
    of the old table in ``row``; a name that is taken gains an underscore.
    """
    if isinstance(y, str) and (not re.search("[,*]", y) or match_column(table, y) is not None):
        return table, y
    labels = _chosen(table, [name.strip() for name in y.split(",") if name.strip()] if isinstance(y, str) else y)
    others = table.drop(columns=list(labels))
    y, label, row = (_free(name, others) for name in ("y", "column", "row"))
    positions, values, empty = [], [], []
    for column in labels:
        cells = table[column]
        gaps = (
            cells.isna() if cells.dtype.kind in "iuf" else cells.isna() | cells.astype(str).map(is_missing, "ignore")
        ).to_numpy(bool)
        positions.append(np.flatnonzero(~gaps))
        values.append(finite_column(table[~gaps], column))
        empty += [f"{row_word(table)} {line} of {column!r}" for line in table.index[gaps]]
    rows = np.concatenate(positions)
    stacked = others.iloc[rows].copy()
    stacked[label] = np.repeat(list(labels.values()), list(map(len, positions)))
    stacked[row] = table.index[rows] if table.index.name == "line" else rows
    stacked[y] = np.concatenate(values)
    doubts = column_doubts(table, labels)
    if empty:
        listed = ", ".join(empty[:5]) + f" and {len(empty) - 5:,} more" * (len(empty) > 5)
        doubts.append(f"{source_of(table)}: replicates with no value are left out: {listed}.")
    repeated = {name: own for name, own in table.attrs.get("repeated", {}).items() if own[0] not in labels}
    stacked.attrs |= {"warnings": (*table.attrs.get("warnings", ()), *warn(doubts)), "repeated": repeated}
    stacked.attrs["stacked"] = {"y": y, "label": label, "row": row, "columns": list(labels)}
    return stacked, y


def stacking_note(table: pd.DataFrame) -> list[str]:
    """What `stack_replicates` has made of the table, if anything."""
    if not (stacked := table.attrs.get("stacked")):
        return []
    columns = stacked["columns"]
    listed = ", ".join(columns) if len(columns) <= 8 else f"{columns[0]} to {columns[-1]}"
    return [
        f"{stacked['y']} is from {listed}: one row for each value, labelled by {stacked['label']} and {stacked['row']}."
    ]


def _chosen(table: pd.DataFrame, names: Sequence[str]) -> dict[str, str]:
    """The label of each column that is chosen, in the table's order."""
    if not table.columns.is_unique:
        raise InputError(f"{source_of(table)}: two columns share a name. Give each a name of its own.")
    headings = {column: str(column) for column in table.columns}
    headings |= {own: name for name, columns in table.attrs.get("repeated", {}).items() for own in columns}
    named, unnamed = None, table.attrs.get("unnamed", ())
    for column in table.columns:
        if column not in unnamed:
            named = column
        elif named is not None and table[column].dtype.kind in "iuf" and column not in names:
            headings[column] = headings[named]
    chosen: set[str] = set()
    for name in names:
        pattern = re.compile(".*".join(re.escape(folded(part)) for part in name.split("*")[:8]))
        matches = [column for column, heading in headings.items() if heading == name]
        for spelling in (folded, without_unit):
            matches = matches or [c for c, heading in headings.items() if pattern.fullmatch(spelling(heading))]
        if not matches and (column := match_column(table, name)) is not None:
            matches = [column]
        if not matches:
            raise InputError(f"{source_of(table)}: no column matches {name!r}. {describe_columns(table, name)}")
        chosen.update(matches)
    if not chosen:
        raise InputError("y names no column.")
    return {column: heading for column, heading in headings.items() if column in chosen}


def _free(name: str, table: pd.DataFrame) -> str:
    while name in table.columns:
        name += "_"
    return name
