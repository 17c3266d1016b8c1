"""Finding a column of a table, and demanding numbers from it."""

import difflib
import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables._cells import is_missing, is_number, tidy


def folded(name: object) -> str:
    """A name without its letter case, spaces, underscores, hyphens and dots."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def _without_unit(name: object) -> str:
    return re.sub(r"[(\[][^()\[\]]*[)\]]$", "", folded(name))


def source_of(table: pd.DataFrame) -> str:
    """The file that a table came from, for messages."""
    return str(table.attrs.get("source", "The table"))


def match_column(table: pd.DataFrame, name: str) -> str | None:
    """The table's own spelling of ``name``, or None.

    An exact match wins. Then letter case and spaces are ignored, and then a unit in brackets: ``time`` finds
    ``Time (s)``.
    """
    if name in table.columns:
        return name
    for spelling in (folded, _without_unit):
        matches = [column for column in table.columns if spelling(column) == folded(name)]
        if len(matches) > 1:
            raise InputError(
                f"{source_of(table)}: {name!r} could be the column {' or '.join(map(repr, matches))}. Spell it exactly."
            )
        if matches:
            return matches[0]  # type: ignore[no-any-return]
    return None


def describe_columns(table: pd.DataFrame, name: str) -> str:
    """What to tell someone whose ``name`` is no column: the nearest one, and those there are."""
    names = [str(column) for column in table.columns]
    if names and names == list(table.attrs.get("unnamed", ())):
        return (
            f"No header with {len(names)} names was found above line {table.index[0]}. "
            "Add one, or name the columns with the option columns."
        )
    spellings = {_without_unit(column): column for column in names}
    near = difflib.get_close_matches(folded(name), spellings, n=1)
    listed = ", ".join(map(repr, names[:20])) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
    origin = f" (from line {line})" if (line := table.attrs.get("header_line")) else ""
    return (f"Did you mean {spellings[near[0]]!r}? " if near else "") + f"The columns are {listed}{origin}."


def find_column(table: pd.DataFrame, name: str) -> str:
    """Like `match_column`, but a name that is absent is an error."""
    column = match_column(table, name)
    if column is None:
        raise InputError(f"{source_of(table)}: there is no column {name!r}. {describe_columns(table, name)}")
    return column


def finite_column(table: pd.DataFrame, name: str) -> Floats:
    """The column in float64, or an error that names the first line on which it holds no finite number."""
    name = find_column(table, name)
    column = table[name]
    if column.dtype.kind in "biuf":
        values: Floats = column.to_numpy(dtype=np.float64, na_value=np.nan)
        bad = ~np.isfinite(values)
    else:
        cells = [tidy(str(cell)) for cell in column]
        # The cells to blame are those that the more usual decimal mark cannot read.
        marks = table.attrs.get("decimal") or ".,"
        bad = min((np.array([not is_number(cell, mark) for cell in cells], dtype=bool) for mark in marks), key=np.sum)
        if not bad.any():
            # Only a table made in memory gets here: `read_table` converts such a column.
            values = pd.to_numeric(pd.Series(cells), errors="coerce").to_numpy(dtype=np.float64)
            bad = ~np.isfinite(values)
    if bad.any():
        raise InputError(_bad_cell_message(table, name, np.flatnonzero(bad)))
    return values


def label_column(table: pd.DataFrame, name: str) -> NDArray[np.generic]:
    """The column as labels of any kind, of which none may be missing."""
    name = find_column(table, name)
    absent = np.flatnonzero(table[name].isna())
    if absent.size:
        raise InputError(_bad_cell_message(table, name, absent))
    return np.asarray(table[name])


def _bad_cell_message(table: pd.DataFrame, name: str, positions: NDArray[np.intp]) -> str:
    cell = table[name].iloc[positions[0]]
    if pd.isna(cell) or is_missing(str(cell)):
        fault = "the value is missing. Fill it in, or remove the row"
    elif not isinstance(cell, str):
        fault = f"{cell} is not a finite number. Correct it, or remove the row"
    elif is_number(cell):
        fault = f"{cell!r} does not fit the table's decimal mark. Use one mark throughout, or set the option decimal"
    else:
        fault = f"{cell[:60]!r} is not a number. Write the number alone, with any unit in the header"
    others = f" ({positions.size - 1:,} more in this column)" if positions.size > 1 else ""
    row = "line" if table.index.name == "line" else "row"
    return f"{source_of(table)}, {row} {table.index[positions[0]]}, column {name!r}: {fault}{others}."
