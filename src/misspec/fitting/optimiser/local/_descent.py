"""Maximum likelihood for many fits at once, by Fisher scoring with Levenberg-Marquardt damping.

The folds and restarts of one curve share each call of its formula, so ten small fits cost little more than one.
Axes: fits first, then parameters or trial steps, then observations. The caller silences NumPy's warnings.
"""

from collections.abc import Callable

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask, Optima, joined
from misspec.fitting.optimiser._surface import Surface, picked
from misspec.fitting.optimiser.local._linearisation import Linearisation, decompose, first_spacing
from misspec.fitting.optimiser.local._plateaus import best_plateaus
from misspec.fitting.optimiser.local._separable import Separable

_DAMPING_FACTORS = np.array([1e-4, 1e-2, 0.2, 1.0, 10.0, 1e3])
_PLAIN_STEPS = 4
# Below this strength, a direction needs exact slopes and exact solutions.
WEAK = 1e-5


def descend(
    surface: Surface, separable: Callable[[], Separable | None], starts: Floats, *, tolerance: float, max_steps: int
) -> Optima:
    """Minimise the loss from each of ``starts`` (fits, k) on its own rows and outcomes.

    A fit has converged when a full step promises less than ``tolerance`` nats, times its mean squared residual
    if that is above 1: the data place a model that misses them no more finely than that. ``separable`` is asked for
    only when plain steps are slow.
    """
    parts = []
    for part, some in surface.parts(len(starts), 2 * (starts.shape[1] + len(_DAMPING_FACTORS))):
        found, jumps = _descend(some, separable, starts[part], tolerance, max_steps)
        again = np.flatnonzero(jumps.any(axis=1))
        # Parameters that move the curve in steps take turns with the smooth ones.
        for _ in range(10):
            if not again.size:
                break
            stepped, before = some.select(again), found.total[again]
            values = found.values[again]
            for index in np.flatnonzero(jumps[again].any(axis=0)).tolist():
                centres = best_plateaus(stepped, values, index, 5 if tolerance < 1e-6 else 2).centre
                values[:, index] = np.where(jumps[again, index], centres, values[:, index])
            for old, new in zip(found, _descend(stepped, separable, values, tolerance, max_steps)[0], strict=True):
                old[again] = new
            again = again[found.total[again] < before - 1e-3]
        found.converged[again] = False
        parts.append(found)
    return joined(parts)


def _descend(
    surface: Surface, separable: Callable[[], Separable | None], starts: Floats, tolerance: float, max_steps: int
) -> tuple[Optima, Mask]:
    totals, at = surface.evaluate(starts[:, None])
    total, lower, upper = totals[:, 0], surface.lower, surface.upper
    found = Optima(starts.copy(), total, np.isfinite(total) & (starts.shape[1] == 0), np.zeros(len(starts)))
    active = np.flatnonzero(np.isfinite(total) & ~found.converged)
    surface, at, spacing = surface.select(active), picked(at, active), first_spacing(starts[active])
    damping, jumps = np.full(active.size, 1e-3), np.zeros(starts.shape, dtype=bool)
    model, asked = None, False
    for iteration in range(max_steps):
        if not active.size:
            break
        values, local = found.values[active], Linearisation(surface, at)
        target = local.target
        while True:
            linear = model.linear if model else None
            slopes = local.slopes(values, spacing, jumps[active], linear, first=iteration == 0)
            jacobian, spacing, jumps[active] = slopes.jacobian, slopes.spacing, slopes.jumps
            downhill = (jacobian @ target[..., None])[..., 0]
            held = np.where(downhill > 0, values >= upper, values <= lower)
            lengths, directions, strengths, rows, _ = decompose(jacobian * ~held[..., None], slopes.error)
            weak = not asked and (strengths > WEAK).sum() < np.isfinite(lengths).sum()
            if asked or not (weak or iteration >= _PLAIN_STEPS):
                break
            model, asked = separable(), True
            if not (weak and model):
                break
        pull = np.where(strengths > 0, (rows @ target[..., None])[..., 0], 0.0)
        promise = 0.5 * np.vecdot(pull, pull)
        found.blur[active] = slopes.blur
        misfit = np.maximum(np.vecdot(target, target) / surface.mask.sum(axis=(1, 2)), 1)
        done = promise <= tolerance * misfit + slopes.blur
        if done.all():
            found.converged[active] = True
            break

        dampings = damping[:, None] * _DAMPING_FACTORS
        gains = strengths[:, None] / (strengths[:, None] ** 2 + dampings[..., None])
        steps = (gains * pull[:, None]) @ directions.mT / lengths[:, None]
        trials = [(values[:, None] + steps, dampings)]
        if model is not None:
            # With the linear parameters solved, a step stays on the floor of a valley however that bends.
            full = (np.where(strengths > 0, pull / strengths, 0.0)[:, None] @ directions.mT) / lengths[:, None]
            ahead = np.clip(values[:, None] + np.hstack([steps[:, ::2], full, full / 4, 0 * full]), lower, upper)
            goal = (np.repeat(part, ahead.shape[1], axis=0) for part in local.working())
            solved = model.solve(ahead.reshape(-1, values.shape[1]), *goal)[0].reshape(ahead.shape)
            trials.append((solved, dampings[:, [0, 2, 4, 0, 0, 3]]))
        if iteration >= _PLAIN_STEPS:
            # Slow progress means a curved valley. A second step undoes what the first one owed to the bend.
            ahead = np.clip(values[:, None] + steps, lower, upper)
            bend = local.changes(ahead) - (ahead - values[:, None]) @ jacobian
            bend[~np.isfinite(bend)] = 0.0
            trials.append((trials[0][0] - (gains * (bend @ rows.mT)) @ directions.mT / lengths[:, None], dampings))
        elif values.shape[1] > 1:
            # Moving one parameter alone mends an amplitude that starts many orders of magnitude off.
            alone = (downhill / lengths / lengths)[:, None] * np.eye(values.shape[1])
            trials.append((values[:, None] + alone, np.repeat(damping[:, None], values.shape[1], axis=1)))
        points, dampings = (np.concatenate(part, axis=1) for part in zip(*trials, strict=True))
        points = np.minimum(np.maximum(np.where(np.isfinite(points), points, values[:, None]), lower), upper)
        totals, tried = surface.evaluate(points)
        best = totals.argmin(axis=1)
        chosen = np.arange(active.size), best
        better = totals[chosen] < found.total[active]
        found.values[active[better]] = points[chosen][better]
        found.total[active[better]] = totals[chosen][better]
        for name, value in picked(tried, (chosen[0][:, None], best[:, None])).items():
            if np.ndim(value) == 3:
                at[name] = np.where(better[:, None, None], value, at[name])
        damping = np.maximum(np.where(better, dampings[chosen], 1e6 * damping), 1e-26)
        if model is not None:
            # A solved amplitude can change by many orders of magnitude in one step.
            ratio = np.abs(found.values[active] / values)
            spacing = np.where(model.linear & (ratio > 0) & (ratio < np.inf), spacing * ratio, spacing)

        # At a kink, the slope of one side promises what no step can give: up to one standard error's half nat.
        stuck = damping > 1e20
        allowed = np.where(stuck, 0.5, 1e-3) * misfit + 100 * slopes.blur
        found.converged[active] = done | ((stuck | (iteration == max_steps - 1)) & (promise <= allowed))
        going = ~(done | stuck)
        if not going.all():
            active, spacing, damping = active[going], spacing[going], damping[going]
            surface, at = surface.select(going), picked(at, going)
    return found, jumps
