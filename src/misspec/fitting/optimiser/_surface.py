"""The loss of rows that are independent under a noise law, for many fits and trial points at once.

Axes: fits first, then trial points, then rows. The caller silences NumPy's warnings.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._problem import Mask, Parameter, Parameterised
from misspec.laws import Law

Arguments: TypeAlias = dict[str, Floats]
ELEMENTS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Surface(Parameterised):
    """One model on one table, or on a batch of variants of it.

    Attributes
    ----------
    arguments
        Maps points (m, k) to the law's arguments, which broadcast to (m, n).
    y
        The outcomes (n,), or those of each fit (fits, n).
    varying
        The arguments that depend on the parameters, ``"mean"`` first.
    scale_bounds
        Given when the law's scale is one unknown number. It is then set to its best value at every step, and is not
        among the k.
    used
        The rows that each fit learns from (fits, n), or None for all.
    precision
        The relative error of the predictor's values.
    """

    arguments: Callable[[Floats], Arguments]
    y: Floats
    law: Law
    parameters: Sequence[Parameter]
    varying: tuple[str, ...] = ("mean",)
    scale_bounds: tuple[float, float] | None = None
    used: Mask | None = None
    columns: Mapping[str, Floats] = field(default_factory=dict)
    costly: bool = False
    precision: float = float(np.finfo(float).eps)

    @property
    def n_rows(self) -> int:
        return int(self.y.shape[-1])

    @property
    def outcomes(self) -> Floats:
        """``y``, with an axis for trial points."""
        return self.y[..., None, :]

    @property
    def mask(self) -> Mask:
        """``used``, with an axis for trial points."""
        return np.ones((1, 1, self.n_rows), dtype=bool) if self.used is None else self.used[:, None]

    def select(self, fits: Any) -> Self:
        """Some fits of the batch."""
        if self.used is None and self.y.ndim == 1:
            return self
        used = None if self.used is None else self.used[fits]
        return replace(self, y=self.y[fits] if self.y.ndim > 1 else self.y, used=used)

    def at(self, points: Floats) -> Arguments:
        """The arguments at ``points`` (fits, m, k). The varying ones are (fits, m, n); an exact scale is 1."""
        fits, m, k = points.shape
        at = self.arguments(points.reshape(fits * m, k))
        for name in self.varying:
            if np.shape(at[name]) != (fits * m, self.n_rows):
                at[name] = np.broadcast_to(at[name], (fits * m, self.n_rows))
            at[name] = at[name].reshape(fits, m, -1)
        return at

    def evaluate(self, points: Floats) -> tuple[Floats, Arguments]:
        """The total loss (fits, m) and the arguments at ``points`` (fits, m, k)."""
        at = self.at(points)
        return self.total_at(at), at

    def total_at(self, at: Arguments) -> Floats:
        """The total loss (fits, m). An exact scale is solved for, and written into ``at``."""
        if self.scale_bounds is not None and self.law.scale:
            best = self.law.best_factor(self.outcomes, at, self.mask)
            at[self.law.scale] = np.minimum(np.maximum(best, self.scale_bounds[0]), self.scale_bounds[1])
        losses = self.law.loss(self.outcomes, at)
        total = (losses if self.used is None else np.where(self.mask, losses, 0.0)).sum(axis=-1)
        return np.where(np.isfinite(total), total, np.inf)

    def parts(self, count: int, width: int = 1) -> Iterator[tuple[slice, Self]]:
        """``count`` fits of ``width`` trial points each, in batches of bounded memory."""
        size = max(1, ELEMENTS_AT_ONCE // (self.n_rows * width))
        for first in range(0, count, size):
            part = slice(first, first + size)
            yield part, self if size >= count else self.select(part)

    def totals(self, points: Floats) -> Floats:
        return np.concatenate([some.evaluate(points[part, None])[0][:, 0] for part, some in self.parts(len(points))])

    def complete(self, points: Floats) -> Floats:
        if self.scale_bounds is None or not self.law.scale:
            return points
        scales = [some.evaluate(points[part, None])[1][self.law.scale] for part, some in self.parts(len(points))]
        return np.hstack([points, np.concatenate(scales)[:, 0]])


def picked(at: Arguments, index: Any) -> Arguments:
    """The arguments of some fits or trial points. Those that all share have fewer axes, and stay as they are."""
    return {name: value[index] if np.ndim(value) == 3 else value for name, value in at.items()}
