"""Reading tables, and interpreting the columns that are used."""

from misspec.data.tables._cells import is_number
from misspec.data.tables._columns import (
    describe_columns,
    find_column,
    finite_column,
    folded,
    label_column,
    match_column,
    source_of,
)
from misspec.data.tables._losses import read_losses
from misspec.data.tables._table import read_table

__all__ = [
    "describe_columns",
    "find_column",
    "finite_column",
    "folded",
    "is_number",
    "label_column",
    "match_column",
    "read_losses",
    "read_table",
    "source_of",
]
