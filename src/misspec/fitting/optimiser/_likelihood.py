"""Rows with a noise law, as a problem for the optimiser."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._guesses import InputAxis, axes_of, landmarks
from misspec.fitting.optimiser._problem import Mask, Optima, joined, some_start
from misspec.fitting.optimiser._surface import Surface
from misspec.fitting.optimiser.local import Inspection, Separable, descend, find_linear, glide, inspect

_PROBING_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Likelihood(Surface):
    """``subset`` gives the same problem on the rows at some positions, or None if the table may not be split."""

    subset: Callable[[np.ndarray], "Likelihood | None"] | None = None
    # What probing found, shared with the variants that `dataclasses.replace` makes.
    _probed: dict[Any, Any] = field(default_factory=dict, repr=False)

    def descend(self, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
        return descend(self, self._solvable, starts, tolerance=tolerance, max_steps=max_steps)

    def settle(self, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
        """`descend`, made quick for starts that are likely to lie in a smooth bowl."""
        if self.costly or not starts.size:
            return self.descend(starts, tolerance=tolerance, max_steps=max_steps)
        parts = self.parts(len(starts), 4 * starts.shape[1] + 2)
        found = joined([glide(some, starts[part], tolerance, max_steps) for part, some in parts])
        if (hard := np.flatnonzero(~found.converged)).size:
            rest = self.select(hard).descend(starts[hard], tolerance=tolerance, max_steps=max_steps)
            for old, new in zip(found, rest, strict=True):
                old[hard] = new
        return found

    def inspect(self, values: Floats, free: Mask) -> Inspection:
        return inspect(self, self._solvable, values, free)

    def covariance(self, values: Floats, free: Mask) -> Floats:
        root = self.inspect(values, free).root if values.size else np.empty((0, 0))
        return np.asarray(root @ root.T)

    def on_rows(self, positions: np.ndarray) -> "Likelihood":
        """The same problem on these rows, where rows may be left out; otherwise itself."""
        return (self.subset(np.unique(positions)) if self.subset else None) or self

    def sample(self, size: int, rng: np.random.Generator) -> "Likelihood":
        return self if self.n_rows <= size else self.on_rows(rng.choice(self.n_rows, size, replace=False))

    def curve(self, points: Floats) -> Floats:
        return np.broadcast_to(self.arguments(points)["mean"], (len(points), self.n_rows))

    @cached_property
    def axes(self) -> list[InputAxis]:
        return axes_of(self.columns)

    def separable(self) -> Separable | None:
        """The curve with its linear parameters set apart; None if it is too slow to be tried at wild values."""
        key = self.arguments, self.names
        if key not in self._probed:
            self._probed[key] = None if self.costly else self.sample(_PROBING_ROWS, np.random.default_rng(0))._linear()
        linear = self._probed[key]
        return None if linear is None else Separable(self.curve, linear, self.lower, self.upper)

    def _solvable(self) -> Separable | None:
        model = self.separable()
        return model if model and model.linear.any() else None

    def _linear(self) -> Mask | None:
        start = some_start(self)
        # Only the clock tells a user's function that does arithmetic from one that integrates an equation.
        for _ in range(3):
            began = time.thread_time()
            self.curve(np.tile(start, (8, 1)))
            if (time.thread_time() - began) / 8 < 2e-4 + 1e-6 * self.n_rows:
                return find_linear(
                    self.curve,
                    start,
                    (self.lower, self.upper),
                    landmarks(self.axes, self.lower, self.upper),
                    self.precision,
                )
        return None
