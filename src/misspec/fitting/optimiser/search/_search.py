"""The search for a curve's best optimum, when the fit from its start leaves doubt.

The linear parameters are solved exactly. Each of the others is scanned over its whole range, and where that is not
enough, those of each term are drawn anew together. Least squares only proposes: every candidate is then fitted under
the model's own law.
"""

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.fitting.optimiser._guesses import guesses, landmarks, scattered
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._problem import MARGIN, Mask, Optima, joined, some_start
from misspec.fitting.optimiser.local import Inspection, Linearisation, Separable, first_spacing
from misspec.fitting.optimiser.search._scan import scan
from misspec.fitting.optimiser.search._soundness import FEW_ROWS, is_sound, may_alias
from misspec.fitting.optimiser.search._traverse import Goal

_SCOUTING_STEPS = 15
_ROUNDS = 3
_GUESSES_A_RESTART = 24
_ELEMENTS = 4_000_000


class Search:
    """``found`` holds every fit that was tried. ``reference`` is where a fit should lie, among those that tie."""

    def __init__(self, problem: Likelihood, model: Separable, first: Floats) -> None:
        self.problem, self.model, self.start = problem, model, some_start(problem)
        self.reference, self.waves = self.start.copy(), np.zeros(first.size, dtype=bool)
        self.scanned = self.waves.copy()
        self.found = problem.descend(first[None], tolerance=1e-4, max_steps=3)
        self.seen: Inspection | None
        self._take_aim()
        self.terms = self._terms()
        self.movers = np.flatnonzero(self.terms.any(axis=0))

    @property
    def best(self) -> Floats:
        return np.asarray(self.found.values[self.found.total.argmin()])

    @property
    def total(self) -> float:
        return float(self.found.total.min())

    def run(self, restarts: int, rng: np.random.Generator) -> None:
        self._offer(np.vstack([self.start, self.best]), 2, only_better=True)
        # From a term that has lost its shape, no single parameter leads anywhere.
        if restarts and not (self.seen and np.isfinite(self.seen.root[~self.seen.jumps]).all()):
            self._redraw(restarts, rng)
        self.sweep(self.movers)
        for _ in range(_ROUNDS if restarts else 0):
            if self.seen and is_sound(self.problem, self.seen):
                break
            if self._redraw(restarts, rng):
                self.sweep(self.movers)
            else:
                break

    def sweep(self, first: NDArray[np.intp]) -> None:
        """Scan these parameters, and then all nonlinear ones until none has anything to gain from the others' moves."""
        waiting = [index for index in first if index in self.movers]
        for _ in range(4 * len(self.movers)):
            if self.seen and self.problem.n_rows >= FEW_ROWS and is_sound(self.problem, self.seen):
                # A frequency that was hit upon by chance may be an alias of a slower one.
                unscanned = ~self.scanned & (self.seen.reach < 0.01 * np.abs(self.best))
                doubtful = may_alias(self.problem, self.best, self.seen) | unscanned
                waiting = [index for index in waiting if doubtful[index]]
            if not waiting:
                break
            index = waiting.pop(0)
            self.scanned[index] = True
            found = scan(self.model, self.goal, self.best, self.nudges, index, self.start[index], self.problem.axes)
            if found.onset is not None:
                self.reference[index], self.waves[index] = found.onset, True
            points = np.tile(self.best, (found.best.size, 1))
            points[:, index] = found.best
            if self._offer(points, len(points)):
                waiting += [other for other in self.movers if other != index and other not in waiting]

    def _redraw(self, restarts: int, rng: np.random.Generator) -> bool:
        problem, before = self.problem, self.total
        bounds = problem.lower, problem.upper
        self._offer(scattered(self.start, bounds, 4 * restarts, 3.0, rng), -(-restarts // 2))
        groups = np.unique(np.vstack([self.terms, self.terms.any(axis=0)]), axis=0)
        groups = groups[groups.any(axis=1)]
        affordable = _ELEMENTS // (problem.n_rows * (1 + int(self.model.linear.sum())) * max(len(groups), 1))
        count = restarts * min(_GUESSES_A_RESTART, max(1, affordable // 16))
        for group in rng.permutation(groups)[:12]:
            misses = np.nan_to_num(self.goal.aim - problem.curve(self.best[None])[0], posinf=0, neginf=0)
            centre = self.best if rng.random() < 0.3 and np.isfinite(self.total) else self.start
            drawn = guesses(centre, bounds, problem.axes, misses * self.goal.weight, self.goal.aim, count, rng)
            self._offer(np.where(group, drawn, self.best), -(-restarts // 2))
        return self.total < before - 10 * MARGIN

    def _offer(self, points: Floats, count: int, *, only_better: bool = False) -> bool:
        """Fit the ``count`` most promising of ``points``. Whether that gained something worth a new look."""
        if not len(points):
            return False
        before, (aim, weight) = self.total, (self.goal.aim, self.goal.weight)
        solved, squares = self.model.solve(points, aim, weight)
        # Equal sums are one curve reached twice.
        order = np.unique(squares.astype(np.float32), return_index=True)[1][: 4 * count]
        points, solved = points[order], solved[order]
        totals = self.problem.totals(solved)
        for share in (0.5, 0.0, None):
            # Least squares may lead where the law cannot go, as to a negative rate. A flatter curve is safer.
            if (lost := np.flatnonzero(~np.isfinite(totals))).size:
                flatter = None if share is None else aim.mean() + share * (aim - aim.mean())
                solved[lost] = points[lost] if flatter is None else self.model.solve(points[lost], flatter, weight)[0]
                totals[lost] = self.problem.totals(solved[lost])
        order = np.argsort(totals, kind="stable")[:count]
        order = order[totals[order] < (before - MARGIN if only_better else np.inf)]
        if order.size:
            self.found = joined([self.found, self._fit(solved[order])])
        if self.total < before - MARGIN:
            self._take_aim()
        return self.total < before - 10 * MARGIN

    def _fit(self, starts: Floats) -> Optima:
        return self.problem.descend(starts, tolerance=1e-4, max_steps=_SCOUTING_STEPS)

    def _take_aim(self) -> None:
        """Weigh the rows as the best fit so far does, and find small steps in its parameters."""
        problem, point = self.problem, self.best[None]
        at = problem.evaluate(point[:, None])[1]
        weight, self.nudges, self.seen = np.ones(problem.n_rows), first_spacing(point)[0], None
        if np.isfinite(self.total):
            self.seen = problem.inspect(self.best, (problem.lower < self.best) & (self.best < problem.upper))
            self.nudges = np.where(self.seen.idle, 0.0, 10 * self.seen.spacing)
            own = Linearisation(problem, at).working()[1][0]
            if (typical := np.median(own)) > 0:
                weight = np.clip(np.nan_to_num(own / typical, nan=1.0), 1e-3, 1e3)
        self.goal = Goal(np.broadcast_to(problem.law.as_curve(problem.y, at), problem.y.shape), weight)

    def _terms(self) -> Mask:
        """For the offset and each linear parameter's column, the nonlinear parameters that shape it: (1 + L, k)."""
        problem, linear, k = self.problem, self.model.linear, self.start.size
        marks = landmarks(problem.axes, problem.lower, problem.upper)
        terms = np.zeros((1 + int(linear.sum()), k), dtype=bool)
        for setting in np.vstack([self.start, marks[0], marks[3::3], marks[4::3]]):
            moved = [np.where(np.eye(k, dtype=bool)[~linear], mark, setting) for mark in (marks[1], *marks[2::3])]
            offset, columns = self.model.terms(np.vstack([setting, *moved]))
            parts = np.concatenate([offset[:, None], columns], axis=1)
            changed = np.abs(parts[1:] - parts[0]) > 1e-10 * (np.abs(offset[1:]) + np.abs(offset[0]))[:, None]
            changed |= np.isfinite(parts[1:]) != np.isfinite(parts[0])
            terms[:, ~linear] |= changed.any(axis=-1).reshape(len(moved), -1, len(terms)).any(axis=0).T
        return terms
