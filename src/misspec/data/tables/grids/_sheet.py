"""The cells of one sheet of a workbook."""

import datetime
import io
import re
import zipfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from misspec._errors import InputError
from misspec.data.tables._cells import is_number
from misspec.data.tables.grids._grid import Positions, Row, Written
from misspec.data.tables.grids._unpacking import DAMAGED, MAX_UNPACKED_BYTES

SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
MAX_CELLS = 25_000_000
_DECLARED_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><(?!/c>)')


class SheetGrid:
    """The `CellGrid` of a sheet, from its rows that are not empty by their number. A cell is a number or text."""

    separator: str | None = None

    def __init__(self, rows: dict[int, list[Any]], source: str) -> None:
        self._rows, self.source = rows, source
        self._lines = [line for line, row in rows.items() if not str(row[0]).startswith("# ")]

    def __len__(self) -> int:
        return len(self._lines)

    def row(self, position: int) -> Row:
        line = self._lines[position]
        return Row(line, [str(cell) for cell in self._rows[line]], line - 1 not in self._rows)

    def names(self, position: int, width: int, data: Sequence[Row]) -> list[str] | None:
        return self.row(position).cells

    def commented_names(self, width: int, data: Sequence[Row]) -> list[Row]:
        return []

    def commented_data(self, top: int, width: int) -> list[Row]:
        return []

    def cells(self, positions: Positions, width: int, mark: str) -> tuple[pd.DataFrame, Written]:
        lines = [self._lines[position] for position in positions]
        table = pd.DataFrame([self._rows[line] for line in lines], index=lines, dtype=object)
        table = table.mask(table == "")
        texts = [j for j in table if any(isinstance(cell, str) for cell in table[j])]
        return table, partial(_as_written, table[texts])


def _as_written(texts: pd.DataFrame, columns: Sequence[int]) -> pd.DataFrame:
    """A column that holds no text has no spelling, and is left out."""
    return texts[[j for j in columns if j in texts]]


def read_sheet(content: bytes, path: str, sheet: str | int | None) -> SheetGrid:
    try:
        file = io.BytesIO(content)
        if zipfile.is_zipfile(file):
            _check_size(zipfile.ZipFile(file), path)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if sheet is None:
            shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        elif sheet in names:
            shown = [str(sheet)]
        elif str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
            shown = [names[int(sheet) - 1]]
        else:
            raise InputError(f"{path}: there is no sheet {sheet!r}. Its sheets, from 1, are {_listed(names)}.")
        sheets = {name: _rows(book, name) for name in shown}
    except (CalamineError, *DAMAGED) as error:
        raise InputError(
            f"{path}: this cannot be read as a workbook ({error}). Save it again without a password; "
            "if it is really text, rename it to end in .csv."
        ) from None
    tables = [name for name, rows in sheets.items() if sum(map(_has_number, list(rows.values())[:300])) > 1]
    if len(tables) > 1:
        raise InputError(f"{path}: the sheets {_listed(tables)} all hold numbers. Choose one with the option sheet.")
    name = tables[0] if tables else max(sheets, key=lambda name: len(sheets[name]), default="")
    return SheetGrid(sheets.get(name, {}), f"{path}, sheet {name!r}")


def _check_size(archive: zipfile.ZipFile, path: str) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB. Save the table as CSV.")
    for member in archive.namelist():
        if member.startswith("xl/worksheets/") and member.endswith(".xml"):
            with archive.open(member) as xml:
                rows, columns = _extent(_DECLARED_CORNER, xml.read(4096))
            # The declared size also counts cells that are only formatted.
            if rows * columns > MAX_CELLS:
                rows, columns = _extent(_FILLED_CELL, archive.read(member))
            # The whole rectangle is allocated, so one stray cell far away would exhaust memory.
            if rows * columns > MAX_CELLS:
                raise InputError(
                    f"{path}: a sheet spans {rows:,} rows and {columns:,} columns, which makes more than "
                    f"{MAX_CELLS:,} cells. Delete any stray cell, or save the table as CSV."
                )


def _extent(cell: re.Pattern[bytes], xml: bytes) -> tuple[int, int]:
    """The last row and the last column of the cells that match."""
    rows, names = 0, set()
    for match in cell.finditer(xml):
        rows = max(rows, int(match[2]))
        names.add(match[1])
    columns = (sum((letter - 64) * 26**place for place, letter in enumerate(reversed(name))) for name in names)
    return rows, max(columns, default=0)


def _rows(book: CalamineWorkbook, name: str) -> dict[int, list[Any]]:
    sheet = book.get_sheet_by_name(name)
    top = sheet.start[0] + 1 if sheet.start else 1
    rows = {number: row for number, row in enumerate(sheet.to_python(), top) if row.count("") < len(row)}
    for row in rows.values():
        row[:] = map(_plain, row)
    return {number: row for number, row in rows.items() if row.count("") < len(row)}


def _plain(cell: object) -> Any:
    if isinstance(cell, bool | datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell.strip() if isinstance(cell, str) else cell


def _has_number(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or is_number(cell) for cell in row)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
