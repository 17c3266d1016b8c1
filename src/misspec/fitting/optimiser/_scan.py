"""One parameter's best values over its whole range, with the others adjusted at each.

The grid is refined until neighbouring values give curves of much the same shape. So a rate gets a few dozen values, the
place of a narrow peak several for each width, and a frequency several for each cycle, however the formula spells it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.fitting.optimiser._guesses import Axis, coarse_grid
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser._separable import Separable, at

# The squared sine of the angle between the shapes of neighbours, above which a value is put between them.
_APART = 0.3
_HALVINGS = 12
# Twice the nats by which a minimum may trail the lowest, and still be fitted.
_HOPEFUL = 12.0
# Shapes that repeat within so few values are those of a phase.
_PHASE_VALUES = 45
_GLANCE = 12
_SKETCH = 10
_ELEMENTS = 4_000_000
_ELEMENTS_AT_ONCE = 40_000


@dataclass(frozen=True, eq=False)
class Goal:
    """The loss as least squares: the sum of ((curve - aim) weight)²."""

    aim: Floats
    weight: Floats


class Scan(NamedTuple):
    """``onset`` is given for a frequency or a period: the value at which the shapes begin to differ."""

    best: Floats
    onset: float | None


class _Samples(NamedTuple):
    """``squares`` (m, 2): with the linear parameters solved, and with the others linearised too.

    ``shapes`` are random sketches of the projections on the curves that are then within reach.
    """

    values: Floats
    squares: Floats
    shapes: Floats

    def take(self, which: NDArray[np.intp] | Mask | slice) -> "_Samples":
        return _Samples(*(part[which] for part in self))


def _joined(parts: list[_Samples]) -> _Samples:
    return _Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _in_order(samples: _Samples) -> _Samples:
    return samples.take(np.argsort(samples.values, kind="stable"))


class _Profile:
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

    def __call__(self, values: Floats) -> _Samples:
        size = max(1, _ELEMENTS_AT_ONCE // self.goal.aim.size)
        return _joined([self._samples(values[first : first + size]) for first in range(0, values.size, size)])

    def _values(self, values: Floats, which: NDArray[np.intp]) -> Floats:
        points = np.tile(self.points[which], (values.size, 1, 1))
        points[..., self.index] = values[:, None]
        return at(self.curve, points) * self.goal.weight

    def _samples(self, values: Floats) -> _Samples:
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
        return _Samples(values, np.where(possible, both, np.inf), shapes.reshape(values.size, -1))

    def _remainder(self, column: Floats, beside: Floats, done: list[Floats]) -> Floats:
        """The unit vector of what is new in ``column``; 0 where that is lost in the rounding of ``beside``."""
        size = np.abs(column).max(axis=-1)
        column /= size[:, None]
        column -= column @ self.basis.T @ self.basis
        for earlier in done:
            column -= np.vecdot(column, earlier)[:, None] * earlier
        length = np.sqrt(np.vecdot(column, column))
        column /= length[:, None]
        column[~(length > 1e-6 + 1e-11 * beside / size)] = 0.0
        return column


def scan(
    model: Separable, goal: Goal, point: Floats, nudges: Floats, index: int, start: float, axes: list[Axis]
) -> Scan:
    """The promising values of parameter ``index``. ``nudges`` are small steps in each parameter."""
    lower, upper = float(model.lower[index]), float(model.upper[index])
    grid = coarse_grid(axes, np.array([point[index], start]), lower, upper)
    probes = np.r_[grid[:: max(1, grid.size // 8)], np.clip(point[index] + 100 * nudges[index], lower, upper)]
    profile = _Profile(model, goal, point, nudges, index, probes)
    coarse = profile(grid)
    most = _ELEMENTS // goal.aim.size
    # Five values for each cycle that the closer rows can resolve.
    budget = min(most, int(max([200, *(3 * max(axis.span / axis.gap, 2 * axis.values.size) for axis in axes)])))

    parts, onset, repeats = [coarse], None, False
    for run, has_edge in _runs(coarse, point[index]):
        spent, repeated = _follow(profile, coarse, run, budget if has_edge else most, parts)
        if onset is None and not repeats and (spent > budget or (repeated and spent > _PHASE_VALUES)):
            onset = float(grid[run[0]])
        repeats |= repeated
    if onset is not None and not repeats and not all(axis.regular for axis in axes):
        # Uneven rows can tell cycles that are shorter than their spacing, so a start among those is taken at its word.
        around = np.unique(np.clip(start * np.geomspace(0.75, 1.33, 9), lower, upper))
        parts.append(_refined(profile, profile(around), most // 2))

    samples = _joined(parts)
    for _ in range(2):
        order = np.argsort(samples.values, kind="stable")
        ranks = np.argsort(order)[_minima(samples, 4)]
        low, high = (samples.values[order[np.clip(ranks + side, 0, order.size - 1)]] for side in (-1, 1))
        if ranks.size:
            samples = _joined([samples, profile(np.linspace(low, high, 18)[1:-1].ravel())])
    own = coarse.take(np.searchsorted(grid, [point[index]]))
    return Scan(_promising(samples.take(_minima(samples, 8)), own, goal.aim.size), onset)


def _promising(minima: _Samples, own: _Samples, n_rows: int) -> Floats:
    """The minima that could rival the best, without the one at which the parameter already stands."""
    change = minima.shapes - own.shapes
    known = (np.vecdot(change, change) < _APART) & (minima.squares[:, 0] > (1 - 0.02 / n_rows) * own.squares[0, 0])
    lowest = minima.squares.min(axis=0, initial=np.inf)
    near = (minima.squares <= np.maximum(lowest, 0) * np.exp(_HOPEFUL / n_rows + 0.05)) | (minima.squares == lowest)
    return np.asarray(minima.values[near.any(axis=1) & ~known])


def _apart(samples: _Samples) -> Mask:
    change = np.diff(samples.shapes, axis=0)
    return np.asarray(np.vecdot(change, change) > 2 * _APART)


def _runs(coarse: _Samples, current: float) -> Iterator[tuple[list[int], bool]]:
    """Each stretch of intervals that need refining, from its smooth ends inward; and whether it has such an end."""
    wide = np.flatnonzero(_apart(coarse))
    runs = [run for run in np.split(wide, np.flatnonzero(np.diff(wide) > 1) + 1) if run.size]
    calm = np.diff([-1, *(end for run in runs for end in run[[0, -1]]), coarse.values.size - 1])[::2] - 1
    # A mirror image adds nothing, so the current sign goes first. Then come the runs beside the longest calm.
    mirrored = [coarse.values[run[0]] * (current or 1.0) < 0 for run in runs]
    for number in np.lexsort((-np.maximum(calm[:-1], calm[1:]), mirrored)):
        run, (left, right) = runs[number], calm[number : number + 2]
        # Among shapes that differ at random, a short calm is chance.
        from_left, from_right = left >= min(4, max(right, 1)), right >= min(4, max(left, 1))
        depth = np.minimum(run - run[0] + run.size * (not from_left), run[-1] - run + run.size * (not from_right))
        yield run[np.argsort(depth, kind="stable")].tolist(), bool(from_left or from_right)


def _follow(
    profile: _Profile, coarse: _Samples, run: list[int], budget: int, parts: list[_Samples]
) -> tuple[int, bool]:
    """Refine the intervals of a run into ``parts``. The values that took, and whether the shapes began to repeat."""
    spent, fresh = 0, list[_Samples]()
    for interval in run:
        # A glance tells a repeat before much is spent on it.
        glance = _refined(profile, coarse.take(slice(interval, interval + 2)), 2 * _GLANCE)
        enough = sum(part.values.size - 2 for part in [*fresh, glance]) >= _GLANCE
        if enough and _repeats(_joined([part.take(slice(1, -1)) for part in [*fresh, glance]]), parts[1:]):
            parts += [*fresh, glance]
            return spent, True
        fresh.append(_refined(profile, glance, budget) if glance.values.size > _GLANCE else glance)
        spent += fresh[-1].values.size - 2
        if enough:
            parts += fresh
            fresh = []
        if spent > budget:
            break
    parts += fresh
    return spent, False


def _refined(profile: _Profile, samples: _Samples, budget: int) -> _Samples:
    for _ in range(_HALVINGS):
        wide = np.flatnonzero(_apart(samples))
        if not wide.size or samples.values.size + wide.size > budget:
            break
        low, width = samples.values[wide], np.diff(samples.values)[wide]
        # Few intervals are cut finely, since a call costs more than a value. Uneven cuts miss the period of a repeat.
        shares = np.array([0.2371, 0.4883, 0.7529] if wide.size < 16 else [0.4883])
        samples = _in_order(_joined([samples, profile((low[:, None] + width[:, None] * shares).ravel())]))
    return samples


def _repeats(found: _Samples, earlier: list[_Samples]) -> bool:
    """Whether these shapes were all seen before: the aliases of a frequency, or a phase's second turn."""
    if not earlier:
        return False
    new, old = found.shapes, np.concatenate([part.shapes for part in earlier])
    distances = np.vecdot(new, new)[:, None] + np.vecdot(old, old) - 2 * new @ old.T
    return bool((distances.min(axis=1) < np.minimum(_APART, 0.3 * np.vecdot(new, new))).all())


def _minima(samples: _Samples, count: int) -> NDArray[np.intp]:
    """The lowest local minima of both sums of squares; a level stretch counts once."""
    order = np.unique(samples.values, return_index=True)[1]
    chosen = []
    for squares in samples.squares[order].T:
        padded = np.r_[np.inf, squares, np.inf]
        lowest = np.flatnonzero((squares < padded[:-2]) & (squares <= padded[2:]))
        chosen.append(order[lowest[np.argsort(squares[lowest], kind="stable")[: count // 2]]])
    return np.unique(np.concatenate(chosen))
