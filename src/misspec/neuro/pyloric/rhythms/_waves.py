"""Features of a voltage's slow wave. They are differences, so an electrode's offset and slow drift leave them alone."""

from itertools import pairwise

import numpy as np

from misspec._checks import Floats

_REACH = 1000.0  # ms on each side of a spike, in which the wave's trough is sought


def swings(time: Floats, voltage: Floats, edges: Floats) -> Floats:
    """Between each two edges, the mean of the highest quarter of the samples less that of the lowest, in mV."""
    pieces = [voltage[first : last + 1] for first, last in pairwise(time.searchsorted(edges))]
    return np.array([-_trough(-piece) - _trough(piece) for piece in pieces])


def levels(time: Floats, voltage: Floats, edges: Floats) -> Floats:
    """Between each two edges, the mean voltage above the trough of the wave around the first, in mV."""
    means = [voltage[first : last + 1].mean() for first, last in pairwise(time.searchsorted(edges))]
    around = time.searchsorted(edges[:-1, None] + [-_REACH, _REACH])
    return np.asarray(np.array(means) - [_trough(voltage[first : last + 1]) for first, last in around])


def _trough(voltage: Floats) -> float:
    quarter = len(voltage) // 4
    return float(np.partition(voltage, quarter)[: quarter + 1].mean())
