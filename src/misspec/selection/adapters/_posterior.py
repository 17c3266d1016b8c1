"""A Bayesian model given by the log likelihood of each observation under each posterior draw."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec._files import PathLike
from misspec.selection.adapters._draw_formats import arviz_fields, cmdstan_fields

BLOCK_VALUES = 2**21
Unit = str | int | Sequence[str | int] | None


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Posterior draws of the pointwise log likelihood (nats; higher is better), for `compare` and `criteria`.

    The arrays are read in blocks of observations and never copied whole, so they may be memory maps.

    Attributes
    ----------
    log_likelihood
        ln p(y_i | θ_s), of shape (draws, observations) or (chains, draws, observations). A DataFrame's columns label
        the observations. An xarray's dimensions are found by name: ``chain`` and ``draw``, or ``sample``.
    replicated
        ln p(ỹ_si | θ_s), where ỹ_si is simulated from draw s; laid out alike. Only ruling a model out needs it.
    held_out
        Whether the posterior was fitted without these observations.
    unit
        With several dimensions beside chains and draws, the one (or several) that counts observations, by name or
        axis. The others are summed.
    log_jacobian
        ln |dz/dy| if the model describes z, a transform of y: -ln y for z = ln y. One value, or one an observation.
    replicated_log_jacobian
        The same for the replicated data, shaped like ``replicated``. Not needed if ``log_jacobian`` is one value.
    outcomes
        The observed values, to check that all the models describe the same ones.
    parameters
        Draws of shape (chains, draws, parameters), whose autocorrelation sets the length of PSIS-LOO's tail.
    replicated_outcomes
        The simulated ỹ_si themselves, laid out like ``log_likelihood``. Only `check` needs them, with ``outcomes``.
    """

    log_likelihood: ArrayLike
    replicated: ArrayLike | None = None
    _: KW_ONLY
    held_out: bool = False
    unit: Unit = None
    log_jacobian: ArrayLike | None = None
    replicated_log_jacobian: ArrayLike | None = None
    outcomes: ArrayLike | None = None
    parameters: ArrayLike | None = None
    replicated_outcomes: ArrayLike | None = None
    _draws: "DrawMatrix" = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_draws", DrawMatrix(self.log_likelihood, self.unit, "log_likelihood"))
        count = self._draws.n_observations
        if (
            self.replicated is not None
            and (other := DrawMatrix(self.replicated, self.unit, "replicated").n_observations) != count
        ):
            raise InputError(f"log_likelihood has {count} observations, but replicated has {other}.")
        if self.log_jacobian is not None and finite_array(self.log_jacobian, "log_jacobian").shape not in (
            (),
            (count,),
        ):
            raise InputError(
                f"log_jacobian has shape {np.shape(self.log_jacobian)}. Give one value, or one for each of the "
                f"{count} observations."
            )

    def __repr__(self) -> str:
        return f"Posterior({self._draws.n_draws} draws, {self._draws.n_observations} observations)"

    @classmethod
    def from_arviz(
        cls, source: Any, *, variable: str | None = None, replicated: str | ArrayLike | None = None, **options: Any
    ) -> "Posterior":
        """Read an ArviZ NetCDF file, ``DataTree`` or ``InferenceData``.

        ``variable`` names one in its ``log_likelihood`` group, if there are several. ``replicated`` is an array, or
        names a variable in any group; by default it is ``variable`` with ``_rep`` added, where that exists.
        ``options`` are the other attributes.
        """
        return cls(**arviz_fields(source, variable, replicated) | options)

    @classmethod
    def from_cmdstan(
        cls,
        paths: PathLike | Sequence[PathLike],
        *,
        variable: str = "log_lik",
        replicated: str | None = None,
        **options: Any,
    ) -> "Posterior":
        """Read CmdStan's CSV files, one a chain, leaving out the warm-up.

        ``variable`` and ``replicated`` name generated quantities; the latter is by default ``variable`` with ``_rep``
        added, where that exists. ``options`` are the other attributes.
        """
        return cls(**cmdstan_fields(paths, variable, replicated) | options)


class DrawMatrix:
    """Any layout of draws, seen as (draws, observations) without a copy."""

    def __init__(self, values: Any, unit: Unit, what: str) -> None:
        self.labels = getattr(values, "columns", None)
        if not hasattr(values, "dims"):
            values = values if type(values) in (np.ndarray, np.memmap) else _as_array(values, what)
        if values.dtype.kind not in "fiu" or values.ndim < 2 or 0 in values.shape:
            raise InputError(
                f"{what} must hold real numbers in shape (draws, observations) or (chains, draws, observations), "
                f"not {values.dtype} in shape {values.shape}."
            )
        axes: list[Any] = list(getattr(values, "dims", range(values.ndim)))
        if hasattr(values, "dims"):
            samples = [axis for axis in ("chain", "draw", "sample", "__sample__") if axis in axes]
        else:
            samples = axes[: min(2, values.ndim - 1)]
        others = [axis for axis in axes if axis not in samples]
        if not samples or not others:
            raise InputError(f"{what} has the dimensions {axes}. It needs chain and draw, or sample, and one more.")
        if unit is None and len(others) > 1:
            sizes = " and ".join(f"{axis!r} ({values.shape[axes.index(axis)]})" for axis in others)
            raise InputError(
                f"{what} has the dimensions {sizes} beside its draws, so what counts as one observation is unclear. "
                f"Set the option unit to {others[0]!r} to sum over the rest, or to {others!r} if every value is "
                "independent."
            )
        units = others if unit is None else [unit] if isinstance(unit, str | int) else list(unit)
        if not units or len(set(units) & set(others)) != len(units):
            raise InputError(f"unit must be among the dimensions {others} of {what}, not {unit!r}.")
        self.values = values.transpose(*samples, *units, *(axis for axis in others if axis not in units))
        self._n_sample_axes = len(samples)
        self.n_draws = math.prod(self.values.shape[: len(samples)])
        self.n_observations = math.prod(self.values.shape[len(samples) : len(samples) + len(units)])
        indexes = getattr(values, "indexes", {})
        if all(axis in indexes for axis in units):
            import pandas as pd

            self.labels = (
                indexes[units[0]] if len(units) == 1 else pd.MultiIndex.from_product([indexes[u] for u in units])
            )

    def blocks(self) -> Iterator[Floats]:
        """Successive observations in float64, each block of shape (observations, draws)."""
        length = self.values.shape[self._n_sample_axes]
        step = max(1, BLOCK_VALUES * length // self.values.size)
        summed = self.values.size // (self.n_draws * self.n_observations)
        for start in range(0, length, step):
            block = np.asarray(self.values[(slice(None),) * self._n_sample_axes + (slice(start, start + step),)])
            # Each observation's draws lie together, so that the size of a block changes no sum.
            ordered = np.array(block.reshape(self.n_draws, -1, summed).transpose(1, 0, 2), np.float64, order="C")
            with np.errstate(invalid="ignore"):
                totals = ordered[..., 0] if summed == 1 else ordered.sum(axis=2)
            yield totals

    def place(self, observation: int) -> str:
        label = (
            "" if self.labels is None or self.labels[observation] == observation else f" ({self.labels[observation]})"
        )
        return f"observation {observation}{label}"


def _as_array(values: Any, what: str) -> Any:
    if np.ma.is_masked(values):
        raise InputError(f"{what}: some values are masked. Remove or fill them.")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what}: expected a rectangular array ({error}).") from None


def check_same_outcomes(posteriors: Mapping[str, Posterior]) -> None:
    """Refuse posteriors of different data, such as y and ln y, unless a log-Jacobian relates them."""
    known = [(name, p.outcomes) for name, p in posteriors.items() if p.outcomes is not None and p.log_jacobian is None]
    for name, outcomes in known[1:]:
        # Sorted, because the models may list the observations in different orders.
        first, other = (np.sort(np.asarray(values), axis=None) for values in (known[0][1], outcomes))
        numeric = first.dtype.kind in "fiub" and other.dtype.kind in "fiub"
        if first.shape == other.shape and numeric and not np.allclose(first, other, rtol=1e-5, atol=0, equal_nan=True):
            raise InputError(
                f"Models {known[0][0]!r} and {name!r} describe different observed values (from {first[0]:g} to "
                f"{first[-1]:g}, and from {other[0]:g} to {other[-1]:g}). If one describes a transform such as ln y, "
                "give its Posterior a log_jacobian."
            )
