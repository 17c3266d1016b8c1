"""One parameter's best values over its whole range, with the others adjusted at each.

The grid is refined until neighbouring values give curves of much the same shape. So a rate gets a few dozen values, the
place of a narrow peak several for each width, and a frequency several for each cycle, however the formula spells it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.fitting.optimiser._guesses import InputAxis, coarse_grid
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser.local import Separable
from misspec.fitting.optimiser.search._traverse import Goal, Samples, Traverse, in_order, pooled

# The squared sine of the angle between the shapes of neighbours, above which a value is put between them.
_APART = 0.3
_HALVINGS = 12
# Twice the nats by which a minimum may trail the lowest, and still be fitted.
_HOPEFUL = 12.0
_GLANCE = 12
_CALM = 3
_ELEMENTS = 3_000_000


class Scan(NamedTuple):
    """``onset`` is given for a frequency or a period: the value at which the shapes begin to differ."""

    best: Floats
    onset: float | None


def scan(
    model: Separable, goal: Goal, point: Floats, nudges: Floats, index: int, start: float, axes: list[InputAxis]
) -> Scan:
    """The promising values of parameter ``index``. ``nudges`` are small steps in each parameter."""
    lower, upper = float(model.lower[index]), float(model.upper[index])
    grid = coarse_grid(axes, np.array([point[index], start]), lower, upper)
    probes = np.r_[grid[:: max(1, grid.size // 8)], np.clip(point[index] + 100 * nudges[index], lower, upper)]
    profile = Traverse(model, goal, point, nudges, index, probes)
    coarse = profile(grid)
    own = coarse.take(np.searchsorted(grid, [point[index]]))
    wide = _apart(coarse)
    # Between two wide intervals, a value says nothing of its surroundings: it is a random alias or turn.
    lone = np.r_[True, wide] & np.r_[wide, True]
    if _is_phase(coarse.take(lone & (grid * (start or 1.0) > 0))):
        samples, onset = coarse.take(np.argsort(np.where(lone, np.abs(grid - start), np.inf))[:24]), None
    else:
        parts, onset = _resolved(profile, coarse, start, axes)
        samples = pooled([coarse.take(~lone), own, *parts])
    for _ in range(2):
        order = np.argsort(samples.values, kind="stable")
        ranks = np.argsort(order)[_minima(samples, 4)]
        low, high = (samples.values[order[np.clip(ranks + side, 0, order.size - 1)]] for side in (-1, 1))
        if ranks.size:
            samples = pooled([samples, profile(np.linspace(low, high, 18)[1:-1].ravel())])
    return Scan(_promising(samples.take(_minima(samples, 8)), own, goal.aim.size, wave=onset is not None), onset)


def _resolved(
    profile: Traverse, coarse: Samples, start: float, axes: list[InputAxis]
) -> tuple[list[Samples], float | None]:
    """Values that fill the wide intervals of ``coarse``; and the onset of a wave, which has no end of such."""
    most = _ELEMENTS // profile.goal.aim.size
    # Several values for each cycle that the closer rows can resolve.
    budget = min(most, int(max([200, *(3 * max(axis.span / axis.gap, 2 * axis.values.size) for axis in axes)])))
    parts, onset, repeats = list[Samples](), None, False
    for run, has_edge in _runs(coarse, start):
        run = run if has_edge else _from_the_slow_end(profile, coarse, sorted(run))
        spent, repeats = _follow(profile, coarse, run, budget if has_edge else most, parts)
        budget -= spent
        if repeats or budget < 0:
            # A wave's other runs are mirror images, or lie between chance calms.
            onset = float(coarse.values[run[0]])
            break
    if onset is not None and not repeats and not all(axis.regular for axis in axes):
        # Uneven rows can tell cycles that are shorter than their spacing, so a start among those is taken at its word.
        around = np.unique(np.clip(start * np.geomspace(0.75, 1.33, 9), *coarse.values[[0, -1]]))
        reached = np.concatenate([part.values for part in parts])
        if not (np.abs(reached / start - 1) < 0.01).any():
            parts.append(_refined(profile, profile(around), most // 2))
    return parts, onset


def _from_the_slow_end(profile: Traverse, coarse: Samples, run: list[int]) -> list[int]:
    """Where bounds cut off the calm, a tiny step into each end interval shows at which the shapes change less."""
    ends = coarse.take(np.array([run[0], run[-1]]))
    change = profile(ends.values + 1e-3 * np.diff(coarse.values)[[run[0], run[-1]]]).shapes - ends.shapes
    left, right = np.vecdot(change, change)
    return run if left <= right else run[::-1]


def _is_phase(samples: Samples) -> bool:
    """Whether values far apart so often give the same shape that they must be going round a short loop."""
    shapes = samples.shapes[samples.shapes.any(axis=1)]
    return len(shapes) >= 8 and bool(
        (_distances(shapes, shapes)[np.triu_indices(len(shapes), 1)] < _APART).mean() > 0.08
    )


def _distances(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * first @ second.T)


def _promising(minima: Samples, own: Samples, n_rows: int, *, wave: bool) -> Floats:
    """The minima that could rival the best, without the one at which the parameter already stands."""
    change = minima.shapes - own.shapes
    known = (np.vecdot(change, change) < _APART) & (minima.squares[:, 0] > (1 - 0.02 / n_rows) * own.squares[0, 0])
    if wave:
        known &= np.abs(np.abs(minima.values / own.values) - 1) < 0.05
    lowest = minima.squares.min(axis=0, initial=np.inf)
    near = (minima.squares <= np.maximum(lowest, 0) * np.exp(_HOPEFUL / n_rows + 0.05)) | (minima.squares == lowest)
    return np.asarray(minima.values[near.any(axis=1) & ~known])


def _apart(samples: Samples) -> Mask:
    change = np.diff(samples.shapes, axis=0)
    return np.asarray(np.vecdot(change, change) > 2 * _APART)


def _runs(coarse: Samples, start: float) -> Iterator[tuple[list[int], bool]]:
    """Each stretch of intervals that need refining, from its smooth ends inward; and whether it has such an end."""
    wide = np.flatnonzero(_apart(coarse))
    # A short calm may be chance. Periods grow ever shorter toward 0, so each sign has its own runs.
    breaks = (np.diff(wide) > _CALM) | (np.diff(coarse.values[wide] > 0))
    runs = [run for run in np.split(wide, np.flatnonzero(breaks) + 1) if run.size]
    calm = np.diff([-1, *(end for run in runs for end in run[[0, -1]]), coarse.values.size - 1])[::2] - 1
    # A mirror image adds nothing, so the start's sign goes first. Then come the runs beside the longest calm.
    mirrored = [coarse.values[run[0]] * (start or 1.0) < 0 for run in runs]
    for number in np.lexsort((-np.maximum(calm[:-1], calm[1:]), mirrored)):
        run, (left, right) = runs[number], calm[number : number + 2]
        from_left, from_right = left >= _CALM, right >= _CALM
        depth = np.minimum(run - run[0] + run.size * (not from_left), run[-1] - run + run.size * (not from_right))
        yield run[np.argsort(depth, kind="stable")].tolist(), bool(from_left or from_right)


def _follow(profile: Traverse, coarse: Samples, run: list[int], budget: int, parts: list[Samples]) -> tuple[int, bool]:
    """Refine the intervals of a run into ``parts``. The values that took, and whether the shapes began to repeat."""
    spent, fresh = 0, list[Samples]()
    for interval in run:
        # A glance tells a repeat before much is spent on it.
        glance = _refined(profile, coarse.take(slice(interval, interval + 2)), 2 * _GLANCE)
        enough = sum(part.values.size - 2 for part in [*fresh, glance]) >= _GLANCE
        if enough and _repeats(pooled([part.take(slice(1, -1)) for part in [*fresh, glance]]), parts):
            parts += fresh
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


def _refined(profile: Traverse, samples: Samples, budget: int) -> Samples:
    for _ in range(_HALVINGS):
        wide = np.flatnonzero(_apart(samples))
        if not wide.size or samples.values.size + wide.size > budget:
            break
        low, width = samples.values[wide], np.diff(samples.values)[wide]
        # Few intervals are cut finely, since a call costs more than a value. Uneven cuts miss the period of a repeat.
        shares = np.array([0.2371, 0.4883, 0.7529] if wide.size < 16 else [0.4883])
        samples = in_order(pooled([samples, profile((low[:, None] + width[:, None] * shares).ravel())]))
    return samples


def _repeats(found: Samples, earlier: list[Samples]) -> bool:
    """Whether these shapes were all seen before: the aliases of a frequency."""
    if not earlier:
        return False
    new, old = found.shapes, np.concatenate([part.shapes for part in earlier])
    return bool((_distances(new, old).min(axis=1) < np.minimum(_APART, 0.3 * np.vecdot(new, new))).all())


def _minima(samples: Samples, count: int) -> NDArray[np.intp]:
    """The lowest local minima of both sums of squares; a level stretch counts once."""
    order = np.unique(samples.values, return_index=True)[1]
    chosen = []
    for squares in samples.squares[order].T:
        padded = np.r_[np.inf, squares, np.inf]
        lowest = np.flatnonzero((squares < padded[:-2]) & (squares <= padded[2:]))
        chosen.append(order[lowest[np.argsort(squares[lowest], kind="stable")[: count // 2]]])
    return np.unique(np.concatenate(chosen))
