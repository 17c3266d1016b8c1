"""Where fits start: restarts that look for a better optimum, and the fits that leave rows out."""

from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._problem import Mask, Optima, Problem

_MAX_STEPS = 1_000
_PARTIAL_STEPS = 200
_SCOUTING_STEPS = 60
# Restarts look at no more rows than this; the best of them is then fitted to all.
_SCOUTING_ROWS = 1_000
# An optimum counts as another only if it is better by this many nats. Mirror images and aliases tie.
_MARGIN = 1e-2


class Optimum(NamedTuple):
    """The best fit that was found.

    Attributes
    ----------
    total
        The summed loss; infinite if no start was possible.
    restarted
        Whether it beat the fit from the problem's own start.
    covariance
        NaN for the parameters that lie on a bound, or that are not determined.
    others
        Distinct optima that fit about as well, each with its total.
    """

    values: Floats
    total: float
    converged: bool
    restarted: bool
    covariance: Floats
    others: tuple[tuple[Floats, float], ...] = ()


def optimise(problem: Problem, *, restarts: int, rng: np.random.Generator, warm: Floats | None = None) -> Optimum:
    """The fit from the problem's start, or a better one from restarts. These wait until a ``warm`` start has failed."""
    if warm is not None:
        found = problem.descend(warm[None], tolerance=1e-12, max_steps=_MAX_STEPS)
        if found.converged[0]:
            return _optimum(problem, found, restarted=False)
    start = np.where(np.isnan(problem.start), np.clip(1.0, problem.lower, problem.upper), problem.start)
    best = problem.descend(start[None], tolerance=1e-12, max_steps=_MAX_STEPS)
    from_start = best.total[0]
    sample = problem.sample(_SCOUTING_ROWS, rng) if restarts else problem
    # A fit that is still bad after the first restarts gets four times as many, over a wider range.
    for count, decades in ((restarts, 2.0), (4 * restarts, 8.0)):
        if not count or not start.size:
            break
        scout = _scout(sample, start, count, decades, rng)
        rival = problem.descend(scout[None], tolerance=1e-12, max_steps=_MAX_STEPS)
        if _beats(rival, best)[0]:
            best = rival
        # Parameters lose their effect where a peak has left the data, or an exponential has died away.
        if best.converged[0] and np.isfinite(problem.covariance(best.values[0], np.ones(start.size, bool))).all():
            break
    return _optimum(problem, best, restarted=bool(best.total[0] < from_start - _MARGIN))


def _optimum(problem: Problem, found: Optima, *, restarted: bool) -> Optimum:
    values, total = found.values[0], float(found.total[0])
    free = (problem.lower < values) & (values < problem.upper)
    spread = problem.covariance(values, free) if np.isfinite(total) else np.full((values.size,) * 2, np.nan)
    return Optimum(values, total, bool(found.converged[0]), restarted, spread)


def partial_fits(batch: Likelihood, starts: Floats, fallback: Floats, tolerance: float) -> Optima:
    """Each fit of a batch from its row of ``starts``; from ``fallback`` where that is better on the same rows."""
    found = batch.descend(starts, tolerance=tolerance, max_steps=_PARTIAL_STEPS)
    fallbacks = np.broadcast_to(fallback, starts.shape)
    again = np.flatnonzero(~found.converged | (batch.totals(fallbacks) < found.total - _MARGIN))
    if again.size:
        rival = batch.select(again).descend(fallbacks[again], tolerance=tolerance, max_steps=_PARTIAL_STEPS)
        wins = _beats(rival, Optima._make(part[again] for part in found))
        for old, new in zip(found, rival, strict=True):
            old[again[wins]] = new[wins]
    return found


def _beats(rival: Optima, holder: Optima) -> Mask:
    margin = _MARGIN + 100 * np.minimum(rival.blur, holder.blur)
    settles = rival.converged & ~holder.converged & (rival.total <= holder.total + margin)
    return np.asarray((rival.total < holder.total - margin) | settles)


def _scout(problem: Problem, start: Floats, count: int, decades: float, rng: np.random.Generator) -> Floats:
    """The best of ``count`` short fits from around ``start``; of those that tie, the nearest."""
    points = _scattered(problem, start, 4 * count, decades, rng)
    # Each restart takes the best of four points, which passes over impossible ones.
    totals = problem.totals(points).reshape(4, count).T
    starts = points.reshape(4, count, -1)[totals.argmin(axis=1), np.arange(count)]
    found = problem.descend(starts, tolerance=1e-4, max_steps=_SCOUTING_STEPS)
    distance = np.nan_to_num(np.abs(found.values - start) / (np.abs(found.values) + np.abs(start))).sum(axis=1)
    return np.asarray(found.values[np.where(found.total <= found.total.min() + _MARGIN, distance, np.inf).argmin()])


def _scattered(problem: Problem, start: Floats, count: int, decades: float, rng: np.random.Generator) -> Floats:
    """Points that differ from ``start`` by factors, some slightly and some by ``decades``, all within the bounds."""
    shape = (count, start.size)
    reach = np.tile(np.geomspace(0.1, decades, count // 4), 4)[:, None]
    flipped = rng.random(shape) < np.where(start == 0, 0.5, 0.1 * np.minimum(reach, 2))
    points = np.where(start == 0, 1.0, start) * 10 ** (reach * rng.standard_normal(shape)) * np.where(flipped, -1, 1)
    # Near restarts move every parameter; far ones leave some alone, since a start is seldom wrong in all.
    points = np.where(rng.random(shape) < 0.3 * np.minimum(reach, 1), start, points)
    lower, upper = problem.lower, problem.upper
    mirrored = np.where(points < lower, 2 * lower - points, np.where(points > upper, 2 * upper - points, points))
    anywhere = lower + (upper - lower) * rng.random(shape)
    redrawn = np.isfinite(anywhere) & ((mirrored != points) | (rng.random(shape) < 0.5))
    return np.where(redrawn, anywhere, mirrored)
