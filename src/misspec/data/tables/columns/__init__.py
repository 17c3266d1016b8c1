"""The columns that are used: found by name, and read as numbers, labels, times or replicates."""

from misspec.data.tables.columns._finding import (
    column_doubts,
    describe_columns,
    find_column,
    finite_column,
    folded,
    label_column,
    match_column,
    source_of,
    text_column,
    two_readings,
    without_unit,
)
from misspec.data.tables.columns._replicates import names_in, stack_replicates, stacking_note
from misspec.data.tables.columns._source import Source
from misspec.data.tables.columns._times import (
    DATE_ORDERS,
    TimeAxis,
    holds_times,
    midnight_doubts,
    plain_number_doubts,
    time_axes,
    with_times,
)

__all__ = [
    "DATE_ORDERS",
    "Source",
    "TimeAxis",
    "column_doubts",
    "describe_columns",
    "find_column",
    "finite_column",
    "folded",
    "holds_times",
    "label_column",
    "match_column",
    "midnight_doubts",
    "names_in",
    "plain_number_doubts",
    "source_of",
    "stack_replicates",
    "stacking_note",
    "text_column",
    "time_axes",
    "two_readings",
    "with_times",
    "without_unit",
]
