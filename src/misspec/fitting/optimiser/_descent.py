"""Maximum likelihood for many fits at once, by Fisher scoring with Levenberg-Marquardt damping.

The folds and restarts of one curve share each call of its formula, so ten small fits cost little more than one.
Axes: fits first, then parameters or trial steps, then observations. The caller silences NumPy's warnings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask, Optima
from misspec.fitting.optimiser._surface import Arguments, Surface, picked

_DAMPING_FACTORS = np.array([1e-4, 1e-2, 0.2, 1.0, 10.0, 1e3])
_PLAIN_STEPS = 4


class _Slopes(NamedTuple):
    """Directions weaker than ``cutoff`` times the strongest are lost in the Jacobian's error."""

    jacobian: Floats
    cutoff: Floats
    blur: Floats
    next_spacing: Floats


def descend(likelihood: Surface, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
    """Minimise the loss from each of ``starts`` (fits, k) on its own rows and outcomes.

    A fit has converged when a full step promises less than ``tolerance`` nats, times its mean squared residual
    if that is above 1: the data place a model that misses them no more finely than that.
    """
    batches = likelihood.parts(len(starts), 2 * (starts.shape[1] + len(_DAMPING_FACTORS)))
    parts = [_descend(some, starts[part], tolerance, max_steps) for part, some in batches]
    return Optima(*map(np.concatenate, zip(*parts, strict=True)))


def _descend(likelihood: Surface, starts: Floats, tolerance: float, max_steps: int) -> Optima:
    totals, at = likelihood.evaluate(starts[:, None])
    total = totals[:, 0]
    found = Optima(starts.copy(), total, np.isfinite(total) & (starts.shape[1] == 0), np.zeros(len(starts)))
    active = np.flatnonzero(np.isfinite(total) & ~found.converged)
    likelihood, at, spacing = likelihood.select(active), picked(at, active), _first_spacing(starts[active])
    damping = np.full(active.size, 1e-3)
    for iteration in range(max_steps):
        if not active.size:
            break
        values, local = found.values[active], _Local(likelihood, at)
        jacobian, cutoff, blur, spacing = local.slopes(values, spacing, first=iteration == 0)
        target = local.target
        downhill = (jacobian @ target[..., None])[..., 0]
        held = np.where(downhill > 0, values >= likelihood.upper, values <= likelihood.lower)
        lengths, directions, strengths, rows = _decompose(np.where(held[..., None], 0.0, jacobian), cutoff)
        pull = np.where(strengths > 0, (rows @ target[..., None])[..., 0], 0.0)
        promise = 0.5 * (pull**2).sum(axis=-1)
        found.blur[active] = blur
        misfit = np.maximum(np.vecdot(target, target) / likelihood.mask.sum(axis=(1, 2)), 1)
        done = promise <= tolerance * misfit + blur
        if done.all():
            found.converged[active] = True
            break

        dampings = damping[:, None] * _DAMPING_FACTORS
        gains = strengths[:, None] / (strengths[:, None] ** 2 + dampings[..., None])
        steps = (gains * pull[:, None]) @ directions.mT / lengths[:, None]
        if iteration >= _PLAIN_STEPS:
            # Slow progress means a curved valley. A second step undoes what the first one owed to the bend.
            ahead = np.clip(values[:, None] + steps, likelihood.lower, likelihood.upper)
            bend = np.nan_to_num(local.changes(ahead) - (ahead - values[:, None]) @ jacobian, posinf=0, neginf=0)
            steps = np.concatenate(
                [steps, steps - (gains * (bend @ rows.mT)) @ directions.mT / lengths[:, None]], axis=1
            )
            dampings = np.hstack([dampings, dampings])
        elif values.shape[1] > 1:
            # Moving one parameter alone mends an amplitude that starts many orders of magnitude off.
            alone = (downhill / lengths / lengths)[:, None] * np.eye(values.shape[1])
            steps = np.concatenate([steps, alone], axis=1)
            dampings = np.hstack([dampings, damping[:, None] * np.ones(values.shape[1])])
        trials = np.clip(values[:, None] + steps, likelihood.lower, likelihood.upper)
        totals, tried = likelihood.evaluate(trials)
        best = totals.argmin(axis=1)
        chosen = np.arange(active.size), best
        better = totals[chosen] < found.total[active]
        found.values[active[better]] = trials[chosen][better]
        found.total[active[better]] = totals[chosen][better]
        for name, value in picked(tried, (chosen[0][:, None], best[:, None])).items():
            if np.ndim(value) == 3:
                at[name] = np.where(better[:, None, None], value, at[name])
        damping = np.maximum(np.where(better, dampings[chosen], 1e6 * damping), 1e-26)

        # Where no step helps, as at a kink, a promise far below one standard error's half nat is good enough.
        stuck = damping > 1e20
        found.converged[active] = done | (
            (stuck | (iteration == max_steps - 1)) & (promise <= 1e-3 * misfit + 100 * blur)
        )
        going = ~(done | stuck)
        if not going.all():
            active, spacing, damping = active[going], spacing[going], damping[going]
            likelihood, at = likelihood.select(going), picked(at, going)
    return found


def covariance(likelihood: Surface, values: Floats, free: Mask) -> Floats:
    """The inverse of Fisher's information about the ``free`` parameters; NaN for those that it does not determine."""
    if not values.size:
        return np.empty((0, 0))
    point = values[None]
    total, at = likelihood.evaluate(point[:, None])
    slopes = _Local(likelihood, at, expected=True).slopes(point, _first_spacing(point), first=True)
    lengths, directions, strengths, _ = (part[0] for part in _decompose(slopes.jacobian * free[:, None], slopes.cutoff))
    root = np.where(strengths > 0, directions / strengths, 0.0) / lengths[:, None]
    root[(directions[:, strengths > 0] ** 2).sum(axis=1) < 1 - 1e-6] = np.nan
    # A parameter has run off to infinity if a thousand times its value fits as well, and nearly 0 does not.
    same = []
    for factor in (1e3, 1e-30):
        scaled = np.where(np.eye(values.size, dtype=bool), factor * values, values)
        inside = np.clip(scaled, likelihood.lower, likelihood.upper)
        same.append(np.abs(likelihood.totals(inside) - total[0]) < 1e-3)
    root[same[0] & ~same[1]] = np.nan
    return np.asarray(root @ root.T)


def _decompose(jacobian: Floats, cutoff: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each parameter's length, and the SVD after dividing by it, which makes steps independent of units."""
    lengths = _norm(jacobian)
    lengths[~(lengths > 0)] = np.inf
    directions, strengths, rows = np.linalg.svd(jacobian / lengths[..., None], full_matrices=False)
    return lengths, directions, np.where(strengths > cutoff * strengths[:, :1], strengths, 0.0), rows


def _first_spacing(values: Floats) -> Floats:
    return 1e-5 * np.where(values == 0, 1.0, np.abs(values))


def _norm(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors)))


class _Local:
    """The loss near one point of each fit, as least squares: ``changes`` of the model should meet ``target``.

    With J the Jacobian of ``changes``, J·target is minus the gradient and J Jᵀ is the information.
    """

    def __init__(self, likelihood: Surface, at: Arguments, *, expected: bool = False) -> None:
        self._likelihood, self._at, self._expected = likelihood, at, expected
        self._scoring = likelihood.law.scoring(likelihood.outcomes, at, likelihood.varying, expected=expected)
        self._used = None if likelihood.used is None else np.tile(likelihood.mask, len(likelihood.varying))
        sizes = [at[name] * self._scoring.root[i][i] for i, name in enumerate(likelihood.varying)]
        self._scaled = np.abs(self._joined(sizes)[:, 0])
        self.target = self._joined(self._scoring.target)[:, 0]

    def _joined(self, channels: Sequence[Floats]) -> Floats:
        joined = channels[0] if len(channels) == 1 else np.concatenate(np.broadcast_arrays(*channels), axis=-1)
        return joined if self._used is None else np.where(self._used, joined, 0.0)

    def changes(self, points: Floats) -> Floats:
        at = self._likelihood.at(points)
        return self._joined(self._scoring.changes([at[name] - self._at[name] for name in self._likelihood.varying]))

    def slopes(self, values: Floats, spacing: Floats, *, first: bool) -> _Slopes:
        """Central differences.

        The size of a parameter says nothing of its scale (it may be 0, or a date), so the spacing follows its
        effect: enough to stand clear of rounding, and little enough that the curve is straight across it.
        """
        k, lower, upper = values.shape[1], self._likelihood.lower, self._likelihood.upper
        offsets = np.concatenate([np.eye(k), -np.eye(k)])
        size = _norm(self._scaled)
        # A predictor that is itself approximate, as an integrator is, needs wider differences.
        coarse = max(self._likelihood.precision / np.finfo(float).eps, 1.0)
        size = np.where(size > 0, size, _norm(self.target))[:, None]
        for _ in range(12):
            points = np.clip(values[:, None] + offsets * spacing[:, None], lower, upper)
            changes, moved = self.changes(points), (points - values[:, None]).sum(axis=-1)
            # Where one side is impossible, the other gives a one-sided difference.
            impossible = ~np.isfinite(_norm(changes))
            changes[impossible] = moved[impossible] = 0.0
            rises, span = changes[:, :k] - changes[:, k:], moved[:, :k] - moved[:, k:]
            rise, bend = _norm(rises), _norm(changes[:, :k] + changes[:, k:])
            effect = np.hypot(rise, bend)
            # Terms that cancel, as in a polynomial of the year, are rounded at their own size and not at the curve's.
            terms = size + np.where(span > 0, np.abs(values) * rise / span, 0.0).sum(axis=1, keepdims=True)
            factor = np.fmin(3e-5 * effect / bend, 1e-3 * terms / effect)
            factor = np.fmax(factor, min(1e-9 * coarse, 1e-4) * size / effect)
            factor = np.where(effect > 0, np.fmax(np.fmin(factor, 1e5), 1e-5), 1e5 if first else 1.0)
            factor[impossible[:, :k] & impossible[:, k:]] = 1e-5
            spacing = np.maximum(spacing * factor, 1e-15 * np.abs(values))
            if ((factor > 0.05) & (factor < 50)).all():
                break
        jacobian = rises / span[..., None]
        # A parameter rests at a kink, or where the model turns back (s = 0 in sqrt(s² + e²)), if both sides are worse.
        worse = (changes @ self.target[..., None])[..., 0] < 0
        resting = worse[:, :k] & worse[:, k:] & (bend > (2.0 if self._expected else 0.1) * rise)
        jacobian[resting | ~np.isfinite(_norm(jacobian))] = 0.0
        error = np.where(effect > 0, (bend / effect) ** 2 + 1e-16 * coarse * terms / effect, 0.0)
        error = error.max(axis=1, keepdims=True)
        rounded = self._scaled + (np.abs(values)[:, None] @ np.abs(jacobian))[:, 0]
        blur = 4e-16 * (coarse * np.vecdot(np.abs(self.target), rounded) + 4 * rounded.shape[1])
        return _Slopes(jacobian, np.fmin(np.fmax(10 * error, 1e-13), 1e-7), blur, spacing)
