"""What a model must offer to be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from misspec._errors import InputError


class NamedError(InputError):
    """Its message already says which model is at fault."""


class UnscorableError(InputError):
    """One model cannot be fitted or scored. A comparison that has enough others goes on without it.

    ``reason`` speaks of the model as "it", so that it can stand beside the name in a table.
    """

    def __init__(self, reason: str, name: str | None = None) -> None:
        super().__init__(reason if name is None else f"Model {name!r}: {reason}")
        self.reason = reason


@runtime_checkable
class Candidate(Protocol):
    """A fitted model that scores observations and simulates data of its own.

    The verdict also reads these, where a model has them: ``n_parameters``; ``has_seen(data)``, whether it was fitted to
    those rows; and ``unconverged``, true where its fit failed, as one value or one for each observation.
    """

    # misspec's own models have further hooks, which are not promised: _own_losses(count, rng) and
    # _simulated_losses(data, n_sets, rng) are short cuts past simulate and loss, _maximises(data) permits AIC and BIC,
    # _warnings_on(data) gives sentences for the verdict, and _allows_missing lets a check accept NaN.

    def loss(self, data: Any) -> ArrayLike:
        """One value per observation; lower is better; in nats for a log loss."""

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        """The same inputs as ``data``, with outcomes drawn from the model."""


@runtime_checkable
class Fittable(Candidate, Protocol):
    """A candidate with what the classical criteria need. Its loss is the normalised negative log likelihood."""

    @property
    def parameters(self) -> Mapping[str, float]:
        """Every fitted value, those of the noise included. Their number is the k of AIC and BIC."""

    @property
    def prior(self) -> Mapping[str, Any]:
        """A frozen SciPy distribution for each parameter that has a prior; may be empty."""

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        """The same model at other values, without fitting."""

    def refit(self, data: Any, *, rng: np.random.Generator) -> Self:
        """The same model at its maximum likelihood on ``data``."""


@dataclass(frozen=True, eq=False)
class Losses:
    """A model given by its pointwise losses; lower is better.

    Attributes
    ----------
    observed
        The loss of each real observation. Models are paired by position, or by label for pandas and xarray.
    simulated
        The same loss on data that the model itself simulated, of any length. Only ruling a model out needs it.
    """

    observed: ArrayLike
    simulated: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Replication:
    """One simulated experiment, for `calibrate`.

    Attributes
    ----------
    candidates
        Two or more models by name, as `compare` takes them.
    data
        The observations of this experiment.
    reference
        A much larger sample of the same process, which tells which model is truly better.
    groups
        Labels of observations in ``data`` that depend on each other, as in `compare`.
    """

    candidates: Mapping[str, Any]
    data: Any
    reference: Any
    groups: ArrayLike | None = None
