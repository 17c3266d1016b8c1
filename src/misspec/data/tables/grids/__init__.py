"""From a file to rows of cells, before it is known which of them are data."""

from misspec.data.tables.grids._delimited import TextGrid, ragged, with_moments_joined
from misspec.data.tables.grids._grid import CellGrid, Positions, Row, Written, described
from misspec.data.tables.grids._lines import SPACES, split, split_lines
from misspec.data.tables.grids._sheet import SUFFIXES, read_sheet
from misspec.data.tables.grids._unpacking import PARQUET_SUFFIXES, STANDARD_INPUT, is_packed_table, read_parquet, unpack

__all__ = [
    "PARQUET_SUFFIXES",
    "SPACES",
    "STANDARD_INPUT",
    "SUFFIXES",
    "CellGrid",
    "Positions",
    "Row",
    "TextGrid",
    "Written",
    "described",
    "is_packed_table",
    "ragged",
    "read_parquet",
    "read_sheet",
    "split",
    "split_lines",
    "unpack",
    "with_moments_joined",
]
