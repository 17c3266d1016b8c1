"""Quantile residuals, with what the fit of the parameters took out of them.

Under a true model the normal scores z are independent and standard normal. Estimating parameters moves z, to first
order, within the span of their slopes. So every test works on what lies outside that span (Neyman's C(α) tests), and
for Gaussian noise about a linear formula the F and t tests are then exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.selection._outcomes import Outcomes

# The normal score of the smallest float64: an outcome that the model rules out lies at least this far.
_IMPOSSIBLE = 38.5
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Residuals:
    """``z`` with its ``slopes``, (rows, parameters), as they stand after the faults found so far are allowed for.

    ``anchor`` holds rows that stand for the other data from which the parameters were estimated, if any.
    ``slack`` is how far a row's z would move if its randomisation had taken the most ordinary score open to it.
    """

    outcomes: Outcomes
    z: Floats
    slopes: Floats
    anchor: Floats
    slack: Floats
    uniform: Floats
    chances: Floats | None
    spent: int = 0

    @classmethod
    def of(cls, outcomes: Outcomes, rng: np.random.Generator) -> Self:
        n = len(outcomes.y)
        slopes = np.array([np.broadcast_to(each, n) for each in outcomes.slopes.values()]).reshape(-1, n).T
        anchor = np.empty((0, slopes.shape[1]))
        if outcomes.information is not None:
            scale = np.sqrt(np.diag(outcomes.information)) + np.finfo(float).tiny
            sizes, vectors = np.linalg.eigh(outcomes.information / scale / scale[:, None])
            anchor = np.sqrt(np.maximum(sizes, 0))[:, None] * vectors.T * scale
        uniform = rng.random(n)
        z = randomised(outcomes.low, outcomes.high, uniform)
        mildest = np.clip(0.0, outcomes.low, outcomes.high)
        slack = np.where(np.isfinite(mildest) & (outcomes.low < outcomes.high), mildest - z, 0.0)
        return cls(outcomes, z, np.nan_to_num(slopes, posinf=0, neginf=0), anchor, slack, uniform, outcomes.chances)

    @property
    def n(self) -> int:
        return len(self.z)

    @cached_property
    def _span(self) -> Floats:
        stacked = np.vstack([self.slopes, self.anchor])
        largest = np.abs(stacked).max(axis=0)
        stacked = stacked[:, largest > 0] / largest[largest > 0]
        if not stacked.shape[1]:
            return np.asarray(stacked)
        vectors, sizes, _ = np.linalg.svd(stacked, full_matrices=False)
        return np.asfortranarray(vectors[:, sizes > 1e-11 * sizes[0]])

    @property
    def basis(self) -> Floats:
        """The rows' part of an orthonormal basis of the slopes."""
        return self._span[: self.n]

    @cached_property
    def _left(self) -> Floats:
        padded = np.append(self.z, np.zeros(len(self.anchor)))
        return np.asarray(padded - self._span @ (self._span.T @ padded))

    @property
    def e(self) -> Floats:
        """What the parameters cannot explain."""
        return self._left[: self.n]

    @cached_property
    def total(self) -> float:
        return max(float(self._left @ self._left), 1e-300)

    @property
    def df(self) -> int:
        return int(len(self._span) - self._span.shape[1] - self.spent)

    @cached_property
    def freedom(self) -> Floats:
        """The variance of each e, which is 1 less the row's leverage."""
        return np.asarray(np.maximum(1 - np.einsum("ij,ij->i", self.basis, self.basis), 0))

    @cached_property
    def free(self) -> np.ndarray:
        """The rows that do not have a parameter to themselves."""
        return np.asarray(self.freedom > 1e-3)

    @cached_property
    def held_out(self) -> Floats:
        """Each row's residual from a fit without it, in standard deviations of that residual; 0 unless it is free."""
        return np.where(self.free, self.e / np.sqrt(np.maximum(self.freedom, 1e-3)), 0.0)

    @property
    def charge(self) -> float:
        """What a remedy pays for each parameter, in nats, as in BIC."""
        return 0.5 * float(np.log(self.n))

    @property
    def excess(self) -> float:
        """The nats to be gained by rescaling the noise."""
        variance = self.total / max(self.df, 1)
        return 0.5 * self.df * (variance - 1 - float(np.log(variance)))

    def gain(self, after: "Residuals") -> float:
        """The nats that a smaller sum of squares gains, whatever the width of the noise."""
        return 0.5 * self.df * float(np.log(self.total / after.total))

    def widened(self, directions: Floats, spent: int = 0) -> Self:
        """With further parameters, whose slopes are ``directions``, and ``spent`` more that shaped those."""
        added = directions.reshape(self.n, -1)
        anchor = np.pad(self.anchor, ((0, 0), (0, added.shape[1])))
        return replace(self, slopes=np.hstack([self.slopes, added]), anchor=anchor, spent=self.spent + spent)

    def ranked(self, scale: float) -> Self:
        """With residuals in the same order, but normal."""
        scores = np.empty(self.n)
        scores[np.argsort(self.e)] = special.ndtri((np.arange(self.n) + 0.5) / self.n)
        return replace(self, z=scale * scores, slack=np.zeros(self.n))


def randomised(low: Floats, high: Floats, uniform: Floats) -> Floats:
    """A standard normal draw between ``low`` and ``high`` (Dunn and Smyth 1996)."""
    z = np.array(low, dtype=float)
    wide = np.flatnonzero(low < high)
    if wide.size:
        # Mirrored into the lower tail, where logarithms keep their digits.
        mirrored = low[wide] > -high[wide]
        far, near = np.where(mirrored, -high[wide], low[wide]), np.where(mirrored, -low[wide], high[wide])
        share = np.where(mirrored, 1 - uniform[wide], uniform[wide])
        ratio = np.exp(special.log_ndtr(far) - special.log_ndtr(near))
        drawn = special.ndtri_exp(special.log_ndtr(near) + np.log(ratio + share * (1 - ratio)))
        z[wide] = np.where(mirrored, -drawn, drawn)
    finite = np.isfinite(z)
    if not finite.all():
        reach = np.abs(z[finite]).max(initial=_IMPOSSIBLE)
        z = np.where(finite, z, np.where(high < 0, -reach, reach))
    return np.asarray(np.clip(z, -_FARTHEST, _FARTHEST))
