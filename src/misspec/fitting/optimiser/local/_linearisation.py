"""The loss near a point, as linear least squares with a Jacobian from finite differences.

Axes: fits first, then parameters or trial steps, then observations. The caller silences NumPy's warnings.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting._differences import norm
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser._surface import Arguments, Surface

_EPSILON = float(np.finfo(float).eps)
_ATTEMPTS = 12


class Slopes(NamedTuple):
    """The Jacobian (fits, k, n), and what its differences showed of each parameter (fits, k).

    Attributes
    ----------
    error
        The relative error of each parameter's slopes.
    blur
        The rounding error of each fit's loss.
    spacing
        A good width for the next differences.
    reach
        How far a parameter can move before its slopes change by as much as they are.
    jumps
        The parameters that change the curve in steps. Their slopes are 0.
    """

    jacobian: Floats
    error: Floats
    blur: Floats
    spacing: Floats
    reach: Floats
    jumps: Mask


class Decomposition(NamedTuple):
    """The SVD of a Jacobian whose rows were divided by their ``lengths``, which makes steps independent of units.

    A direction weaker than its ``cutoff`` is lost in the Jacobian's error, and gets the strength 0.
    """

    lengths: Floats
    directions: Floats
    strengths: Floats
    rows: Floats
    cutoff: Floats


def decompose(jacobian: Floats, error: Floats) -> Decomposition:
    lengths = norm(jacobian)
    if not 1e-140 < lengths.min() <= lengths.max() < 1e140:
        # The amplitude of an exponential in calendar years has slopes whose squares overflow.
        sizes = np.abs(jacobian).max(axis=-1)
        lengths = np.where(sizes > 0, sizes * norm(jacobian / sizes[..., None]), np.inf)
    rows, strengths, directions = np.linalg.svd((jacobian / lengths[..., None]).mT, full_matrices=False)
    cutoff = (
        np.minimum(np.maximum(10 * (np.abs(directions) @ error[..., None])[..., 0], 2e-15), 1e-7) * strengths[:, :1]
    )
    return Decomposition(lengths, directions.mT, np.where(strengths > cutoff, strengths, 0.0), rows.mT, cutoff)


def first_spacing(values: Floats) -> Floats:
    return 1e-5 * np.where(values == 0, 1.0, np.abs(values))


class Linearisation:
    """The loss near one point of each fit: ``changes`` of the model should meet ``target``.

    With J the Jacobian of ``changes``, J·target is minus the gradient and J Jᵀ is the information.
    """

    def __init__(self, surface: Surface, at: Arguments, *, expected: bool = False) -> None:
        self._surface, self._at, self._expected = surface, at, expected
        self._scoring = surface.law.scoring(surface.outcomes, at, surface.varying, expected=expected)
        self._used = surface.mask if surface.used is not None else None
        sizes = [at[name] * self._scoring.root[i][i] for i, name in enumerate(surface.varying)]
        self._scaled = np.abs(self._joined(sizes)[:, 0])
        self.target = self._joined(self._scoring.target)[:, 0]

    def _joined(self, channels: Sequence[Floats]) -> Floats:
        if self._used is not None:
            channels = [np.where(self._used, channel, 0.0) for channel in channels]
        return channels[0] if len(channels) == 1 else np.concatenate(np.broadcast_arrays(*channels), axis=-1)

    def working(self) -> tuple[Floats, Floats]:
        """What the curve alone should come near (fits, n), and the weight of each difference from it."""
        mean = self._at["mean"]
        weight = np.broadcast_to(self._joined([self._scoring.root[0][0]]), mean.shape)[:, 0]
        return mean[:, 0] + np.where(weight > 0, self.target[:, : weight.shape[1]] / weight, 0.0), weight

    def changes(self, points: Floats) -> Floats:
        at = self._surface.at(points)
        return self._joined(self._scoring.changes([at[name] - self._at[name] for name in self._surface.varying]))

    def slopes(self, values: Floats, spacing: Floats, jumps: Mask, linear: Mask | None, *, first: bool) -> Slopes:
        """Central differences. ``jumps`` are those known so far.

        The size of a parameter says nothing of its scale (it may be 0, or a date), so the spacing follows its
        effect: enough to stand clear of rounding, and little enough that the curve is straight across it. For a
        ``linear`` parameter it can be so wide that the slopes are exact.
        """
        k, lower, upper = values.shape[1], self._surface.lower, self._surface.upper
        offsets = np.concatenate([np.eye(k), -np.eye(k)])
        size = norm(self._scaled)
        # A predictor that is itself approximate, as an integrator is, needs wider differences.
        coarse = max(self._surface.precision / _EPSILON, 1.0)
        size = np.where(size > 0, size, norm(self.target))[:, None]
        widest, finest = 1e-3 if linear is None else np.where(linear, 100.0, 1e-3), 1e-15 * np.abs(values)
        rough = np.zeros_like(jumps)
        for attempt in range(_ATTEMPTS):
            wanted = values[:, None] + offsets * spacing[:, None]
            points = np.minimum(np.maximum(wanted, lower), upper)
            changes, moved = self.changes(points), (points - values[:, None]).sum(axis=-1)
            # Where one side is impossible, the other gives a one-sided difference.
            impossible = ~np.isfinite(np.vecdot(changes, changes))
            changes[impossible] = moved[impossible] = 0.0
            rises, span = changes[:, :k] - changes[:, k:], moved[:, :k] - moved[:, k:]
            rise, bend = norm(rises), norm(changes[:, :k] + changes[:, k:])
            effect, even = np.hypot(rise, bend), span > 1.99 * spacing
            # Terms that cancel, as in a polynomial of the year, are rounded at their own size and not at the curve's.
            terms = size + np.where(span > 0, np.abs(values) * rise / span, 0.0).sum(axis=1, keepdims=True)
            factor = np.fmin(3e-5 * effect / bend, widest * terms / effect)
            factor = np.fmax(factor, min(1e-9 * coarse, 1e-4) * size / effect)
            factor = np.where(effect > 0, np.fmax(np.fmin(factor, 1e5), 1e-5), 1e5 if first else 1.0)
            factor[impossible[:, :k] & impossible[:, k:]] = 1e-5
            # A jump is an effect that does not shrink with the spacing, but stays or vanishes.
            vanished, rough = rough & (effect == 0), (bend > 0.5 * rise) & (factor < 0.05) & (effect > 0)
            jumps = jumps | vanished | (rough & ((spacing <= finest) | (attempt == _ATTEMPTS - 1)))
            factor[jumps] = 1.0
            spacing = np.maximum(spacing * factor, finest)
            if factor.min() > 0.05 and factor.max() < 50:
                break
        jacobian = rises / span[..., None]
        # A parameter rests at a kink, or where the model turns back (s = 0 in sqrt(s² + e²)), if both sides are worse.
        worse = (changes @ self.target[..., None])[..., 0] < 0
        resting = worse[:, :k] & worse[:, k:] & (bend > (2.0 if self._expected else 0.1) * rise)
        jacobian[resting | jumps | ~np.isfinite(rise / span)] = 0.0
        error = np.where(effect > 0, (bend / effect) ** 2 + 1e-16 * coarse * terms / effect, 0.0)
        rounded = self._scaled + (np.abs(values)[:, None] @ np.abs(jacobian))[:, 0]
        blur = 1e-15 * (coarse * norm(self.target * rounded) + 2 * rounded.shape[1])
        reach = np.where(even & (bend > 1e-15 * coarse * (terms + effect)), span * rise / (4 * bend), np.inf)
        return Slopes(jacobian, error, blur, spacing, reach, jumps)
