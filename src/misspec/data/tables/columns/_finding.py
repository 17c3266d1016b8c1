"""Finding a column of a table, and demanding numbers or labels from it."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables._cells import has_two_readings, is_missing, is_number, is_time, proven_marks, tidy, to_float
from misspec.data.tables.columns._source import Source, shortest


def folded(name: object) -> str:
    """A name without its letter case, spaces, underscores, hyphens and dots."""
    return re.sub(r"[\s_.-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def without_unit(name: object) -> str:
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
        if not table.columns.is_unique and (count := list(table.columns).count(name)) > 1:
            raise InputError(f"{source_of(table)}: {count} columns are named {name!r}. Give each a name of its own.")
        return name
    for spelling in (folded, without_unit):
        for shared, columns in table.attrs.get("repeated", {}).items():
            if spelling(shared) == folded(name):
                line = f", line {line}" if (line := table.attrs.get("header_line")) else ""
                raise InputError(
                    f"{source_of(table)}{line}: {len(columns)} columns are named {shared!r}. Give each a name of its "
                    f"own, or write {' or '.join(map(repr, columns[:3]))}. To fit them all as replicates, give y as "
                    f"{shared + '*'!r}."
                )
        matches = [column for column in table.columns if spelling(column) == folded(name)]
        if len(matches) > 1:
            raise InputError(
                f"{source_of(table)}: {name!r} could be the column {' or '.join(map(repr, matches))}. Spell it exactly."
            )
        if matches:
            return matches[0]  # type: ignore[no-any-return]
    # Under a header of numbers, the columns also answer to the names that they would have without one.
    places = {f"column{place}": column for place, column in enumerate(table.attrs.get("numbered", ()), 1)}
    return places[name] if name in places and places[name] in table.columns else None


def describe_columns(table: pd.DataFrame, name: str) -> str:
    """What to tell someone whose ``name`` is no column: the nearest one, and those there are."""
    names = [str(column) for column in table.columns]
    if names and names == list(table.attrs.get("unnamed", ())):
        return (
            f"No header with {len(names)} names was found above line {table.index[0]}. "
            "Add one, give its line with the option header, or name the columns with the option columns."
        )
    spellings = {without_unit(column): column for column in names}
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
    elif name in table.attrs.get("ambiguous", ()):
        raise InputError(two_readings(table, name))
    else:
        values = _from_text(table, name)
    if not np.isfinite(values).all():
        raise bad_cell(table, name, np.flatnonzero(~np.isfinite(values)))
    return values


def _from_text(table: pd.DataFrame, name: str) -> Floats:
    codes, distinct = pd.factorize(table[name])
    cells = [tidy(str(cell)) for cell in distinct.tolist()]
    marks = table.attrs.get("decimal") or sorted(proven_marks(cells), reverse=True)
    doubtful = [] if marks else [i for i, cell in enumerate(cells) if "," in cell and has_two_readings(cell)]
    if doubtful:
        raise InputError(_two_readings(table, name, table.index[np.argmax(codes == doubtful[0])], cells[doubtful[0]]))
    # The cells to blame are those that the more usual decimal mark cannot read.
    readings = [
        np.array([*(to_float(cell, mark) for cell in cells), np.nan])[np.asarray(codes)] for mark in marks or "."
    ]
    return np.asarray(min(readings, key=lambda values: np.isnan(values).sum()), dtype=np.float64)


def two_readings(table: pd.DataFrame, name: str) -> str:
    """Why the reader has left this column as text."""
    return _two_readings(table, name, *table.attrs["ambiguous"][name])


def _two_readings(table: pd.DataFrame, name: str, line: object, cell: str) -> str:
    return (
        f"{source_of(table)}, column {name!r}, {row_word(table)} {line}: {cell} has two readings, and nothing in the "
        f'file settles which. Set the option decimal to "." for {to_float(cell, "."):g}, or to "," for '
        f"{to_float(cell, ','):g}."
    )


def column_doubts(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Warnings about the numbers in these columns, for a caller that uses them."""
    doubts = []
    for name in names:
        if name in table.attrs.get("presumed", ()):
            line, cell = table.attrs["presumed"][name]
            mark, other = ",." if table.attrs["decimal"] == "," else ".,"
            doubts.append(
                f"{source_of(table)}, column {name!r}, line {line}: {cell} is read as {to_float(cell, mark):g}. "
                f'If it means {to_float(cell, other):g}, set the option decimal to "{other}".'
            )
        if _could_be_dates(table[name]):
            doubts.append(
                f"{source_of(table)}, column {name!r}: {table[name].iloc[0]} is read as a number, which jumps at the "
                "end of each month. If it is a date, write it with hyphens."
            )
    return doubts


def _could_be_dates(column: pd.Series) -> bool:
    if column.dtype.kind != "i" or not column.between(19000101, 21001231).all() or column.nunique() < 2:
        return False
    return bool(pd.to_datetime(column.astype(str), format="%Y%m%d", errors="coerce").notna().all())


def label_column(table: pd.DataFrame, name: str) -> NDArray[np.generic]:
    """The column as labels, of which none may be missing. They are text if numbers would lose their spelling."""
    name = find_column(table, name)
    column, source = table[name], table.attrs.get("source")
    if (absent := np.flatnonzero(column.isna())).size:
        raise bad_cell(table, name, absent)
    if isinstance(source, Source) and column.dtype.kind in "iuf":
        written = source.labels(column, table.attrs["decimal"] or ".")
        return np.asarray(column if written is None else written)
    return np.asarray(column)


def text_column(table: pd.DataFrame, name: str) -> NDArray[np.str_]:
    """`label_column` as text, in which the number 2.0 is "2"."""
    codes, labels = pd.factorize(pd.Series(label_column(table, name)))
    texts = [shortest(label) if isinstance(label, float) else str(label) for label in labels.tolist()]
    return np.asarray(np.array(texts, dtype=str)[codes], dtype=np.str_)


def row_word(table: pd.DataFrame) -> str:
    return "line" if table.index.name == "line" else "row"


def bad_cell(table: pd.DataFrame, name: str, positions: NDArray[np.intp], fault: str | None = None) -> InputError:
    """The error for the cells at ``positions``. Unless they are missing, ``fault`` says what is wrong with them."""
    cell = table[name].iloc[positions[0]]
    if pd.isna(cell) or is_missing(str(cell)):
        fault = "the value is missing. Fill it in, or remove the row"
    elif fault is not None:
        fault = f"{str(cell)[:60]!r} {fault}"
    elif is_time(str(cell)):
        fault = f"{str(cell)!r} is a date or a time, where a number is needed"
    elif not isinstance(cell, str) or cell.lower().lstrip("+-") in ("inf", "infinity"):
        fault = f"{cell} is not a finite number. Correct it, or remove the row"
    elif is_number(cell):
        fault = f"{cell!r} does not fit the table's decimal mark. Use one mark throughout, or set the option decimal"
    else:
        fault = f"{cell[:60]!r} is not a number. Write the number alone, with any unit in the header"
    others = f" ({positions.size - 1:,} more in this column)" if positions.size > 1 else ""
    return InputError(
        f"{source_of(table)}, {row_word(table)} {table.index[positions[0]]}, column {name!r}: {fault}{others}."
    )
