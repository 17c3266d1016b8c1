"""Turn the models that a user gives into checked losses, paired observation by observation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec._progress import progress
from misspec.emd import Grid, checked_losses, count_cells, grid_doubts, make_grid
from misspec.selection._candidate import Candidate, Fittable, Losses, UnscorableError
from misspec.selection._inputs import (
    all_failures,
    by_name,
    child_seed,
    labels_of,
    noting_failure,
    numbered,
    observed_losses,
    pair_by_label,
)
from misspec.selection.adapters import adapt_all

_WANTED_PER_CELL, _MOST_WANTED = 256, 4096


@dataclass(frozen=True, eq=False)
class Scored:
    """The losses of the models that could be scored, in the order of their sorted names.

    ``grids`` belong to the models at the positions ``simulated``. ``groups`` numbers the units that flip together, and
    ``replications`` the places in ``replication_labels``. ``unconverged`` marks the rows that a failed fit predicts.
    """

    names: list[str]
    observed: list[Floats]
    simulated: list[int]
    grids: list[Grid]
    labels: pd.Index | None
    groups: NDArray[np.intp] | None
    replications: NDArray[np.intp] | None
    replication_labels: pd.Index | None
    unconverged: dict[str, NDArray[np.bool_]]
    models: Mapping[str, Candidate | Losses]
    data: Any
    doubts: list[str]

    @property
    def mean_losses(self) -> Floats:
        return np.array([losses.mean() for losses in self.observed])

    @property
    def n_observations(self) -> int:
        return len(self.observed[0])

    @property
    def n_units(self) -> int:
        return self.n_observations if self.groups is None else int(self.groups.max()) + 1

    @property
    def n_parameters(self) -> Floats:
        """NaN where a model does not say."""
        counts = [_count_parameters(self.models[name]) for name in self.names]
        return np.array(counts, dtype=np.float64)

    def by_unit(self, pointwise: Floats) -> Floats:
        return pointwise if self.groups is None else np.asarray(np.bincount(self.groups, pointwise), np.float64)

    def differences(self, first: int, second: int) -> Floats:
        """The first model's loss less the second's, for each independent unit."""
        return self.by_unit(self.observed[first] - self.observed[second])


def score(
    models: Mapping[Any, Any],
    data: Any,
    groups: Any,
    process: str,
    entropy: int,
    *,
    replications: Any = None,
    failures: dict[str, str] | None = None,
) -> Scored:
    """Given ``failures``, a model that cannot be scored is noted there and left out, and simulations may be lacking."""
    adapted, data, doubts = adapt_all(by_name(models) if failures is None else models, data, failures)
    given, observed = {}, {}
    with progress("Scoring the data"):
        for name in sorted(adapted):
            with noting_failure(name, failures):
                given[name] = observed_losses(name, adapted[name], data)
                _demand_finite(name, adapted[name], given[name])
                observed[name] = checked_losses(given[name], f"Observed losses of model {name!r}")
    names = list(observed)
    if not names:
        raise InputError(f"No model can be scored. {all_failures(failures or {})}")
    if len({len(losses) for losses in observed.values()}) > 1:
        counts = ", ".join(f"{name!r} has {len(losses):,}" for name, losses in observed.items())
        raise InputError(f"All models must score the same observations, but {counts}.")
    n_observed = len(observed[names[0]])

    arrays: dict[str, Any] = {f"model {name!r}": losses for name, losses in observed.items()}
    labelled = {f"model {name!r}": labels_of(given[name]) for name in names}
    for name in names:
        if np.any(failed := getattr(adapted[name], "unconverged", False)):
            arrays[f"fits {name!r}"] = np.broadcast_to(np.asarray(failed, dtype=bool), n_observed)
            labelled[f"fits {name!r}"] = labels_of(given[name])
    distinct = {}
    for what, values in (("groups", groups), ("replications", replications)):
        if values is not None:
            (arrays[what], distinct[what]), labelled[what] = numbered(values, what, n_observed), labels_of(values)
    if groups is not None and len(distinct["groups"]) < 2:
        raise InputError("groups puts all observations in one group. Label blocks that are independent of each other.")
    labels = pair_by_label(arrays, labelled)

    simulated, grids, wanted = [], [], min(_WANTED_PER_CELL * count_cells(n_observed, process), _MOST_WANTED)
    with progress("Simulating the models", len(names)) as advance:
        for position, name in enumerate(names):
            losses = simulated_losses(name, adapted[name], data, n_observed, wanted, entropy)
            if losses is not None:
                simulated.append(position)
                grids.append(make_grid(observed[name], losses, process))
                doubts += [f"Model {name!r}: {doubt}." for doubt in grid_doubts(grids[-1], len(losses))]
            elif failures is None:
                raise InputError(f"Model {name!r} has no simulated losses or replicated data, which this needs.")
            advance()
    return Scored(
        names=names,
        observed=[arrays[f"model {name!r}"] for name in names],
        simulated=simulated,
        grids=grids,
        labels=labels,
        groups=arrays.get("groups"),
        replications=arrays.get("replications"),
        replication_labels=distinct.get("replications"),
        unconverged={name: arrays[f"fits {name!r}"] for name in names if f"fits {name!r}" in arrays},
        models=adapted,
        data=data,
        doubts=doubts,
    )


def _demand_finite(name: str, model: Candidate | Losses, losses: Any) -> None:
    """A loss that a model could not compute is that model's failure. One that the caller gave is bad input."""
    values = None if isinstance(model, Losses) else np.asarray(losses)
    if values is None or values.ndim != 1 or values.dtype.kind != "f" or (finite := np.isfinite(values)).all():
        return
    first, labels = int(finite.argmin()), labels_of(losses)
    place = f"observation {first}" if labels is None else f"{labels.name or 'observation'} {labels[first]}"
    meaning = ", which means zero probability" if values[first] > 0 else ""
    raise UnscorableError(
        f"it cannot score {(~finite).sum():,} of the {len(values):,} observations: its loss on {place} is "
        f"{values[first]}{meaning}. Check that row, or give the model bounds or a noise law that allow it.",
        name,
    )


def _count_parameters(model: Candidate | Losses) -> float:
    count = getattr(model, "n_parameters", None)
    if isinstance(count, int | np.integer):
        return int(count)
    return len(model.parameters) if isinstance(model, Fittable) else np.nan


def simulated_losses(
    name: str, model: Candidate | Losses, data: Any, n_observed: int, wanted: int, entropy: int
) -> Floats | None:
    what = f"Simulated losses of model {name!r}"
    if isinstance(model, Losses):
        return None if model.simulated is None else checked_losses(model.simulated, what)
    # All models draw the same random numbers, so that the luck of the simulation separates none of them.
    rng = np.random.default_rng(child_seed(entropy, "simulate"))
    batches, missing = [], wanted
    # A model that can skip the tables between its simulations and their losses is many times faster on few rows.
    if hasattr(model, "_own_losses"):
        return checked_losses(model._own_losses(missing, rng), what)
    if hasattr(model, "_simulated_losses"):
        return checked_losses(model._simulated_losses(data, -(-missing // n_observed), rng), what)
    while missing > 0:
        batches.append(checked_losses(observed_losses(name, model, model.simulate(data, rng=rng)), what))
        missing -= len(batches[-1])
    return np.concatenate(batches) if len(batches) > 1 else batches[0]
