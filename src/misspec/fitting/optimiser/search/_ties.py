"""Optima that fit equally well: which of the same curve's spellings to report, and which other curves to mention."""

from itertools import product

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._problem import MARGIN, Mask, Optima, Problem
from misspec.fitting.optimiser.local import Separable
from misspec.fitting.optimiser.search._traverse import Goal

# In nats: a likelihood ratio of 20.
AS_GOOD = 3.0
_MOST_OTHERS = 3
# The squared distance, in widths of the noise and over all rows, within which two curves are one.
_SAME_CURVE = 4.0


def remoteness(points: Floats, reference: Floats, linear: Mask | bool = False, waves: Mask | bool = False) -> Floats:
    """How unlike ``reference`` each point is. The octave of ``waves`` counts most, then an amplitude's sign."""
    flipped = np.where(reference == 0, linear & (points < 0), points * reference < 0)
    moved = np.log1p(np.abs(points - reference) / np.where(reference == 0, 1.0, np.abs(reference)))
    moved = np.where(waves, 300 * np.abs(np.log(np.abs(points / reference))), moved)
    return np.asarray(np.where(linear, flipped, 0.3 * flipped + 0.1 * moved).sum(axis=-1))


def aliases(problem: Likelihood, found: Optima) -> Mask:
    """The fits with the best one's curve. Times that were rounded let an alias win by a hair."""
    level = found.converged & (found.total < found.total.min() + AS_GOOD)
    if level.any():
        level[level] = _separation(problem, found.values[level], found.values[found.total.argmin()]) < _SAME_CURVE
    return np.asarray(level)


def _separation(problem: Likelihood, points: Floats, values: Floats) -> Floats:
    at = problem.evaluate(values[None, None])[1]
    return np.asarray((((problem.curve(points) - at["mean"]) / problem.law.width(at))[0] ** 2).sum(axis=-1))


def tidied(problem: Likelihood, model: Separable, goal: Goal, values: Floats, reference: Floats, waves: Mask) -> Floats:
    """The same curve with the signs of ``reference``, and its phases in the turn nearest to it."""
    total, nonlinear = problem.totals(values[None])[0], np.flatnonzero(~model.linear).tolist()
    seen = problem.inspect(values, np.ones(values.size, dtype=bool))
    for _ in range(2 + len(nonlinear)):
        wrong = [index for index in nonlinear if values[index] * (reference[index] or 1.0) < 0]
        points = np.tile(values, (1 + len(wrong) * len(nonlinear), 1))
        for point, pair in zip(points[1:], product(wrong, nonlinear), strict=True):
            point[list(pair)] *= -1
        turns = [
            _turns(model, goal, values, index, reference[index], seen.reach[index])
            for index in nonlinear
            if not waves[index]
        ]
        points = np.clip(np.vstack([points, *turns]), problem.lower, problem.upper)
        points = model.solve(points, goal.aim, goal.weight)[0]
        now = remoteness(values, reference, model.linear, waves) - 1e-3
        points = points[
            (remoteness(points, reference, model.linear, waves) < now) & _same_curve(problem, points, values)
        ]
        if not len(points):
            break
        found = problem.descend(points, tolerance=1e-6, max_steps=10)
        distance = np.where(
            found.total < total + MARGIN, remoteness(found.values, reference, model.linear, waves), np.inf
        )
        if not distance.min() < now:
            break
        values = found.values[distance.argmin()]
    return values


def _turns(model: Separable, goal: Goal, values: Floats, index: int, reference: float, reach: float) -> Floats:
    """Local optima of one parameter within two turns of ``reference``, were it a phase: its reach is then a radian."""
    if not np.isfinite(reach) or reach == 0:
        return np.empty((0, values.size))
    points = np.tile(values, (49, 1))
    points[:, index] = np.clip(reference + reach * np.linspace(-7, 7, 49), model.lower[index], model.upper[index])
    squares = model.solve(points, goal.aim, goal.weight)[1]
    return points[1:-1][(squares[1:-1] < squares[:-2]) & (squares[1:-1] <= squares[2:])]


def _same_curve(problem: Likelihood, points: Floats, values: Floats) -> Mask:
    own = problem.curve(values[None])[0]
    return np.asarray(((problem.curve(points) - own) ** 2).mean(axis=1) < 0.1 * own.var())


def distinct_optima(problem: Problem, best: Floats, total: float, found: Optima) -> tuple[tuple[Floats, float], ...]:
    """Those of ``found`` that fit about as well as ``best``, with another curve and a ridge between the two."""
    near = np.flatnonzero(found.converged & (found.total < total + AS_GOOD) & (found.total > total + MARGIN / 10))
    kept = [(best, total)]
    for index in near[np.argsort(found.total[near])]:
        values, own = found.values[index], float(found.total[index])
        if len(kept) <= _MOST_OTHERS and all(_apart(problem, values, own, *other) for other in kept):
            kept.append((values, own))
    return tuple(kept[1:])


def _apart(problem: Problem, values: Floats, total: float, other: Floats, other_total: float) -> bool:
    if abs(total - other_total) < MARGIN / 10:
        return False
    if isinstance(problem, Likelihood) and _separation(problem, values[None], other)[0] < _SAME_CURVE:
        return False
    between = values + np.linspace(0, 1, 9)[1:-1, None] * (other - values)
    return bool(problem.totals(between).max() > total + 2)
