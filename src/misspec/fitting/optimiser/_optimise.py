"""From a problem to its best fit: the descent from its start, and a search where that leaves doubt."""

from typing import cast

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._diagnosis import BestFit, diagnosed, inspected
from misspec.fitting.optimiser._guesses import axes_of, guesses, scattered
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._problem import MARGIN, Mask, Optima, Problem, joined, some_start
from misspec.fitting.optimiser.local import Inspection
from misspec.fitting.optimiser.search import (
    AS_GOOD,
    Search,
    aliases,
    distinct_optima,
    is_linear_under_a_link,
    is_plain,
    is_sound,
    remoteness,
    tidied,
)

_MAX_STEPS = 1_000
_FIRST_STEPS = 40
_PARTIAL_STEPS = 200
_SCOUTING_STEPS = 60
_HEAT_STEPS = 4
# A search looks at no more rows than this; the best that it finds is then fitted to all.
_SCOUTING_ROWS = 1_000
_WORST_ROWS = 40


def optimise(problem: Problem, *, restarts: int, rng: np.random.Generator, warm: Floats | None = None) -> BestFit:
    """The fit from the problem's start, or a better one from a search. That waits until a ``warm`` start has failed."""
    start = some_start(problem)
    if warm is not None:
        found = _polished(problem, warm)
        if found.converged[0] and not ((seen := inspected(problem, found)) and (seen.idle & ~seen.jumps).any()):
            return diagnosed(problem, found, seen)
    quick = isinstance(problem, Likelihood) and restarts > 0
    first = problem.settle if isinstance(problem, Likelihood) else problem.descend
    best = first(start[None], tolerance=1e-12, max_steps=_FIRST_STEPS if quick else _MAX_STEPS)
    seen = inspected(problem, best)
    if not start.size or (
        quick and seen and best.converged[0] and is_plain(cast(Likelihood, problem), best.values[0], seen)
    ):
        return diagnosed(problem, best, seen)
    if quick and seen and is_linear_under_a_link(cast(Likelihood, problem), best.values[0], seen):
        best = problem.descend(best.values, tolerance=1e-9, max_steps=_PARTIAL_STEPS)
        if best.converged[0]:
            return diagnosed(problem, best, inspected(problem, best))
        seen = inspected(problem, best)
    given = not np.isnan(problem.start).any()
    if not restarts and given:
        return diagnosed(problem, best, seen, stalled=_has_stalled(problem, best, seen))

    if isinstance(problem, Likelihood) and problem.separable():
        tried = _searched(problem, best, seen, restarts, rng)
    else:
        tried = _restarted(problem, best, restarts or 4, rng)
    rival = _polished(problem, tried.values[0])
    # The fit from the start may only have been slow.
    if not best.converged[0] and quick and not (rival.converged[0] and problem.costly):
        best = problem.descend(
            best.values, tolerance=1e-12, max_steps=_PARTIAL_STEPS if rival.converged[0] else _MAX_STEPS
        )
    restarted = given and bool(rival.total[0] < best.total[0] - MARGIN)
    nearer = not given or np.diff(remoteness(np.vstack([best.values, rival.values]), start))[0] < -1e-3
    if _beats(rival, best)[0] or (nearer and not _beats(best, rival)[0]):
        best, tried = rival, joined([tried, best])
    others = distinct_optima(problem, best.values[0], best.total[0], tried)
    return diagnosed(problem, best, inspected(problem, best))._replace(restarted=restarted, others=others)


def partial_fits(batch: Likelihood, starts: Floats, fallback: Floats, tolerance: float) -> Optima:
    """Each fit of a batch from its row of ``starts``; from ``fallback`` where that is better on the same rows."""
    found = batch.settle(starts, tolerance=tolerance, max_steps=min(_FIRST_STEPS, _PARTIAL_STEPS))
    fallbacks = np.broadcast_to(fallback, starts.shape)
    again = np.flatnonzero(~found.converged | (batch.totals(fallbacks) < found.total - MARGIN))
    if again.size:
        rival = batch.select(again).descend(fallbacks[again], tolerance=tolerance, max_steps=_PARTIAL_STEPS)
        wins = _beats(rival, Optima._make(part[again] for part in found))
        for old, new in zip(found, rival, strict=True):
            old[again[wins]] = new[wins]
    return found


def _polished(problem: Problem, values: Floats) -> Optima:
    return problem.descend(values[None], tolerance=1e-12, max_steps=_MAX_STEPS)


def _beats(rival: Optima, holder: Optima) -> Mask:
    margin = MARGIN + 10 * np.minimum(rival.blur, holder.blur)
    settles = rival.converged & ~holder.converged & (rival.total <= holder.total + margin)
    return np.asarray((rival.total < holder.total - margin) | settles)


def _has_stalled(problem: Problem, found: Optima, seen: Inspection | None) -> bool:
    """Whether a parameter has no slope only because the fit stands on a plain, with better values beyond it."""
    if not (isinstance(problem, Likelihood) and seen and (seen.idle & ~seen.jumps).any()):
        return False
    sample = problem.sample(_SCOUTING_ROWS, np.random.default_rng(0))
    if (model := sample.separable()) is None:
        return False
    search = Search(sample, model, found.values[0])
    search.sweep(np.flatnonzero(seen.idle))
    return bool(problem.totals(search.best[None])[0] < found.total[0] - AS_GOOD)


def _searched(
    problem: Likelihood, first: Optima, seen: Inspection | None, restarts: int, rng: np.random.Generator
) -> Optima:
    """The optima of a `Search`, the one to report first."""
    sample, n = problem, problem.n_rows
    if n > _SCOUTING_ROWS + _WORST_ROWS:
        # A random sample could miss a narrow peak.
        worst = np.argpartition(-np.abs(seen.residuals), _WORST_ROWS)[:_WORST_ROWS] if seen else np.empty(0)
        sample = problem.on_rows(np.r_[rng.choice(n, _SCOUTING_ROWS, replace=False), worst].astype(np.intp))
    found, waves = _search(sample, first.values[0], restarts, rng)
    if sample is problem:
        return found
    distinct = np.union1d([0], np.unique(np.round(found.total, 1), return_index=True)[1][:3])
    hopeful = distinct[found.total[distinct] < found.total[0] + 3 * AS_GOOD]
    found = problem.descend(found.values[hopeful if hopeful.size else [0]], tolerance=1e-4, max_steps=_FIRST_STEPS)
    found = _ranked(found, np.arange(found.total.size, dtype=float))
    if waves and not ((seen := inspected(problem, found)) and is_sound(problem, seen)):
        wider = _widened(problem, first.values[0], restarts, rng)
        found = joined([found, problem.descend(wider, tolerance=1e-4, max_steps=_FIRST_STEPS)])
    return _ranked(found, np.arange(found.total.size, dtype=float))


def _widened(problem: Likelihood, first: Floats, restarts: int, rng: np.random.Generator) -> Floats:
    """A fit to a stretch of neighbouring rows, carried to ever longer ones. It finds cycles that a sample skips."""
    order, size = np.argsort(problem.axes[0].rows, kind="stable"), _SCOUTING_ROWS
    values = _search(problem.on_rows(order[:size]), first, restarts, rng)[0].values[:1]
    while (size := 4 * size) < order.size:
        values = problem.on_rows(order[:size]).descend(values, tolerance=1e-4, max_steps=_FIRST_STEPS).values
    return values


def _search(problem: Likelihood, first: Floats, restarts: int, rng: np.random.Generator) -> tuple[Optima, bool]:
    if (model := problem.separable()) is None:
        return _polished(problem, first), False
    search = Search(problem, model, first)
    search.run(restarts, rng)
    distance = remoteness(search.found.values, search.reference, model.linear, search.waves)
    found = _ranked(search.found, distance, aliases(problem, search.found) if search.waves.any() else False)
    if np.isfinite(found.total[0]):
        found.values[0] = tidied(problem, model, search.goal, found.values[0], search.reference, search.waves)
    return found, bool(search.waves.any())


def _ranked(found: Optima, distance: Floats, level: Mask | bool = False) -> Optima:
    """The lowest loss first; among those that tie, such as mirror images and aliases, the least ``distance``."""
    ties = (found.total <= found.total.min() + MARGIN) | level
    order = np.lexsort((np.where(ties, distance, found.total), ~(ties & found.converged), ~ties))
    return Optima._make(part[order] for part in found)


def _restarted(problem: Problem, first: Optima, restarts: int, rng: np.random.Generator) -> Optima:
    """Short fits from around the start, for a problem whose curve is unknown or too slow to scan."""
    start, bounds, missing = some_start(problem), (problem.lower, problem.upper), np.isnan(problem.start)
    sample, axes = problem.sample(_SCOUTING_ROWS, rng), axes_of(problem.columns)
    sizes = problem.y if isinstance(problem, Likelihood) else np.ones(problem.n_rows)
    found = sample.descend(first.values, tolerance=1e-4, max_steps=1)
    # A fit that is still bad after the first restarts gets four times as many, over a wider range.
    for count, decades in ((restarts, 2.0), (restarts if problem.costly else 4 * restarts, 8.0)):
        points = scattered(start, bounds, (16 if missing.any() else 4) * count, decades, rng)
        if missing.any():
            points = np.where(missing, guesses(start, bounds, axes, sizes, sizes, len(points), rng), points)
        # Each restart takes the best of several points, which passes over impossible ones.
        chosen = sample.totals(points).reshape(-1, count).argmin(axis=0)
        starts = points.reshape(-1, count, start.size)[chosen, np.arange(count)]
        if problem.costly:
            # A few steps show which starts are worth the rest.
            heats = sample.descend(starts, tolerance=1e-4, max_steps=_HEAT_STEPS)
            starts = heats.values[np.argsort(heats.total)[: -(-count // 4)]]
        steps = _SCOUTING_STEPS // 3 if problem.costly else _SCOUTING_STEPS
        found = joined([found, sample.descend(starts, tolerance=1e-4, max_steps=steps)])
        found = _ranked(found, remoteness(found.values, start))
        if found.converged[0] and np.isfinite(sample.covariance(found.values[0], np.ones(start.size, bool))).all():
            break
    return (
        found if sample is problem else Optima._make(part[:1] for part in found)._replace(converged=np.zeros(1, bool))
    )
