"""The columns along which a fault may show, each cut into bins, so that a test costs little more for a million rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables import time_axes, with_times
from misspec.selection.checks._finding import resolved

MEAN = "mean"
MOST_WAVES = 34
_MOST_BINS = 128
_SAMPLED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Axis:
    """A column with its rows in ``bins``: the levels of a grouping, or stretches of equal count along numbers.

    Rows whose number is missing are in one more bin, which no sum includes.
    """

    name: str
    bins: NDArray[np.intp]
    size: int
    used: bool
    levels: NDArray[Any] | None = None
    values: Floats | None = None
    dated: bool = False
    is_mean: bool = False
    # Whole numbers that repeat may name groups, and then a wiggle along them is better told as that.
    may_be_labels: bool = False

    @property
    def words(self) -> str:
        return "the mean" if self.is_mean else self.name

    @property
    def introduced(self) -> str:
        return self.words if self.used else f"{self.name} (which the model does not use)"

    @cached_property
    def counts(self) -> Floats:
        return self.sums(None)

    def sums(self, values: Floats | None) -> Floats:
        """Over each bin, of one value a row or of several."""
        if values is not None and values.ndim == 2:
            return np.array([self.sums(each) for each in values.T]).reshape(-1, self.size).T
        return np.bincount(self.bins, values, minlength=self.size + 1)[: self.size].astype(float)

    @property
    def numbers(self) -> Floats:
        assert self.values is not None
        return self.values

    @cached_property
    def at(self) -> Floats:
        """The mean number of each bin."""
        return self.sums(self.numbers) / self.counts

    @cached_property
    def even(self) -> bool:
        """Whether the rows lie about evenly along the numbers. If not, shapes are drawn along their ranks."""
        return bool(np.corrcoef(self.at - self.at[0], self.counts.cumsum() - self.counts / 2)[0, 1] > 0.97)

    @property
    def logarithmic(self) -> bool:
        return bool(not self.even and np.nanmin(self.numbers) > 0 and self.at[-1] > 10 * self.at[0])

    @cached_property
    def shapes(self) -> Floats:
        """(bins, shapes): a constant, three polynomials, and ever shorter waves."""
        position = self.at if self.even else self.counts.cumsum() - self.counts / 2
        position = (position - position[0]) / (position[-1] - position[0])
        waves = np.cos(np.pi * position[:, None] * np.arange(4, min(MOST_WAVES + 4, self.size)))
        return np.hstack([np.polynomial.legendre.legvander(2 * position - 1, 3), waves])

    def spread_out(self, by_bin: Floats, *, smooth: bool = False) -> Floats:
        """One value a row; 0 where the row's number is missing."""
        if smooth and self.size < len(self.bins):
            # The end bins' own slopes carry on to the rows beyond their centres.
            at, ends = self.at, np.array([np.nanmin(self.numbers), np.nanmax(self.numbers)])
            reach = np.clip((ends - at[[0, -1]]) / (at[[1, -2]] - at[[0, -1]]), -1, 0)
            first, last = by_bin[[0, -1]] + reach * (by_bin[[1, -2]] - by_bin[[0, -1]])
            return np.nan_to_num(np.interp(self.numbers, np.r_[ends[0], at, ends[1]], np.r_[first, by_bin, last]))
        return np.append(by_bin, 0.0)[self.bins]

    def ends(self, first: int, last: int) -> tuple[float, float]:
        """The lowest and highest number in these bins."""
        return float(self.numbers[self.bins == first].min()), float(self.numbers[self.bins == last].max())

    def round(self, value: float) -> float:
        quarter = np.diff(np.interp([0.25, 0.75], np.linspace(0, 1, self.size), self.at))[0]
        # Along doses or times that span decades, small numbers need finer digits than large ones.
        return resolved(value, quarter if self.even or not value else min(quarter, abs(value)))

    def show(self, value: float) -> str:
        if self.dated:
            unit = "D" if self.at[-1] - self.at[0] > 30 * 86400 else "s"
            return str(pd.Timestamp(value, unit="s").round(unit)).removesuffix(" 00:00:00")
        return f"{self.round(value):.12g}"

    def drawn(self, values: Floats) -> NDArray[Any]:
        return np.asarray(pd.to_datetime(values, unit="s")) if self.dated else values


def along(name: str, values: Floats, *, used: bool, **options: Any) -> Axis | None:
    """None unless there are three different numbers."""
    known = np.isfinite(values)
    present = values if known.all() else values[known]
    sample = present if len(present) <= _SAMPLED_ROWS else np.random.default_rng(0).choice(present, _SAMPLED_ROWS)
    edges = np.unique(sample)
    if len(edges) < 3:
        return None
    if len(edges) > _MOST_BINS:
        edges = np.unique(np.quantile(sample, np.arange(_MOST_BINS) / _MOST_BINS, method="higher"))
    if len(edges) < 3:
        return None
    bins = np.where(known, np.searchsorted(edges[1:], values, side="right"), len(edges))
    return Axis(name, bins, len(edges), used, values=np.where(known, values, np.nan), **options)


def by_level(name: str, column: pd.Series, *, used: bool) -> Axis | None:
    """None unless there are two levels, and two rows a level on average."""
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    if not 2 <= len(levels) <= len(column) / 2:
        return None
    return Axis(name, codes, len(levels), used, levels=np.asarray(levels, dtype=object))


def axes_of(name: str, column: pd.Series, *, used: bool, is_label: bool) -> list[Axis]:
    """A column as numbers, as groups, as both, or as neither."""
    if column.dtype.kind == "O" and not is_label:
        column = _as_times(name, column)
    if column.dtype.kind in "mM":
        dated = column.dtype.kind == "M"
        seconds = (column.dt.tz_localize(None) - pd.Timestamp(0) if dated else column).dt.total_seconds()
        found = [along(name, seconds.to_numpy(dtype=float, na_value=np.nan), used=used, dated=dated)]
        found.append(None if used else by_level(name, column, used=used))
    elif is_label or column.dtype.kind not in "iuf":
        found = [by_level(name, column, used=used)]
    else:
        values = column.to_numpy(dtype=float, na_value=np.nan)
        numeric = along(name, values, used=used)
        whole = bool((np.nan_to_num(values) % 1 == 0).all())
        grouped = by_level(name, column, used=used) if numeric is None or (whole and not used) else None
        found = [numeric and replace(numeric, may_be_labels=grouped is not None), grouped]
    return [axis for axis in found if axis is not None]


def _as_times(name: str, column: pd.Series) -> pd.Series:
    """Text that spells dates or durations as those. Where they are ambiguous, it stays a label."""
    table = column.to_frame(name)
    try:
        axes = time_axes(table, [name])
        numbers = with_times(table, axes)[name]
    except InputError:
        return column
    if not axes:
        return column
    spans = pd.to_timedelta(numbers, unit=axes[name].unit)
    return spans + pd.Timestamp(axes[name].origin) if axes[name].unit == "days" else spans


def same_order(first: Axis, second: Axis) -> bool:
    """Whether two axes put the rows in the same bins, forwards or backwards, give or take one."""
    if first.values is None or second.values is None or abs(first.size - second.size) > 1:
        return False
    return any(
        np.abs(first.bins - bins).max() <= (first.size > 20) for bins in (second.bins, second.size - 1 - second.bins)
    )


def level_name(level: object) -> str:
    if pd.isna(level):
        return "(missing)"
    return f"{level:.12g}" if isinstance(level, float) else str(level)
