"""Where a table's header and data lie among titles, notes and units, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from misspec.data.tables._cells import is_missing, is_number

SAMPLE_ROWS = 300

_SYMBOL = (
    r"(?:[fpnuµμmcdkMGT]?(?:m|g|s|A|K|mol|Hz|N|Pa|J|W|V|Ω|[Oo]hm|F|T|L|l|M|eV|Jy|bar|rad|sr|B)"
    r"|°[CF]?|deg[CF]?|%|h|hr|min|sec|d|yr|ppm|dB|a\.u\.|nats?|(?:count|day|hour|minute|second|year)s?)"
)
_FACTOR = rf"{_SYMBOL}(?:\^?-?\d|[⁻¹²³]+)?"
_UNIT = re.compile(rf"-?|[(\[].*[)\]]|(?:1/)?{_FACTOR}(?:[/*· ]{_FACTOR}){{0,4}}")


@dataclass(frozen=True)
class Row:
    """A row that is not empty: its line in the file, its cells, and whether an empty line stands above it."""

    line: int
    cells: list[str]
    after_gap: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    """The row that names the columns, if any; the position of the first row of data; and its number of cells."""

    header: Row | None
    start: int
    width: int
    # The first line above the header that could pass for data.
    doubtful_line: int | None = None

    def doubts(self, source: str) -> list[str]:
        if self.header is None or self.doubtful_line is None:
            return []
        return [
            f"{source}: the table is read from the header on line {self.header.line}, and line {self.doubtful_line} "
            "is taken for a note. Start notes with #, and keep one table to a file."
        ]


def usual_width(rows: Sequence[list[str]]) -> int:
    """The number of cells in a row of data. Rows vote by their share of numbers, so that prose has little say."""
    votes: Counter[int] = Counter()
    for cells in rows:
        votes[len(cells)] += 1 + 100 * sum(map(is_number, cells[:20])) // max(len(cells[:20]), 1)
    return max(votes, key=lambda width: (votes[width], width))


def find_layout(rows: Sequence[Row], *, aligned: bool, named: bool) -> Layout:
    """Find the header above the first row of numbers.

    In an ``aligned`` table, spaces part the cells, so none can be empty. If the caller has ``named`` the columns,
    a doubtful first row is data rather than a header.
    """
    width = usual_width([row.cells for row in rows])
    body = [row.cells for row in rows if len(row.cells) == width]
    used = [j for j in range(width) if any(cells[j] for cells in body[len(body) // 2 :])]
    numeric = [j for j in used if _mostly_numbers([cells[j] for cells in body[len(body) // 2 :][:30]])]

    def numbers(row: Row) -> int:
        return sum(is_number(row.cells[j]) for j in numeric if j < len(row.cells))

    def is_clean(row: Row) -> bool:
        cells = [row.cells[j] for j in numeric if j < len(row.cells)]
        fits = len(row.cells) == width or (not aligned and len(cells) == len(numeric))
        return fits and all(is_number(cell) or is_missing(cell) for cell in cells) and numbers(row) > 0

    def is_damaged(row: Row) -> bool:
        if aligned and len(row.cells) != width:
            return all(map(is_number, row.cells))
        return numbers(row) > 0 or all(is_missing(cell) and cell != "-" for cell in row.cells)

    def could_name(row: Row) -> bool:
        # A lone cell is a title, unless the table has one column, or one beside its row names.
        return row.filled > 1 or len(used) <= 1 or (len(used) == 2 and not row.cells[0])

    first = next((i for i, row in enumerate(rows) if is_clean(row)), None)
    if first is None:
        top = next((i for i, row in enumerate(rows) if len(row.cells) == width and could_name(row)), 0)
        return Layout(None, top, width) if named else Layout(rows[top], top + 1, width)

    # Lines such as "Temperature, 23.5" above the header look like data, but an empty line sets them apart.
    for i in range(first + 1, min(first + 30, len(rows) - 1)):
        if rows[i].after_gap and rows[i].filled >= len(used) and not is_damaged(rows[i]) and is_clean(rows[i + 1]):
            repeated = any(row.cells == rows[i].cells for row in rows[:i])
            if len(used) > 1 and not repeated and not any(is_number(row.cells[0]) for row in rows[:i]):
                return Layout(rows[i], i + 1, width, doubtful_line=rows[first].line)
            break

    start = first
    while start and is_damaged(rows[start - 1]) and (start == first or not rows[start].after_gap):
        start -= 1
    above = rows[start - 1] if start and not is_damaged(rows[start - 1]) else None
    top_row = rows[start]
    if above and (could_name(above) or aligned or len(above.cells) == width - 1):
        if start > 1 and is_units(above, rows[start - 2], len(used)):
            return Layout(rows[start - 2], start, width)
        if start == first or not top_row.after_gap:
            return Layout(above, start, width)
    # Names may be numbers, as in "time,400,500", or ",0,1" from pandas.
    from_pandas = top_row.cells[:2] == ["", "0"] and all(row.cells[0] for row in rows[start + 1 :])
    worded = start < first and numbers(top_row) and not all(is_number(c) or is_missing(c) for c in top_row.cells)
    if (from_pandas or worded) and not (named and is_number(top_row.cells[0])):
        return Layout(top_row, start + 1, width)
    return Layout(None, start, width)


def _mostly_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) >= len(present) > 0


def is_units(row: Row, names: Row, n_columns: int) -> bool:
    if row.after_gap or names.filled < n_columns or not all(len(c) < 40 and _UNIT.fullmatch(c) for c in row.cells):
        return False
    # Single letters such as "m, T" are as likely to be the names themselves, under a line of notes.
    plain = all(len(cell) == 1 and cell.isalpha() for cell in row.cells if cell)
    bracketed = any(cell.startswith(("(", "[")) for cell in row.cells)
    return bracketed or (n_columns > 1 and not (plain and any(cell.endswith(":") for cell in names.cells)))
