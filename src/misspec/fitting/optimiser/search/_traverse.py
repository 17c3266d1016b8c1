"""How well a curve can be fitted at many values of one parameter, and what shape it has at each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser.local import Separable, at

_SKETCH = 10
_ELEMENTS_AT_ONCE = 40_000


@dataclass(frozen=True, eq=False)
class Goal:
    """The loss as least squares: the sum of ((curve - aim) weight)²."""

    aim: Floats
    weight: Floats


class Samples(NamedTuple):
    """``squares`` (m, 2): with the linear parameters solved, and with the others linearised too.

    ``shapes`` are random sketches of the projections on the curves that are then within reach.
    """

    values: Floats
    squares: Floats
    shapes: Floats

    def take(self, which: NDArray[np.intp] | Mask | slice) -> "Samples":
        return Samples(*(part[which] for part in self))


def pooled(parts: list[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def in_order(samples: Samples) -> Samples:
    return samples.take(np.argsort(samples.values, kind="stable"))


class Traverse:
    """What is left of the goal as parameter ``index`` of ``point`` moves.

    The slopes in the other nonlinear parameters count as further columns. That lets a phase follow its frequency.
    """

    def __init__(self, model: Separable, goal: Goal, point: Floats, nudges: Floats, index: int, probes: Floats) -> None:
        self.curve, self.goal, self.index = model.curve, goal, index
        point = point.copy()
        point[model.linear] = np.where(point[model.linear] == model.base, model.base + model.step, point[model.linear])
        others = np.flatnonzero((nudges != 0) & ~model.linear & (np.arange(point.size) != index))
        nudged = np.clip(point + np.diag(nudges)[others], model.lower, model.upper)
        self.points = np.vstack([model.corners(point[None])[0], point, nudged])
        n_linear = int(model.linear.sum())
        # Each column is the curve at one of the points, less that at another.
        tops = np.r_[1 : 1 + n_linear, n_linear + 2 : len(self.points)]
        bottoms = np.where(tops <= n_linear, 0, n_linear + 1)

        values = self._values(np.r_[point[index], probes], np.arange(len(self.points)))
        columns, rounding = values[:, tops] - values[:, bottoms], 1e-13 * np.abs(values[:, bottoms]).max(axis=-1)
        sizes = np.abs(columns[0]).max(axis=-1)
        moves = np.abs(columns[1:] - columns[0]).max(axis=-1) > 1e-9 * sizes + rounding[0] + rounding[1:]
        fixed = ~moves.any(axis=0) & np.isfinite(sizes) & (sizes > rounding[0])
        _, strengths, rows = np.linalg.svd(columns[0, fixed] / sizes[fixed, None], full_matrices=False)
        self.basis = rows[strengths > 1e-14 * strengths[:1]]
        self.n_linear = int((~fixed[:n_linear]).sum())
        self.needed, places = np.unique(np.r_[0, tops[~fixed], bottoms[~fixed]], return_inverse=True)
        self.tops, self.bottoms = np.split(places[1:], 2)
        self.offset_moves = not np.array_equal(values[1:, 0], values[:-1, 0])
        self.sketch = np.random.default_rng(0).standard_normal((goal.aim.size, 2 * _SKETCH)) / np.sqrt(_SKETCH)

    def __call__(self, values: Floats) -> Samples:
        size = max(1, _ELEMENTS_AT_ONCE // self.goal.aim.size)
        return pooled([self._samples(values[first : first + size]) for first in range(0, values.size, size)])

    def _values(self, values: Floats, which: NDArray[np.intp]) -> Floats:
        points = np.tile(self.points[which], (values.size, 1, 1))
        points[..., self.index] = values[:, None]
        return at(self.curve, points) * self.goal.weight

    def _samples(self, values: Floats) -> Samples:
        curves = self._values(values, self.needed)
        left = self.goal.aim * self.goal.weight - curves[:, 0]
        left -= left @ self.basis.T @ self.basis
        pairs = [(curves[:, top], curves[:, bottom]) for top, bottom in zip(self.tops, self.bottoms, strict=True)]
        squares, done = [np.vecdot(left, left)], list[Floats]()
        for top, bottom in pairs:
            done.append(self._remainder(top - bottom, np.abs(bottom).max(axis=-1), done))
            squares.append(squares[-1] - np.vecdot(left, done[-1]) ** 2)
        if self.offset_moves:
            done.append(self._remainder(curves[:, 0].copy(), np.zeros(values.size), done))
        shapes = np.zeros((values.size, _SKETCH, _SKETCH))
        for column in done:
            sketch = column @ self.sketch
            shapes += sketch[:, :_SKETCH, None] * sketch[:, None, _SKETCH:]
        both = np.column_stack([squares[self.n_linear], squares[-1]])
        possible = np.isfinite(both) & np.isfinite(curves[:, : 1 + self.n_linear].sum(axis=(1, 2)))[:, None]
        return Samples(values, np.where(possible, both, np.inf), shapes.reshape(values.size, -1))

    def _remainder(self, column: Floats, beside: Floats, done: list[Floats]) -> Floats:
        """The unit vector of what is new in ``column``; 0 where that is lost in the rounding of ``beside``."""
        size = np.abs(column).max(axis=-1)
        column /= size[:, None]
        column -= column @ self.basis.T @ self.basis
        for earlier in done:
            column -= np.vecdot(column, earlier)[:, None] * earlier
        length = np.sqrt(np.vecdot(column, column))
        column /= length[:, None]
        column[~(length > 1e-5 + 1e-10 * beside / size)] = 0.0
        return column
