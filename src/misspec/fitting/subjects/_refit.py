"""Many fits that lie near a known one, by quasi-Newton steps that they all take together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser import Mask, curvature

_STEP_LENGTHS = np.array([1.0, 0.25, 2.5])
_MAX_STEPS = 80


def refit_nearby(
    totals: Callable[[Floats, Any], Floats],
    count: int,
    known: Callable[[Floats], Floats],
    values: Floats,
    bounds: tuple[Floats, Floats],
    tolerance: float,
) -> tuple[Floats, Mask]:
    """Minimise ``count`` losses from ``values``, with the curvature of the ``known`` loss as each one's first guess.

    ``totals(points, fits)`` maps the points (fits, m, k) of some of the fits to their losses (fits, m).
    """
    (lower, upper), k = bounds, values.size
    _, hessian, spacing = curvature(known, values, lower, upper)
    # In these units a standard error is about 1, and the first guess has no direction that is flat or falls.
    unit = 50 * spacing
    strengths, directions = np.linalg.eigh(hessian * unit * unit[:, None])
    hessians = np.tile(directions * np.maximum(np.abs(strengths), 1e-4) @ directions.T, (count, 1, 1))

    def slopes(fits: Any) -> tuple[Floats, Floats]:
        """Forward differences, less the part that the curvature accounts for."""
        step = np.where(points[fits] + 3e-3 * unit > upper, -3e-3, 3e-3)
        found = totals(points[fits, None] + np.eye(k + 1, k, -1) * (step * unit)[:, None], fits)
        gradient = (found[:, 1:] - found[:, :1]) / step - step / 2 * np.diagonal(hessians[fits], axis1=1, axis2=2)
        return found[:, 0], np.nan_to_num(gradient, posinf=0, neginf=0)

    points, active = np.tile(values, (count, 1)), np.arange(count)
    converged, reach = np.zeros(count, dtype=bool), np.ones(count)
    total, gradient = slopes(active)
    for _ in range(_MAX_STEPS):
        free = np.where(gradient[active] < 0, points[active] < upper, points[active] > lower)
        system = np.where(free[:, None] & free[:, :, None], hessians[active], np.eye(k))
        step = -np.linalg.solve(system, (gradient[active] * free)[..., None])[..., 0]
        promise = -np.vecdot(step, gradient[active]) / 2
        stuck = reach[active] < 1e-4
        converged[active] = np.isfinite(total[active]) & (promise <= np.where(stuck, 1e-2, tolerance))
        going = ~converged[active] & ~stuck & np.isfinite(total[active])
        active, step = active[going], step[going]
        if not active.size:
            break
        lengths = reach[active, None, None] * _STEP_LENGTHS[:, None]
        trials = np.clip(points[active, None] + lengths * (step * unit)[:, None], lower, upper)
        found = totals(trials, active)
        better = found.min(axis=1) < total[active]
        reach[active] = np.where(better, np.minimum(8 * reach[active], 1), reach[active] / 30)
        if (fits := active[better]).size:
            best = trials[better, found[better].argmin(axis=1)]
            moved, points[fits] = (best - points[fits]) / unit, best
            total[fits], latest = slopes(fits)
            hessians[fits] += _update(hessians[fits], moved, latest - gradient[fits])
            gradient[fits] = latest
    return points, converged


def _update(hessians: Floats, moved: Floats, change: Floats) -> Floats:
    """The BFGS update, with Powell's damping, which keeps the matrices positive definite."""
    expected = np.vecdot(hessians, moved[:, None])
    guessed, seen = np.vecdot(moved, expected)[:, None], np.vecdot(moved, change)[:, None]
    trust = np.where(seen < 0.2 * guessed, 0.8 * guessed / (guessed - seen), 1.0)
    change = trust * change + (1 - trust) * expected
    gained, lost = change / np.sqrt(np.vecdot(moved, change))[:, None], expected / np.sqrt(guessed)
    update: Floats = gained[:, None] * gained[..., None] - lost[:, None] * lost[..., None]
    return np.where(np.isfinite(update), update, 0.0)
