"""The ends of profile-likelihood intervals, all at once.

An end is the furthest that a quantity can go while the deviance keeps under a limit. As with Venzon and Moolgavkar
(1988), each step goes straight for that point on a quadratic model of the deviance, which BFGS keeps up to date.
Steps are taken along ``axes``, in which the fit is at 0 and the deviance near it is the squared distance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.fitting._differences import Differences
from misspec.fitting.optimiser import Mask

_FRACTIONS = np.array([1.0, 3.0, 0.5, 0.2, 0.05, 0.01, 1e-3])
_MAX_STEPS = 60
# A quantity that can move this many standard errors has no limit.
_ENDLESS = 1e4
# Nor has one that is this many times as far out as Wald's end, and still moving when the steps run out.
_RUNNING_AWAY = 100


@dataclass(frozen=True, eq=False)
class Profile:
    """Of points (m, k), ``deviance`` is twice their loss beyond that of ``values``, and ``quantities`` is (m, q)."""

    deviance: Callable[[Floats], Floats]
    quantities: Callable[[Floats], Floats]
    values: Floats
    axes: Floats
    lower: Floats
    upper: Floats
    costly: bool = False

    def intervals(self, limits: Floats, *, maybe_straight: bool, confined: bool = False) -> Floats:
        """The low and high end (q, 2) of the quantities, each within its own limit of the deviance.

        ``confined`` says that the axes lack a direction in which the fit can move, so that no end counts as reached.
        """
        which, sign, limit = (
            np.repeat(np.arange(limits.size), 2),
            np.tile([-1.0, 1.0], limits.size),
            np.repeat(limits, 2),
        )
        differences = Differences(self.quantities, self.lower, self.upper)
        centre = self.quantities(self.values[None])[0, which]
        normal = sign[:, None] * differences.at(self.values).T[which] @ self.axes
        error = np.hypot.reduce(normal, axis=1)
        straight = self.values + (np.sqrt(limit) / error)[:, None] * normal @ self.axes.T
        points = np.clip(straight, self.lower, self.upper)
        ratio = np.sqrt(limit / self.deviance(points))
        reach = sign * (self.quantities(points)[np.arange(which.size), which] - centre)
        # In a linear model or a large table the deviance is quadratic, and Wald's interval is the profile's.
        plain = maybe_straight & (np.abs(ratio - 1) < 2e-3) & (np.abs(reach / error / np.sqrt(limit) - 1) < 1e-2)
        reach *= ratio
        if (hard := np.flatnonzero(~plain)).size:
            found, settled = self._climb(which[hard], sign[hard], limit[hard], centre[hard], error[hard])
            # An end that cannot be reached, as along a valley that bends sharply, is at least Wald's.
            wald = (error * np.sqrt(limit))[hard]
            unreached = np.where(found > _RUNNING_AWAY * wald, np.inf, np.maximum(found, wald))
            reach[hard] = np.where(settled & (not confined), found, unreached)
        return np.asarray(centre + sign * reach).reshape(-1, 2)

    def _climb(
        self, which: NDArray[np.intp], sign: Floats, limit: Floats, centre: Floats, error: Floats
    ) -> tuple[Floats, Mask]:
        """How far each end lies from the ``centre``, and whether it was reached."""
        count, (k, r) = which.size, self.axes.shape
        # Where one quantity is undefined, the others still have slopes.
        quantities = Differences(lambda points: np.nan_to_num(self.quantities(points)), self.lower, self.upper)
        deviances = Differences(lambda points: self.deviance(points)[:, None], self.lower, self.upper)
        scales = np.hypot.reduce(self.axes, axis=1)
        rows = np.nan_to_num(self.axes / scales[:, None])
        inverse = np.linalg.pinv(rows)
        # Each parameter's error if the others were known.
        spacing = np.nan_to_num(2e-3 * scales / np.linalg.norm(inverse, axis=0), posinf=0)
        own_spacing = quantities.spacing(self.values)
        points, curvature = np.tile(self.values, (count, 1)), np.tile(np.eye(r), (count, 1, 1))
        gradient, (deviance, reach, furthest) = np.zeros((count, r)), np.zeros((3, count))
        settled = np.zeros(count, dtype=bool)
        active: NDArray[np.intp] = np.arange(count)
        for _ in range(_MAX_STEPS // 4 if self.costly else _MAX_STEPS):
            here, each, room = points[active], np.arange(active.size), limit[active] - deviance[active]
            normal = sign[active, None] * quantities.slopes(here, own_spacing)[each, :, which[active]] @ self.axes
            held = np.zeros((active.size, k), dtype=bool)
            for _ in range(3):
                stiff = curvature[active] + 1e10 * (rows.T * held[:, None]) @ rows
                step, gain, price = _step(stiff, gradient[active], normal, room)
                move = np.where(held, 0.0, step @ self.axes.T)
                outward = np.where(move > 0, here >= self.upper, here <= self.lower) & (move != 0)
                if not outward.any():
                    break
                held |= outward
            scale = np.maximum(error[active], reach[active] / 10)
            done = (np.abs(gain) < 1e-3 * scale) & (room > -1e-3 * limit[active])
            settled[active[done]] = True
            furthest[active[done]] = (reach[active] + np.where(room < 0.1, gain, 0.0))[done]
            if done.all():
                break
            active = active[~done]
            here, move, gain, price, room = (part[~done] for part in (here, move, gain, price, room))
            each = np.arange(active.size)

            trials = np.clip(here[:, None] + _FRACTIONS[:, None] * move[:, None], self.lower, self.upper)
            tried = self.deviance(trials.reshape(-1, k)).reshape(active.size, -1)
            reached = self.quantities(trials.reshape(-1, k)).reshape(active.size, _FRACTIONS.size, -1)
            reached = sign[active, None] * (reached[each, :, which[active]] - centre[active, None])
            # A quantity that explodes must not buy its way out of the limit.
            gained = np.minimum(reached - reach[active, None], 2 * _FRACTIONS * np.abs(gain[:, None]))
            merit = gained - 2 * price[:, None] * (
                np.maximum(tried - limit[active, None], 0) + np.minimum(room, 0)[:, None]
            )
            best = np.nan_to_num(merit, nan=-np.inf).argmax(axis=1)
            going = np.isfinite(merit[each, best])
            active, here, chosen = active[going], here[going], (each[going], best[going])
            points[active], deviance[active], reach[active] = trials[chosen], tried[chosen], reached[chosen]
            furthest = np.where(deviance < 1.01 * limit, np.maximum(furthest, reach), furthest)
            endless = furthest[active] > _ENDLESS * error[active] * np.sqrt(limit[active])
            furthest[active[endless]], settled[active[endless]] = np.inf, True
            active, here = active[~endless], here[~endless]
            if not active.size:
                break
            # A parameter that runs off, as a shape does towards its limiting law, has ever less effect.
            wider = np.fmax(np.abs(points[active] - self.values) / scales, 1)
            slopes = 0.5 * deviances.slopes(points[active], spacing * wider)[..., 0] @ self.axes
            moved = np.nan_to_num((points[active] - here) / scales) @ inverse.T
            curvature[active] = _updated(curvature[active], moved, slopes - gradient[active])
            gradient[active] = slopes
        return furthest, settled


def _step(curvature: Floats, gradient: Floats, normal: Floats, room: Floats) -> tuple[Floats, Floats, Floats]:
    """The step that goes furthest along ``normal`` while the deviance rises by ``room``.

    Also what it gains, and what one more unit of room would gain.
    """
    size = np.maximum(np.abs(normal).max(axis=1), np.finfo(float).tiny)
    normal = normal / size[:, None]
    newton, onward = np.moveaxis(np.linalg.pinv(curvature, 1e-16) @ np.stack([-gradient, normal], axis=-1), -1, 0)
    length = np.sqrt(np.maximum(np.vecdot(normal, onward), np.finfo(float).tiny))
    distance = np.sqrt(np.maximum(room - np.vecdot(gradient, newton), 0))
    step = newton + (distance / length)[:, None] * onward
    return step, size * np.vecdot(step, normal), size * length / (2 * np.maximum(distance, 1e-2))


def _updated(curvature: Floats, step: Floats, change: Floats) -> Floats:
    """BFGS, with Powell's damping: where the deviance levels off, the curvature shrinks but stays above 0."""
    expected = (curvature @ step[..., None])[..., 0]
    old, new = np.vecdot(step, expected)[:, None], np.vecdot(step, change)[:, None]
    share = np.where(new < 0.2 * old, 0.8 * old / (old - new), 1.0)
    change = share * change + (1 - share) * expected
    added = change[:, None] * change[..., None] / np.vecdot(step, change)[:, None, None]
    updated = curvature + added - expected[:, None] * expected[..., None] / old[..., None]
    return np.where(np.isfinite(updated).all(axis=(1, 2), keepdims=True), updated, curvature)
