"""Dates, times of day and durations as numbers, with a stated unit and origin."""

import datetime
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables._cells import DURATION, MOMENT, is_missing, is_number, is_time, tidy
from misspec.data.tables.columns._finding import bad_cell, match_column, row_word, source_of

DATE_ORDERS = ("day-first", "month-first", "year-first")
_DAY = 86400.0
_EPOCH = pd.Timestamp("1970-01-01")
_SHORT_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d+)")


@dataclass(frozen=True)
class TimeAxis:
    """How a column's times become numbers. It is set by the table that is fitted, and holds for any other.

    Attributes
    ----------
    column
        The column's name.
    unit
        ``"days"`` for dates, or ``"seconds"`` for times of day and durations.
    origin
        The moment or the time that counts as 0.
    reading
        The order of a date such as 03/04/2024, or ``"h:mm"`` or ``"m:ss"`` for a time with one colon.
    next_day_before
        If the times pass midnight, those before this second of the day belong to the next day.
    """

    column: str
    unit: str
    origin: str
    reading: str | None = None
    next_day_before: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = f"{self.column} is in {self.unit} since {self.origin}"
        if self.unit == "days" and len(self.origin) == len("2024-03-01"):
            text += f", so that {(pd.Timestamp(self.origin) + pd.Timedelta(days=1)).date()} is day 1"
        text += " of the first day, and runs on past midnight" if self.next_day_before else ""
        return f"{text} (read as {self.reading})." if self.reading else f"{text}."


def time_axes(table: pd.DataFrame, names: Iterable[str]) -> dict[str, TimeAxis]:
    """The axis of each of these columns that holds, or held, dates or times, by the table's spelling of its name."""
    present = [column for name in names if (column := match_column(table, name)) is not None]
    columns = [column for column in present if holds_times(table[column])]
    converted = table.attrs.get("times", {})
    dated = [column for column in columns if _holds_dates(table[column])]
    return {column: TimeAxis(**converted[column]) for column in present if column in converted} | {
        column: _date_axis(table, column) if column in dated else _clock_axis(table, column, may_wrap=not dated)
        for column in columns
    }


def with_times(table: pd.DataFrame, axes: Mapping[str, TimeAxis]) -> pd.DataFrame:
    """The table with these columns' times as numbers. A column that is absent, or holds plain numbers, stays."""
    converted = table
    for name, axis in axes.items():
        column = match_column(table, name)
        earlier = table.attrs.get("times", {}).get(column, {}).get("origin", axis.origin)
        if column is None or (earlier == axis.origin and not holds_times(table[column])):
            continue
        if not holds_times(table[column]):
            values = table[column] + (_in_seconds(earlier) - _in_seconds(axis.origin)) / _DAY
        elif axis.unit == "days":
            seconds, zoned, _ = _moments(table, column, axis.reading)
            if zoned != axis.origin.endswith("UTC"):
                raise InputError(
                    f"{source_of(table)}, column {column!r}: these times have {'a' if zoned else 'no'} time zone, "
                    "unlike those that were fitted. Give both one, or neither."
                )
            values = (seconds - _in_seconds(axis.origin)) / _DAY
        else:
            values = _durations(table, column, axis.reading)[0]
            values = values + _DAY * ((values >= 0) & (values < axis.next_day_before))
        converted = converted.copy(deep=False)
        converted[column] = values
        converted.attrs["times"] = converted.attrs.get("times", {}) | {column: axis.to_dict()}
    return converted


def _in_seconds(origin: str) -> float:
    return float((pd.Timestamp(origin.removesuffix(" UTC")) - _EPOCH).total_seconds())


def _first_cells(column: pd.Series) -> list[str]:
    cells = (tidy(str(cell)) for cell in column.dropna().iloc[:50].tolist())
    return [cell for cell in cells if not is_missing(cell)]


def holds_times(column: pd.Series) -> bool:
    """Whether a column is one of dates, times of day or durations, though some cells may be faulty."""
    if column.dtype.kind in "mMbiuf":
        return column.dtype.kind in "mM"
    cells = _first_cells(column)
    return 2 * sum(is_time(cell) and not is_number(cell) for cell in cells) >= len(cells) > 0


def _holds_dates(column: pd.Series) -> bool:
    cells = _first_cells(column)
    return column.dtype.kind == "M" or 2 * sum(bool(MOMENT.fullmatch(cell)) for cell in cells) > len(cells)


def _date_axis(table: pd.DataFrame, name: str) -> TimeAxis:
    seconds, zoned, order = _moments(table, name, None)
    first = _EPOCH + datetime.timedelta(seconds=float(seconds.min()))
    if not zoned and not np.any(seconds % _DAY):
        return TimeAxis(name, "days", str((first - pd.Timedelta(days=1)).date()), order)
    return TimeAxis(name, "days", f"{first}{' UTC' * zoned}", order)


def _clock_axis(table: pd.DataFrame, name: str, *, may_wrap: bool) -> TimeAxis:
    seconds, reading = _durations(table, name, None)
    steps = np.diff(seconds)
    # One fall by over half a day, after which the times stay below the first, is a run that passes midnight.
    wraps = np.sum(steps < 0) == 1 and steps.min() < -_DAY / 2 and 0 <= seconds[-1] < seconds[0] <= seconds.max() < _DAY
    wraps = wraps and may_wrap and table[name].dtype.kind != "m"
    return TimeAxis(name, "seconds", "0:00:00", reading, float(seconds[0] + seconds[-1]) / 2 if wraps else 0.0)


def plain_number_doubts(table: pd.DataFrame, axes: Mapping[str, TimeAxis]) -> list[str]:
    """Warnings about numbers, such as a spreadsheet's serial days, where the fitted table held times."""
    columns = {column: axis for name, axis in axes.items() if (column := match_column(table, name)) is not None}
    return [
        f"{source_of(table)}, column {column!r}: these numbers stand where the fitted table has times, so they are "
        f"taken as {axis.unit} since {axis.origin}. If they count from elsewhere, write them as dates or times."
        for column, axis in columns.items()
        if table[column].dtype.kind in "iuf" and column not in table.attrs.get("times", ())
    ]


def midnight_doubts(table: pd.DataFrame, axes: Mapping[str, TimeAxis]) -> list[str]:
    """Warnings about times of day that pass midnight more often than an axis can tell."""
    doubts = []
    for name, axis in axes.items():
        if axis.unit == "seconds" and not axis.next_day_before and all(a.unit == "seconds" for a in axes.values()):
            seconds = with_times(table, {name: axis})[name].to_numpy(dtype=np.float64)
            steps = np.diff(seconds)
            falls = np.flatnonzero(steps < 0)
            if falls.size and seconds.max() < _DAY and np.all(steps[falls] + _DAY <= 2 * steps.max()):
                doubts.append(
                    f"{source_of(table)}, {row_word(table)} {table.index[falls[0] + 1]}, column {name!r}: the time "
                    "starts again from 0 at midnight. If it should run on, write the date with each time."
                )
    return doubts


def _matched(
    table: pd.DataFrame, name: str, pattern: re.Pattern[str], kind: str
) -> tuple[NDArray[np.intp], list[re.Match[str]]]:
    """For each row, the position of its cell among the distinct ones; and those, taken apart."""
    codes, cells = pd.factorize(table[name])
    matches = [pattern.fullmatch(tidy(str(cell))) for cell in cells.tolist()]
    _check(table, name, np.array([*(match is None for match in matches), True])[codes], f"is not {kind}")
    return codes, [match for match in matches if match]


def _check(table: pd.DataFrame, name: str, bad: NDArray[np.bool_], fault: str) -> None:
    if bad.any():
        raise bad_cell(table, name, np.flatnonzero(bad), f"{fault}. Correct it, or remove the row")


def _clock_seconds(match: re.Match[str], *, minutes_first: bool = False) -> float:
    first, second, fraction = int(match["first"]), int(match["second"]), float(f"0.{(match['fraction'] or '.')[1:]}")
    if match["half"]:
        first = first % 12 + 12 * (match["half"].lower() == "p")
    if match["third"] is None and minutes_first:
        return 60 * first + second + fraction
    return 3600 * first + 60 * second + (int(match["third"]) + fraction if match["third"] else 60 * fraction)


def _durations(table: pd.DataFrame, name: str, reading: str | None) -> tuple[Floats, str | None]:
    """The column in seconds, and how its cells with one colon were read, if it has any."""
    if table[name].dtype.kind == "m":
        _check(table, name, table[name].isna().to_numpy(), "is no duration")
        return table[name].dt.total_seconds().to_numpy(dtype=np.float64), None
    codes, matches = _matched(table, name, DURATION, "a time such as 1:30:00")
    short, long = ([match for match in matches if bool(match["third"]) == full] for full in (False, True))
    # A stopwatch shows fractions of a second, and goes on from 59:59 to 1:00:00.
    stopwatch = any(match["fraction"] for match in short) or (
        bool(long) and min(int(m["first"]) for m in long) == 1 and any(int(m["first"]) > 23 for m in short)
    )
    reading = (reading or ("m:ss" if stopwatch else "h:mm")) if short else None
    seconds = []
    for match in matches:
        sign, clock = -1 if match["sign"] else 1, _clock_seconds(match, minutes_first=reading == "m:ss")
        # Python writes minus an hour as "-1 day, 23:00:00".
        backward = match["days"] and "d" in match[0].lower()
        seconds.append(sign * _DAY * int(match["days"] or 0) + (clock if backward else sign * clock))
    return np.array(seconds)[codes], reading


def _moments(table: pd.DataFrame, name: str, usual_order: str | None) -> tuple[Floats, bool, str | None]:
    """The column in seconds since 1970, whether it has a time zone, and the order in which its dates were read."""
    if table[name].dtype.kind == "M":
        _check(table, name, table[name].isna().to_numpy(), "is no date")
        moments = pd.to_datetime(table[name], utc=True).dt.tz_localize(None)
        return (moments - _EPOCH).dt.total_seconds().to_numpy(dtype=np.float64), table[name].dt.tz is not None, None
    codes, matches = _matched(table, name, MOMENT, "a date such as 2024-03-01")
    date_codes, dates = pd.factorize(np.array([match["date"] for match in matches], dtype=object))
    rows = date_codes[codes]
    order = _date_order(table, name, dates.tolist(), rows, usual_order)
    days = _days(dates.tolist(), order)
    _check(table, name, np.isnan(days)[rows], f"is no date{f' when read {order}, as the others are' if order else ''}")
    zoned = np.array([match["zone"] is not None for match in matches])[codes]
    _check(table, name, zoned != zoned[0], "has a time zone where the first row has none, or the reverse")
    clocks = np.array([_clock_seconds(match) if match["clock"] else 0.0 for match in matches])
    _check(table, name, clocks[codes] > _DAY, "has no time of day")
    offsets = {zone: _offset(zone) for zone in {match["zone"] for match in matches}}
    clocks -= np.array([offsets[match["zone"]] for match in matches])
    return days[rows] * _DAY + clocks[codes], bool(zoned[0]), order


def _offset(zone: str | None) -> float:
    digits = re.sub(r"\D", "", zone or "").ljust(4, "0")
    return (-60.0 if zone and zone[0] == "-" else 60.0) * (60 * int(digits[:2]) + int(digits[2:]))


def _days(dates: Sequence[str], order: str | None) -> Floats:
    """Days since 1970, or NaN. A date that starts with the day or the month is read strictly in this order."""
    days = np.full(len(dates), np.nan)
    forms: dict[str, dict[int, str]] = {}
    for i, date in enumerate(dates):
        if short := _SHORT_DATE.fullmatch(date):
            year = "%Y" if len(short[4]) == 4 else "%y"
            form = {"month-first": f"%m %d {year}", "year-first": "%y %m %d"}.get(order or "", f"%d %m {year}")
            forms.setdefault(form, {})[i] = f"{short[1]} {short[3]} {short[4]}"
        elif re.fullmatch(r"[-/.\d]+", date):
            forms.setdefault("ISO8601", {})[i] = "-".join(part.zfill(2) for part in re.split(r"[-/.]", date))
        else:
            forms.setdefault("mixed", {})[i] = date
    for form, texts in forms.items():
        parsed = pd.to_datetime(list(texts.values()), format=form, errors="coerce")
        days[list(texts)] = (parsed - _EPOCH).days
    return days


def _date_order(
    table: pd.DataFrame, name: str, dates: Sequence[str], rows: NDArray[np.intp], usual: str | None
) -> str | None:
    """The one order in which all dates such as 03/04/2024 can be read; None if there are none."""
    short = next(filter(None, map(_SHORT_DATE.fullmatch, dates)), None)
    if short is None or table.attrs.get("dates"):
        return table.attrs["dates"] if short else None
    # Years of two digits come first only between hyphens.
    orders = DATE_ORDERS if short[2] == "-" and len(short[4]) == 2 else DATE_ORDERS[:2]
    readings = {order: _days(dates, order) for order in orders}
    faults = {order: np.isnan(days)[rows].sum() for order, days in readings.items()}
    possible = [order for order in orders if faults[order] == min(faults.values())]
    # No country writes the month first with dots.
    for order in (usual, "day-first" if short[2] == "." else None):
        if order in possible:
            return order
    first, other = readings[possible[0]], readings[possible[-1]]
    differing = np.flatnonzero(first[rows] != other[rows])
    if faults[possible[0]] or not differing.size:
        return possible[0]
    row = differing[0]
    choices = (f'"{o}" for {(_EPOCH + pd.Timedelta(days=readings[o][rows[row]])).date()}' for o in possible)
    remedy = "" if "source" in table.attrs else " For a DataFrame, set it in attrs, or use pandas.to_datetime."
    raise InputError(
        f"{source_of(table)}, column {name!r}, {row_word(table)} {table.index[row]}: {dates[rows[row]]} has two "
        f"readings, and no other row settles which. Set the option dates to {', or '.join(choices)}.{remedy}"
    )
