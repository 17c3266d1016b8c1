"""A simulator may let its rows depend on each other. Its own simulations then set the tests off, and show how far."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec._progress import progress
from misspec.selection._outcomes import Outcomes
from misspec.selection.checks._causes import SHARES, shares_of
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults import all_tests

_SCOUTED_SETS, _SCOUTED_VALUES = 60, 2 * 10**6


def own_standard(
    outcomes: Outcomes, draws: Floats, scene: Scene, rng: np.random.Generator
) -> Callable[[str, float], float] | None:
    """A correction of each kind's p by its rank among the model's own, or None if no kind needs one."""
    count = len(draws)

    def smallest(position: int) -> dict[str, float]:
        y = draws[position]
        low, high = (special.ndtri(test.sum(axis=0) / count) for test in (draws < y, draws <= y))
        tests = all_tests(Residuals.of(replace(outcomes, y=y, low=low, high=high), rng), scene)
        found = dict.fromkeys(SHARES, np.inf)
        for test, share in zip(tests, shares_of(tests), strict=True):
            found[test.kind] = min(found[test.kind], test.p / share)
        return found

    own = [smallest(i) for i in range(min(count, int(np.clip(_SCOUTED_VALUES // len(outcomes.y), 6, _SCOUTED_SETS))))]
    present = [kind for kind in SHARES if any(np.isfinite(each[kind]) for each in own)]
    shares = {kind: SHARES[kind] / sum(SHARES[other] for other in present) for kind in present}
    # For independent rows, minus the log of a kind's p has a mean and a standard deviation of at most 1.
    surprise = {
        kind: np.mean([-np.log(np.clip(each[kind] * shares[kind], 1e-300, 1)) for each in own]) for kind in present
    }
    touched = {kind for kind in present if surprise[kind] > 1 + 2.5 / np.sqrt(len(own))}
    if not touched:
        return None
    with progress("Checking the model's own simulations", count - len(own)) as advance:
        for position in range(len(own), count):
            own.append(smallest(position))
            advance()

    def adjust(kind: str, p: float) -> float:
        if kind not in touched:
            return p
        return (1 + sum(each[kind] <= p for each in own)) / (count + 1) / shares[kind]

    return adjust
