"""Each subject's likelihood, integrated over its random effects.

Effects are standard normal here. Laplace's approximation expands about each subject's most likely effects, and
Gauss-Hermite quadrature, centred and scaled by that expansion, refines it (Pinheiro and Bates 1995).
Axes: parameter sets (b), trial effects (m), rows (n) or subjects, effects. The caller silences NumPy's warnings.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.subjects._nesting import Nesting
from misspec.laws import Law

# Nodes along each axis, by the number of a subject's effects. With more effects, Laplace's approximation stands alone.
NODES = {1: 21, 2: 9, 3: 5, 4: 3, 5: 3}
_SPACING = 1e-3
_ELEMENTS_AT_ONCE = 200_000


class Expansion(NamedTuple):
    """The loss near some effects of each subject. ``loss``, ``pull`` and ``information`` include the effects' own law.

    A row's loss is about ``row_loss`` - ½|``target``|² + ½|``target`` - ``jacobian`` · change|².
    """

    effects: Floats
    loss: Floats
    pull: Floats
    information: Floats
    row_loss: Floats
    target: Floats
    jacobian: Floats


@functools.cache
def hermite_grid(nodes: int, size: int) -> tuple[Floats, Floats]:
    """Points and weights for a standard normal law, without the corners that weigh next to nothing."""
    axis, weights = np.polynomial.hermite_e.hermegauss(nodes)
    index = np.array(list(itertools.product(range(nodes), repeat=size)))
    products = (weights / weights.sum())[index].prod(axis=1)
    kept = products > (1e-7 if size > 1 else 0)
    return axis[index[kept]], products[kept] / products[kept].sum()


@dataclass(frozen=True, eq=False)
class Integral:
    """``arguments`` maps effects (b, m, n, e) to the law's, whose ``varying`` ones are (b, m, n). y is (b, 1, n)."""

    law: Law
    y: Floats
    arguments: Callable[[Floats], dict[str, Any]]
    varying: tuple[str, ...]
    nesting: Nesting
    nodes: int
    start: Floats | None = None

    @cached_property
    def mode(self) -> Expansion:
        """Fisher scoring for all subjects at once. Each halves its own step until the step helps."""
        typical = np.zeros((len(self.y), self.nesting.count, self.nesting.size))
        found = self._expand(typical if self.start is None else self.start)
        if self.start is not None and np.isinf(found.loss).any():
            found = self._merged(np.isfinite(found.loss), found, self._expand(typical))
        # Quadrature hardly depends on where it is centred, but Laplace's determinant does.
        tolerance, share = (1e-13 if self.nodes == 1 else 1e-5), np.ones(found.loss.shape)
        for _ in range(50):
            step = np.linalg.solve(found.information, found.pull[..., None])[..., 0]
            promise = np.vecdot(step, found.pull)
            if not (share * promise > tolerance).any():
                break
            # Few subjects lie three deviations away, so a longer step is seldom right.
            step *= (share / np.maximum(np.abs(step).max(axis=-1) / 3, 1))[..., None]
            trial = self._expand(found.effects + step)
            gain = found.loss - trial.loss
            better = gain >= -1e-13 * np.abs(found.loss)
            overshot = (gain < 0.25 * np.vecdot(step, found.pull)) & (promise > 1e-10)
            share = np.where(better, np.where(overshot, 0.6 * share, np.minimum(1.5 * share, 1)), share / 4)
            found = trial if better.all() else self._merged(better, trial, found)
        return found

    @cached_property
    def losses(self) -> Floats:
        """Minus the log likelihood of each subject (b, subjects)."""
        root = np.linalg.cholesky(self.mode.information)
        laplace = self.mode.loss + np.log(np.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
        if self.nodes > 1:
            spread = np.linalg.inv(root)
            # Where the loss is a parabola, as for a linear model with Gaussian noise, there is nothing to refine.
            probe = 1.7 * np.cos(1.0 + 2.0 * np.arange(self.nesting.size))[None]
            slope = np.vecdot(self.mode.pull, (probe @ spread)[..., 0, :])
            bend = np.abs(self._excess(probe, spread)[:, 0] + slope)
            if (np.isfinite(laplace) & ~(bend < 1e-9)).any():
                points, weights = hermite_grid(self.nodes, self.nesting.size)
                size = max(1, _ELEMENTS_AT_ONCE // self.y.size)
                parts = (slice(first, first + size) for first in range(0, len(points), size))
                ratio = sum(weights[part] @ np.exp(-self._excess(points[part], spread)) for part in parts)
                return np.asarray(np.where(np.isfinite(laplace), laplace - np.log(ratio), np.inf))
        rest = np.vecdot(np.linalg.solve(self.mode.information, self.mode.pull[..., None])[..., 0], self.mode.pull)
        return np.asarray(laplace - rest / 2)

    def row_losses(self) -> Floats:
        """The loss of each row (b, n), given its subject's earlier rows. A subject's rows add up to its `losses`."""
        losses = self.mode.row_loss.copy()
        for rows, _, _, surprise in self.filtered():
            losses[:, rows] += surprise
        lack = (self.losses - self.nesting.totals(losses)) / self.nesting.sizes
        return np.asarray(np.where(np.isfinite(lack), lack, np.inf)[:, self.nesting.subject] + np.nan_to_num(losses))

    def filtered(self) -> Iterator[tuple[Any, Floats, Floats, Floats]]:
        """Kalman's filter on the expansion about the mode, which is exact for a linear model with Gaussian noise.

        Yields some rows; the mean and covariance of the effects that they feel, given their subjects' earlier rows;
        and what that uncertainty adds to their losses at the mode.
        """
        mode, nesting = self.mode, self.nesting
        offsets = -mode.effects
        covariances = np.broadcast_to(np.eye(nesting.size), mode.information.shape).copy()
        for rows in nesting.turns:
            subjects, choice = nesting.subject[rows], np.eye(nesting.size)[nesting.slot[rows]]
            offset, covariance = offsets[:, subjects], covariances[:, subjects]
            felt = np.vecdot(choice, (offset + mode.effects[:, subjects])[..., None, :])
            before, surprise = choice @ covariance @ choice.mT, np.zeros((len(offsets), len(rows)))
            for channel in range(mode.target.shape[-1]):
                slope = (mode.jacobian[:, rows, channel, None] @ choice)[..., 0, :]
                target = mode.target[:, rows, channel]
                gain = np.vecdot(covariance, slope[..., None, :])
                variance, miss = 1 + np.vecdot(gain, slope), target - np.vecdot(slope, offset)
                surprise += (miss**2 / variance - target**2 + np.log(variance)) / 2
                offset = offset + gain * (miss / variance)[..., None]
                covariance = covariance - gain[..., None] * (gain / variance[..., None])[..., None, :]
            offsets[:, subjects], covariances[:, subjects] = offset, covariance
            yield rows, felt, before, surprise

    def _excess(self, points: Floats, spread: Floats) -> Floats:
        """How far the loss lies above its parabola (b, points, subjects), at points in posterior deviations."""
        effects = self.mode.effects[:, None] + (points @ spread).swapaxes(1, 2)
        rows = self.law.loss(self.y, self.arguments(self.nesting.on_rows(effects)))
        loss = self.nesting.totals(rows) + np.vecdot(effects, effects) / 2
        excess = loss - self.mode.loss[:, None] - np.vecdot(points, points)[:, None] / 2
        return np.where(np.isnan(excess), np.inf, np.maximum(excess, -500))

    def _expand(self, effects: Floats) -> Expansion:
        nesting, count = self.nesting, self.nesting.slot.shape[1]
        offsets = _SPACING * np.vstack([np.zeros(count), np.eye(count), -np.eye(count)])
        around = self.arguments(nesting.on_rows(effects)[:, None] + offsets[:, None])
        at = {name: value[:, :1] if np.ndim(value) == 3 else value for name, value in around.items()}
        scoring = self.law.scoring(self.y, at, self.varying)
        slopes = [
            (around[name][:, 1 : count + 1] - around[name][:, count + 1 :]) / (2 * _SPACING) for name in self.varying
        ]
        jacobian = np.stack([change.swapaxes(1, 2) for change in scoring.changes(slopes)], axis=2)
        target, row_loss = np.stack(scoring.target, axis=-1)[:, 0], self.law.loss(self.y, at)[:, 0]
        pulls = np.einsum("bnc,bnce->bne", target, jacobian)
        informations = np.einsum("bnce,bncf->bnef", jacobian, jacobian)
        pull, information = nesting.vectors(pulls) - effects, nesting.matrices(informations)
        loss = nesting.totals(row_loss) + np.vecdot(effects, effects) / 2
        trace = np.trace(information, axis1=-2, axis2=-1)
        impossible = ~np.isfinite(loss + pull.sum(axis=-1) + trace)
        loss[impossible], pull[impossible], information[impossible], trace[impossible] = np.inf, 0.0, 0.0, 0.0
        # The second term keeps a vast and singular information positive definite after rounding.
        information = information + np.maximum(1, 1e-14 * trace)[..., None, None] * np.eye(nesting.size)
        return Expansion(effects, loss, pull, information, row_loss, target, jacobian)

    def _merged(self, better: Any, trial: Expansion, found: Expansion) -> Expansion:
        masks = [better] * 4 + [better[:, self.nesting.subject]] * 3
        return Expansion(
            *(
                np.where(mask.reshape(mask.shape + (1,) * (new.ndim - 2)), new, old)
                for mask, new, old in zip(masks, trial, found, strict=True)
            )
        )
