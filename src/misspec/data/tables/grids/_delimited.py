"""A text whose cells are parted by a character, or by spaces."""

import io
import itertools
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from misspec._errors import InputError
from misspec.data.tables._cells import DURATION, MOMENT, is_number, is_value
from misspec.data.tables.grids._grid import Positions, Row, Written
from misspec.data.tables.grids._lines import SPACES, Lines, split, split_lines, without_remark

# Before 3.1, pandas by default reads 17 digits, leading zeros included.
_EXACT_FLOATS = {"float_precision": "round_trip"} if re.match(r"2\.|3\.0\.", pd.__version__) else {}
_MOMENT_IN_TWO = re.compile(r"(?<!\S)(\d[-/.\d]{5,9} \d\d?:\d\d\S*)")


class TextGrid:
    """The `CellGrid` of a text."""

    def __init__(self, lines: Lines, separator: str, source: str) -> None:
        self._lines, self._parting, self.source = lines, separator, source
        self.separator: str | None = separator

    def __len__(self) -> int:
        return len(self._lines)

    def row(self, position: int) -> Row:
        line = int(self._lines.numbers[position])
        return Row(line, split(self._lines.text(position), self._parting), line - 1 in self._lines.gaps)

    def names(self, position: int, width: int, data: Sequence[Row]) -> list[str] | None:
        text = self._lines.text(position)
        names = split(text, self._parting)
        if self._parting == SPACES and len(names) > width:
            if width == 1:
                return [text.strip()]
            readings = _aligned_names(re.sub(r"^\s*(?:[%!]|//|\w+:\s)", "", text))
            return next((names for names in readings if len(names) == width), None)
        if len(names) >= width or not any(any(row.cells[len(names) :]) for row in data if len(row.cells) == width):
            return names
        # R's write.table leaves out the heading of the row names, and quotes the others.
        counted = _counts_rows(data) or not any(is_value(row.cells[0]) for row in data)
        if len(names) == width - 1 and (text.startswith('"') or (counted and self._parting != "," and len(names) > 1)):
            return ["", *names]
        return None

    def commented_names(self, width: int, data: Sequence[Row]) -> list[Row]:
        def names_on(line: int) -> Row | None:
            text = self._lines.comments[line].strip()
            # The # may itself head a column that numbers the rows.
            numbered = [split(text, self._parting)] if self._parting != SPACES or _counts_rows(data) else []
            for names in (split(text.lstrip("#"), self._parting), *numbered, *_aligned_names(text.lstrip("#"))):
                if len(names) == width and all(names) and not any(map(is_number, names)):
                    return Row(line, names, after_gap=False)
            return None

        above = [line for line, text in self._lines.comments.items() if line < data[0].line and re.search(r"\w", text)]
        *_, earlier, last = None, None, *map(names_on, above[-2:])
        return [row for row in (earlier, last) if row and last]

    def commented_data(self, top: int, width: int) -> list[Row]:
        rows = (Row(line, split(text, self._parting), False) for line, text in self._lines.comments.items())
        return [row for row in rows if row.line > top and len(row.cells) == width and any(map(is_number, row.cells))]

    def cells(self, positions: Positions, width: int, mark: str) -> tuple[pd.DataFrame, Written]:
        lines, separator, changed = self._lines, self._parting, {}
        if separator == SPACES:
            suspect = (lines.count_words() != width) | (lines.count('"') > 0) | (lines.count("#") > 0)
        else:
            suspect = lines.count(separator) >= width
        for position in positions[suspect[positions]].tolist():
            row = self.row(position)
            if any(row.cells[width:]) or (separator == SPACES and len(row.cells) != width):
                raise ragged(self.source, row, width, separator)
            if len(row.cells) > width:
                changed[position] = separator.join('"' + cell.replace('"', '""') + '"' for cell in row.cells[:width])
            elif separator == SPACES and "#" in (text := lines.text(position)):
                changed[position] = without_remark(text)
        body = lines.joined(positions, changed)
        try:
            table = _parse(body, separator, width, **({"dtype": object} if mark == separator else {"decimal": mark}))
        except pd.errors.ParserError:
            table = None
        if table is None or len(table) != len(positions):
            stray = ((lines.count('"') % 2 > 0) | (lines.count("\n") > 0))[positions]
            raise InputError(
                f'{self.source}, from line {lines.numbers[positions[stray.argmax()]]}: the quotes (") do not pair up. '
                "Remove or close the stray one."
            )
        table.index = pd.Index(lines.numbers[positions])
        return table, partial(_as_written, body, separator, width, table.index)


def _parse(body: bytes, separator: str, width: int, **options: Any) -> pd.DataFrame:
    return pd.read_csv(
        io.BytesIO(body),
        sep=r"\s+" if separator == SPACES else separator,
        header=None,
        names=range(width),
        index_col=False,
        keep_default_na=False,
        na_values=[""],
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT_FLOATS,
        **options,
    )


def _as_written(body: bytes, separator: str, width: int, lines: pd.Index, columns: Sequence[int]) -> pd.DataFrame:
    # With usecols, pandas demands that some row has every cell.
    full = (separator.join("0" * width) + "\n").encode()
    return _parse(full + body, separator, width, dtype=object, usecols=list(columns)).iloc[1:].set_axis(lines)


def with_moments_joined(lines: Lines, source: str) -> Lines:
    """Between spaces, make one cell of a date and the time after it, if the header has one name for both."""
    for above, text in itertools.pairwise(lines.first(100)):
        cells = split(text, SPACES)
        pairs = sum(bool(MOMENT.fullmatch(a) and DURATION.fullmatch(b)) for a, b in itertools.pairwise(cells))
        if pairs and any(len(names) == len(cells) - pairs for names in _aligned_names(above)):
            return split_lines(_MOMENT_IN_TWO.sub(r'"\1"', lines.content.decode()), source)
    return lines


def _aligned_names(text: str) -> list[list[str]]:
    """The ways to read a header set in spaces: by words, by wide gaps, or by words with their bracketed units."""
    text = text.strip()
    return [split(text, SPACES), re.split(r"\s{2,}|\t", text), re.split(r" (?![(\[])", " ".join(text.split()))]


def _counts_rows(rows: Sequence[Row]) -> bool:
    return any(all(row.cells[0] == str(i) for i, row in enumerate(rows[:10], first)) for first in (0, 1))


def ragged(source: str, row: Row, width: int, separator: str) -> InputError:
    remedies = {
        SPACES: "Write NA for a missing value, and put quotes round text that holds spaces",
        ",": "Put quotes round any cell that holds a comma, decimal commas included",
    }
    remedy = remedies.get(separator, f"Put quotes round any cell that holds {separator!r}")
    found, text = len(row.cells), separator.join(row.cells)
    return InputError(
        f"{source}, line {row.line}: {found} cell{'s' * (found != 1)} where the table has {width}: {text[:60]!r}. "
        f"{remedy}; start a note with #; or set the option separator, if it is not {separator!r}."
    )
