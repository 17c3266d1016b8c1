"""One start of a fit: pick a promising circuit, improve it roughly, and polish it at the full tolerance."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from misspec._checks import Floats
from misspec.neuro.pyloric.search._descent import Descent
from misspec.neuro.pyloric.search._space import LEAST_GAP, Space
from misspec.neuro.pyloric.search._target import FULL, LASTING, PROBE, ROUGH, Effort, Score, Target
from misspec.neuro.pyloric.stepping import WIDTH

_DRAWS_PER_PARAMETER = 4
_GENERATIONS = 60
_PATIENCE = 5
_ROUNDS = 5
_NEAR_ZERO = 0.02  # of the upper bound
_WORTH_CHECKING = 2.0  # times the misfit that was asked for
_MARGIN = 0.8  # a polish aims this far inside what was asked
_POLISHES = 2  # generations at the full tolerance
_PROGRESS = 0.8  # a descent ends unless its loss keeps falling to this share, every _PATIENCE generations

_Scored: TypeAlias = list[tuple[Score, Floats]]


class DescentEnd(NamedTuple):
    """Where a start ended, judged at the full tolerance.

    For a solution, ``effects`` holds the largest relative change of a feature when each parameter alone is halved or
    doubled. It is infinite where the rhythm is lost.
    """

    start: int
    values: Floats
    features: Floats
    misfit: float
    effects: Floats
    simulations: int
    seconds: float


@dataclass(frozen=True)
class CircuitSearch:
    space: Space
    target: Target
    within: float
    entropy: int

    def __call__(self, start: int) -> DescentEnd:
        """Start 0 sets out from the given circuit, and each other from the best of its own random ones."""
        began, rng = time.thread_time(), np.random.default_rng([self.entropy, start])
        judge = _Judge(self.space, self.target)
        descent, leaders = self._explore(judge, rng, from_given=start == 0)
        finalists = np.array([values for _, values in leaders])
        if leaders[0][0].misfit > _WORTH_CHECKING * self.within:
            finalists = finalists[:1]
        tried = list(zip(judge(finalists, FULL), finalists, strict=True))
        descent.forget()
        for _ in range(_POLISHES):
            if not self.within * _MARGIN < min(score.misfit for score, _ in tried) < _WORTH_CHECKING * self.within:
                break
            tried += self._generation(descent, judge, FULL)
        best, values = min(tried, key=lambda pair: (pair[0].misfit, pair[0].loss))
        if best.misfit <= self.within:
            # The best of many short runs may be a transient, or a lucky stretch of an irregular rhythm.
            (best,) = judge(values[None], LASTING)
        effects = self._effects(values, judge) if best.misfit <= self.within else values * math.nan
        return DescentEnd(start, values, best.features, best.misfit, effects, judge.count, time.thread_time() - began)

    def _explore(self, judge: "_Judge", rng: np.random.Generator, *, from_given: bool) -> tuple[Descent, _Scored]:
        """Descend at the rough tolerance. Where that stalls, draw anew only the cell that is furthest off."""
        values = np.array([parameter.start for parameter in self.space.parameters])
        anew, best = np.full(len(values), not from_given), None
        for _ in range(_ROUNDS):
            origin = self.space.points_at(values)
            if anew.any():
                draws = np.where(
                    anew, rng.random((max(_DRAWS_PER_PARAMETER * anew.sum(), 2 * WIDTH), len(anew))), origin
                )
                origin = draws[np.argmin([score.loss for score in judge(self.space.values_at(draws), ROUGH)])]
            descent = Descent(origin, rng)
            leaders = self._descend(descent, judge)
            if best is None or leaders[0][0].loss < best[1][0][0].loss:
                best = descent, leaders
            score, values = best[1][0]
            anew = self.space.owners == self.target.furthest_cell(score, self.space.circuit)
            if score.misfit <= self.within or anew.all() or not anew.any():
                break
        assert best is not None
        return best

    def _descend(self, descent: Descent, judge: "_Judge") -> _Scored:
        """The best circuits, once several are well within the aim or progress has ceased."""
        history, leaders = [], _Scored()
        for _ in range(_GENERATIONS):
            generation = self._generation(descent, judge, ROUGH)
            leaders = sorted(leaders + generation, key=lambda pair: pair[0].loss)[:WIDTH]
            history.append(np.mean([score.loss for score, _ in leaders]))
            if sum(score.misfit <= self.within / 2 for score, _ in leaders) >= WIDTH // 4:
                break
            if len(history) > _PATIENCE and history[-1] > _PROGRESS * history[-1 - _PATIENCE]:
                break
        return leaders

    def _generation(self, descent: Descent, judge: "_Judge", effort: Effort) -> _Scored:
        points = descent.ask(WIDTH * (2 if effort is FULL or len(self.space.parameters) < 12 else 4))
        values = self.space.values_at(points)
        scores = judge(values, effort)
        losses, _, features = map(np.array, zip(*scores, strict=True))
        descent.tell(points, losses, np.log((features / self.target.values).clip(0.01)))
        return list(zip(scores, values, strict=True))

    def _effects(self, values: Floats, judge: "_Judge") -> Floats:
        # Doubling moves nothing that is near zero.
        upper = self.space.bounds[1]
        raised = np.where(~self.space.logarithmic & (values < _NEAR_ZERO * upper), LEAST_GAP * upper, 2 * values)
        alone = np.eye(len(values), dtype=bool)
        changed = np.vstack([values, np.where(alone, values / 2, values), np.where(alone, raised, values)])
        own, *others = (score.features for score in judge(changed, PROBE))
        changes = np.abs(np.array(others) - own) / self.target.values
        return np.asarray(np.where(np.isnan(changes), math.inf, changes).reshape(2, len(values), -1).max(axis=(0, 2)))


class _Judge:
    """Scores sets of values, and counts them."""

    def __init__(self, space: Space, target: Target) -> None:
        self._space, self._target, self.count = space, target, 0

    def __call__(self, values: Floats, effort: Effort) -> list[Score]:
        self.count += len(values)
        return self._target.scores([self._space.circuit_with(row) for row in values], effort)
