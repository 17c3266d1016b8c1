"""Rows with a noise law, as a problem for the optimiser."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._descent import covariance, descend
from misspec.fitting.optimiser._problem import Mask, Optima, Problem
from misspec.fitting.optimiser._surface import Surface


@dataclass(frozen=True, eq=False)
class Likelihood(Surface):
    """``subset`` gives the same problem on the rows at some positions, or None if the table may not be split."""

    subset: Callable[[np.ndarray], Problem | None] | None = None

    def descend(self, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
        return descend(self, starts, tolerance=tolerance, max_steps=max_steps)

    def covariance(self, values: Floats, free: Mask) -> Floats:
        return covariance(self, values, free)

    def sample(self, size: int, rng: np.random.Generator) -> Problem:
        if self.subset is None or self.n_rows <= size:
            return self
        return self.subset(np.sort(rng.choice(self.n_rows, size, replace=False))) or self
