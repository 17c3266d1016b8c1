"""Slopes of any function of the parameters, by central differences within the bounds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from misspec._checks import Floats

_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Differences:
    """``function`` maps points (m, k) to values (m, N), whose relative error is ``precision``."""

    function: Callable[[Floats], Floats]
    lower: Floats
    upper: Floats
    precision: float = _EPSILON

    def spacing(self, values: Floats) -> Floats:
        """Steps that stand clear of rounding, and across which the function is straight.

        The size of a parameter says nothing of its scale (it may be 0, or a date), so they follow its effect.
        """
        k, least = values.size, max(1e-9, 0.1 * self.precision**0.5)
        spacing = 1e-5 * np.where(values == 0, 1.0, np.abs(values))
        signs = np.vstack([np.zeros(k), np.eye(k), -np.eye(k)])
        for attempt in range(8):
            points = np.clip(values + signs * spacing, self.lower, self.upper)
            found = self.function(points)
            ahead, behind = found[1 : k + 1] - found[0], found[k + 1 :] - found[0]
            # At a bound or at the edge of what is possible, one side must do.
            one_sided = np.diag((points[1 : k + 1] == values) | (points[k + 1 :] == values))
            reach = np.fmax(norm(ahead), norm(behind))
            size = norm(found[0]) or 1.0
            # Terms that cancel, as in a polynomial of the year, are rounded at their own size and not at the result's.
            terms = size + np.nansum(np.abs(values) * reach / spacing)
            bend = np.where(one_sided, 0.0, norm(ahead + behind))
            straight = np.where(bend > 10 * self.precision * terms, 3e-5 * reach / bend, np.inf)
            straight[one_sided | np.isnan(bend)] = 0.0
            factor = np.maximum(np.minimum(straight, 1e-2 * terms / reach), least * size / reach)
            # A parameter with no effect gets one wider try, lest it be carried off to absurd values.
            factor = np.where(reach > 0, np.clip(factor, 1e-5, 1e4), 1e4 if attempt == 0 else 1.0)
            factor = np.where(np.isfinite(reach), np.minimum(factor, 1.0 if attempt > 3 else np.inf), 1e-4)
            if ((factor > 0.03) & (factor < 300)).all():
                break
            spacing = np.maximum(spacing * factor, 1e-14 * np.abs(values))
        return spacing

    def slopes(self, values: Floats, spacing: Floats) -> Floats:
        """The slopes (fits, k, N) at ``values`` (fits, k); 0 where they cannot be taken."""
        fits, k = values.shape
        steps = np.vstack([np.eye(k), -np.eye(k)]) * spacing[..., None, :]
        points = np.clip(values[:, None] + steps, self.lower, self.upper)
        found = self.function(points.reshape(-1, k)).reshape(fits, 2 * k, -1)
        if not np.isfinite(found).all():
            impossible = ~np.isfinite(found).all(axis=-1, keepdims=True)
            found = np.where(impossible, self.function(values)[:, None], found)
            points = np.where(impossible, values[:, None], points)
        slopes = (found[:, :k] - found[:, k:]) / (points[:, :k] - points[:, k:]).sum(axis=-1, keepdims=True)
        return np.where(np.isfinite(slopes), slopes, 0.0)

    def at(self, values: Floats) -> Floats:
        """The slopes (k, N) at one point."""
        return np.asarray(self.slopes(values[None], self.spacing(values))[0])


def norm(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors)))
