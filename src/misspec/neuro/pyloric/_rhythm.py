"""From spike times to classes, bursts, periods, phases and the pyloric order."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.neuro.pyloric._three_cells import PYLORIC_CELLS

_TONIC_SPREAD = 1.2
_BURSTING_SPREAD = 3.0


class CellSummary(NamedTuple):
    activity: str | None
    spikes: int | None
    bursts: int | None
    period: float = math.nan
    spikes_per_burst: float = math.nan
    burst_duration: float = math.nan
    duty_cycle: float = math.nan
    start_phase: float = math.nan
    end_phase: float = math.nan


class Rhythm(NamedTuple):
    cells: dict[str, CellSummary]
    period: float
    pyloric: bool


class _Bursts(NamedTuple):
    """The bursts that follow a long interval. The last may be cut off, and does not count in the mean ``spikes``."""

    starts: Floats
    ends: Floats
    spikes: float


def rhythm(spikes: Mapping[str, Floats], start: float, stop: float) -> Rhythm:
    """Summarise the spikes that fell from ``start`` to ``stop``."""
    activities = {cell: _activity(times, start, stop) for cell, times in spikes.items()}
    found = {cell: _bursts(times) for cell, times in spikes.items() if activities[cell] == "bursting"}
    bursts = {cell: its for cell, its in found.items() if len(its.starts) > 1}
    pacemaker = PYLORIC_CELLS[0] if PYLORIC_CELLS[0] in spikes else next(iter(spikes))
    cycles = bursts[pacemaker].starts if pacemaker in bursts else np.empty(0)

    cells = {}
    for cell, times in spikes.items():
        summary = CellSummary(activities[cell], len(times), 0)
        if activities[cell] == "tonic":
            summary = summary._replace(period=_mean_interval(times))
        elif cell in bursts:
            starts, ends, count = bursts[cell]
            period, duration = _mean_interval(starts), float(np.mean((ends - starts)[:-1]))
            phase = _phase(starts, cycles)
            end_phase = phase + duration / _mean_interval(cycles) if len(cycles) else math.nan
            summary = CellSummary(
                "bursting", len(times), len(ends) - 1, period, count, duration, duration / period, phase, end_phase
            )
        cells[cell] = summary
    trio = [bursts[cell] for cell in PYLORIC_CELLS if cell in bursts]
    return Rhythm(cells, cells[pacemaker].period, len(trio) == 3 and _in_pyloric_order(*trio))


def _activity(times: Floats, start: float, stop: float) -> str:
    if len(times) < 3:
        return "irregular" if len(times) else "silent"
    intervals = np.diff(times)
    shortest, longest = intervals.min(), intervals.max()
    # A cell that fires for a while and then stops for good has no rhythm.
    if max(times[0] - start, stop - times[-1]) > 2 * longest:
        return "irregular"
    if longest < _TONIC_SPREAD * shortest:
        return "tonic"
    return "bursting" if longest >= _BURSTING_SPREAD * shortest else "irregular"


def _bursts(times: Floats) -> _Bursts:
    intervals = np.diff(times)
    firsts = np.flatnonzero(intervals > intervals.max() / 2) + 1
    lasts = np.append(firsts[1:], len(times)) - 1
    return _Bursts(times[firsts], times[lasts], (firsts[-1] - firsts[0]) / max(len(firsts) - 1, 1))


def _mean_interval(times: Floats) -> float:
    return float(times[-1] - times[0]) / (len(times) - 1)


def _phase(events: Floats, cycles: Floats) -> float:
    """The circular mean of where ``events`` fall in their cycles, from 0 to 1."""
    inside = events[(events >= cycles[0]) & (events < cycles[-1])] if len(cycles) else cycles
    if not len(inside):
        return math.nan
    cycle = np.searchsorted(cycles, inside, side="right") - 1
    phases = (inside - cycles[cycle]) / np.diff(cycles)[cycle]
    return float(np.angle(np.exp(2j * np.pi * phases).sum()) / (2 * np.pi) % 1)


def _in_pyloric_order(pacemaker: _Bursts, lp: _Bursts, py: _Bursts) -> bool:
    """Whether each cycle holds one burst of each cell, with LP after AB/PD has ended and PY later than LP."""
    cycles = pacemaker.starts
    if len(cycles) < 3:
        return False
    chosen = []
    for follower in (lp, py):
        places = np.searchsorted(follower.starts, cycles)
        if (np.diff(places) != 1).any():
            return False
        chosen.append((follower.starts[places[:-1]], follower.ends[places[:-1]]))
    (lp_starts, lp_ends), (py_starts, py_ends) = chosen
    return bool(((pacemaker.ends[:-1] < lp_starts) & (lp_starts < py_starts) & (lp_ends < py_ends)).all())
