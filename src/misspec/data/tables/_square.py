"""Reading a square matrix, whose shape tells its labels from its numbers."""

import warnings

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError, MisspecWarning
from misspec._files import PathLike
from misspec.data.tables._cells import is_number
from misspec.data.tables._table import read_table
from misspec.data.tables.columns import finite_column


def read_square(path: PathLike) -> Floats:
    """The numbers of a matrix, with or without labels above and beside them."""
    with warnings.catch_warnings(action="ignore", category=MisspecWarning):
        guessed = read_table(path)
    line = _header_line(guessed)
    settled = line == (guessed.attrs["header_line"] or 0) and not guessed.attrs["warnings"]
    table = guessed if settled else read_table(path, header=line)
    rows, columns = table.shape
    beside = _is_text(table.iloc[:, 0]) or (columns == rows + 1 and table.attrs["header_line"] is not None)
    if columns - beside != rows:
        raise InputError(f"{path}: the matrix has {rows:,} rows and {columns - beside:,} columns, but must be square.")
    return np.column_stack([finite_column(table, name) for name in table.columns[int(beside) :]])


def _header_line(table: pd.DataFrame) -> int:
    """The line of the columns' labels, or 0. The reader of tables cannot tell, where those are numbers."""
    (rows, columns), line = table.shape, table.attrs["header_line"]
    if line is not None:
        # A bad cell in the first row of a bare matrix makes that row and the first column look like labels.
        if columns == rows + 1 and not _are_labels(table.iloc[:, 0]):
            if is_number(table.columns[0]):
                return 0
            raise InputError(
                f"{table.attrs['source']}, line {line}, column 1: this cell holds no number. Correct it, or if its row "
                "and column are labels, remove them."
            )
        return int(line)
    first = table.iloc[0].tolist()
    counts = rows == columns + 1 and first in ([*range(columns)], [*range(1, rows)])
    cornered = rows == columns and pd.isna(first[0]) and _are_labels(table.iloc[1:, 0])
    return int(table.index[0]) if counts or cornered else 0


def _is_text(column: pd.Series) -> bool:
    return bool(pd.to_numeric(column, errors="coerce").isna().all())


def _are_labels(column: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(column):
        return True
    return bool(column.is_unique and (column.is_monotonic_increasing or (column % 1 == 0).all()))
