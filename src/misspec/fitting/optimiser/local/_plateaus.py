"""The best value of a parameter that moves the curve in steps, and so has no slope to follow."""

from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._surface import Surface

_LADDER = 2.0 ** np.r_[-44:-24:2, -24:0]
_CUTS = np.linspace(0, 1, 10)[1:-1]


class Plateaus(NamedTuple):
    """For each fit, the ends of the level stretch with the lowest loss, infinite if it has none; and a value on it."""

    low: Floats
    high: Floats
    centre: Floats


def best_plateaus(surface: Surface, values: Floats, index: int, refinements: int = 5) -> Plateaus:
    """Try strides of all lengths, then close in on the edges of the best stretch, where a better one may hide."""
    own, fits = values[:, index, None], np.arange(len(values))
    strides = _LADDER * np.where(own == 0, 1.0, np.abs(own))
    new = np.clip(own + np.hstack([-strides, 0 * own, strides]), surface.lower[index], surface.upper[index])
    tried = totals = np.empty((len(values), 0))
    for _ in range(1 + refinements):
        tried, totals = np.hstack([tried, new]), np.hstack([totals, _totals(surface, values, index, new)])
        order = np.argsort(tried, axis=1)
        tried, totals = np.take_along_axis(tried, order, axis=1), np.take_along_axis(totals, order, axis=1)
        lowest = totals.min(axis=1, keepdims=True)
        level = totals <= lowest + 1e-9 + 1e-13 * np.abs(lowest)
        best, places = np.where(level, np.abs(tried - own), np.inf).argmin(axis=1), np.arange(tried.shape[1])
        before = np.where(~level & (places < best[:, None]), places, -1).max(axis=1)
        after = np.where(~level & (places > best[:, None]), places, places.size).min(axis=1)
        edges = tried[fits[:, None], np.clip(np.column_stack([before, before + 1, after - 1, after]), 0, places[-1])]
        new = (edges[:, ::2, None] + (edges[:, 1::2] - edges[:, ::2])[..., None] * _CUTS).reshape(len(values), -1)
    low, high = np.where(before < 0, -np.inf, edges[:, 1]), np.where(after == places.size, np.inf, edges[:, 2])
    middle = np.where(np.isfinite(high - low), (low + high) / 2, tried[fits, best])
    still_level = _totals(surface, values, index, middle[:, None])[:, 0] <= lowest[:, 0] + 1e-6
    return Plateaus(low, high, np.where(still_level, middle, tried[fits, best]))


def _totals(surface: Surface, values: Floats, index: int, tried: Floats) -> Floats:
    points = np.repeat(values, tried.shape[1], axis=0)
    points[:, index] = tried.ravel()
    size = max(1, 200_000 // (surface.n_rows * len(values)))
    points = points.reshape(*tried.shape, -1)
    return np.hstack([surface.evaluate(points[:, first : first + size])[0] for first in range(0, tried.shape[1], size)])
