"""What one cell holds: a number as people write it, a date or time, a mark for a missing value, or words."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "missing", "-", "--", "?", "."})
_SIGNS = str.maketrans({"−": "-", "–": "-", "—": "-", "’": "'"})


def _grammar(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d++|(?!.*[ed])[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})++)"
    # D is Fortran's exponent. It needs its sign, or labels such as 2d3 would be numbers.
    exponent = r"(?:(?:e[+-]?|d[+-])\d++)?"
    # "1." is a number, but "1," is one followed by a separator.
    fraction = r"\.\d*+" if mark == "." else r",\d++"
    return re.compile(rf"[+-]?(?:(?:{whole}(?:{fraction})?|[{mark}]\d++){exponent}|inf|infinity)", re.I | re.A)


_NUMBER = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("dD", "ee", ", '"),
    ",": str.maketrans("dD,", "ee.", ". '"),
}

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"(?:[12]\d{3}[-/.]\d\d?[-/.]\d\d?|\d\d?(?:/\d\d?/|-\d\d?-|\. ?\d\d?\. ?)(?:[12]\d)?\d\d|[12]\d{3}-(?:0\d|1[012])"
    rf"|(?:{_DAY}\.?[- /]?{_MONTH}|{_MONTH}[- /]{_DAY}),?[- /]?(?:[12]\d)?\d\d(?!\d)"
    rf"|[12]\d{{3}}[- /]{_MONTH}[- /]\d\d?|{_MONTH}[- ][12]\d{{3}})"
)
_CLOCK = r"(?P<first>\d+):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?(?: ?(?P<half>[ap])\.?m\.?)?"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? )?"
MOMENT = re.compile(
    rf"{_WEEKDAY}(?P<date>{_DATE})(?:(?:T|,? +|_)(?P<clock>{_CLOCK}) ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?",
    re.I | re.A,
)
# Python and pandas write long durations as "1 day, 2:00:00", and .NET as "1.02:00:00".
DURATION = re.compile(rf"(?P<sign>-)?(?:(?P<days>\d+)(?: ?d(?:ays?)?,? \+?|\.(?=\d\d:\d\d:)))?{_CLOCK}", re.I | re.A)
SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NV|[A-Z/0]+[!?]|#{3,}(?:[,;\t]|$))")


def tidy(cell: str) -> str:
    """The cell with ASCII digits, signs and spaces. Superscripts are left alone: 10² is not 102."""
    if cell.isascii() or any(unicodedata.category(char) == "No" for char in cell):
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip()


def is_missing(cell: str) -> bool:
    return tidy(cell).lower() in MISSING


def is_number(cell: str, mark: str | None = None) -> bool:
    """Whether the cell is a number with this decimal mark, or with either."""
    cell = tidy(cell)
    return any(_NUMBER[each].fullmatch(cell) for each in mark or ".,")


def proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell cannot be read without: 0,251 proves the comma, and 1,251 proves nothing."""
    marks: set[str] = set()
    for cell in cells:
        if "." in cell or "," in cell:
            readings = [mark for mark in ".," if _NUMBER[mark].fullmatch(cell)]
            if len(readings) == 1:
                marks.update(readings)
    return marks


def is_time(cell: str) -> bool:
    """Whether the cell is a date, a time of day, both, or a duration."""
    cell = tidy(cell)
    return bool(MOMENT.fullmatch(cell) or DURATION.fullmatch(cell))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_time(cell)


def is_words(cell: str) -> bool:
    """Whether the cell is a label or prose. A value that went wrong, such as "12 mV", "<0.1" or "#REF!", is not."""
    if is_missing(cell) or is_value(cell) or SPREADSHEET_ERROR.match(cell):
        return False
    return not re.match(r"[<>≤≥~≈$€£(]? ?[-+.,]?\d", tidy(cell))


def to_float(cell: str, mark: str) -> float:
    """The number in a tidy cell, or NaN if it holds none under this decimal mark."""
    return float(cell.translate(_TO_PYTHON[mark])) if _NUMBER[mark].fullmatch(cell) else math.nan


def has_two_readings(cell: str) -> bool:
    """Whether the one mark in a tidy cell, such as 1,234, may as well group thousands."""
    return ("." in cell or "," in cell) and all(grammar.fullmatch(cell) for grammar in _NUMBER.values())


def last_place(cell: str, mark: str) -> float:
    """The worth of the last digit written in a number: 0.01 for 6.50."""
    digits, _, exponent = tidy(cell).translate(_TO_PYTHON[mark]).lower().partition("e")
    return float(f"1e{int(exponent[:5] or 0) - len(digits.partition('.')[2])}")
