"""The law of the share of each interval's rise that goes to its left half, at one or several values of c.

Intervals are numbered level by level: the whole is 0, and the halves of i are 2i + 1 and 2i + 2. Arrays have one row
for each interval and one column for each c.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.emd._beta import BetaSampler, solve_shapes
from misspec.emd._grid import Grid

# Beyond these limits a share is, for every purpose, fixed or all-or-nothing.
_EXTREME_RATIO = 1e12
_LEAST_VARIANCE, MOST_VARIANCE = 1e-8, 1e4


class Shares:
    """``centre`` is the observed path's share, and ``metric_variance`` that of the logit: 0 where a share is fixed."""

    def __init__(self, grid: Grid, c_values: Floats) -> None:
        middle, half = splits(grid.n_cells)
        left = grid.observed[middle] - grid.observed[middle - half]
        right = grid.observed[middle + half] - grid.observed[middle]
        with np.errstate(all="ignore"):
            ratio = np.where(left + right > 0, left / right, 1.0)[:, None]
            centre = np.where(left + right > 0, left / (left + right), 0.5)[:, None]
            variance = 2 * (np.sqrt(c_values) * grid.discrepancy[middle, None]) ** 2
        random = (ratio >= 1 / _EXTREME_RATIO) & (ratio <= _EXTREME_RATIO) & (variance >= _LEAST_VARIANCE)
        self.centre = centre.repeat(len(c_values), axis=1)
        self.metric_variance = np.where(random, variance, 0.0)
        self._coins = self.metric_variance > MOST_VARIANCE
        self._betas = random & ~self._coins
        # Where no Beta is wanted, one is drawn all the same if another c wants it. These shapes cost least.
        self._shapes = np.full((2, *variance.shape), 1e6)
        if self._betas.any():
            self._shapes[:, self._betas] = solve_shapes(ratio[self._betas.nonzero()[0], 0], variance[self._betas])

    def moments(self) -> tuple[Floats, Floats]:
        """The mean and variance of each share."""
        alpha, beta = self._shapes
        total = alpha + beta
        variance = np.where(self._coins, self.centre * (1 - self.centre), 0.0)
        return (
            np.where(self._betas, alpha / total, self.centre),
            np.where(self._betas, (alpha / total) * (beta / total) / (total + 1), variance),
        )

    def draws(self, rows: NDArray[np.intp] | slice, size: int, stream: np.random.Generator) -> Iterator[Floats]:
        """Endless blocks (rows, values of c or 1, size), each of which overwrites the last.

        All values of c use the same random numbers, which saves time, and keeps results smooth from one to the next.
        """
        centre, is_beta, is_coin = self.centre[rows, :1, None], self._betas[rows, :, None], self._coins[rows, :, None]
        betas, coins = np.flatnonzero(is_beta.any(axis=(1, 2))), np.flatnonzero(is_coin.any(axis=(1, 2)))
        # Where every c gives the same shares, as under wild misfit, one column stands for all.
        if not len(betas) and (is_coin == is_coin[:, :1]).all():
            is_beta, is_coin = is_beta[:, :1], is_coin[:, :1]
        alpha, beta = self._shapes[:, rows][:, betas]
        sampler = BetaSampler(alpha, beta, size) if len(betas) else None
        while sampler and is_beta.all():
            yield sampler.draw(stream)
        shares, tossed = np.empty((*is_beta.shape[:2], size)), np.zeros((len(centre), 1, size))
        coin_rows, coin_columns, _ = is_coin.nonzero()
        fixed_rows, fixed_columns, _ = (~(is_beta | is_coin)).nonzero()
        while True:
            if sampler:
                shares[betas] = sampler.draw(stream)
            tossed[coins] = stream.random((len(coins), 1, size)) < centre[coins]
            shares[coin_rows, coin_columns] = tossed[coin_rows, 0]
            shares[fixed_rows, fixed_columns] = centre[fixed_rows, 0]
            yield shares


@cache
def splits(n_cells: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The middle node and the half-width of each interval."""
    halves = [n_cells >> level for level in range(1, n_cells.bit_length())]
    middle = np.concatenate([np.arange(half, n_cells, 2 * half) for half in halves])
    return middle, middle & -middle


def levels(n_cells: int) -> list[slice]:
    """The rows of each level, widest intervals first."""
    return [slice((1 << level) - 1, (2 << level) - 1) for level in range(n_cells.bit_length() - 1)]
