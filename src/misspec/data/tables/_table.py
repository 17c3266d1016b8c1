"""One reader for every table: CSV, TSV, aligned columns and workbooks."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from misspec._checks import one_of
from misspec._errors import InputError, warn
from misspec._files import PathLike, read_text
from misspec.data.tables import _delimited, _sheet
from misspec.data.tables._cells import is_number, proven_marks, tidy, with_numbers
from misspec.data.tables._columns import folded
from misspec.data.tables._delimited import SPACES, Lines, split
from misspec.data.tables._layout import SAMPLE_ROWS, Row, find_layout, is_units

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": SPACES, "whitespace": SPACES, "comma": ",", "semicolon": ";"}
_SUMMARY = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|mean|average|median|sd|std|stdev):?", re.I)


def read_table(
    path: PathLike,
    *,
    columns: Sequence[str] | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Read a table of measurements as people save it.

    Titles, comment lines (``#``), empty rows and a row of units are passed over. The separator and the decimal mark
    are worked out from the file. Where it has two readings, the error names the option that settles it.

    Parameters
    ----------
    path
        Text with commas, semicolons, tabs, bars or spaces between its cells; or a workbook (xlsx, xls, ods).
    columns
        Names for a table with no header. Without them its columns are ``column1``, ``column2`` and so on.
    decimal
        ``"."`` or ``","``.
    separator
        One character, or ``"tab"``, or ``"space"`` for any run of spaces and tabs.
    sheet
        The name of a workbook's sheet, or its number from 1. Needed only if several hold numbers.

    Returns
    -------
    pandas.DataFrame
        Indexed by line number in the file, from 1. A column of numbers and missing values is numeric, with NaN for
        the missing ones; any other is text. ``attrs["warnings"]`` repeats the warnings given.
    """
    if decimal is not None:
        one_of(decimal, "decimal", (".", ","))
    if separator is not None:
        separator = _SEPARATOR_WORDS.get(separator, separator)
        if not isinstance(separator, str) or not re.fullmatch(r'[^\w"#.\r\n+-]', separator) or not separator.isascii():
            raise InputError(f'separator must be one character such as ";", or "tab" or "space", not {separator!r}.')
    if columns is not None and (isinstance(columns, str) or not all(isinstance(n, str) and n.strip() for n in columns)):
        raise InputError(f'columns must be a list of names, such as ["x", "y"], not {columns!r}.')
    given = None if columns is None else [name.strip() for name in columns]

    doubts: list[str] = []
    if Path(path).suffix.lower() in _sheet.SUFFIXES:
        name, cells = _sheet.read_sheet(Path(path), sheet)
        source, likely = f"{path}, sheet {name!r}", None
        table, header = _from_sheet(cells, source, given, doubts)
    elif sheet is not None:
        raise InputError(f"{path}: this is not a workbook, so it has no sheet {sheet!r}. Leave out the option sheet.")
    else:
        source = str(path)
        lines = _delimited.split_lines(read_text(path), source)
        try:
            separator = separator or lines.declared_separator or _find_separator(lines, source, given)
            table, header, likely = _from_text(lines, source, given, separator, decimal, doubts)
        except csv.Error as error:
            raise InputError(f"{source}: this cannot be read as a table ({error}). Look for a stray quote.") from None

    table, unnamed = _named(table, header, given, source, doubts)
    table = _without_summary(table, source, doubts)
    table = with_numbers(table, source, decimal=decimal, likely=likely, doubt_points=separator == ";")
    table = table.rename_axis("line")
    table.attrs = {"source": source, "unnamed": unnamed, "decimal": decimal or likely, "warnings": warn(doubts)}
    table.attrs["header_line"] = header.line if header and given is None else None
    return table


def _no_rows(source: str) -> InputError:
    return InputError(f"{source}: there are no rows of data, only empty lines, comments or a header.")


def _find_separator(lines: Lines, source: str, given: list[str] | None) -> str:
    if not lines.texts:
        raise _no_rows(source)
    return _delimited.find_separator(lines.texts, len(given) if given else None)


def _from_sheet(
    cells: dict[int, list[object]], source: str, given: list[str] | None, doubts: list[str]
) -> tuple[pd.DataFrame, Row | None]:
    lines = [line for line, row in cells.items() if not str(row[0]).startswith("# ")]
    if not lines:
        raise _no_rows(source)

    def rows(chosen: list[int]) -> list[Row]:
        return [Row(line, [str(cell) for cell in cells[line]], line - 1 not in cells) for line in chosen]

    layout = find_layout(rows(lines[:SAMPLE_ROWS]), aligned=False, named=given is not None)
    doubts += layout.doubts(source)
    lines = lines[layout.start :]
    lines = lines[: len(lines) - _count_footnotes(rows(lines[-20:]), layout.width, source, doubts)]
    if not lines:
        raise _no_rows(source)
    table = pd.DataFrame([cells[line] for line in lines], index=lines, dtype=object)
    return table.mask(table == ""), layout.header


def _from_text(
    lines: Lines, source: str, given: list[str] | None, separator: str, decimal: str | None, doubts: list[str]
) -> tuple[pd.DataFrame, Row | None, str | None]:
    if not lines.texts:
        raise _no_rows(source)
    rows = lines.rows(separator)
    layout = find_layout(rows, aligned=separator == SPACES, named=given is not None)
    doubts += layout.doubts(source)
    stop = len(lines.texts)
    stop -= _count_footnotes(lines.rows(separator, max(layout.start, stop - 20), stop), layout.width, source, doubts)
    if layout.start >= stop:
        raise _no_rows(source)
    sample, header, width = rows[layout.start : stop], layout.header, layout.width

    if header:
        text = lines.texts[lines.numbers.index(header.line)]
        names = _fitted_names(text, separator, width, sample)
        if names is None and separator != SPACES and given is None and header.filled > 1:
            i = next((i for i, row in enumerate(sample) if any(row.cells[len(header.cells) :])), 0)
            first = lines.texts[layout.start + i]
            raise InputError(
                _delimited.ragged_message(source, sample[i].line, first, width, len(header.cells), separator)
            )
        header = None if names is None else Row(header.line, names, header.after_gap)
    if header is None and given is None:
        header = _commented_header(lines, sample, separator, width)
    if not is_number(sample[0].cells[0]):
        doubts += _commented_rows(lines, (header or sample[0]).line, separator, width, source)

    marks = proven_marks(tidy(cell) for row in sample[:50] for cell in row.cells)
    likely = decimal or (min(marks) if len(marks) == 1 else None)
    unsettled = likely is None and (separator == ";" or any("," in cell for row in sample for cell in row.cells))
    table = _delimited.read_body(
        lines.texts[layout.start : stop],
        lines.numbers[layout.start : stop],
        max(width, len(header.cells) if header else 0),
        separator,
        source,
        mark=None if unsettled or likely == separator else likely or ".",
    )
    return table, header, likely


def _fitted_names(text: str, separator: str, width: int, sample: list[Row]) -> list[str] | None:
    """A name for each column from the line above the data, or None if that line is a title."""
    names = split(text, separator)
    if separator == SPACES and len(names) > width:
        if width == 1:
            return [text.strip()]
        readings = _aligned_names(re.sub(r"^\s*(?:[%!]|//|\w+:\s)", "", text))
        return next((names for names in readings if len(names) == width), None)
    if len(names) >= width or not any(any(row.cells[len(names) :]) for row in sample):
        return names
    # R's write.table leaves out the heading of the row names, and quotes the others.
    counted = _counts_rows(sample) or not any(is_number(row.cells[0]) for row in sample)
    if len(names) == width - 1 and (text.startswith('"') or (counted and separator != "," and len(names) > 1)):
        return ["", *names]
    return None


def _aligned_names(text: str) -> list[list[str]]:
    """The ways to read a header set in spaces: by words, by wide gaps, or by words with their bracketed units."""
    text = text.strip()
    return [split(text, SPACES), re.split(r"\s{2,}|\t", text), re.split(r" (?![(\[])", " ".join(text.split()))]


def _counts_rows(sample: list[Row]) -> bool:
    return any(all(row.cells[0] == str(i) for i, row in enumerate(sample, first)) for first in (0, 1))


def _commented_header(lines: Lines, sample: list[Row], separator: str, width: int) -> Row | None:
    """The header that NumPy's savetxt and gnuplot users write: the last comment above the data, units aside."""

    def header_on(line: int) -> Row | None:
        text = lines.comments[line].strip()
        # The # may itself head a column that numbers the rows.
        numbered = [split(text, separator)] if separator != SPACES or _counts_rows(sample) else []
        for names in (split(text.lstrip("#"), separator), *numbered, *_aligned_names(text.lstrip("#"))):
            if len(names) == width and all(names) and not any(map(is_number, names)):
                return Row(line, names, after_gap=False)
        return None

    above = [line for line, text in lines.comments.items() if line < sample[0].line and re.search(r"\w", text)]
    *_, earlier, last = None, None, *map(header_on, above[-2:])
    header = earlier if earlier and last and is_units(last, earlier, width) else last
    return header if header and len(set(header.cells)) == width else None


def _commented_rows(lines: Lines, top: int, separator: str, width: int, source: str) -> list[str]:
    """A label such as "#3" in the first column turns its row into a comment, which should not pass unseen."""
    for line, text in lines.comments.items():
        cells = split(text, separator)
        if line > top and len(cells) == width and any(map(is_number, cells)):
            return [
                f"{source}, line {line}: rows that start with # are left out as comments. "
                "If this one is data, remove the #."
            ]
    return []


def _count_footnotes(last_rows: list[Row], width: int, source: str, doubts: list[str]) -> int:
    """How many of the last rows are prose, set apart from the data by an empty line."""
    count = 0
    for above, row in reversed(list(enumerate(last_rows))):
        if is_number(row.cells[0]) or (row.filled > 1 and 2 * sum(map(is_number, row.cells)) >= row.filled):
            break
        if row.after_gap and above and row.filled != last_rows[above - 1].filled:
            count = len(last_rows) - above
    if count and len(last_rows[-count].cells) == width:
        doubts.append(
            f"{source}, line {last_rows[-count].line}: from here on, the rows are left out as notes. "
            "If they are data, remove the empty row above them."
        )
    return count


def _named(
    table: pd.DataFrame, header: Row | None, given: list[str] | None, source: str, doubts: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Name the columns, drop those with neither name nor content, and list those that the file leaves unnamed."""
    found = [" ".join(name.split()) for name in header.cells] if header else []
    found += [""] * (table.shape[1] - len(found))
    kept = [j for j in table.columns if found[j] or table[j].notna().any()]
    names = [found[j] for j in kept]
    if given is not None:
        if len(given) != len(kept):
            raise InputError(
                f"{source}: the option columns gives {len(given)} names, but the table has {len(kept)} columns "
                f"from line {table.index[0]} on. Name each one, or set the option separator."
            )
        spelling = {folded(name): name for name in given}
        if sorted(spelling) == sorted(map(folded, names)):
            given = [spelling[folded(name)] for name in names]
        elif header:
            doubts.append(
                f"{source}, line {header.line}: the option columns replaces this header ({', '.join(names[:8])}). "
                "Leave the option out to use the file's own names."
            )
        names = given
    unnamed = [f"column{j + 1}" for j, name in enumerate(names) if not name]
    names = [name or f"column{j + 1}" for j, name in enumerate(names)]
    for name, count in Counter(names).items():
        if count > 1:
            place = f"{source}, line {header.line}" if header and given is None else source
            raise InputError(f"{place}: {count} columns are named {name!r}. Give each a name of its own.")
    if not kept:
        raise _no_rows(source)
    return table[kept].set_axis(names, axis=1), unnamed


def _without_summary(table: pd.DataFrame, source: str, doubts: list[str]) -> pd.DataFrame:
    """Leave out closing rows such as "Total", which would pass for one more observation."""
    while len(table) > 2:
        labels = table.iloc[-1].dropna().iloc[:1]
        if labels.empty or not _SUMMARY.fullmatch(label := str(labels.iloc[0]).strip()):
            break
        if np.any(table[labels.index[0]].iloc[:-1] == labels.iloc[0]):
            break
        doubts.append(
            f"{source}, line {table.index[-1]}: the row {label!r} is left out as a summary of the others. "
            "If it is an observation, give it another label."
        )
        table = table.iloc[:-1]
    return table
