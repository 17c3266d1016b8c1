"""Corruptions that treat every channel of every pixel by itself."""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec.robustness.corruptions._filters import Planes

_BINS = 2048
_UNSURE = 255


def gaussian(planes: Planes, rng: np.random.Generator, sd: float) -> Planes:
    return planes + 255 * sd * rng.standard_normal(planes.shape, np.float32)


def shot(planes: Planes, rng: np.random.Generator, photons: int) -> Planes:
    """Draw Poisson counts, of which white expects ``photons``, by inverting the 256 distribution functions.

    A table gives the count for most uniform draws. The few whose bin holds a step of the function are searched for.
    """
    steps, table = _poisson_tables(photons)
    cells = planes.astype(np.intp).ravel() * _BINS + rng.integers(_BINS, size=planes.size, dtype=np.uint16)
    counts = table.take(cells)
    unsure = np.flatnonzero(counts == _UNSURE)
    places = cells[unsure]
    counts[unsure] = np.searchsorted(steps, places + rng.random(len(places)), "right") - places // _BINS * photons
    return counts.reshape(planes.shape) * np.float32(255 / photons)


@functools.cache
def _poisson_tables(photons: int) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Each grey level has a stretch of _BINS on one axis. Counts above ``photons`` would be clipped to it anyway."""
    levels = np.arange(256)[:, None]
    steps = ((levels + special.pdtr(np.arange(photons), levels * photons / 255)) * _BINS).ravel()
    cells = np.arange(256 * _BINS)
    passed = np.searchsorted(steps, cells, "right")
    counts = np.where(passed == np.searchsorted(steps, cells + 1), passed - cells // _BINS * photons, _UNSURE)
    return steps, counts.astype(np.uint8)


def impulse(planes: Planes, rng: np.random.Generator, share: float) -> Planes:
    chance = rng.random(planes.shape, np.float32)
    speckled: Planes = planes * (chance >= share)
    speckled += np.float32(255) * (chance < share / 2)
    return speckled
