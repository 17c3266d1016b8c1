"""From a problem to its best fit: the descent from its start, a search where that leaves doubt, and the diagnosis."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._guesses import Axis, axes_of, guesses, scattered
from misspec.fitting.optimiser._inspection import Inspection
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._plateaus import best_plateaus
from misspec.fitting.optimiser._problem import MARGIN, Mask, Optima, Problem, joined, some_start
from misspec.fitting.optimiser._search import FEW_ROWS, Search, is_sound, may_alias
from misspec.fitting.optimiser._ties import AS_GOOD, distinct_optima, remoteness, tidied

_MAX_STEPS = 1_000
_FIRST_STEPS = 40
_PARTIAL_STEPS = 200
_SCOUTING_STEPS = 60
_HEAT_STEPS = 4
# A search looks at no more rows than this; the best that it finds is then fitted to all.
_SCOUTING_ROWS = 1_000
_WORST_ROWS = 40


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
    spans
        For a parameter that moves the curve in steps, the ends of the stretch on which the curve is this one.
    reason
        What kept the fit from converging, where that is known: a sentence with the remedy.
    """

    values: Floats
    total: float
    converged: bool
    restarted: bool
    covariance: Floats
    others: tuple[tuple[Floats, float], ...] = ()
    spans: Mapping[int, tuple[float, float]] = MappingProxyType({})
    reason: str | None = None


def optimise(problem: Problem, *, restarts: int, rng: np.random.Generator, warm: Floats | None = None) -> Optimum:
    """The fit from the problem's start, or a better one from a search. That waits until a ``warm`` start has failed."""
    start = some_start(problem)
    if warm is not None:
        found = _polished(problem, warm)
        if found.converged[0] and not ((seen := _seen(problem, found)) and (seen.idle & ~seen.jumps).any()):
            return _optimum(problem, found, seen)
    quick = isinstance(problem, Likelihood) and restarts > 0
    best = problem.descend(start[None], tolerance=1e-12, max_steps=_FIRST_STEPS if quick else _MAX_STEPS)
    seen = _seen(problem, best)
    if not start.size or (isinstance(problem, Likelihood) and seen and _is_plain(problem, best, seen)):
        return _optimum(problem, best, seen)
    given = not np.isnan(problem.start).any()
    if not restarts and given:
        return _optimum(problem, best, seen, stalled=_has_stalled(problem, best, seen))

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
    return _optimum(problem, best, _seen(problem, best))._replace(restarted=restarted, others=others)


def partial_fits(batch: Likelihood, starts: Floats, fallback: Floats, tolerance: float) -> Optima:
    """Each fit of a batch from its row of ``starts``; from ``fallback`` where that is better on the same rows."""
    found = batch.descend(starts, tolerance=tolerance, max_steps=min(_FIRST_STEPS, _PARTIAL_STEPS))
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


def _free(problem: Problem, values: Floats) -> Mask:
    return (problem.lower < values) & (values < problem.upper)


def _seen(problem: Problem, found: Optima) -> Inspection | None:
    if isinstance(problem, Likelihood) and found.values.size and np.isfinite(found.total[0]):
        return problem.inspect(found.values[0], _free(problem, found.values[0]))
    return None


def _is_plain(problem: Likelihood, found: Optima, seen: Inspection) -> bool:
    """Whether a search could gain nothing: the curve is linear, or soundly fitted and safe from aliases."""
    if not found.converged[0]:
        return False
    smooth = problem.costly or not may_alias(problem, found.values[0], seen).any()
    if smooth and (problem.n_rows >= FEW_ROWS or problem.costly) and is_sound(problem, seen):
        return True
    linear = np.isinf(seen.reach).all() and problem.law.name == "gaussian" and problem.varying == ("mean",)
    return bool(linear and (model := problem.separable()) and model.linear.all())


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
    distinct = np.sort(np.unique(np.round(found.total, 1), return_index=True)[1][:3])
    points = found.values[np.union1d([0], distinct)]
    if waves and problem.axes:
        points = np.vstack([points, _widened(problem, first.values[0], restarts, rng)])
    found = problem.descend(points, tolerance=1e-4, max_steps=_FIRST_STEPS)
    return _ranked(found, np.arange(len(points), dtype=float))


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
    found = _ranked(search.found, remoteness(search.found.values, search.reference, model.linear))
    if np.isfinite(found.total[0]):
        found.values[0] = tidied(problem, model, search.goal, found.values[0], search.reference)
    return found, bool(search.waves.any())


def _ranked(found: Optima, distance: Floats) -> Optima:
    """The lowest loss first; among those that tie, such as mirror images and aliases, the least ``distance``."""
    ties = found.total <= found.total.min() + MARGIN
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


def _optimum(problem: Problem, found: Optima, seen: Inspection | None, *, stalled: bool = False) -> Optimum:
    values, total, converged = found.values[0], float(found.total[0]), bool(found.converged[0])
    if not (seen and isinstance(problem, Likelihood)):
        possible = np.isfinite(total)
        spread = problem.covariance(values, _free(problem, values)) if possible else np.full((values.size,) * 2, np.nan)
        return Optimum(values, total, converged, False, spread)
    spans = {}
    for index in np.flatnonzero(seen.jumps).tolist():
        low, high, _ = (float(part[0]) for part in best_plateaus(problem, found.values, index))
        beyond = np.where(
            np.arange(values.size) == index, [[low - (high - low) / 100], [high + (high - low) / 100]], values
        )
        # A very steep curve has a level stretch too, but no step at its ends.
        if (
            0 < high - low < np.inf
            and (problem.totals(np.clip(beyond, problem.lower, problem.upper)) > total + 1e-4).any()
        ):
            spans[index] = low, high
    reason = None
    if stalled:
        converged, reason = False, "It stopped where a parameter has no effect. Allow restarts, or start elsewhere."
    elif (seen.lost or seen.idle.any() or not converged) and (axis := _remote_axis(problem)):
        share = axis.span / axis.size
        # Each power of a remote input is weaker than the last by that share, so the next may be there but unseen.
        hidden = seen.weakest < 10 * share and seen.weakest * share < 10 * seen.lost
        if hidden or _at_the_limit(values) or (not converged and seen.weakest < 10 * share):
            converged = False
            reason = (
                f"{axis.name} lies far from zero beside its range, where float64 cannot hold this curve. "
                f"Count it from a nearer origin, as in ({axis.name} - {_origin(axis):.15g})."
            )
    return Optimum(values, total, converged, False, seen.root @ seen.root.T, (), spans, reason)


def _remote_axis(problem: Likelihood) -> Axis | None:
    return min(
        (axis for axis in problem.axes if axis.span < 0.05 * axis.size), key=lambda a: a.span / a.size, default=None
    )


def _at_the_limit(values: Floats) -> bool:
    return bool(((np.abs(values) > 1e290) | ((np.abs(values) < 1e-290) & (values != 0))).any())


def _origin(axis: Axis) -> float:
    return round(float(axis.values[0]), -int(np.floor(np.log10(axis.span))))
