"""Numbers as people write them: decimal points or commas, grouped digits, and marks for a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from misspec._errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "missing", "-", "--", "?", "."})
_SIGNS = str.maketrans({"−": "-", "–": "-", "—": "-", "’": "'"})


def _grammar(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d++|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})++)"
    # D is Fortran's exponent. It needs its sign, or labels such as 2d3 would be numbers.
    exponent = r"(?:(?:e[+-]?|d[+-])\d++)?"
    # "1." is a number, but "1," is one followed by a separator.
    fraction = r"\.\d*+" if mark == "." else r",\d++"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:{fraction})?|[{mark}]\d++){exponent}|inf|infinity)", re.I | re.A)


_NUMBER = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("dD", "ee", ", '"),
    ",": str.maketrans("dD,", "ee.", ". '"),
}


def tidy(cell: str) -> str:
    """The cell with ASCII digits, signs and spaces. Superscripts are left alone: 10² is not 102."""
    if cell.isascii() or any(unicodedata.category(char) == "No" for char in cell):
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip()


def is_missing(cell: str) -> bool:
    return tidy(cell).lower() in MISSING


def is_number(cell: str, mark: str | None = None) -> bool:
    """Whether the cell is a number with this decimal mark, or with either."""
    cell = tidy(cell)
    return any(_NUMBER[each].fullmatch(cell) for each in mark or ".,")


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell cannot be read without: 0,251 proves the comma, and 1,251 proves nothing."""
    marks: set[str] = set()
    for cell in cells:
        if "." in cell or "," in cell:
            readings = [mark for mark in ".," if _NUMBER[mark].fullmatch(cell)]
            if len(readings) == 1:
                marks.update(readings)
    return marks


def with_numbers(
    table: pd.DataFrame, source: str, *, decimal: str | None, likely: str | None, doubt_points: bool
) -> pd.DataFrame:
    """Turn each column of text that holds only numbers and missing values into numbers.

    Unless ``decimal`` fixes the mark, a column's own cells decide it, then the ``likely`` one or the other columns.
    With no such proof 1,234 is refused, and so is 1.234 if ``doubt_points``.
    """
    tidied = {}
    for name in table.columns:
        if table[name].dtype.kind == "O":
            cells = table[name].dropna()
            if all(_could_be_number(cell) for cell in cells.iloc[:20]):
                tidied[name] = [tidy(cell) if isinstance(cell, str) else cell for cell in cells.tolist()]
    own = {name: proven_marks(cell for cell in cells if isinstance(cell, str)) for name, cells in tidied.items()}
    shared = {likely} if likely else set().union(*own.values())

    columns = {name: table[name] for name in table.columns}
    for name, cells in tidied.items():
        marks = {decimal} if decimal else own[name] or shared
        values = _floats(cells, min(marks) if len(marks) == 1 else ".")
        if values is None:
            continue
        lines = table[name].dropna().index
        if len(marks) != 1:
            _refuse_two_readings(cells, lines, f"{source}, column {name!r}", doubt_points or bool(marks))
        column = pd.Series(values, index=lines, dtype=np.float64).reindex(table.index)
        whole = bool(((column % 1 == 0) & (column.abs() < 2**53)).all())
        columns[name] = column.astype(np.int64) if whole else column
    for name, column in columns.items():
        if column.dtype.kind == "O":
            columns[name] = column.map(lambda cell: str(cell).strip() or np.nan, na_action="ignore")
    return pd.DataFrame(columns, copy=False)


def _could_be_number(cell: Any) -> bool:
    return is_number(cell) or is_missing(cell) if isinstance(cell, str) else True


def _floats(cells: list[Any], mark: str) -> list[float] | None:
    matches, spelling = _NUMBER[mark].fullmatch, _TO_PYTHON[mark]
    values = []
    for cell in cells:
        text = cell if isinstance(cell, str) else None
        if text is None:
            values.append(float(cell if isinstance(cell, float) else str(int(cell))))
        elif matches(text):
            values.append(float(text.translate(spelling)))
        elif text.lower() in MISSING:
            values.append(np.nan)
        else:
            return None
    return values


def _refuse_two_readings(cells: list[Any], lines: pd.Index, place: str, doubt_points: bool) -> None:
    for line, cell in zip(lines, cells, strict=True):
        doubtful = isinstance(cell, str) and ("," in cell or (doubt_points and "." in cell))
        if doubtful and all(grammar.fullmatch(cell) for grammar in _NUMBER.values()):
            point, comma = (float(cell.translate(_TO_PYTHON[mark])) for mark in ".,")
            raise InputError(
                f"{place}, line {line}: {cell} has two readings, and nothing in the file settles which. "
                f'Set the option decimal to "." for {point:g}, or to "," for {comma:g}.'
            )
