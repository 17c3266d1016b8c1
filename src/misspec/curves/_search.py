"""Where fits start: restarts that look for a better optimum, and the fits that leave rows out."""

import numpy as np

from misspec._checks import Floats
from misspec.curves._descent import Likelihood, Mask, Optima, covariance, descend

_MAX_STEPS = 1_000
_PARTIAL_STEPS = 200
_SCOUTING_STEPS = 60
# Restarts look at no more rows than this; the best of them is then fitted to all.
SCOUTING_ROWS = 1_000
# An optimum counts as another only if it is better by this many nats. Mirror images and aliases tie.
_MARGIN = 1e-2


def best_fit(
    likelihood: Likelihood, sample: Likelihood, start: Floats, restarts: int, rng: np.random.Generator
) -> tuple[Optima, bool]:
    """The fit from ``start``, or a better one from restarts on the rows of ``sample``; and whether it is the latter."""
    everything = np.ones((1, likelihood.y.size), dtype=bool)
    best = descend(likelihood, start[None], everything, tolerance=1e-12, max_steps=_MAX_STEPS)
    from_start = best.total[0]
    # A fit that is still bad after the first restarts gets four times as many, over a wider range.
    for count, decades in ((restarts, 2.0), (4 * restarts, 8.0)):
        if not count or not start.size:
            break
        scout = _scout(sample, start, count, decades, rng)
        rival = descend(likelihood, scout[None], everything, tolerance=1e-12, max_steps=_MAX_STEPS)
        if _beats(rival, best)[0]:
            best = rival
        # Parameters lose their effect where a peak has left the data, or an exponential has died away.
        if best.converged[0] and np.isfinite(covariance(likelihood, best.values[0], np.ones(start.size, bool))).all():
            break
    return best, bool(best.total[0] < from_start - _MARGIN)


def partial_fits(likelihood: Likelihood, used: Mask, start: Floats, fallback: Floats, tolerance: float) -> Optima:
    """One fit for each row of ``used``, from ``start``; from ``fallback`` where that is better on the same rows."""
    found = descend(likelihood, np.tile(start, (len(used), 1)), used, tolerance=tolerance, max_steps=_PARTIAL_STEPS)
    at_fallback = likelihood.totals(np.tile(fallback, (len(used), 1)), used)
    again = np.flatnonzero(~found.converged | (at_fallback < found.total - _MARGIN))
    if again.size:
        starts = np.tile(fallback, (again.size, 1))
        rival = descend(likelihood, starts, used[again], tolerance=tolerance, max_steps=_PARTIAL_STEPS)
        wins = _beats(rival, Optima._make(part[again] for part in found))
        for old, new in zip(found, rival, strict=True):
            old[again[wins]] = new[wins]
    return found


def _beats(rival: Optima, holder: Optima) -> Mask:
    margin = _MARGIN + 100 * np.minimum(rival.blur, holder.blur)
    settles = rival.converged & ~holder.converged & (rival.total <= holder.total + margin)
    return np.asarray((rival.total < holder.total - margin) | settles)


def _scout(likelihood: Likelihood, start: Floats, count: int, decades: float, rng: np.random.Generator) -> Floats:
    """The best of ``count`` short fits from around ``start``; of those that tie, the nearest."""
    points = _scattered(likelihood, start, 4 * count, decades, rng)
    used = np.ones((count, likelihood.y.size), dtype=bool)
    # Each restart takes the best of four points, which passes over impossible ones.
    totals = np.column_stack([likelihood.totals(part, used) for part in np.split(points, 4)])
    starts = points.reshape(4, count, -1)[totals.argmin(axis=1), np.arange(count)]
    found = descend(likelihood, starts, used, tolerance=1e-4, max_steps=_SCOUTING_STEPS)
    distance = np.nan_to_num(np.abs(found.values - start) / (np.abs(found.values) + np.abs(start))).sum(axis=1)
    return np.asarray(found.values[np.where(found.total <= found.total.min() + _MARGIN, distance, np.inf).argmin()])


def _scattered(likelihood: Likelihood, start: Floats, count: int, decades: float, rng: np.random.Generator) -> Floats:
    """Points that differ from ``start`` by factors, some slightly and some by ``decades``, all within the bounds."""
    shape = (count, start.size)
    reach = np.tile(np.geomspace(0.1, decades, count // 4), 4)[:, None]
    flipped = rng.random(shape) < np.where(start == 0, 0.5, 0.1 * np.minimum(reach, 2))
    points = np.where(start == 0, 1.0, start) * 10 ** (reach * rng.standard_normal(shape)) * np.where(flipped, -1, 1)
    # Near restarts move every parameter; far ones leave some alone, since a start is seldom wrong in all.
    points = np.where(rng.random(shape) < 0.3 * np.minimum(reach, 1), start, points)
    lower, upper = likelihood.lower, likelihood.upper
    mirrored = np.where(points < lower, 2 * lower - points, np.where(points > upper, 2 * upper - points, points))
    anywhere = lower + (upper - lower) * rng.random(shape)
    redrawn = np.isfinite(anywhere) & ((mirrored != points) | (rng.random(shape) < 0.5))
    return np.where(redrawn, anywhere, mirrored)
