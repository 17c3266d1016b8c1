"""What the optimiser is given, and what it gives back."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats

Mask: TypeAlias = NDArray[np.bool_]

# An optimum counts as another only if it is better by this many nats. Mirror images and aliases tie.
MARGIN = 1e-2


@dataclass(frozen=True)
class Parameter:
    """A fitted value. A ``start`` of NaN is left to the search.

    With a ``level`` such as ``("state", "treated")``, it is the value of ``symbol`` on the rows that have that label.
    """

    name: str
    start: float = math.nan
    lower: float = -math.inf
    upper: float = math.inf
    prior: Any = None
    symbol: str | None = None
    level: tuple[str, str] | None = None


class Parameterised:
    """The fields of ``parameters``, as vectors."""

    parameters: Sequence[Parameter]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def start(self) -> Floats:
        return np.array([parameter.start for parameter in self.parameters], dtype=np.float64)

    @cached_property
    def lower(self) -> Floats:
        return np.array([parameter.lower for parameter in self.parameters], dtype=np.float64)

    @cached_property
    def upper(self) -> Floats:
        return np.array([parameter.upper for parameter in self.parameters], dtype=np.float64)


class Optima(NamedTuple):
    """``total`` is the summed loss, infinite where no start was possible; ``blur`` is its rounding error."""

    values: Floats
    total: Floats
    converged: Mask
    blur: Floats


class Problem(Protocol):
    """A loss to minimise within bounds. Points have the shape (m, k), and the caller silences NumPy's warnings."""

    @property
    def names(self) -> tuple[str, ...]: ...
    @property
    def start(self) -> Floats: ...
    @property
    def lower(self) -> Floats: ...
    @property
    def upper(self) -> Floats: ...
    @property
    def columns(self) -> Mapping[str, Floats]: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def costly(self) -> bool: ...

    def totals(self, points: Floats) -> Floats:
        """The summed loss at each point; infinite where it is impossible."""

    def descend(self, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
        """The nearest minimum from each start, to ``tolerance`` nats."""

    def covariance(self, values: Floats, free: Mask) -> Floats:
        """The inverse information about the ``free`` parameters; NaN for those that it does not determine."""

    def sample(self, size: int, rng: np.random.Generator) -> "Problem":
        """The same problem on at most ``size`` rows, where rows may be left out; otherwise itself."""

    def complete(self, points: Floats) -> Floats:
        """``points``, followed by any parameter that is solved exactly and so is not among ``names``."""


def joined(parts: Sequence[Optima]) -> Optima:
    return parts[0] if len(parts) == 1 else Optima(*map(np.concatenate, zip(*parts, strict=True)))


def some_start(problem: Problem) -> Floats:
    """The start, with 1 or the nearest bound for what is missing."""
    return np.where(np.isnan(problem.start), np.clip(1.0, problem.lower, problem.upper), problem.start)
