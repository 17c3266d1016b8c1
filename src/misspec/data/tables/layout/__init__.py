"""Which cells are the data: the separator, the block, its header, its summaries and its decimal mark."""

from misspec.data.tables.layout._block import SAMPLE_ROWS, Shape, find_shape, find_start, find_stop
from misspec.data.tables.layout._header import Header, find_header
from misspec.data.tables.layout._left_out import inner_rows, name_lines_outside
from misspec.data.tables.layout._names import name_columns
from misspec.data.tables.layout._numbers import find_numbers
from misspec.data.tables.layout._separator import find_separator
from misspec.data.tables.layout._summaries import is_summary_label

__all__ = [
    "SAMPLE_ROWS",
    "Header",
    "Shape",
    "find_header",
    "find_numbers",
    "find_separator",
    "find_shape",
    "find_start",
    "find_stop",
    "inner_rows",
    "is_summary_label",
    "name_columns",
    "name_lines_outside",
]
