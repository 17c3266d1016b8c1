"""Reading tables, and interpreting the columns that are used."""

from misspec.data.tables._cells import is_number
from misspec.data.tables._losses import read_losses
from misspec.data.tables._square import read_square
from misspec.data.tables._table import READING_OPTIONS, open_table, read_table
from misspec.data.tables.columns import (
    TimeAxis,
    column_doubts,
    describe_columns,
    find_column,
    finite_column,
    folded,
    holds_times,
    label_column,
    match_column,
    midnight_doubts,
    names_in,
    plain_number_doubts,
    source_of,
    stack_replicates,
    stacking_note,
    text_column,
    time_axes,
    with_times,
)
from misspec.data.tables.grids import STANDARD_INPUT, is_packed_table

__all__ = [
    "READING_OPTIONS",
    "STANDARD_INPUT",
    "TimeAxis",
    "column_doubts",
    "describe_columns",
    "find_column",
    "finite_column",
    "folded",
    "holds_times",
    "is_number",
    "is_packed_table",
    "label_column",
    "match_column",
    "midnight_doubts",
    "names_in",
    "open_table",
    "plain_number_doubts",
    "read_losses",
    "read_square",
    "read_table",
    "source_of",
    "stack_replicates",
    "stacking_note",
    "text_column",
    "time_axes",
    "with_times",
]
