"""Gauss–Newton steps for features that jump, as a burst does when it gains a spike.

Differences would see only the jumps. Here the slopes come from a robust regression over a cloud of circuits, and the
next cloud is strewn along the step, so that it serves both as a line search and for the next regression.
"""

from collections import deque

import numpy as np

from misspec._checks import Floats

_MEMORY = 4  # clouds in the regression
_LEADERS = np.array([0.4, 0.25, 0.15, 0.1, 0.1])  # the weights of the best circuits in the next centre
_SPREADS = (0.008, 0.06)  # as shares of the bounds
_LONGEST_STEP = 0.4
_SCATTER = 0.1  # in the logarithm of a feature; circuits far beyond it from the plane have another kind of rhythm
_RIDGE = 0.003
_DAMPING = 0.05


class Descent:
    """`ask` for points of the unit cube, and `tell` their losses and the logarithms of their features over the aims."""

    def __init__(self, origin: Floats, rng: np.random.Generator) -> None:
        self._centre, self._step, self._spread, self._rng = origin, np.zeros_like(origin), _SPREADS[1], rng
        self._clouds: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)

    def ask(self, size: int) -> Floats:
        lengths = 1.2 * np.linspace(0, 1, size)[:, None] ** 1.5
        # Some stay close to the line, where the best circuits are expected.
        spreads = self._spread * np.resize([1.0, 1.0, 0.3], (size, 1))
        points = self._centre + lengths * self._step + spreads * self._rng.standard_normal((size, len(self._centre)))
        return np.asarray(points.clip(0, 1))

    def tell(self, points: Floats, losses: Floats, errors: Floats) -> None:
        """``errors`` is (points, features), with NaN where a circuit lacks the feature."""
        self._clouds.append((points, losses, errors))
        # Further along the step, a lost rhythm is the step's fault and not the spread's.
        rhythmic = np.isfinite(errors[: len(errors) // 2]).all(axis=1).mean()
        points, losses, errors = map(np.concatenate, zip(*self._clouds, strict=True))
        best = np.argsort(losses, kind="stable")[: len(_LEADERS)]
        self._centre = _LEADERS @ points[best]
        planes = np.array([_plane(points - self._centre, column, _LEADERS @ column[best]) for column in errors.T])
        self._step = _step(self._centre, planes[:, 0], planes[:, 1:])
        if np.isfinite(errors[best[0]]).all():
            wanted = min(np.abs(errors[best[0]]).max() / 4, _SPREADS[1])
            self._spread = float(np.clip(np.clip(self._spread * (0.7 + 0.7 * rhythmic), wanted / 3, wanted), *_SPREADS))

    def forget(self) -> None:
        """Drop what was seen, as when the losses are about to be measured in another way."""
        self._clouds.clear()


def _plane(offsets: Floats, errors: Floats, at_centre: float) -> Floats:
    """One feature's error at the centre, and then its slopes. All are zero while too few circuits have it."""
    seen = np.isfinite(errors)
    if seen.sum() < len(_LEADERS):
        return np.zeros(1 + offsets.shape[1])
    design, errors = np.column_stack([np.ones(seen.sum()), offsets[seen]]), errors[seen]
    ridge = np.diag([0.0] + [_RIDGE] * offsets.shape[1])
    weights = 1 / (1 + ((errors - np.median(errors)) / (4 * _SCATTER)) ** 2)
    for _ in range(5):
        plane = np.linalg.solve(design.T * weights @ design + ridge * weights.mean(), design.T * weights @ errors)
        weights = 1 / (1 + ((errors - design @ plane) / _SCATTER) ** 2)
    if np.isfinite(at_centre):
        plane[0] = at_centre
    return np.asarray(plane)


def _step(centre: Floats, errors: Floats, slopes: Floats) -> Floats:
    """The shortest step that would cancel the errors, without the parameters that it would push out of bounds."""
    moving = np.ones(len(centre), bool)
    for _ in range(2):
        free = slopes * moving
        step = -free.T @ np.linalg.solve(free @ free.T + _DAMPING * np.eye(len(errors)), errors)
        moving &= np.abs(centre + step / 4 - 0.5) <= 0.5
    return np.asarray(step * min(1, _LONGEST_STEP / (np.linalg.norm(step) + 1e-12)))
