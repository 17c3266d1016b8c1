"""The hierarchical Beta process on one grid: its risks, its paths and its exact moments.

A path runs between two random end points. Each interval is halved again and again, and a random share of its rise
goes to the left half. The risk is start + (end - start) W, and W is folded up from the shares, so no path is stored.

Most intervals hardly move the risk. Their shares are drawn once for every 32 paths, and only the influential ones for
each path. Nothing is approximated: every risk is still that of one whole path of the process.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from misspec._checks import Floats, integer, positive
from misspec._errors import InputError
from misspec.emd._ends import draw_ends, end_moments
from misspec.emd._grid import Grid
from misspec.emd._heights import fold, height_moments, influential, join
from misspec.emd._shares import MOST_VARIANCE, Shares, splits

MAX_C = 2.0**20
MAX_PATHS = 10**7
# Shares drawn at once: few enough to stay in the processor's cache. A pool and its paths take half each.
_BLOCK = 1 << 16
_PATHS_PER_POOLED_DRAW = 32
# How much the sharing may add to the Monte Carlo variance of a mean over paths.
_ADDED_VARIANCE = 0.02
# With fewer cells, nearly all intervals are influential.
_FEWEST_CELLS_TO_POOL = 32


def checked_c(c: object) -> float:
    value = positive(c, "c", or_zero=True)
    if value > MAX_C:
        raise InputError(f"c must be at most {MAX_C:,.0f}, not {value:g}. Useful values lie near 1.")
    return value


def checked_paths(n_paths: object) -> int:
    return integer(n_paths, "n_paths", maximum=MAX_PATHS)


def saturates(grid: Grid, c: float) -> bool:
    """Whether the discrepancy is so large that some shares are all-or-nothing."""
    return math.sqrt(2 * c) * float(grid.discrepancy[1:-1].max()) > math.sqrt(MOST_VARIANCE)


class Process:
    """At one value of c, or at several, which `risks` then draws together."""

    def __init__(self, grid: Grid, c: float | Sequence[float]) -> None:
        self._grid, self._c_shape, self._c = grid, np.shape(c), np.array(c, np.float64, ndmin=1)
        self._shares = Shares(grid, self._c)

    def risks(self, n_paths: int, rng: np.random.Generator, *, pooled: bool = True) -> Floats:
        """(n_paths,), or (values of c, n_paths). Unless ``pooled``, they are those of `paths` from the same ``rng``."""
        stream = _stream(rng)
        starts, rises = draw_ends(self._grid, self._c, n_paths, stream)
        rises -= starts
        if pooled and self._grid.n_cells >= _FEWEST_CELLS_TO_POOL:
            blocks = self._pooled_heights(starts, rises, stream)
        else:
            blocks = (fold(shares, self._grid.weights)[0] for shares in self._whole_paths(n_paths, stream))
        done = 0
        while done < n_paths:
            heights = next(blocks)[:, : n_paths - done]
            rises[:, done : done + heights.shape[1]] *= heights
            done += heights.shape[1]
        starts += rises
        return np.asarray(self._grid.offset + starts).reshape(*self._c_shape, n_paths)

    def paths(self, n_paths: int, rng: np.random.Generator) -> Floats:
        """(n_paths, N + 1) independent paths, at the one value of c."""
        n_cells, stream = self._grid.n_cells, _stream(rng)
        nodes = np.empty((n_cells + 1, n_paths))
        nodes[[0, -1]] = draw_ends(self._grid, self._c, n_paths, stream)[:, 0]
        middles, halves = splits(n_cells)
        blocks, done = self._whole_paths(n_paths, stream), 0
        while done < n_paths:
            shares = next(blocks)[:, 0, : n_paths - done]
            nodes[middles, done : done + shares.shape[1]] = shares
            done += shares.shape[1]
        for middle, half in zip(middles, halves, strict=True):
            low, high = nodes[middle - half], nodes[middle + half]
            nodes[middle] = np.minimum(low + nodes[middle] * (high - low), high)
        return np.asarray(self._grid.offset + nodes.T)

    def moments(self) -> tuple[float, float]:
        """The mean and standard deviation of the risk, at the one value of c."""
        means, variances = height_moments(*self._shares.moments(), self._grid.weights)
        return end_moments(self._grid, self._c.item(), means[0].item(), variances[0].item())

    def _whole_paths(self, n_paths: int, stream: np.random.Generator) -> Iterator[Floats]:
        return self._shares.draws(slice(None), _block_size(n_paths, self._shares.centre.size), stream)

    def _pooled_heights(self, starts: Floats, rises: Floats, stream: np.random.Generator) -> Iterator[Floats]:
        """Endless blocks (values of c, paths) of W."""
        weights, reuse = self._grid.weights, _PATHS_PER_POOLED_DRAW
        fresh = influential(self._shares, weights, starts, rises, _ADDED_VARIANCE / (reuse - 1))
        size = _block_size(-(-starts.shape[1] // reuse), 2 * max(len(weights), reuse * len(fresh)) * len(self._c))
        pools, blocks = self._shares.draws(slice(None), size, stream), self._shares.draws(fresh, reuse * size, stream)
        for pool, block in zip(pools, blocks, strict=True):
            # One entry for each interval, and then for each cell.
            heights = [*fold(pool, weights)[:, :, None], *weights]
            if block.shape[1] < pool.shape[1]:
                block = block.repeat(pool.shape[1], axis=1)
            shares = block.reshape(len(fresh), -1, reuse, size)
            for interval, share in zip(fresh.tolist()[::-1], shares[::-1], strict=True):
                heights[interval] = join(share, heights[2 * interval + 1], heights[2 * interval + 2])
            yield heights[0].reshape(-1, reuse * size)


def _stream(rng: np.random.Generator) -> np.random.Generator:
    # SFC64 is NumPy's fastest generator, and gives the 64 bits a word that the sampler needs whatever `rng` is.
    return np.random.Generator(np.random.SFC64(rng.integers(2**63, size=2)))


def _block_size(n_paths: int, shares_per_path: int) -> int:
    """Paths for each of a number of equal blocks, so that the last wastes few draws."""
    n_blocks = -(-n_paths // max(_BLOCK // shares_per_path, 1))
    return -(-n_paths // n_blocks)
