"""Any loss as a problem for the optimiser, by Newton's method on finite differences."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask, Optima, Parameter, Parameterised

# In nats: differences span about a fiftieth of a standard error.
_RISE = 4e-4
_DAMPINGS = np.array([0.0, 1e-3, 3e-2, 0.3, 3.0, 30.0, 1e3, 1e5])


class Derivatives(NamedTuple):
    """The gradient and the Hessian, and the spacing of the differences that found them."""

    gradient: Floats
    hessian: Floats
    spacing: Floats


def curvature(
    totals: Callable[[Floats], Floats], values: Floats, lower: Floats, upper: Floats, spacing: Floats | None = None
) -> Derivatives:
    """Central differences within the bounds, spaced by each parameter's effect and not by its size."""
    k = values.size
    spacing = 1e-4 * np.where(values == 0, 1.0, np.abs(values)) if spacing is None else spacing
    # A parameter without effect must not be carried off to absurd values.
    widest = np.minimum((upper - lower) / 4, np.maximum(np.abs(values), 1e4 * spacing))
    for attempt in range(10):
        spacing = np.minimum(spacing, widest)
        # At a bound, the differences are taken just inside it.
        centre = np.clip(values, lower + 1.001 * spacing, upper - 1.001 * spacing)
        steps = np.diag(spacing)
        found = totals(centre + np.vstack([np.zeros(k), steps, -steps]))
        middle, ahead, behind = found[0], found[1 : k + 1], found[k + 1 :]
        bend = ahead + behind - 2 * middle
        effect = np.maximum(np.abs(bend), 1e-3 * np.abs(ahead - behind))
        wanted = max(_RISE, 1e-11 * abs(middle))
        factor = np.where(np.isfinite(effect), np.clip(np.sqrt(wanted / effect), 1e-3, 1e3), 0.05)
        if attempt == 9 or ((factor > 0.2) & ((factor < 5) | (spacing >= widest))).all():
            break
        spacing = spacing * factor
    hessian = np.diag(bend)
    if k > 1:
        first, second = np.triu_indices(k, 1)
        slants = steps[first] + steps[second]
        slanted = totals(centre + np.vstack([slants, -slants])).reshape(2, -1).sum(axis=0) - 2 * middle
        hessian[first, second] = hessian[second, first] = (slanted - bend[first] - bend[second]) / 2
    hessian = np.nan_to_num(hessian / spacing / spacing[:, None], posinf=0, neginf=0)
    gradient = np.nan_to_num((ahead - behind) / (2 * spacing), posinf=0, neginf=0)
    return Derivatives(gradient + hessian @ (values - centre), hessian, spacing)


def inverse_hessian(found: Derivatives, free: Mask) -> Floats:
    """The covariance of the ``free`` parameters; NaN for those along which the loss is flat or falls."""
    diagonal = np.diag(found.hessian)
    lengths = np.where(free & (diagonal * found.spacing**2 > 1e-3 * _RISE), np.sqrt(np.abs(diagonal)), np.inf)
    strengths, directions = np.linalg.eigh(found.hessian / lengths / lengths[:, None])
    firm = strengths > 1e-7
    root = directions[:, firm] / np.sqrt(strengths[firm]) / lengths[:, None]
    loose = (directions[:, firm] ** 2).sum(axis=1) < 1 - 1e-3
    return np.where(loose | loose[:, None], np.nan, root @ root.T)


@dataclass(frozen=True, eq=False)
class Objective(Parameterised):
    """``losses`` maps points (m, k) to the negative log likelihood of each independent unit (m, units)."""

    losses: Callable[[Floats], Floats]
    parameters: Sequence[Parameter]
    columns: Mapping[str, Floats] = field(default_factory=dict)
    costly: bool = False

    @property
    def n_rows(self) -> int:
        return max(map(len, self.columns.values()), default=1)

    def totals(self, points: Floats) -> Floats:
        total = self.losses(points).sum(axis=-1)
        return np.where(np.isfinite(total), total, np.inf)

    def descend(self, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
        found = [self._descend(start, max(tolerance, 1e-7), max_steps) for start in starts]
        values, total, converged = map(np.array, zip(*found, strict=True))
        return Optima(values, total, converged, np.zeros(len(starts)))

    def covariance(self, values: Floats, free: Mask) -> Floats:
        if not values.size:
            return np.empty((0, 0))
        return inverse_hessian(curvature(self.totals, values, self.lower, self.upper), free)

    def sample(self, size: int, rng: np.random.Generator) -> Self:
        return self

    def complete(self, points: Floats) -> Floats:
        return points

    def _descend(self, values: Floats, tolerance: float, max_steps: int) -> tuple[Floats, float, bool]:
        total, spacing = float(self.totals(values[None])[0]), None
        if not (values.size and np.isfinite(total)):
            return values, total, bool(np.isfinite(total))
        for _ in range(max_steps):
            gradient, hessian, spacing = curvature(self.totals, values, self.lower, self.upper, spacing)
            held = np.where(gradient < 0, values >= self.upper, values <= self.lower)
            unit = np.where(held, 0.0, spacing / np.sqrt(_RISE))
            strengths, directions = np.linalg.eigh(hessian * unit * unit[:, None])
            pull = -(gradient * unit) @ directions
            # Where the loss curves downward, Newton's step would climb.
            strengths = np.maximum(np.abs(strengths), 1e-8)
            promise = 0.5 * (pull**2 / strengths).sum()
            if promise <= tolerance:
                return values, total, True
            steps = (pull / (strengths + _DAMPINGS[:, None])) @ directions.T * unit
            trials = np.clip(values + np.vstack([steps, 3 * steps[0], steps[0] / 3]), self.lower, self.upper)
            totals = self.totals(trials)
            gain = total - totals.min()
            if gain > 0:
                values, total = trials[totals.argmin()], float(totals.min())
            if gain <= 1e-2 * tolerance:
                return values, total, bool(promise <= 1e-2)
        return values, total, False
