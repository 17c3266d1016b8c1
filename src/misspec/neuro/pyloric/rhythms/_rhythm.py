"""From spike times to classes, bursts, periods, phases and the pyloric order."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.neuro.pyloric._three_cells import PYLORIC_CELLS
from misspec.neuro.pyloric.rhythms._bursts import Bursts, find_bursts, pauses
from misspec.neuro.pyloric.rhythms._cycles import pacemaker_of

if TYPE_CHECKING:
    import pandas as pd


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
    note: str | None = None


class Rhythm(NamedTuple):
    cells: dict[str, CellSummary]
    period: float
    pyloric: bool


def rhythm(spikes: Mapping[str, Floats], start: float, stop: float, pacemaker: str | None = None) -> Rhythm:
    """Summarise the spikes that fell from ``start`` to ``stop``."""
    pacemaker = pacemaker or pacemaker_of(spikes)
    bursts = {cell: find_bursts(times, start, stop) for cell, times in spikes.items()}
    cells = {cell: _summary(times, bursts[cell], bursts[pacemaker].starts) for cell, times in spikes.items()}
    trio = [bursts[cell] for cell in PYLORIC_CELLS if cell in bursts and bursts[cell].activity == "bursting"]
    return Rhythm(cells, cells[pacemaker].period, len(trio) == 3 and _in_pyloric_order(*trio))


def summary_table(
    spikes: Mapping[str, Floats], start: float, stop: float, pacemaker: str | None = None
) -> "pd.DataFrame":
    import pandas as pd

    cells = rhythm(spikes, start, stop, pacemaker).cells
    return pd.DataFrame(list(cells.values()), index=pd.Index(list(cells), name="cell"))


def _summary(times: Floats, bursts: Bursts, cycles: Floats) -> CellSummary:
    if bursts.activity not in ("tonic", "bursting"):
        return CellSummary(bursts.activity, len(times), 0, note=bursts.note)
    period, n_pauses = _period(times if bursts.activity == "tonic" else bursts.starts)
    note = f"{n_pauses:,} pause{'s' * (n_pauses > 1)} left out of the period" if n_pauses else ""
    if bursts.activity == "tonic":
        return CellSummary("tonic", len(times), 0, period, note=note)
    count, duration = float(bursts.counts[:-1].mean()), float((bursts.ends - bursts.starts)[:-1].mean())
    phase = _phase(bursts.starts, cycles)
    end_phase = phase + duration / _period(cycles)[0] if len(cycles) else math.nan
    n_bursts = len(bursts.starts) - 1
    return CellSummary(
        "bursting", len(times), n_bursts, period, count, duration, duration / period, phase, end_phase, note
    )


def _period(events: Floats) -> tuple[float, int]:
    """The mean time between events, and the number of pauses that it leaves out."""
    intervals = np.diff(events)
    paused = pauses(intervals)
    return float(intervals[~paused].mean()), int(paused.sum())


def _phase(events: Floats, cycles: Floats) -> float:
    """The circular mean of where ``events`` fall in their cycles, from 0 to 1."""
    inside = events[(events >= cycles[0]) & (events < cycles[-1])] if len(cycles) else cycles
    if not len(inside):
        return math.nan
    cycle = np.searchsorted(cycles, inside, side="right") - 1
    phases = (inside - cycles[cycle]) / np.diff(cycles)[cycle]
    return float(np.angle(np.exp(2j * np.pi * phases).sum()) / (2 * np.pi) % 1)


def _in_pyloric_order(pacemaker: Bursts, lp: Bursts, py: Bursts) -> bool:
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
