"""The errors of any smooth function of a fit: the model's own, and those that hold if it is wrong (White 1982).

Covariances are kept as roots, since forming them squares the rounding error of a polynomial in the year.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from misspec._checks import Floats
from misspec.fitting._differences import Differences
from misspec.fitting.models import Estimate, Independent
from misspec.fitting.optimiser import Mask

# Sandwich errors take the place of the model's own when they differ by this factor, and by more than chance.
_MUCH = 1.3
# Groups that the user has named are expected to matter, so they need less proof.
_CHANCE_OF_ROWS, _CHANCE_OF_GROUPS = 1e-3, 0.05
_ENOUGH_TO_SHRINK = 30


class StandardErrors(NamedTuple):
    """Standard errors, and the degrees of freedom with which the ``robust`` ones are known."""

    own: Floats
    robust: Floats
    degrees: Floats

    def too_small(self, clustered: bool) -> Mask:
        """Where the model's own are."""
        chance = _CHANCE_OF_GROUPS if clustered else _CHANCE_OF_ROWS
        limit = np.maximum(_MUCH**2, special.chdtri(self.degrees, chance) / self.degrees)
        return np.asarray(self.robust**2 > limit * self.own**2)

    @property
    def too_large(self) -> Mask:
        return np.asarray((self.degrees >= _ENOUGH_TO_SHRINK) & (self.robust < self.own / _MUCH**2))


@dataclass(frozen=True, eq=False)
class Sandwich:
    """A fit to first order.

    Attributes
    ----------
    axes
        (k, r): the model's own covariance is axes @ axes.T.
    influence
        (units, r): how far each row or group pulls the fit along the axes.
    loose
        (k, r'): directions, each of unit length after multiplying by ``lengths``, in which the data leave the fit free.
    degrees
        Those of the model's own errors: n - k with a fitted sigma, and otherwise infinite.
    """

    axes: Floats
    influence: Floats
    loose: Floats
    lengths: Floats
    degrees: float
    clustered: bool

    def errors(self, slopes: Floats) -> StandardErrors:
        """Of the quantities with these ``slopes`` (k, q); NaN for those that the data do not determine."""
        along = self.axes.T @ slopes
        own, (units, count) = np.hypot.reduce(along, axis=0, initial=0), (len(self.influence), slopes.shape[1])
        along = np.nan_to_num(along / own)
        second, fourth = np.empty((2, count))
        for part in np.array_split(np.arange(count), 1 + units * count // 2_000_000):
            pulls = (self.influence @ along[:, part]) ** 2
            second[part], fourth[part] = pulls.sum(axis=0), np.vecdot(pulls.T, pulls.T)
        # Satterthwaite's count of the units that matter; the fourth moment of a normal pull is 3.
        degrees = np.clip(np.nan_to_num(3 * second**2 / fourth, nan=1.0), 1, max(units - 1, 1))
        scaled = slopes / self.lengths[:, None]
        scaled = np.nan_to_num(scaled / np.abs(scaled).max(axis=0, initial=0))
        own = np.where(np.linalg.norm(self.loose.T @ scaled, axis=0) > 1e-3, np.nan, own)
        return StandardErrors(own, own * np.sqrt(second) if units > 1 else own * np.nan, degrees)


def sandwich(found: Estimate) -> Sandwich:
    """With the small-sample factors HC1: n / (n - k) for rows, and G / (G - 1) · (n - 1) / (n - k) for G groups."""
    model, rows, values = found.model, found.rows, found.values
    n, k = rows.y.size, int((~model.of_law).sum())
    errors = np.sqrt(np.diag(found.covariance))
    known, held = (errors > 0) & (errors < np.inf), (values == model.lower) | (values == model.upper)
    held[list(found.spans)] = True
    exact_scale = len(model.problem(rows).names) < values.size
    inflation = n / (n - values.size + 1) if exact_scale else 1.0
    axes, lengths = _root(found.covariance, known), np.where(known, 1 / errors, 1.0)
    loose = np.eye(values.size)[:, ~known & ~held]
    if not (values.size and (found.converged or known.any())):
        scores = np.zeros((values.size, n))
    elif type(model.dependence) is Independent:
        scores, jacobian = _row_scores(found)
        if not model.law.hessian_errors:
            axes, loose, lengths = _expected_root(jacobian * ~held[:, None], np.isnan(errors) & ~held)
            axes *= inflation**0.5
    else:
        losses = Differences(lambda points: model.losses(rows, points), model.lower, model.upper)
        spacing = np.where(known, 1e-2 / np.sqrt(np.diag(np.linalg.pinv(axes @ axes.T))), 1e-8)
        scores = -losses.slopes(values[None], spacing)[0]
    influence = np.nan_to_num(scores.T @ axes) / inflation
    units = model.dependence.units(rows) if found.groups is None else pd.factorize(found.groups)[0]
    factor = n / max(n - k, 1)
    if units is not None:
        grouped = np.zeros((units.max() + 1, axes.shape[1]))
        np.add.at(grouped, units, influence)
        influence, factor = grouped, len(grouped) / max(len(grouped) - 1, 1) * (n - 1) / max(n - k, 1)
    degrees = n - values.size + 1 if exact_scale else np.inf
    return Sandwich(axes, influence * factor**0.5, loose, lengths, degrees, units is not None)


def _root(covariance: Floats, known: Mask) -> Floats:
    errors = np.sqrt(np.diag(covariance))[known]
    variances, directions = np.linalg.eigh(np.nan_to_num(covariance[np.ix_(known, known)] / errors / errors[:, None]))
    root = np.zeros((known.size, errors.size))
    root[known] = errors[:, None] * directions * np.sqrt(np.maximum(variances, 0))
    return root


def _row_scores(found: Estimate) -> tuple[Floats, Floats]:
    """Each row's score (k, n), and a Jacobian whose product with its own transpose is the information."""
    model, rows, varying = found.model, found.rows, found.model.varying

    def arguments(points: Floats) -> Floats:
        at = model.at(rows.inputs, points)
        return np.hstack([np.broadcast_to(at[name], (len(points), rows.y.size)) for name in varying])

    differences = Differences(arguments, model.lower, model.upper, model.precision)
    slopes = np.split(differences.at(found.values), len(varying), axis=-1)
    scoring = model.law.scoring(rows.y, model.at(rows.inputs, found.values), varying, expected=True)
    changes = [np.where(np.isfinite(part), part, 0.0) for part in scoring.changes(slopes)]
    scores = sum(part * target for part, target in zip(changes, scoring.target, strict=True))
    return np.asarray(scores), np.hstack(changes)


def _expected_root(jacobian: Floats, undetermined: Mask) -> tuple[Floats, Floats, Floats]:
    """The axes, loose directions and lengths of a `Sandwich`."""
    largest = np.abs(jacobian).max(axis=1)
    moves = largest > 0
    lengths = np.where(moves, largest * np.linalg.norm(jacobian / largest[:, None], axis=1), 1.0)
    directions, strengths, _ = np.linalg.svd(np.transpose(np.linalg.qr((jacobian / lengths[:, None]).T, mode="r")))
    strengths = np.pad(strengths, (0, lengths.size - strengths.size))
    firm = strengths > (1e-7 if (undetermined & moves).any() else 1e-13)
    # A ridge leaves some functions of its parameters determined, as a * b. Any other kind of freedom leaves none.
    on_ridge = moves & ((directions[:, ~firm] ** 2).sum(axis=1) > 1e-6)
    loose = np.hstack([directions[:, ~firm] * on_ridge[:, None], np.eye(lengths.size)[:, undetermined & ~on_ridge]])
    return directions[:, firm] / strengths[firm] / lengths[:, None] * moves[:, None], loose, lengths
