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
from misspec.emd._grid import Grid, checked_losses, count_cells, grid_doubts, make_grid
from misspec.selection._candidate import Candidate, Losses
from misspec.selection._inputs import (
    by_name,
    child_seed,
    group_numbers,
    labels_of,
    observed_losses,
    pair_by_label,
)
from misspec.selection.adapters import adapt_all

_WANTED_PER_CELL, _MOST_WANTED = 256, 4096


@dataclass(frozen=True, eq=False)
class Scored:
    """Each model's losses, in the order of the sorted names. ``groups`` numbers the units that flip together."""

    names: list[str]
    observed: list[Floats]
    grids: list[Grid]
    labels: pd.Index | None
    groups: NDArray[np.intp] | None
    doubts: list[str]

    @property
    def mean_losses(self) -> Floats:
        return np.array([losses.mean() for losses in self.observed])

    @property
    def n_units(self) -> int:
        return len(self.observed[0]) if self.groups is None else int(self.groups.max()) + 1

    def differences(self, first: int, second: int) -> Floats:
        """The first model's loss less the second's, for each independent unit."""
        pointwise = self.observed[first] - self.observed[second]
        return pointwise if self.groups is None else np.asarray(np.bincount(self.groups, pointwise), np.float64)


def score(models: Mapping[Any, Any], data: Any, groups: Any, process: str, entropy: int) -> Scored:
    adapted, data, doubts = adapt_all(by_name(models), data)
    names, doubts = sorted(adapted), list(doubts)
    with progress("Scoring the data"):
        given = {name: observed_losses(name, adapted[name], data) for name in names}
    observed = {name: checked_losses(given[name], f"Observed losses of model {name!r}") for name in names}
    if len({len(losses) for losses in observed.values()}) > 1:
        counts = ", ".join(f"{name!r} has {len(losses):,}" for name, losses in observed.items())
        raise InputError(f"All models must score the same observations, but {counts}.")
    n_observed = len(observed[names[0]])

    arrays: dict[str, Any] = {f"model {name!r}": losses for name, losses in observed.items()}
    labelled = {f"model {name!r}": labels_of(values) for name, values in given.items()}
    if groups is not None:
        arrays["groups"], labelled["groups"] = group_numbers(groups, n_observed), labels_of(groups)
    labels = pair_by_label(arrays, labelled)

    grids = []
    with progress("Simulating the models", len(names)) as advance:
        for name in names:
            simulated = _simulated_losses(name, adapted[name], data, count_cells(n_observed, process), entropy)
            grids.append(make_grid(observed[name], simulated, process))
            doubts += [f"Model {name!r}: {doubt}." for doubt in grid_doubts(grids[-1], len(simulated))]
            advance()
    return Scored(names, [arrays[f"model {name!r}"] for name in names], grids, labels, arrays.get("groups"), doubts)


def _simulated_losses(name: str, model: Candidate | Losses, data: Any, n_cells: int, entropy: int) -> Floats:
    what = f"Simulated losses of model {name!r}"
    if isinstance(model, Losses):
        return checked_losses(model.simulated, what)
    # All models draw the same random numbers, so that the luck of the simulation separates none of them.
    rng = np.random.default_rng(child_seed(entropy, "simulate"))
    batches, missing = [], min(_WANTED_PER_CELL * n_cells, _MOST_WANTED)
    while missing > 0:
        batches.append(checked_losses(observed_losses(name, model, model.simulate(data, rng=rng)), what))
        missing -= len(batches[-1])
    return np.concatenate(batches) if len(batches) > 1 else batches[0]
