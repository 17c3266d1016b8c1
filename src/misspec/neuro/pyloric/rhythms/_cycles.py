"""The features of each cycle of a rhythm, from spike times alone."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from misspec._checks import Floats
from misspec.neuro.pyloric._three_cells import PYLORIC_CELLS
from misspec.neuro.pyloric.rhythms._bursts import Bursts, find_bursts

if TYPE_CHECKING:
    import pandas as pd


def pacemaker_of(cells: Mapping[str, object]) -> str:
    return PYLORIC_CELLS[0] if PYLORIC_CELLS[0] in cells else next(iter(cells))


def cycle_features(
    spikes: Mapping[str, Floats], start: float, stop: float, pacemaker: str | None = None
) -> dict[str, Floats]:
    """One value for each whole cycle, which runs from the start of one burst of the pacemaker to that of the next.

    The keys are ``period``, and for each cell ``duration[cell]``, ``spikes[cell]`` and, but for the pacemaker,
    ``phase[cell]``. They describe the cell's burst that starts in the cycle, or its largest. Without one, the duration
    and the phase are NaN. A cell that does not burst at all has its spikes counted in each cycle.
    """
    pacemaker = pacemaker or pacemaker_of(spikes)
    bursts = {cell: find_bursts(times, start, stop) for cell, times in spikes.items()}
    edges = bursts[pacemaker].starts
    for found in bursts.values():
        if len(found.starts) and not found.last_is_whole:
            edges = edges[edges <= found.starts[-1]]
    features = {"period": np.diff(edges)}
    for cell, found in bursts.items():
        delay, features[f"duration[{cell}]"], count = _in_cycles(found, edges)
        if found.activity != "bursting":
            count = np.diff(np.searchsorted(spikes[cell], edges)).astype(float)
        features[f"spikes[{cell}]"] = count
        if cell != pacemaker:
            features[f"phase[{cell}]"] = delay / features["period"]
    return features


def cycle_table(
    spikes: Mapping[str, Floats], start: float, stop: float, pacemaker: str | None = None
) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(cycle_features(spikes, start, stop, pacemaker)).rename_axis("cycle")


def _in_cycles(bursts: Bursts, edges: Floats) -> tuple[Floats, Floats, Floats]:
    """The delay, duration and spikes of the largest burst that starts between each two edges."""
    n_cycles = max(len(edges) - 1, 0)
    delay, duration, count = np.full(n_cycles, math.nan), np.full(n_cycles, math.nan), np.zeros(n_cycles)
    cycles = edges.searchsorted(bursts.starts, side="right") - 1
    for cycle, start, end, size in zip(cycles.tolist(), bursts.starts, bursts.ends, bursts.counts, strict=True):
        if 0 <= cycle < n_cycles and size > count[cycle]:
            delay[cycle], duration[cycle], count[cycle] = start - edges[cycle], end - start, size
    return delay, duration, count
