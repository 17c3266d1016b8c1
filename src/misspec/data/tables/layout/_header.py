"""Which line above the data names its columns."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from misspec._checks import Floats
from misspec.data.tables._cells import is_missing, is_number, is_value, proven_marks, tidy, to_float
from misspec.data.tables.columns import folded, without_unit
from misspec.data.tables.grids import CellGrid, Row
from misspec.data.tables.layout._block import Shape

_STACK = 8
_SYMBOL = (
    r"(?:[fpnuµμmcdkMGT]?(?:m|g|s|A|K|mol|Hz|N|Pa|J|W|V|Ω|[Oo]hm|F|T|L|l|M|S|U|eV|Jy|bar|rad|sr|B|Da|Bq|Gy|AU|Torr)"
    r"|[°º] ?[CF]?|Å|%|‰|h|(?i:hrs?|mins?|m?secs?|yrs?|pp[mbt]|dBm?|a\.? ?u\.?|arb\.?(?: units?)?"
    r"|deg(?:rees?)?(?: ?[CF])?|hh?:mm(?::ss)?|percent|celsius"
    r"|od ?\d*|abs|r[fl]u|[cp]fu|rpm|bpm|cp[ms]|psi|atm|mmhg|ntu|iu|lux|px|eur|usd|avg|smp"
    r"|(?:milli|micro|nano|kilo|centi)?(?:nat|second|minute|volt|amp|ampere|watt|ohm|kelvin|newton|joule|gram"
    r"|met(?:er|re)|lit(?:er|re)|molar|pascal|hertz|unit)s?))"
)
_FACTOR = rf"{_SYMBOL}(?:\^?-?\d|[⁻¹²³]+)?"
_UNIT = re.compile(rf"-+|[(\[].*[)\]]|(?:1/)?{_FACTOR}(?:[/*·. ]{_FACTOR}){{0,4}}")
# These name a column about as often as they give its unit.
_UNIT_OR_NAME = re.compile(rf"[A-Za-z]|\w+/{_FACTOR}|(?i:(?:count|day|hour|week|month|year|cell)s?|od ?\d*|abs)")
_COMMON_NAME = re.compile(r"[xyzt]|time(?:stamp)?|date|dose|conc|id|sample|group|value|signal|response|ch(?:annel)?\d+")
_SETTING = re.compile(r".*[:=]|(?:operator|user|author|instrument|title|file|software|protocol|units?)\b.*", re.I)


@dataclass(frozen=True)
class Header:
    """The row of names, if any, and the position of the first row of data.

    ``guessed`` says that the first row consists of numbers, and that it could have been taken the other way.
    """

    row: Row | None
    start: int
    guessed: bool = False


def find_header(grid: CellGrid, rows: Sequence[Row], shape: Shape, start: int, expected: Sequence[str]) -> Header:
    """The line that best names the columns of ``rows[start:]``. One that holds an ``expected`` name is preferred."""
    data, stack = rows[start:], _stack(grid, rows, shape, start)
    top = rows[start]
    # Names such as "nm, 400, 500" look like a damaged row of data.
    worded = shape.values(top) > 0 and not all(is_value(top.cell(j)) or is_missing(top.cell(j)) for j in shape.kinds)
    if worded and len(data) > 1 and len(top.cells) >= shape.width:
        stack.insert(0, top)
    stack = stack or grid.commented_names(shape.width, data)[::-1]
    scores = [_score(row, shape, expected) - 0.15 * distance for distance, row in enumerate(stack)]
    best = stack[int(np.argmax(scores))] if stack else None

    if best is not None and best is not top and len(data) > 2 and _numbers_replicates(top, data[1:], shape):
        return Header(best, start + 1)
    asked = _holds(top, expected) and not (best and _holds(best, expected))
    if best is not top and (best is None or max(scores) < 1.3 or asked):
        from_pandas = top.cells[:2] == ["", "0"] and all(row.cell(0) for row in data[1:])
        if asked or from_pandas:
            return Header(top, start + 1)
        evidence = _unlike_data(top, data[1:], shape)
        if evidence:
            return Header(top, start + 1, guessed=True) if evidence > 1 else Header(best, start, guessed=best is None)
    return Header(best and _completed(best, stack), start + (best is top))


def _stack(grid: CellGrid, rows: Sequence[Row], shape: Shape, start: int) -> list[Row]:
    """The lines above the data that fit its columns, from the nearest upward."""
    stack: list[Row] = []
    for position in range(start - 1, max(start - _STACK, 0) - 1, -1):
        row, names = rows[position], grid.names(position, shape.width, rows[start:])
        # A lone cell is a title, unless the table has one column, or one beside its row names.
        several = row.filled > 1 or len(shape.used) == 1 or (len(shape.used) == 2 and not row.cells[0])
        units = all(_UNIT.fullmatch(cell) for cell in row.cells if cell)
        if names is not None and (several or shape.aligned):
            row = replace(row, cells=names)
            if stack or position == start - 1 or _score(row, shape, ()) > 1.3:
                stack.append(row)
        elif not units and (stack or shape.aligned or row.filled > 1):
            break
        if row.after_gap and stack and not units:
            break
    return stack


def _score(row: Row, shape: Shape, expected: Sequence[str]) -> float:
    """About 2 for a full line of distinct names, and less for units, settings and titles."""
    names = [row.cell(j) for j in shape.used if row.cell(j)]

    def worth(name: str) -> float:
        if is_value(name):
            return 0.5 if is_number(name) and len(shape.used) > 2 else -1.0
        if _COMMON_NAME.fullmatch(without_unit(name)):
            return 1.4
        # In a single column, nothing but brackets tells a unit from a name under a title.
        if len(name) < 40 and _UNIT.fullmatch(name) and (len(shape.used) > 1 or name[0] in "(["):
            return (0.7 if len(name) > 1 else 0.5) if _UNIT_OR_NAME.fullmatch(name) else 0.0
        if len(shape.used) > 1 and _UNIT_OR_NAME.fullmatch(name):
            return 0.9 if len(name) == 1 else 0.7
        if re.match(r"[{<]|\d+[a-z]$", name):
            return 0.5
        return 0.8 if len(shape.used) > 1 and re.search(r"\w \w", name) else 1.0

    score = (sum(map(worth, names)) + len(set(names))) / len(shape.used)
    score -= (row.filled - len(names)) / max(row.filled, 1) / 2
    setting = bool(names and _SETTING.fullmatch(names[0]))
    return score - setting + 3 * _holds(row, expected)


def _holds(row: Row, expected: Sequence[str]) -> bool:
    return any(folded(name) in (folded(cell), without_unit(cell)) for name in expected for cell in row.cells if cell)


def _completed(best: Row, stack: Sequence[Row]) -> Row:
    """With headers in two rows, the first column often has its name in the other one."""
    for row in stack:
        beside = abs(row.line - best.line) == 1 and not is_value(row.cell(0))
        if beside and row.cell(0) and not best.cell(0) and not _SETTING.fullmatch(row.cell(0)):
            return replace(best, cells=[row.cell(0), *best.cells[1:]])
    return best


def _numbers_replicates(row: Row, below: Sequence[Row], shape: Shape) -> bool:
    """Whether this is a second header such as ", 1, 2, 3, 1, 2, 3"."""
    cells = [row.cell(j) for j in shape.used[1:]]
    counting = all(b in ("1", str(int(a) + 1)) for a, b in itertools.pairwise(["0", *cells]) if a.isdecimal())
    unlabelled = not row.cell(shape.used[0]) and all(other.cell(shape.used[0]) for other in below)
    return unlabelled and "2" in cells and all(map(str.isdecimal, cells)) and counting


def _unlike_data(top: Row, below: Sequence[Row], shape: Shape) -> int:
    """2 if a first row of numbers is unlike the rows below it as names are, 1 if it may be, and otherwise 0."""
    columns = [j for j in shape.kinds if is_number(top.cell(j))][:50]
    below = [row for row in below if shape.is_clean(row)]
    if len(columns) < min(len(shape.kinds), 50) - 1 or not columns or len(below) < 3:
        return 0
    mark = min(proven_marks(tidy(row.cell(j)) for row in (top, *below[:20]) for j in columns), default=".")
    names, *rest = np.array([[to_float(tidy(row.cell(j)), mark) for j in columns] for row in (top, *below)])
    if not (np.all(np.diff(names) > 0) or np.all(np.diff(names) < 0)):
        return 0
    rounder, apart = [], []
    for j, name, column in zip(columns, names, np.transpose(rest), strict=True):
        column = column[np.isfinite(column)]
        decimals = sum(mark in row.cell(j) for row in below)
        rounder.append(top.cell(j).isdecimal() and decimals >= 0.9 * len(column))
        apart.append(len(column) > 2 and abs(name - column[0]) > 3 * np.abs(np.diff(column)).max())
    counting = np.array_equal(names, np.arange(len(names))) or np.array_equal(names - 1, np.arange(len(names)))
    if counting and len(names) == len(shape.kinds) > 2:
        return 2 if any(rounder) or any(apart) else 1
    labelled = not all(is_number(top.cell(j)) for j in shape.used) and (len(columns) > 1 or all(rounder))
    if (all(apart) and (labelled or (all(rounder) and len(columns) > 1))) or (labelled and all(rounder) and any(apart)):
        return 2
    # pandas numbers its columns from 0, but evenly spaced data start there too.
    from_pandas = counting and names[0] == 0 and all(rounder) and (all(apart) or not shape.aligned)
    if from_pandas and not np.isclose(2 * rest[0][0], rest[1][0], rtol=0.02):
        return 2
    if labelled and (_are_years(names) or (any(apart) and _has_own_label(top, below, shape))):
        return 2
    return int((all(rounder) and (labelled or counting or any(apart))) or (labelled and any(apart)))


def _are_years(names: Floats) -> bool:
    steps = set(np.abs(np.diff(names)))
    return len(steps) == 1 and steps <= {1, 5, 10} and all(name in range(1900, 2101) for name in names)


def _has_own_label(top: Row, below: Sequence[Row], shape: Shape) -> bool:
    """Whether the labels below follow one pattern, as p1 and p2 do, and the first row's does not."""
    j = next(j for j in shape.used if not is_number(top.cell(j)))
    first, *others = (re.sub(r"[\d ].*", "", row.cell(j)) for row in (top, *below))
    return len(set(others)) == 1 and first != others[0]
