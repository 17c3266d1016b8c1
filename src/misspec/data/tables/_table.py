"""One reader for every table. It finds the block of data, then its names, and leaves out the summaries."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import integer, one_of
from misspec._errors import InputError, warn
from misspec._files import PathLike, decode
from misspec.data.tables._cells import is_number, proven_marks, tidy
from misspec.data.tables.columns import DATE_ORDERS, Source, two_readings
from misspec.data.tables.grids import (
    PARQUET_SUFFIXES,
    SPACES,
    SUFFIXES,
    CellGrid,
    Row,
    TextGrid,
    ragged,
    read_parquet,
    read_sheet,
    split_lines,
    unpack,
    with_moments_joined,
)
from misspec.data.tables.layout import (
    SAMPLE_ROWS,
    Header,
    Shape,
    find_header,
    find_numbers,
    find_separator,
    find_shape,
    find_start,
    find_stop,
    inner_rows,
    is_summary_label,
    name_columns,
    name_lines_outside,
)

READING_OPTIONS = ("columns", "dates", "decimal", "header", "separator", "sheet")
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES, "comma": ",", "semicolon": ";"}


def read_table(
    path: PathLike,
    *,
    columns: Sequence[str] | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    dates: str | None = None,
) -> pd.DataFrame:
    """Read a table of measurements as people and instruments save it.

    Titles, units, comments (``#``), summaries and closing markers are left out. The separator and the decimal mark are
    worked out from the file. Where it has two readings, the message names the option that settles it.

    Parameters
    ----------
    path
        Text with commas, semicolons, tabs, bars or spaces between its cells; a workbook (xlsx, xls, ods); Parquet;
        any of these as gz, bz2, xz or zip; or ``"-"`` for text on standard input.
    columns
        Names for a table with no header. Without them its columns are ``column1``, ``column2`` and so on.
    decimal
        ``"."`` or ``","``.
    separator
        One character, or ``"tab"``, or ``"space"`` for any run of spaces and tabs.
    sheet
        The name of a workbook's sheet, or its number from 1. Needed only if several hold numbers.
    header
        The line that names the columns, from 1, or 0 if none does.
    dates
        ``"day-first"``, ``"month-first"`` or ``"year-first"``, for a model that uses dates such as 03/04/2024.

    Returns
    -------
    pandas.DataFrame
        Indexed by line number in the file, from 1. A column of numbers and missing values is numeric, with NaN for
        the missing ones; any other is text. ``attrs["warnings"]`` repeats the warnings given, and
        ``attrs["notes"]`` names the lines that were plainly no data.
    """
    table = _read(path, _ReadingOptions(columns, decimal, separator, sheet, header, dates))
    ambiguous = [two_readings(table, name) for name in table.attrs["ambiguous"]]
    # With so few other numbers, any use of the table needs that column.
    if ambiguous and table.select_dtypes("number").shape[1] < 2:
        raise InputError(ambiguous[0])
    table.attrs["warnings"] = warn([*table.attrs["warnings"], *(f"{doubt} It is left as text." for doubt in ambiguous)])
    return table


def open_table(path: PathLike, *, expected: Sequence[str] = (), **options: Any) -> pd.DataFrame:
    """`read_table` for a caller who takes each column through `finite_column` or its like.

    An ambiguous column is no fault until then. The ``expected`` names help to find the header. The warnings name every
    line that is left out.
    """
    table = _read(path, _ReadingOptions(**options, expected=expected))
    table.attrs["warnings"] = warn([*table.attrs["notes"], *table.attrs["warnings"]])
    return table


@dataclass
class _ReadingOptions:
    columns: Sequence[str] | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    dates: str | None = None
    expected: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal is not None:
            one_of(self.decimal, "decimal", (".", ","))
        if self.dates is not None:
            one_of(self.dates, "dates", DATE_ORDERS)
        if self.header is not None:
            integer(self.header, "header", minimum=0)
        if self.separator is not None:
            self.separator = mark = _SEPARATOR_WORDS.get(self.separator, self.separator)
            if not isinstance(mark, str) or not re.fullmatch(r'[^\w"#.\r\n+-]', mark) or not mark.isascii():
                raise InputError(f'separator must be one character such as ";", or "tab" or "space", not {mark!r}.')
        if self.columns is not None:
            if isinstance(self.columns, str) or not all(isinstance(n, str) and n.strip() for n in self.columns):
                raise InputError(f'columns must be a list of names, such as ["x", "y"], not {self.columns!r}.')
            self.columns = [name.strip() for name in self.columns]


def _read(path: PathLike, options: _ReadingOptions) -> pd.DataFrame:
    file = unpack(path)
    source = file.source
    if options.sheet is not None and file.suffix not in SUFFIXES:
        raise InputError(
            f"{source}: this is not a workbook, so it has no sheet {options.sheet!r}. Leave out the option sheet."
        )
    if file.suffix in PARQUET_SUFFIXES:
        return _from_parquet(read_parquet(file.content, source), source, options)
    if file.suffix in SUFFIXES:
        return _from_grid(read_sheet(file.content, source, options.sheet), options)
    text = decode(file.content, source)
    del file
    lines = split_lines(text, source)
    del text
    if not lines:
        raise _no_rows(source)
    try:
        separator = options.separator or lines.declared_separator
        separator = separator or find_separator(
            lines.first(SAMPLE_ROWS), len(options.columns) if options.columns else None
        )
        lines = with_moments_joined(lines, source) if separator == SPACES else lines
        return _from_grid(TextGrid(lines, separator, source), options)
    except csv.Error as error:
        raise InputError(f"{source}: this cannot be read as a table ({error}). Look for a stray quote.") from None


def _no_rows(source: str) -> InputError:
    return InputError(f"{source}: there are no rows of data, only empty lines, comments or a header.")


def _from_parquet(cells: pd.DataFrame, source: str, options: _ReadingOptions) -> pd.DataFrame:
    if cells.empty:
        raise _no_rows(source)
    header, doubts = Row(1, [str(name) for name in cells.columns], after_gap=False), list[str]()
    cells = cells.set_axis(range(cells.shape[1]), axis=1).set_axis(pd.RangeIndex(1, len(cells) + 1))
    names, attrs = name_columns(cells, header, options.columns, source, doubts)
    table = cells[list(names)].set_axis(list(names.values()), axis=1)
    table.attrs = attrs | {"source": source, "decimal": options.decimal, "dates": options.dates, "header_line": None}
    table.attrs |= {"ambiguous": {}, "presumed": {}, "warnings": doubts, "notes": []}
    return table


def _from_grid(grid: CellGrid, options: _ReadingOptions) -> pd.DataFrame:
    source, notes, doubts = grid.source, list[str](), list[str]()
    if not len(grid):
        raise _no_rows(source)
    rows = [grid.row(position) for position in range(min(len(grid), SAMPLE_ROWS))]
    shape, header = _locate(grid, rows, options)
    stop = find_stop(grid, shape, header.start)
    if header.start >= stop:
        raise _no_rows(source)
    name_lines_outside(grid, shape, header, stop, notes, doubts)

    ends = {*range(header.start, stop)[:70], *range(header.start, stop)[-30:]}
    sample = [] if grid.separator is None else list(map(grid.row, ends))
    # Where the data are whole numbers, only their summaries may show the mark.
    closing = map(grid.row, range(stop, len(grid))[:30]) if sample else ()
    sample += [row for row in closing if any(map(is_summary_label, row.cells))]
    sampled = proven_marks(tidy(row.cell(j)) for row in sample for j in list(shape.kinds)[:50])
    mark = options.decimal or (min(sampled) if len(sampled) == 1 else ".")
    width = max(shape.width, len(header.row.cells) if header.row else 0)
    positions = np.arange(header.start, stop)
    cells, written = grid.cells(positions, width, mark)
    if left_out := inner_rows(grid, rows, shape, header, cells, positions, mark, doubts):
        del cells, written
        cells, written = grid.cells(np.delete(positions, left_out), width, mark)

    numbers = find_numbers(cells, written, decimal=options.decimal, sampled=sampled, separator=grid.separator)
    names, attrs = name_columns(cells, header.row, options.columns, source, doubts)
    if not names:
        raise _no_rows(source)
    table = pd.DataFrame({name: numbers.columns[j] for j, name in names.items()}, copy=False).rename_axis("line")
    table.attrs = attrs | {
        "source": Source.of(source, written, {name: j for j, name in names.items()}),
        "decimal": numbers.mark,
        "dates": options.dates,
        "header_line": header.row.line if header.row and options.columns is None else None,
        "ambiguous": {names[j]: cell for j, cell in numbers.ambiguous.items()},
        "presumed": {names[j]: cell for j, cell in numbers.presumed.items()},
        "warnings": doubts,
        "notes": notes,
    }
    return table


def _locate(grid: CellGrid, rows: list[Row], options: _ReadingOptions) -> tuple[Shape, Header]:
    """The shape of the data, where they start, and their header."""
    aligned, top = grid.separator == SPACES, 0
    if options.header:
        top = next((i for i in range(len(grid)) if grid.row(i).line > options.header), len(grid))
    below = [grid.row(position) for position in range(top, min(len(grid), top + SAMPLE_ROWS))] if top else rows
    if not below:
        raise _no_rows(grid.source)
    shape = find_shape(below, aligned=aligned)
    start = find_start(below, shape)
    if options.header == 0:
        return shape, Header(None, start or 0)
    if options.header:
        commented = [row for row in grid.commented_names(shape.width, below) if row.line == options.header]
        there = top > 0 and grid.row(top - 1).line == options.header
        names = grid.names(top - 1, shape.width, below) if there else commented[0].cells if commented else None
        if names is None:
            raise InputError(
                f"{grid.source}, line {options.header}: this does not name the {shape.width} columns below it. "
                "Correct the option header."
            )
        return shape, Header(Row(options.header, names, after_gap=False), top + (start or 0))

    if start is None:
        full = (i for i, row in enumerate(rows) if len(row.cells) == shape.width and row.filled >= min(2, shape.width))
        first = next(full, 0)
        return shape, Header(rows[first], first + 1) if options.columns is None else Header(None, first)
    header = find_header(grid, rows, shape, start, () if options.columns else options.expected)
    if options.columns and header.row is rows[start] and is_number(rows[start].cells[0]) and not header.guessed:
        # With the columns named, a doubtful first row is data.
        return shape, Header(None, start)
    above = rows[start - 1]
    short = start > 0 and above.filled > 1 and grid.names(start - 1, shape.width, rows[start:]) is None
    if header.row is None and short and options.columns is None and grid.separator and not aligned:
        long = next((row for row in rows[start:] if any(row.cells[len(above.cells) :])), rows[start])
        raise ragged(grid.source, long, len(above.cells), grid.separator)
    return shape, header
