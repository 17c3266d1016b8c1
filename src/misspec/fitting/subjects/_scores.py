"""The scores of subjects that a fit did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting.optimiser import Mask
from misspec.fitting.subjects._cohort import Cohort

# The share of the distribution function that quadrature leaves unresolved.
_FAR = 1e-12


class Part(NamedTuple):
    """The rows at some positions, and the parameters that score them."""

    positions: Any
    cohort: Cohort
    values: Floats


@dataclass(frozen=True, eq=False)
class NewSubjects:
    """A row is predicted by the fit to the other subjects, given the earlier rows of its own."""

    parts: Sequence[Part]
    observed: Floats
    values: Floats
    converged: Mask

    @property
    def mean(self) -> Floats:
        return np.asarray(self._moments[0])

    @property
    def width(self) -> Floats:
        return np.asarray(self._moments[1])

    def loss(self, y: Floats) -> Floats:
        return self._joined(lambda part: part.cohort.row_losses(part.values, y[..., part.positions]))

    def cdf(self, y: Floats) -> tuple[Floats, Floats]:
        low, high = special.ndtr(self._normal_scores(y))
        return low, high

    def residuals(self, y: Floats) -> Floats:
        low, high = self._normal_scores(y)
        middle = special.ndtri(np.clip((special.ndtr(low) + special.ndtr(high)) / 2, _FAR, 1 - _FAR))
        return np.asarray(np.where((low == high) & np.isfinite(low), low, middle))

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        return self._joined(lambda part: part.cohort.draw(part.values, rng, size))

    @cached_property
    @np.errstate(all="ignore")
    def _moments(self) -> Floats:
        return self._joined(lambda part: part.cohort.moments(part.values, self.observed[part.positions]))

    def _normal_scores(self, y: Floats) -> Floats:
        if y.ndim > 1:
            return np.stack([self._normal_scores(one) for one in y], axis=1)
        return self._joined(lambda part: part.cohort.normal_scores(part.values, y[part.positions]))

    def _joined(self, of_part: Callable[[Part], Floats]) -> Floats:
        joined = np.concatenate([of_part(part) for part in self.parts], axis=-1)
        return joined[..., np.argsort(np.concatenate([part.positions for part in self.parts]))]
