"""Parameters on which the curve depends linearly: finding them, and solving for them exactly.

With them solved, only the others need a search (variable projection: Golub and Pereyra, 1973).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser._surface import ELEMENTS_AT_ONCE

Shape: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Separable:
    """A curve, from points (m, k) to (m, n), as an offset plus one column for each ``linear`` parameter.

    A column is the change as its parameter goes from ``base`` by ``step``. The base is 0 where the bounds allow it, so
    that no column is the small difference of large terms.
    """

    curve: Shape
    linear: Mask
    lower: Floats
    upper: Floats

    @property
    def base(self) -> Floats:
        return np.asarray(np.clip(0.0, self.lower, self.upper)[self.linear])

    @property
    def step(self) -> Floats:
        return inward(np.clip(0.0, self.lower, self.upper), self.lower, self.upper)[self.linear]

    def corners(self, points: Floats) -> Floats:
        """For each point, its linear parameters at the base, and then each in turn one step on: (m, 1 + L, k)."""
        corners = np.repeat(points[:, None], 1 + self.linear.sum(), axis=1)
        corners[..., self.linear] = self.base + np.vstack([0 * self.step, np.diag(self.step)])
        return corners

    def terms(self, points: Floats) -> tuple[Floats, Floats]:
        """The offset (m, n) and the columns (m, L, n)."""
        values = at(self.curve, self.corners(points))
        return values[:, 0], values[:, 1:] - values[:, :1]

    def solve(self, points: Floats, aim: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """``points`` with the linear parameters that bring the curve nearest to ``aim``; and the sums of squares left.

        ``aim`` and ``weight``, which multiplies the differences, broadcast to (m, n).
        """
        aim, weight = (np.broadcast_to(part, (len(points), aim.shape[-1])) for part in (aim, weight))
        size = max(1, ELEMENTS_AT_ONCE // (aim.shape[1] * (1 + int(self.linear.sum()))))
        parts = [
            self._solve(*(part[first : first + size] for part in (points, aim, weight)))
            for first in range(0, len(points), size)
        ]
        return np.concatenate([solved for solved, _ in parts]), np.concatenate([squares for _, squares in parts])

    def _solve(self, points: Floats, aim: Floats, weight: Floats) -> tuple[Floats, Floats]:
        offset, columns = self.terms(points)
        columns, left = columns * weight[:, None], (aim - offset) * weight
        if not weight.all():
            columns, left = np.where(weight[:, None] != 0, columns, 0.0), np.where(weight != 0, left, 0.0)
        sizes = np.abs(columns).max(axis=-1)
        possible = np.isfinite(sizes).all(axis=1) & np.isfinite(left).all(axis=1)
        sizes[~(sizes > 1e-300) | ~possible[:, None]] = np.inf
        columns[~possible] = left[~possible] = 0.0
        columns /= sizes[..., None]
        base, step, lower, upper = self.base, self.step, self.lower[self.linear], self.upper[self.linear]
        values, free = np.tile(base, (len(points), 1)), np.isfinite(sizes)
        # A parameter that wants to cross its bound stays on it, and the others are solved again.
        for _ in range(min(3, base.size)):
            shares = _least_squares(columns * free[..., None], left)
            wanted = values + shares / sizes * step
            allowed = np.clip(wanted, lower, upper)
            cut = allowed != wanted
            left = left - (np.where(cut, (allowed - values) / step * sizes, shares)[:, None] @ columns)[:, 0]
            values, free = allowed, free & ~cut
            if not cut.any():
                break
        squares, solved = np.vecdot(left, left), points.copy()
        possible &= np.isfinite(squares) & np.isfinite(values).all(axis=1)
        solved[np.ix_(possible, self.linear)] = np.where(np.isfinite(sizes), values, points[:, self.linear])[possible]
        return solved, np.where(possible, squares, np.inf)


def _least_squares(columns: Floats, target: Floats) -> Floats:
    rows, strengths, directions = np.linalg.svd(columns.mT, full_matrices=False)
    pull = np.where(strengths > 2e-15 * strengths[:, :1], (target[:, None] @ rows)[:, 0] / strengths, 0.0)
    return np.asarray((pull[:, None] @ directions)[:, 0])


def at(curve: Shape, points: Floats) -> Floats:
    """The curve at points (..., k), as (..., n)."""
    return curve(points.reshape(-1, points.shape[-1])).reshape(*points.shape[:-1], -1)


def inward(values: Floats, lower: Floats, upper: Floats) -> Floats:
    """A step from ``values`` of their own size, or 1, that stays within the bounds."""
    size, room = np.maximum(np.abs(values), 1.0), np.maximum(upper - values, values - lower)
    return np.asarray(np.where(upper - values >= values - lower, 1, -1) * np.minimum(size, room / 2))


def find_linear(curve: Shape, start: Floats, bounds: tuple[Floats, Floats], marks: Floats, precision: float) -> Mask:
    """The parameters in which the curve is linear, all at once.

    Each runs through ``marks`` while the others stand at ``start`` or on a mark. One place would not do: there, a
    peak may have left the data, or a breakpoint lie beyond them.
    """
    k, (lower, upper) = start.size, bounds
    settings = np.vstack([start, marks[0], marks[3::3], marks[4::3]])
    base = np.clip(0.0, lower, upper)
    step = inward(base, lower, upper)
    ladder = np.clip(np.vstack([base, base + 0.6 * step, base + step, marks, start]), lower, upper)
    ladder = np.sort(ladder, axis=0).T
    alone = np.zeros(k, dtype=bool)
    for part in np.array_split(np.arange(k), -(-k // 8)):
        points = np.where(np.eye(k, dtype=bool)[part, None, None], ladder[part, None, :, None], settings[:, None])
        values, rungs = at(curve, points), ladder[part, None, :, None]
        share = np.nan_to_num((rungs[:, :, 1:-1] - rungs[:, :, :-2]) / (rungs[:, :, 2:] - rungs[:, :, :-2]))
        low, middle, high = values[:, :, :-2], values[:, :, 1:-1], values[:, :, 2:]
        bend, rise = np.abs(low + share * (high - low) - middle), np.abs(high - low)
        rounding = 1e3 * precision * np.fmax.reduce(np.abs(low) + np.abs(high), axis=-1, keepdims=True)
        # A curve that is possible for some of the values alone is not linear in them.
        broken = np.asarray(np.isnan(values).any(axis=2) & np.isfinite(values).any(axis=2))
        bent = (bend > 1e-7 * rise + rounding).any(axis=(1, 2, 3)) | broken.any(axis=(1, 2))
        alone[part] = ~bent & (rise > rounding).any(axis=(1, 2, 3))

    def additive(together: Mask) -> bool:
        model = Separable(curve, together, lower, upper)
        corners, shares = model.corners(settings), np.linspace(0.5, 1, together.sum())
        mixed = corners[:, 0] + shares @ (corners[:, 1:] - corners[:, :1])
        values = at(curve, np.concatenate([corners, mixed[:, None]], axis=1))
        error = values[:, -1] - values[:, 0] - shares @ (values[:, 1:-1] - values[:, :1])
        return not (np.abs(error) > 1e4 * precision * np.abs(values).sum(axis=1)).any()

    if alone.sum() < 2 or additive(alone):
        return alone
    linear = np.zeros(k, dtype=bool)
    for index in np.flatnonzero(alone):
        linear[index] = True
        linear[index] = additive(linear)
    return linear
