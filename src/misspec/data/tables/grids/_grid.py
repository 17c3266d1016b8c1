"""A text or a sheet as rows of cells, before it is known which of them are data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Positions: TypeAlias = NDArray[np.intp]
# Gives the columns at some positions with their cells as they were written.
Written: TypeAlias = Callable[[Sequence[int]], pd.DataFrame]


@dataclass(frozen=True)
class Row:
    """A row that is not empty: its line in the file, its cells, and whether an empty line stands above it."""

    line: int
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class CellGrid(Protocol):
    """The rows that are neither empty nor comments, by position."""

    source: str
    # None for a sheet.
    separator: str | None

    def __len__(self) -> int: ...

    def row(self, position: int) -> Row: ...

    def names(self, position: int, width: int, data: Sequence[Row]) -> list[str] | None:
        """The row as a name for each column of ``data``, or None if it does not fit them."""

    def commented_names(self, width: int, data: Sequence[Row]) -> list[Row]:
        """The last comments above ``data`` that fit its columns, from the top down."""

    def commented_data(self, top: int, width: int) -> list[Row]:
        """The comments below the line ``top`` that could be rows of data."""

    def cells(self, positions: Positions, width: int, mark: str) -> tuple[pd.DataFrame, Written]:
        """These rows by line. A column of plain numbers with the decimal ``mark`` may already be converted."""


def described(rows: Sequence[Row]) -> str:
    """Rows as a message names them: lines 14 ('Mean') and 15 ('SD')."""

    def label(row: Row) -> str:
        cells = [cell for cell in row.cells if cell]
        words = [cell for cell in cells if cell[0].isalpha()]
        text = words[0] if len(words) == 1 else ", ".join(cells)
        return text if len(text) <= 40 else f"{text[:39]}…"

    *others, last = [f"{row.line} ({label(row)!r})" for row in rows[:8]] + [f"{len(rows) - 8:,} more"] * (len(rows) > 8)
    return f"lines {', '.join(others)} and {last}" if others else f"line {last}"
