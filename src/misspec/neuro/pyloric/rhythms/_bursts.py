"""Find one cell's bursts, from the two groups into which the intervals between its spikes fall."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from misspec._checks import Floats

_TONIC_SPREAD = 1.2
_VALLEY = 1.5  # hardly an interval may lie within this ratio, between the groups
_STRAYS = 0.15  # "hardly": as a share of the long intervals
_CONTRAST = 3.0  # between the groups' medians
_CHANCE = 0.01  # that a Poisson train has such a valley anywhere
_ALIKE = 0.25  # a regular cycle is within this share of the median
_SHORTEST_TRUE_BURST = 4  # spikes; smaller groups may be doublets within a burst, or strays between bursts

_NO_TIMES = np.empty(0)


class Bursts(NamedTuple):
    """The bursts that follow a long interval, so that their start was seen. None unless the cell is bursting.

    The last may be cut off: it is known to be whole if ``last_is_whole``.
    """

    activity: str
    note: str = ""
    starts: Floats = _NO_TIMES
    ends: Floats = _NO_TIMES
    counts: Floats = _NO_TIMES
    last_is_whole: bool = False


def find_bursts(times: Floats, start: float, stop: float) -> Bursts:
    """Classify increasing spike ``times``, observed from ``start`` to ``stop``, and find the bursts if any."""
    if len(times) < 3:
        return Bursts("irregular", "too few spikes to tell") if len(times) else Bursts("silent")
    intervals = times[1:] - times[:-1]
    ordered = np.sort(intervals)
    span, silence = stop - start, max(times[0] - start, stop - times[-1])
    if silence > max(2 * ordered[-1], span / 4):
        return Bursts("irregular", "starts late" if times[0] - start == silence else "stops early")

    valleys = _valleys(ordered)
    clear = {longest: found for longest in valleys if (found := _split(times, intervals, longest, stop))}
    if len(clear) > 1:
        return clear[max(clear, key=lambda at: _merit(clear[at], valleys[at], int((intervals > at).sum())))]
    if clear:
        return clear.popitem()[1]
    # Set aside the extremes, and one pause in any case, unless it is so long that it may part two bursts.
    extremes = len(ordered) // 20
    n_pauses = max(extremes, int(len(ordered) >= 10))
    steady = ordered[extremes : len(ordered) - n_pauses]
    if steady[-1] < _TONIC_SPREAD * steady[0] and ordered[len(ordered) - n_pauses :].sum() < span / 3:
        return Bursts("tonic")
    if ordered[-1] > _CONTRAST * ordered[-2]:
        return Bursts("irregular", "no clear bursts: only one interval is long")
    return Bursts("irregular", "no clear bursts: the intervals do not fall into two groups")


def pauses(intervals: Floats) -> NDArray[np.bool_]:
    """Which intervals, between spikes or bursts, are half as long again as the median and far out of the scatter."""
    middle = _middle(intervals)
    scatter = np.sort(np.abs(intervals - middle))[len(intervals) // 2]
    return np.asarray(intervals > middle + max(middle / 2, 9 * scatter))


def _middle(values: Floats) -> float:
    """The lower median, many times quicker than NumPy's on a few values."""
    return float(np.sort(values)[(len(values) - 1) // 2])


def _valleys(ordered: Floats) -> dict[float, float]:
    """Each way to part sorted intervals into short and long: the longest short one, and its ratio to the next."""
    n = len(ordered)
    # Most spikes of a bursting cell are in company, and a period takes two long intervals.
    low = np.arange(max((n - 3) // 2, 0), n - 2)
    high = low + 1 + (_STRAYS * (n - 1 - low)).astype(np.intp)
    wide = (ordered[high] >= _VALLEY * ordered[low]) & (ordered[(high + n) // 2] >= _CONTRAST * ordered[low // 2])
    low, high = low[wide], high[wide]
    # In a Poisson train the weighted steps between sorted intervals are independent and alike, whatever lies above
    # them (Rényi), so the valley's share of those up to it has a Beta law.
    totals = ordered.cumsum() + ordered * np.arange(n - 1, -1, -1)
    rare = betainc(low + 1, high - low, totals[low] / totals[high]) < 2 * _CHANCE / n
    steps = ordered[1:] / ordered[:-1]
    if not rare.any():
        return {}
    # The largest step from each low to its high has the lowest rank there.
    largest_first = np.argsort(-steps, kind="stable")
    ranks, spans = np.append(largest_first.argsort(), n), np.column_stack([low[rare], high[rare]])
    places = np.unique(largest_first[np.minimum.reduceat(ranks, spans.ravel())[::2]])
    return {ordered[place]: steps[place] for place in places}


def _split(times: Floats, intervals: Floats, longest: float, stop: float) -> Bursts | None:
    """The bursts if intervals above ``longest`` part them, or None if that reading shows no repeating burst."""
    firsts = (intervals > longest).nonzero()[0] + 1
    counts = np.concatenate([firsts[1:], [len(times)]]) - firsts
    whole = np.sort(counts[:-1])
    # What the edges cut short cannot be much longer than what is whole. If it is, the long intervals were pauses.
    if not len(whole) or max(firsts[0], counts[-1]) > 2 * whole[-1]:
        return None
    last_is_whole = bool(stop - times[-1] > longest)
    full = whole[int(0.9 * (len(whole) - 1))]
    stray = (counts <= 2) & (counts * _SHORTEST_TRUE_BURST <= full)
    stray[-1] &= last_is_whole
    if n_strays := int(np.count_nonzero(stray)):
        firsts, counts, last_is_whole = firsts[~stray], counts[~stray], last_is_whole or bool(stray[-1])
    if len(firsts) < max(n_strays, 2):
        return None
    return Bursts("bursting", "", times[firsts], times[firsts + counts - 1], counts.astype(float), last_is_whole)


def _merit(bursts: Bursts, ratio: float, n_long: int) -> tuple[bool, float]:
    """Prefer bursts to their doublets; then many cycles of like length, across a wide valley, with few strays."""
    periods = np.diff(bursts.starts)
    n_regular = np.count_nonzero(np.abs(periods / _middle(periods) - 1) < _ALIKE)
    share = n_regular / len(periods)
    true_rhythm = n_regular >= 3 and share > 0.6 and _middle(bursts.counts) >= _SHORTEST_TRUE_BURST
    return bool(true_rhythm), math.log(min(ratio, 10)) * (1 + n_regular * share) * (len(bursts.starts) / n_long) ** 2
