"""Values that a parameter might take, read off the table.

Nothing says what a parameter means. But it is mostly a place on an input, a width or a rate along one, a multiple of
the outcome, or a pure number near 1, and the table gives the range of each.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from misspec._checks import Floats

# Round multiples of the spacing of even inputs would put a wave's nodes, or a step, exactly on the rows.
_ODD = 0.9386417
_STEPS_A_DECADE = 3
_PLACES = 24


@dataclass(frozen=True, eq=False)
class InputAxis:
    """One input, by row; its distinct values in order; and the spacing of its closer rows."""

    name: str
    rows: Floats
    values: Floats
    gap: float

    @property
    def span(self) -> float:
        return float(self.values[-1] - self.values[0])

    @property
    def size(self) -> float:
        return float(max(-self.values[0], self.values[-1]))

    @property
    def regular(self) -> bool:
        return self.span < 1.5 * self.gap * self.values.size

    def places(self, shares: Floats) -> Floats:
        return np.asarray(np.interp(shares * (self.values.size - 1), np.arange(self.values.size), self.values))


def axes_of(columns: Mapping[str, Floats]) -> list[InputAxis]:
    """The inputs that have more than two values, the richest first."""
    axes = []
    for name, rows in columns.items():
        if rows.dtype.kind == "f" and (values := np.unique(rows)).size > 2:
            gaps = np.diff(values)
            axes.append(InputAxis(name, rows, values, float(np.partition(gaps, gaps.size // 4)[gaps.size // 4])))
    return sorted(axes, key=lambda axis: -axis.values.size)


def landmarks(axes: list[InputAxis], lower: Floats, upper: Floats) -> Floats:
    """A few points of very different kinds, within the bounds: pure numbers, and places and rates of the inputs."""
    kinds = [(*axis.places(np.array([0.31, 0.73])), _ODD / axis.size) for axis in axes[:3]]
    marks = np.array([0.37, 1.9, *(value for kind in kinds for value in kind)])[:, None] * np.linspace(
        1, 1.05, lower.size
    )
    share = (np.arange(marks.size).reshape(marks.shape) * _ODD * 0.66 + 0.3) % 1
    beside = np.where(
        np.isfinite(lower),
        lower + (np.abs(lower) + np.abs(marks)) * share,
        upper - (np.abs(upper) + np.abs(marks)) * share,
    )
    inside = np.where(np.isfinite(upper - lower), lower + (upper - lower) * share, beside)
    return np.asarray(np.where((lower < marks) & (marks < upper), marks, inside))


def coarse_grid(axes: list[InputAxis], near: Floats, lower: float, upper: float) -> Floats:
    """Every plausible order of magnitude with both signs, places along the inputs, and the values ``near``."""
    lengths = np.array([0.1, *(length for axis in axes for length in (axis.gap / 2, 2 * axis.size))])
    given = np.abs([*near, lower, upper])
    given = np.log10(given[(given > 1e-30) & (given < 1e30)])
    reach = 2 * np.abs(np.log10(lengths)).max()
    low, high = np.min(given - 1, initial=-reach), np.max(given + 1, initial=reach)
    sizes = _ODD * np.logspace(low, high, int(_STEPS_A_DECADE * (high - low)))
    places = [axis.places((np.arange(_PLACES) + _ODD / 2) / _PLACES) for axis in axes[:4]]
    edges = [axis.values[[0, -1]] + np.array([-0.1, 0.1]) * axis.span for axis in axes[:4]]
    inside = np.linspace(lower, upper, 9) if np.isfinite(upper - lower) else np.empty(0)
    return np.unique(np.clip(np.concatenate([sizes, -sizes, near, inside, *places, *edges]), lower, upper))


def guesses(
    centre: Floats,
    bounds: tuple[Floats, Floats],
    axes: list[InputAxis],
    misses: Floats,
    outcomes: Floats,
    count: int,
    rng: np.random.Generator,
) -> Floats:
    """``count`` points in which each parameter stays near ``centre`` or is of a kind drawn at random.

    ``misses`` are the residuals of the best fit so far. Where they are largest, a peak or a dip may lie.
    """
    shape = (count, centre.size)
    sign, pure = np.where(rng.random(shape) < 0.25, -1.0, 1.0), 10 ** rng.uniform(-1, 1, shape)
    size = np.abs(outcomes).max() * pure
    kinds = [np.broadcast_to(centre, shape), centre * pure, sign * centre * pure**3, sign * pure, sign * size]
    if axes:
        along = np.array([_along(axis, misses, shape, rng) for axis in axes[:8]])
        place, hot, length = np.take_along_axis(along, rng.integers(len(along), size=(1, 1, count, 1)), axis=0)[0]
        power = rng.choice([-2, 2], shape)
        kinds += [place, hot, hot, length, length, sign / length, sign / length, length**power, sign * np.log(length)]
    # A kind that the bounds rule out is drawn again, and only then is the value drawn from between them.
    points = np.choose(rng.integers(len(kinds), size=shape), kinds)
    lower, upper = bounds
    for other in (
        *(np.choose(rng.integers(len(kinds), size=shape), kinds) for _ in range(2)),
        _between(bounds, shape, rng),
    ):
        points = np.where((lower <= points) & (points <= upper), points, other)
    return np.where(np.isfinite(points), points, centre)


def _along(axis: InputAxis, misses: Floats, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    worst = np.argsort(-np.abs(misses - np.median(misses)))
    hot = axis.rows[worst[np.minimum(rng.geometric(0.2, shape) - 1, worst.size - 1)]]
    length = np.exp(rng.uniform(np.log(axis.gap), np.log(2 * axis.span), shape))
    return np.array([axis.places(rng.random(shape)), hot + axis.gap * rng.uniform(-0.5, 0.5, shape), length])


def _between(bounds: tuple[Floats, Floats], shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    (lower, upper), share = bounds, rng.random(shape)
    return np.where(
        (lower > 0) & (rng.random(shape) < 0.5), lower * (upper / lower) ** share, lower + (upper - lower) * share
    )


def scattered(
    start: Floats, bounds: tuple[Floats, Floats], count: int, decades: float, rng: np.random.Generator
) -> Floats:
    """Points that differ from ``start`` by factors, some slightly and some by ``decades``, all within the bounds."""
    shape = (count, start.size)
    reach = np.tile(np.geomspace(0.1, decades, count // 4), 4)[:, None]
    flipped = rng.random(shape) < np.where(start == 0, 0.5, 0.1 * np.minimum(reach, 2))
    points = np.where(start == 0, 1.0, start) * 10 ** (reach * rng.standard_normal(shape)) * np.where(flipped, -1, 1)
    # Near restarts move every parameter; far ones leave some alone, since a start is seldom wrong in all.
    points = np.where(rng.random(shape) < 0.3 * np.minimum(reach, 1), start, points)
    lower, upper = bounds
    mirrored = np.where(points < lower, 2 * lower - points, np.where(points > upper, 2 * upper - points, points))
    anywhere = _between(bounds, shape, rng)
    redrawn = np.isfinite(anywhere) & ((mirrored != points) | (rng.random(shape) < 0.5))
    return np.where(redrawn, anywhere, mirrored)
