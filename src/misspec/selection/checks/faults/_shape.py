"""A mean that the model misses: everywhere, as a smooth curve along a column, or as a step or a bump."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.selection._outcomes import Outcomes
from misspec.selection.checks._axes import MOST_WAVES, Axis, same_order
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults._diagnosis import Test, either, explained, f_test, nested
from misspec.selection.checks.faults._missed import Binned, diagnose_curve, diagnose_offset, diagnose_stretch

# Simple departures are the common ones, so they get most of the chance of a false finding. 0 is a step or a bump.
_SHARES = {1: 0.3, 2: 0.2, 3: 0.12, 5: 0.08, 8: 0.04, 13: 0.03, 21: 0.02, MOST_WAVES: 0.01, 0: 0.2}


def shape_tests(residuals: Residuals, scene: Scene) -> Iterator[Test]:
    shared = residuals.basis.sum(axis=0)
    if (room := residuals.n - shared @ shared) > 0.005 * residuals.n:
        squares = float(residuals.e.sum() ** 2 / room)
        gain = explained(squares, residuals.total, residuals.df) - residuals.charge
        p = f_test(squares, 1, residuals.total, residuals.df)
        # Where the parameters take up most of an offset, what they leave of it shows along an input.
        shown = next((axis for axis in scene.numeric if axis.used), scene.mean) if room < residuals.n / 2 else None
        yield Test("shape", None, p, gain, partial(diagnose_offset, residuals, room, shown), 0.5)
    axes = list(scene.numeric)
    if scene.mean is not None and not any(axis.used and same_order(axis, scene.mean) for axis in axes):
        axes.append(scene.mean)
    for axis in axes:
        yield from _along(residuals, axis)


def _along(residuals: Residuals, axis: Axis) -> Iterator[Test]:
    total, df, charge = residuals.total, residuals.df, residuals.charge
    weights = _weights(residuals.outcomes, axis)
    if weights is None:
        sums = Binned(axis, 1.0, axis.sums(residuals.e), axis.counts, axis.sums(residuals.basis))
    else:
        parts = (weights * residuals.e, weights**2, weights[:, None] * residuals.basis)
        sums = Binned(axis, weights, *map(axis.sums, parts))
    most = min(max(df // 3, 1), 2 if axis.may_be_labels else MOST_WAVES)
    fit = nested(axis.shapes, sums.scores, sums.information, sums.cross, most)

    chances, options = {}, []
    if fit.kept:
        for order, share in {min(share, len(fit.kept)): share for share in reversed(_SHARES) if share}.items():
            chances[share] = f_test(fit.squares(order), order, total, df)
        orders = range(1, len(fit.kept) + 1)
        gain, order = max((explained(fit.squares(order), total, df) - order * charge, order) for order in orders)
        options.append((gain, partial(diagnose_curve, residuals, sums, fit, order)))
    if not axis.may_be_labels and (stretch := _best_stretch(sums)):
        squares, first, end, tried = stretch
        chances[0] = tried * f_test(squares, 1, total, df)
        # Each edge that was searched for costs more than a parameter does.
        cost = (2.5 if end == axis.size else 3.5) * charge
        diagnose = partial(diagnose_stretch, residuals, sums, first, end - 1, cost)
        options.append((explained(squares, total, df) - cost, diagnose))
    if options:
        gain, diagnose = max(options, key=lambda option: option[0])
        yield Test("shape", axis.name, either(chances, _SHARES), gain, diagnose, 1.0 + axis.used)


def _weights(outcomes: Outcomes, axis: Axis) -> Floats | None:
    """Where stated errors jump from row to row, a smooth miss makes jagged residuals, and these weights follow them.

    What changes smoothly, with the column or with the mean, is left to the shapes themselves.
    """
    if outcomes.discrete or not 0 < 1.2 * outcomes.width.min() < outcomes.width.max() < np.inf:
        return None
    level = np.log(np.abs(outcomes.centre) + outcomes.width.min())
    smooth = np.column_stack([np.ones(len(level)), level, *map(axis.spread_out, axis.shapes[:, 1:3].T)])
    logs = np.log(outcomes.width)
    jumps = logs - smooth @ np.linalg.lstsq(smooth.T @ smooth, smooth.T @ logs)[0]
    return np.asarray(np.exp(-np.clip(jumps, -3, 3)))


@cache
def _stretches(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every step, and bumps of all lengths, each overlapping the next by three quarters."""
    pairs = {(first, size) for first in range(1, size)}
    for length in np.unique(np.geomspace(1, size / 2, 14).astype(int)):
        pairs |= {(first, first + length) for first in range(1, size - length, max(1, length // 4))}
    firsts, ends = np.array(sorted(pairs)).T
    return firsts, ends


def _best_stretch(sums: Binned) -> tuple[float, int, int, int] | None:
    """Its sum of squares, its first bin, the bin after its last, and the number of stretches that were tried."""
    firsts, ends = _stretches(sums.axis.size)
    running = np.zeros((sums.axis.size + 1, 3 + sums.cross.shape[1]))
    running[1:] = np.column_stack([sums.axis.counts, sums.information, sums.scores, sums.cross]).cumsum(axis=0)
    inside = running[ends] - running[firsts]
    rows, information = np.minimum(inside[:, :2], running[-1, :2] - inside[:, :2]).T
    room = inside[:, 1] - (inside[:, 3:] ** 2).sum(axis=1)
    # One or two stray rows are outliers.
    allowed = (rows >= 3) & (room > 0.02 * information)
    if not allowed.any():
        return None
    squares = np.where(allowed, inside[:, 2] ** 2 / np.where(allowed, room, 1), 0)
    best = int(squares.argmax())
    return float(squares[best]), int(firsts[best]), int(ends[best]), int(allowed.sum())
