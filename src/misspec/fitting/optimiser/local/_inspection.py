"""What the data determine at an optimum, and how well."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser._surface import Surface
from misspec.fitting.optimiser.local._descent import WEAK
from misspec.fitting.optimiser.local._linearisation import Linearisation, decompose, first_spacing
from misspec.fitting.optimiser.local._separable import Separable

# A parameter is idle if it cannot move the curve by this many standard errors of one row.
_IDLE = 0.02


class Inspection(NamedTuple):
    """The surroundings of one fit.

    Attributes
    ----------
    root
        Times its transpose, the inverse of Fisher's information. The row of an undetermined parameter is NaN.
    reach, spacing, jumps
        As in `Slopes`.
    idle
        The parameters that have no effect here, as the place of a peak that has left the data.
    weakest, lost
        The strength of the weakest direction that could be told; and how strong one that could not may be, or 0.
    residuals
        In widths of the noise.
    """

    root: Floats
    reach: Floats
    spacing: Floats
    jumps: Mask
    idle: Mask
    weakest: float
    lost: float
    residuals: Floats


def inspect(surface: Surface, separable: Callable[[], Separable | None], values: Floats, free: Mask) -> Inspection:
    point, jumps = values[None], np.zeros((1, values.size), dtype=bool)
    total, at = surface.evaluate(point[:, None])
    local = Linearisation(surface, at, expected=True)
    slopes = local.slopes(point, first_spacing(point), jumps, None, first=True)
    whole = decompose(slopes.jacobian, slopes.error)
    if (whole.strengths > WEAK).sum() < np.isfinite(whole.lengths).sum() and (model := separable()):
        slopes = local.slopes(point, slopes.spacing, slopes.jumps, model.linear, first=True)
    reach = slopes.reach[0]
    potency = np.where(np.isfinite(whole.lengths[0]), whole.lengths[0] * reach, 0.0)
    idle = free & (potency < _IDLE)
    moving = free & ~idle
    found = (
        whole
        if moving.all() and whole.strengths.min() > WEAK
        else decompose(slopes.jacobian * moving[:, None], slopes.error)
    )
    lengths, directions, strengths, _, cutoff = (part[0] for part in found)
    firm = strengths > 0
    root = np.where(firm, directions / strengths, 0.0) / lengths[:, None]

    # The fit can drift along a lost direction until one of its parameters runs out of effect.
    adrift = np.where(moving, np.sqrt(np.maximum(1 - (directions[:, firm] ** 2).sum(axis=1), 0)), 0.0)
    travel = np.min(potency / adrift, where=adrift > 0.1, initial=np.inf)
    root[~moving | (adrift > 0.1) | ((adrift > 1e-3) & (adrift * travel > 0.3))] = np.nan
    # A parameter has run off to infinity if a thousand times its value fits as well, and nearly 0 does not.
    loose = np.flatnonzero(np.linalg.norm(root, axis=1) > 0.5 * np.abs(values))
    if loose.size:
        scaled = np.where(np.eye(values.size)[loose] > 0, np.array([1e3, 1e-30])[:, None, None] * values, values)
        totals = surface.totals(np.clip(scaled, surface.lower, surface.upper).reshape(-1, values.size))
        same = (np.abs(totals - total[0]) < 1e-3).reshape(2, -1)
        root[loose[same[0] & ~same[1]]] = np.nan
    lost = float(cutoff[firm.sum() : moving.sum()].max(initial=0.0))
    weakest = float(strengths[firm].min(initial=1.0))
    return Inspection(
        root, reach, slopes.spacing[0], slopes.jumps[0], idle, weakest, lost, local.target[0, : surface.n_rows]
    )
