"""What a table remembers of its file, so that a column can be interpreted when it is used."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from misspec.data.tables._cells import MISSING, tidy, to_float
from misspec.data.tables.grids import Written


class Source(str):
    """The name of a table's file, which also knows how the cells of each column were written.

    It stands in ``attrs["source"]``. As a `str` it leaves the attributes fit to print and to save, and it is shared
    where pandas would copy them, which it does at every step.
    """

    _written: Written
    _positions: Mapping[str, int]
    _spellings: dict[str, pd.Series | None]

    @classmethod
    def of(cls, name: str, written: Written, positions: Mapping[str, int]) -> "Source":
        source = cls(name)
        source._written, source._positions, source._spellings = written, positions, {}
        return source

    def __deepcopy__(self, memo: object) -> "Source":
        return self

    def labels(self, column: pd.Series, mark: str) -> pd.Series | None:
        """A column of numbers as written; None if that says no more than the numbers, or they have changed."""
        if column.name not in self._spellings:
            self._spellings[column.name] = self._spelling(column.name, mark)
        labels = self._spellings[column.name]
        if labels is None:
            return None
        numbers = np.array([*(to_float(label, mark) for label in labels.cat.categories), np.nan])
        by_line = labels.reindex(column.index) if column.index.name == "line" else None
        for aligned in (by_line, labels):
            if aligned is not None and np.array_equal(numbers[aligned.cat.codes], column, equal_nan=True):
                return aligned
        return None

    def _spelling(self, name: str, mark: str) -> pd.Series | None:
        position = self._positions.get(name)
        cells = None if position is None else self._written([position]).get(position)
        if cells is None:
            return None
        codes, distinct = pd.factorize(cells)
        labels = [_label(tidy(str(cell)), mark) for cell in distinct.tolist()]
        if all(label is None or label.replace(mark, ".") == shortest(to_float(label, mark)) for label in labels):
            return None
        return pd.Series(np.array([*labels, None], dtype=object)[codes], index=cells.index, dtype="category")


def _label(cell: str, mark: str) -> str | None:
    whole, _, fraction = cell.partition(mark)
    # pandas writes the labels 1 and 2 as 1.0 and 2.0 once one of them is missing.
    return None if cell.lower() in MISSING else whole if whole and not fraction.strip("0") else cell


def shortest(number: float) -> str:
    """A number as a label: 2, not 2.0."""
    return str(number + 0).removesuffix(".0")
