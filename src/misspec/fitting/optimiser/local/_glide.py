"""Plain Levenberg-Marquardt, for the many fits that are smooth, well conditioned and inside their bounds.

A step here costs a fifth of one of the full descent. A fit that shows any difficulty is given up at once.
"""

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Optima
from misspec.fitting.optimiser._surface import Surface, picked
from misspec.fitting.optimiser.local._linearisation import first_spacing

_MAX_STEPS = 30
# The least eigenvalue of the slopes' correlations. The normal equations lose as many digits.
_WELL_CONDITIONED = 1e-7
_MOST_DAMPING = 3.0


def glide(surface: Surface, starts: Floats, tolerance: float, max_steps: int) -> Optima:
    """As `descend`. Only the fits that are marked as converged have moved."""
    (count, k), law, varying = starts.shape, surface.law, surface.varying
    found = Optima(starts.copy(), np.full(count, np.inf), np.zeros(count, dtype=bool), np.zeros(count))
    offsets, active = np.vstack([np.zeros(k), np.eye(k), -np.eye(k)]), np.arange(count)
    values, trial, spacing, total = starts, starts, first_spacing(starts), found.total.copy()
    damping, pull, strengths = np.full(count, 1e-4), np.zeros((count, k)), np.ones((count, k))
    axes = np.zeros((count, k, k))
    for _ in range(min(max_steps, _MAX_STEPS)):
        points = trial[:, None] + offsets * spacing[:, None]
        inside = np.asarray(((surface.lower < points) & (points < surface.upper)).all(axis=(1, 2)))
        if not inside.all():
            points = np.where(inside[:, None, None], points, values[:, None])
        around = surface.at(points)
        at = picked(around, np.s_[:, :1])
        tried = surface.total_at(at)[:, 0]
        scoring = law.scoring(surface.outcomes, at, varying)
        changes = _joined(surface, scoring.changes([around[name] - at[name] for name in varying]))
        target = _joined(surface, scoring.target)
        rises, bends = changes[:, 1 : k + 1] - changes[:, k + 1 :], changes[:, 1 : k + 1] + changes[:, k + 1 :]
        gram = rises @ rises.mT
        lengths = np.sqrt(gram.diagonal(axis1=1, axis2=2))
        size = _joined(surface, [at[name] * scoring.root[i][i] for i, name in enumerate(varying)])
        size = np.sqrt(np.vecdot(size, size))
        # The differences must be straight, and stand clear of rounding.
        clean = (np.vecdot(bends, bends) < 1e-7 * lengths**2) & (lengths > 1e-10 * size)
        clean = clean.all(axis=1) & np.isfinite(gram.sum(axis=(1, 2)) + target.sum(axis=(1, 2)))
        squares = np.vecdot(target, target)[:, 0]
        blur = 1e-15 * (size[:, 0] * np.sqrt(squares) + 2 * surface.n_rows)
        better = inside & clean & (tried <= total + blur) & (tried < np.inf)

        correlations = np.where(better[:, None, None], gram / lengths[:, None] / lengths[..., None], offsets[1 : k + 1])
        new_strengths, directions = np.linalg.eigh(correlations)
        values, total = np.where(better[:, None], trial, values), np.where(better, tried, total)
        pull = np.where(better[:, None], ((target @ rises.mT / lengths[:, None]) @ directions)[:, 0], pull)
        strengths = np.where(better[:, None], new_strengths, strengths)
        axes = np.where(better[:, None, None], directions * (2 * spacing / lengths)[..., None], axes)
        # A parameter near 0 is no guide to its own spacing.
        spacing = np.where(better[:, None], np.maximum(1e-5 * np.abs(values), 1e-3 * spacing / lengths), spacing)
        damping = np.where(better, damping / 30, np.maximum(10 * damping, 1e-2))

        misfit = np.maximum(squares / surface.mask.sum(axis=(1, 2)), 1)
        sound = (strengths[:, 0] > _WELL_CONDITIONED) & (total < np.inf) & (damping < _MOST_DAMPING)
        done = better & sound & (0.5 * np.vecdot(pull, pull / strengths) <= tolerance * misfit)
        for whole, part in zip(found, (values, total, done, blur), strict=True):
            whole[active[done]] = part[done]
        if not (going := sound & ~done).any():
            break
        if not going.all():
            surface, active, values, total = surface.select(going), active[going], values[going], total[going]
            spacing, damping, pull, strengths, axes = (
                part[going] for part in (spacing, damping, pull, strengths, axes)
            )
        trial = values + (axes @ (pull / (strengths + damping[:, None]))[..., None])[..., 0]
    return found


def _joined(surface: Surface, channels: list[Floats]) -> Floats:
    if surface.used is not None:
        channels = [np.where(surface.mask, channel, 0.0) for channel in channels]
    return channels[0] if len(channels) == 1 else np.concatenate(np.broadcast_arrays(*channels), axis=-1)
