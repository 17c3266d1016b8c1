"""Where the block of data lies among titles, units, notes and markers."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from misspec.data.tables._cells import is_missing, is_number, is_time, is_value, is_words
from misspec.data.tables.grids import CellGrid, Row
from misspec.data.tables.layout._summaries import is_summary_label

SAMPLE_ROWS = 300
_CLOSING_ROWS = 100
_MARKER = re.compile(r"(?:end|eof|eod|stop)\b|[^\w#<]", re.I)


@dataclass(frozen=True)
class Shape:
    """What a row of data looks like.

    It has ``width`` cells, of which those in ``used`` may be filled. ``kinds`` tests the cells of each column that
    holds numbers or times. In an ``aligned`` table spaces part the cells, so none can be empty.
    """

    width: int
    used: list[int]
    kinds: Mapping[int, Callable[[str], bool]]
    aligned: bool

    def values(self, row: Row) -> int:
        return sum(holds(row.cell(j)) for j, holds in self.kinds.items())

    def is_clean(self, row: Row) -> bool:
        fits = len(row.cells) == self.width or not self.aligned
        sound = fits and all(holds(row.cell(j)) or is_missing(row.cell(j)) for j, holds in self.kinds.items())
        return sound and self.values(row) > 0

    def is_damaged(self, row: Row) -> bool:
        """Whether a row is data, if perhaps with faults."""
        if self.aligned and len(row.cells) != self.width:
            return all(is_value(cell) or is_missing(cell) for cell in row.cells)
        gaps = [row.cell(j) for j in self.kinds]
        unmeasured = all(is_missing(cell) and cell not in ("", "-", "--") for cell in gaps)
        return self.values(row) > 0 or unmeasured or all(is_missing(cell) and cell != "-" for cell in row.cells)

    def starts_with_words(self, row: Row) -> bool:
        """Whether the row has words where the data start with a number or a time."""
        return self.used[0] in self.kinds and is_words(row.cell(self.used[0]))


def usual_width(rows: Sequence[list[str]]) -> int:
    """The number of cells in a row of data. Rows vote by their share of values, so that prose has little say."""
    votes: Counter[int] = Counter()
    for cells in rows:
        share = sum(map(is_value, cells[:20])) / max(len(cells[:20]), 1)
        votes[len(cells)] += 1 + int(100 * share**2)
    return max(votes, key=lambda width: (votes[width], width))


def find_shape(rows: Sequence[Row], *, aligned: bool) -> Shape:
    width = usual_width([row.cells for row in rows])
    body = [row.cells for row in rows if len(row.cells) == width]
    body = body[:: -max(1, len(body) // max(30, 6000 // width))]
    counts = [sum(map(is_value, cells)) for cells in body]
    # Settings such as "Gain, 80" above the data have a value too, but fewer than the data have.
    usual = max(Counter(counts).items(), key=lambda vote: (vote[0] ** 3 * vote[1], vote[0]))[0]
    typical = [cells for cells, count in zip(body, counts, strict=True) if count >= usual]
    kinds: dict[int, Callable[[str], bool]] = {}
    for j in range(width):
        present = [cells[j] for cells in typical if not is_missing(cells[j])]
        for holds in (is_time, is_number):
            if 2 * sum(map(holds, present)) >= len(present) > 0:
                kinds[j] = holds
    used = [j for j in range(width) if any(cells[j] for cells in typical)]
    return Shape(width, used or [0], kinds, aligned)


def find_start(rows: Sequence[Row], shape: Shape) -> int | None:
    """The position of the first row of data, or None in a table of words alone."""
    first = next((i for i, row in enumerate(rows) if shape.is_clean(row)), None)
    if first is None:
        return None
    if (below := _below_settings(rows, shape, first)) is not None:
        first = below
    start = first
    while start and shape.is_damaged(rows[start - 1]):
        settings = shape.starts_with_words(rows[start - 1]) and (rows[start].after_gap or start == 1)
        if settings or (start < first and rows[start].after_gap):
            break
        start -= 1
    return start


def _below_settings(rows: Sequence[Row], shape: Shape, first: int) -> int | None:
    """The first clean row under a header that follows lines such as "Temperature, 23.5", which look like data."""
    for i in range(first + 1, len(rows) - 1):
        if is_value(rows[i - 1].cell(0)) or any(row.cells == rows[i].cells for row in rows[:first]):
            return None
        heads = all(is_words(rows[i].cell(j)) for j in shape.kinds) and rows[i].filled >= len(shape.used) > 1
        if not heads or len({rows[i].cell(j) for j in shape.kinds}) < len(shape.kinds):
            continue
        below = next((k for k in range(i + 1, min(i + 5, len(rows))) if shape.is_clean(rows[k])), None)
        if below is None or not all(map(shape.is_clean, rows[below : below + 2])):
            continue
        # Rows that have a header of their own are a table, and what follows is a fault or its summary.
        headed = first > 0 and rows[first - 1].filled >= len(shape.used)
        if not headed or (i - first < min(30, len(rows) - i) and (rows[i].after_gap or i - first < 2)):
            return below
    return None


def find_stop(grid: CellGrid, shape: Shape, start: int) -> int:
    """The position after the last row that could be an observation."""
    top = max(start, len(grid) - _CLOSING_ROWS)
    rows = [grid.row(position) for position in range(top, len(grid))]
    labels = Counter(row.cell(shape.used[0]) for row in rows)
    stop = _second_table(rows, shape, top - start)
    last = max((i for i in range(stop) if is_value(rows[i].cell(shape.used[0]))), default=0)
    # Where samples have names as well as numbers, a name at the end marks nothing.
    mixed = any(shape.starts_with_words(row) and shape.values(row) for row in rows[:last])
    for i in range(stop - 1, 0, -1):
        row = rows[i]
        if not shape.kinds:
            if row.after_gap and row.filled != rows[i - 1].filled:
                stop = i
        elif _is_note(row, shape, repeated=mixed or labels[row.cell(shape.used[0])] > 2):
            stop = i if stop == i + 1 or row.after_gap else stop
        elif is_value(row.cell(shape.used[0])) or (shape.is_clean(row) and shape.values(row) == len(shape.kinds)):
            break
        elif row.after_gap and row.filled < min(rows[i - 1].filled, len(shape.used)) and is_words(row.cell(0)):
            # Below an empty line, even rows that could be damaged data are notes.
            stop = i
    return top + stop


def _second_table(rows: Sequence[Row], shape: Shape, earlier: int) -> int:
    """Where a much shorter table with a header of its own follows an empty line, as results do; or else the end."""
    for i, row in enumerate(rows):
        heads = row.after_gap and row.filled > 1 and shape.kinds and not shape.values(row)
        heads = heads and all(is_words(cell) for cell in row.cells if cell) and 2 * (len(rows) - i) <= earlier + i
        # Several rows that look just like the data may be another run of them.
        if heads and sum(shape.is_clean(other) and other.filled == len(shape.used) for other in rows[i:]) < 3:
            return i
    return len(rows)


def _is_note(row: Row, shape: Shape, *, repeated: bool) -> bool:
    text = " ".join(filter(None, row.cells))
    lone = row.filled == 1 < len(shape.used) and not shape.values(row) and not is_missing(text)
    # "12 rows" is no faulty value of the first column, with all the others missing.
    if lone and (_MARKER.match(text) or (row.cell(0) and 0 in shape.kinds and re.search(r"[^\W\d_]{4}", text))):
        return True
    # Where spaces part the cells, they part a marker's words too.
    if shape.aligned and not shape.values(row) and _MARKER.match(text) and any(map(is_words, row.cells)):
        return True
    if shape.aligned and len(row.cells) != shape.width:
        return is_words(row.cells[0]) and (shape.starts_with_words(row) or _is_prose(row))
    if shape.starts_with_words(row):
        # A sample named "blank" among numbered ones has all its other values.
        complete = shape.values(row) == len(shape.kinds) - 1 > 0
        return not complete or not (repeated or (len(shape.kinds) > 2 and not row.after_gap))
    if shape.values(row) or not any(map(is_words, row.cells)):
        return False
    alone = row.filled == 1 and (len(row.cells) == 1 or len(shape.used) > 2 or not row.cell(shape.used[0]))
    short = row.filled > 1 and not all(row.cell(j) for j in shape.kinds)
    return alone or short or row.after_gap or any(map(is_summary_label, row.cells))


def _is_prose(row: Row) -> bool:
    return 2 * sum(map(is_words, row.cells)) > len(row.cells) or row.cells[0].endswith(":")
