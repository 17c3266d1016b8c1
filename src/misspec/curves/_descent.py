"""Maximum likelihood for many fits at once, by Fisher scoring with Levenberg-Marquardt damping.

The folds and restarts of one curve share each call of its formula, so ten small fits cost little more than one.
Axes: fits first, then parameters or trial steps, then observations. The caller silences NumPy's warnings.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.curves._noise import Noise

Mask: TypeAlias = NDArray[np.bool_]

_DAMPING_FACTORS = np.array([1e-4, 1e-2, 0.2, 1.0, 10.0, 1e3])
_PLAIN_STEPS = 4
_ELEMENTS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Likelihood:
    """One curve on one table.

    Attributes
    ----------
    moments
        Maps parameters (fits, k) to the mean and sigma, which broadcast to (fits, n).
    sigma_varies
        Whether sigma depends on the parameters.
    sigma_bounds
        Given when sigma is one unknown number. It is then set to its best value at every step, and is not among the k.
    """

    moments: Callable[[Floats], tuple[Floats, Floats]]
    y: Floats
    noise: Noise
    lower: Floats
    upper: Floats
    sigma_varies: bool
    sigma_bounds: tuple[float, float] | None

    def evaluate(self, points: Floats, used: Mask) -> tuple[Floats, Floats, Floats]:
        """The total loss (fits, m), mean and sigma (fits, m, n) at ``points`` (fits, m, k), on the ``used`` rows."""
        mean, sigma = self.at(points)
        used = used[:, None]
        if self.sigma_bounds is not None:
            best = self.noise.best_factor(self.noise.residual(self.y, mean, sigma), used)
            sigma = np.broadcast_to(np.clip(best, *self.sigma_bounds), mean.shape)
        total = np.where(used, self.noise.loss(self.y, mean, sigma), 0.0).sum(axis=-1)
        return np.where(np.isfinite(total), total, np.inf), mean, sigma

    def each(self, values: Floats, used: Mask) -> Iterator[tuple[Floats, Floats, Floats]]:
        """The total loss, mean and sigma of each fit in turn, with bounded memory."""
        size = max(1, _ELEMENTS_AT_ONCE // self.y.size)
        for first in range(0, len(values), size):
            parts = self.evaluate(values[first : first + size, None], used[first : first + size])
            yield from zip(*(part[:, 0] for part in parts), strict=True)

    def totals(self, values: Floats, used: Mask) -> Floats:
        return np.array([total for total, _, _ in self.each(values, used)])

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        fits, m, k = points.shape
        mean, sigma = (
            np.broadcast_to(moment, (fits * m, self.y.size)).reshape(fits, m, -1)
            for moment in self.moments(points.reshape(fits * m, k))
        )
        return mean, sigma


class Optima(NamedTuple):
    """``total`` is the summed loss, infinite where no start was possible; ``blur`` is its rounding error."""

    values: Floats
    total: Floats
    converged: Mask
    blur: Floats


class _Slopes(NamedTuple):
    """Directions weaker than ``cutoff`` times the strongest are lost in the Jacobian's error."""

    jacobian: Floats
    cutoff: Floats
    blur: Floats
    next_spacing: Floats


def descend(likelihood: Likelihood, starts: Floats, used: Mask, *, tolerance: float, max_steps: int) -> Optima:
    """Minimise the loss from each of ``starts`` (fits, k) on its ``used`` rows (fits, n).

    A fit has converged when a full step promises less than ``tolerance`` nats, times its mean squared residual
    if that is above 1: the data place a model that misses them no more finely than that.
    """
    size = max(1, _ELEMENTS_AT_ONCE // (likelihood.y.size * 2 * (starts.shape[1] + len(_DAMPING_FACTORS))))
    parts = [
        _descend(likelihood, starts[first : first + size], used[first : first + size], tolerance, max_steps)
        for first in range(0, len(starts), size)
    ]
    return Optima(*map(np.concatenate, zip(*parts, strict=True)))


def _descend(likelihood: Likelihood, starts: Floats, all_used: Mask, tolerance: float, max_steps: int) -> Optima:
    total, mean, sigma = (part[:, 0] for part in likelihood.evaluate(starts[:, None], all_used))
    found = Optima(starts.copy(), total, np.isfinite(total) & (starts.shape[1] == 0), np.zeros(len(starts)))
    active = np.flatnonzero(np.isfinite(total) & ~found.converged)
    mean, sigma, spacing = mean[active], sigma[active], _first_spacing(starts[active])
    damping = np.full(active.size, 1e-3)
    for iteration in range(max_steps):
        if not active.size:
            break
        values, used = found.values[active], all_used[active]
        local = _Local(likelihood, used, mean, sigma)
        jacobian, cutoff, blur, spacing = local.slopes(values, spacing, first=iteration == 0)
        target = local.target
        downhill = (jacobian @ target[..., None])[..., 0]
        held = np.where(downhill > 0, values >= likelihood.upper, values <= likelihood.lower)
        lengths, directions, strengths, rows = _decompose(np.where(held[..., None], 0.0, jacobian), cutoff)
        pull = np.where(strengths > 0, (rows @ target[..., None])[..., 0], 0.0)
        promise = 0.5 * (pull**2).sum(axis=-1)
        found.blur[active] = blur
        misfit = np.maximum(np.vecdot(target, target) / used.sum(axis=1), 1)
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
        totals, means, sigmas = likelihood.evaluate(trials, used)
        best = totals.argmin(axis=1)
        chosen = np.arange(active.size), best
        better = totals[chosen] < found.total[active]
        found.values[active[better]] = trials[chosen][better]
        found.total[active[better]] = totals[chosen][better]
        mean = np.where(better[:, None], means[chosen], mean)
        sigma = np.where(better[:, None], sigmas[chosen], sigma)
        damping = np.maximum(np.where(better, dampings[chosen], 1e6 * damping), 1e-26)

        # Where no step helps, as at a kink, a promise far below one standard error's half nat is good enough.
        stuck = damping > 1e20
        found.converged[active] = done | (
            (stuck | (iteration == max_steps - 1)) & (promise <= 1e-3 * misfit + 100 * blur)
        )
        going = ~(done | stuck)
        active, mean, sigma, spacing, damping = (part[going] for part in (active, mean, sigma, spacing, damping))
    return found


def covariance(likelihood: Likelihood, values: Floats, free: Mask) -> Floats:
    """The inverse of Fisher's information about the ``free`` parameters; NaN for those that it does not determine."""
    if not values.size:
        return np.empty((0, 0))
    point, used = values[None], np.ones((1, likelihood.y.size), dtype=bool)
    total, mean, sigma = (part[:, 0] for part in likelihood.evaluate(point[:, None], used))
    slopes = _Local(likelihood, used, mean, sigma, expected=True).slopes(point, _first_spacing(point), first=True)
    lengths, directions, strengths, _ = (part[0] for part in _decompose(slopes.jacobian * free[:, None], slopes.cutoff))
    root = np.where(strengths > 0, directions / strengths, 0.0) / lengths[:, None]
    root[(directions[:, strengths > 0] ** 2).sum(axis=1) < 1 - 1e-6] = np.nan
    # A parameter has run off to infinity if a thousand times its value fits as well, and nearly 0 does not.
    same = []
    for factor in (1e3, 1e-30):
        scaled = np.where(np.eye(values.size, dtype=bool), factor * values, values)
        same.append(np.abs(likelihood.totals(scaled, used.repeat(values.size, axis=0)) - total) < 1e-3)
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

    def __init__(
        self, likelihood: Likelihood, used: Mask, mean: Floats, sigma: Floats, *, expected: bool = False
    ) -> None:
        noise = likelihood.noise
        residual = noise.residual(likelihood.y, mean, sigma)
        weight = noise.weight(residual)
        about_mean, about_sigma = noise.information
        # Steps use the weights of the residuals at hand, which keep outliers from dragging a Student-t fit.
        root_weight = np.sqrt(about_mean if expected else weight)
        centre, unit, target = mean, root_weight / noise.width(mean, sigma), root_weight * residual
        if likelihood.sigma_varies:
            centre, used = np.hstack([centre, sigma]), np.hstack([used, used])
            unit = np.hstack([unit, about_sigma**0.5 / sigma])
            target = np.hstack([target, (weight * residual**2 - 1) / about_sigma**0.5])
        self._likelihood, self._expected = likelihood, expected
        self._used, self._centre, self._unit = used[:, None], centre[:, None], unit[:, None]
        self._scaled = np.where(used, np.abs(centre * unit), 0.0)
        self.target = np.where(used, target, 0.0)

    def changes(self, points: Floats) -> Floats:
        means, sigmas = self._likelihood.at(points)
        moments = np.concatenate([means, sigmas], axis=-1) if self._likelihood.sigma_varies else means
        return np.where(self._used, (moments - self._centre) * self._unit, 0.0)

    def slopes(self, values: Floats, spacing: Floats, *, first: bool) -> _Slopes:
        """Central differences.

        The size of a parameter says nothing of its scale (it may be 0, or a date), so the spacing follows its
        effect: enough to stand clear of rounding, and little enough that the curve is straight across it.
        """
        k, lower, upper = values.shape[1], self._likelihood.lower, self._likelihood.upper
        offsets = np.concatenate([np.eye(k), -np.eye(k)])
        size = _norm(self._scaled)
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
            factor = np.fmax(np.fmin(3e-5 * effect / bend, 1e-3 * terms / effect), 1e-9 * size / effect)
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
        error = np.where(effect > 0, (bend / effect) ** 2 + 1e-16 * terms / effect, 0.0).max(axis=1, keepdims=True)
        rounded = self._scaled + (np.abs(values)[:, None] @ np.abs(jacobian))[:, 0]
        blur = 4e-16 * (np.vecdot(np.abs(self.target), rounded) + 4 * rounded.shape[1])
        return _Slopes(jacobian, np.fmin(np.fmax(10 * error, 1e-13), 1e-7), blur, spacing)
