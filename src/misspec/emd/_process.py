"""The hierarchical Beta process on one grid: its risks, its paths and its exact moments.

A path runs between two random end points. Each interval is halved again and again, and a random share x of its rise
goes to the left half. The risk is start + (end - start) W, where a cell has W = its weight and an interval has
W = (x (1 + W_left) + (1 - x) W_right) / 2, so no path needs to be stored.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, integer, positive
from misspec._errors import InputError
from misspec.emd._beta import BetaSampler, solve_shapes
from misspec.emd._ends import draw_ends, end_moments
from misspec.emd._grid import Grid

MAX_C = 2.0**20
MAX_PATHS = 10**7
# Beyond these limits a share is, for every purpose, fixed or all-or-nothing.
_EXTREME_RATIO = 1e12
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-8, 1e4
# Shares drawn at once: few enough to stay in the processor's cache.
_BLOCK = 1 << 16


def checked_c(c: object) -> float:
    value = positive(c, "c", or_zero=True)
    if value > MAX_C:
        raise InputError(f"c must be at most {MAX_C:,.0f}, not {value:g}. Useful values lie near 1.")
    return value


def checked_paths(n_paths: object) -> int:
    return integer(n_paths, "n_paths", maximum=MAX_PATHS)


def saturates(grid: Grid, c: float) -> bool:
    """Whether the discrepancy is so large that some shares are all-or-nothing."""
    return math.sqrt(2 * c) * float(grid.discrepancy[1:-1].max()) > math.sqrt(_MOST_VARIANCE)


class Process:
    """Shares are held level by level, so those of the level with n intervals are rows n - 1 to 2n - 2."""

    def __init__(self, grid: Grid, c: float) -> None:
        self._grid, self._c = grid, c
        middle, half = _splits(grid.n_cells)
        left = grid.observed[middle] - grid.observed[middle - half]
        right = grid.observed[middle + half] - grid.observed[middle]
        with np.errstate(all="ignore"):
            ratio = np.where(left + right > 0, left / right, 1.0)
            variance = 2 * (math.sqrt(c) * grid.discrepancy[middle]) ** 2
            self._centre = np.where(left + right > 0, left / (left + right), 0.5)
        random = (ratio >= 1 / _EXTREME_RATIO) & (ratio <= _EXTREME_RATIO) & (variance >= _LEAST_VARIANCE)
        self._fixed = np.flatnonzero(~random)
        self._coins = np.flatnonzero(random & (variance > _MOST_VARIANCE))
        self._betas = np.flatnonzero(random & (variance <= _MOST_VARIANCE))
        self._alpha, self._beta = solve_shapes(ratio[self._betas], variance[self._betas])

    def risks(self, n_paths: int, rng: np.random.Generator) -> Floats:
        start, end = draw_ends(self._grid, self._c, n_paths, rng)
        heights = np.concatenate([self._mean_height(shares) for shares in self._share_blocks(n_paths, rng)])
        return np.asarray(self._grid.offset + (start + (end - start) * heights))

    def paths(self, n_paths: int, rng: np.random.Generator) -> Floats:
        """The (n_paths, N + 1) paths whose risks `risks` gives from the same state of ``rng``."""
        n_cells = self._grid.n_cells
        nodes = np.empty((n_cells + 1, n_paths))
        nodes[0], nodes[-1] = draw_ends(self._grid, self._c, n_paths, rng)
        shares = np.hstack([block.copy() for block in self._share_blocks(n_paths, rng)])
        for share, middle, half in zip(shares, *_splits(n_cells), strict=True):
            low, high = nodes[middle - half], nodes[middle + half]
            nodes[middle] = np.minimum(low + share * (high - low), high)
        return np.asarray(self._grid.offset + nodes.T)

    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of the risk."""
        share_mean, share_variance = self._centre.copy(), np.zeros_like(self._centre)
        total = self._alpha + self._beta
        share_mean[self._betas] = self._alpha / total
        share_variance[self._betas] = (self._alpha / total) * (self._beta / total) / (total + 1)
        share_variance[self._coins] = self._centre[self._coins] * (1 - self._centre[self._coins])

        mean, variance = self._grid.weights, np.zeros(self._grid.n_cells)
        for level in _levels_upward(self._grid.n_cells):
            x, x_variance = share_mean[level], share_variance[level]
            lever = 1 + mean[0::2] - mean[1::2]
            variance = (
                x_variance * (lever**2 + variance[0::2] + variance[1::2])
                + x**2 * variance[0::2]
                + (1 - x) ** 2 * variance[1::2]
            ) / 4
            mean = (x * lever + mean[1::2]) / 2
        return end_moments(self._grid, self._c, float(mean[0]), float(variance[0]))

    def _share_blocks(self, n_paths: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Shares for a block of paths at a time. Each block overwrites the last."""
        # SFC64 is NumPy's fastest generator, and gives the 64 bits a word that the sampler needs whatever `rng` is.
        stream = np.random.Generator(np.random.SFC64(rng.integers(2**63, size=2)))
        size = min(max(_BLOCK // self._grid.n_cells, 1), n_paths)
        sampler = BetaSampler(self._alpha, self._beta, size)
        shares = np.empty((len(self._centre), size))
        for done in range(0, n_paths, size):
            shares[self._fixed] = self._centre[self._fixed, None]
            shares[self._betas] = sampler.draw(stream)
            shares[self._coins] = stream.random((len(self._coins), size)) < self._centre[self._coins, None]
            yield shares[:, : n_paths - done]

    def _mean_height(self, shares: Floats) -> Floats:
        """W of the whole interval, for each column of ``shares``, which it overwrites."""
        height = self._grid.weights[:, None]
        for level in _levels_upward(self._grid.n_cells):
            left, right = height[0::2], height[1::2]
            lever = left - right
            lever += 1
            height = shares[level]
            height *= lever
            height += right
            height *= 0.5
        return np.array(height[0])


@cache
def _splits(n_cells: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The middle node and the half-width of each interval, widest first."""
    halves = [n_cells >> level for level in range(1, n_cells.bit_length())]
    middle = np.concatenate([np.arange(half, n_cells, 2 * half) for half in halves])
    return middle, middle & -middle


def _levels_upward(n_cells: int) -> list[slice]:
    return [slice((n_cells >> level) - 1, (2 * n_cells >> level) - 1) for level in range(1, n_cells.bit_length())]
