"""A file's one decimal mark, and the columns that are numbers under it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from misspec.data.tables._cells import MISSING, has_two_readings, is_missing, is_number, proven_marks, tidy, to_float
from misspec.data.tables.grids import Written


@dataclass
class Numbers:
    """The columns of a table, of which some have become numbers.

    A column in ``ambiguous`` has stayed text, since its cell on that line has two readings. One in ``presumed`` has
    been read although nothing in that column proves its mark.
    """

    columns: dict[int, pd.Series]
    mark: str | None
    ambiguous: dict[int, tuple[int, str]] = field(default_factory=dict)
    presumed: dict[int, tuple[int, str]] = field(default_factory=dict)


class _Cells:
    """The distinct cells of a column of text."""

    def __init__(self, column: pd.Series) -> None:
        self.column, self.index = column, column.index
        self.codes, distinct = pd.factorize(column)
        self.cells: list[Any] = [tidy(cell) if isinstance(cell, str) else cell for cell in distinct.tolist()]
        self.texts = [cell for cell in self.cells if isinstance(cell, str)]
        self.proven = proven_marks(self.texts)

    def numbers(self, mark: str, *, narrow: bool) -> pd.Series | None:
        values = np.array(
            [*(to_float(cell, mark) if isinstance(cell, str) else cell for cell in self.cells), np.nan], float
        )
        if any(str(self.cells[i]).lower() not in MISSING for i in np.flatnonzero(np.isnan(values[:-1]))):
            return None
        values = values[self.codes]
        whole = np.all(np.abs(values) < 2**53) and np.all(values % 1 == 0)
        return pd.Series(values.astype(np.int64) if whole and narrow else values, index=self.index)

    def two_readings(self) -> tuple[int, str] | None:
        """The first line on which the mark decides the value, and its cell."""
        for code, cell in enumerate(self.cells):
            if isinstance(cell, str) and has_two_readings(cell):
                return int(self.index[np.argmax(self.codes == code)]), cell
        return None

    def may_group_thousands(self) -> bool:
        """Whether whole numbers below 1000 stand beside ones such as 1.974: a fixed format would write 987.000."""
        bare = [len(cell.lstrip("+-")) for cell in self.texts if cell.lstrip("+-").isdecimal()]
        return 0 < max(bare, default=0) <= 3


def find_numbers(
    table: pd.DataFrame, written: Written, *, decimal: str | None, sampled: set[str], separator: str | None
) -> Numbers:
    """Turn each column of text that holds only numbers and missing values into numbers.

    Unless ``decimal`` fixes the mark, all cells of all such columns decide it. ``sampled`` are the marks that the
    first rows prove, by which the plain columns of ``table`` have already been converted.
    """
    texts = {j: _Cells(table[j]) for j in table if table[j].dtype.kind == "O" and _starts_with_numbers(table[j])}
    proven = sampled.union(*(cells.proven for cells in texts.values()))
    settled = (len(sampled) == 1 and proven == sampled) or (separator == "," and "," not in proven)
    if decimal is None and not settled:
        converted = [j for j in table if table[j].dtype.kind == "f"]
        texts |= {j: _Cells(column) for j, column in (written(converted).items() if converted else ())}
        proven = proven.union(*(cells.proven for cells in texts.values()))
    found = Numbers({j: table[j] for j in table}, decimal or (min(proven) if len(proven) == 1 else None))

    for j, cells in texts.items():
        marks = {decimal} if decimal else cells.proven or proven
        numbers = cells.numbers(
            min(marks) if len(marks) == 1 else ".", narrow="," in marks or table[j].dtype.kind == "O"
        )
        doubt = None if numbers is None or decimal or cells.proven else cells.two_readings()
        if doubt and len(marks) != 1:
            points = separator == ";" or (separator != "," and cells.may_group_thousands())
            if marks or points or any("," in cell for cell in cells.texts):
                found.ambiguous[j], numbers = doubt, None
            elif separator != ",":
                found.presumed[j] = doubt
        elif doubt and marks == {","} and "." in doubt[1] and separator != ";":
            found.presumed[j] = doubt
        found.columns[j] = _as_text(cells.column) if numbers is None else numbers
    for j in table:
        if j not in texts and table[j].dtype.kind == "O":
            found.columns[j] = _as_text(table[j])
    return found


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column.str.strip().replace("", np.nan)
    return column.map(lambda cell: str(cell).strip() or np.nan, na_action="ignore")


def _starts_with_numbers(column: pd.Series) -> bool:
    cells: Sequence[object] = column.dropna().iloc[:20].tolist()
    return all(is_number(cell) or is_missing(cell) for cell in cells if isinstance(cell, str))
