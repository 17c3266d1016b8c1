"""Turn the models that a user gives into checked losses, paired observation by observation."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec._progress import progress
from misspec.emd._grid import Grid, checked_losses, count_cells, grid_doubts, make_grid
from misspec.selection._adapters import adapt_all
from misspec.selection._candidate import Candidate, Losses

MAX_MODELS = 1000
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


def draw_entropy(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**63))


def child_seed(entropy: int, *purpose: object) -> int:
    """A seed that depends on its purpose, not on what was drawn before: the order of models or jobs cannot matter."""
    return int.from_bytes(hashlib.sha256(repr((entropy, *purpose)).encode()).digest()[:8]) >> 1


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
    labelled = {f"model {name!r}": _labels(values) for name, values in given.items()}
    if groups is not None:
        arrays["groups"], labelled["groups"] = _group_numbers(groups, n_observed), _labels(groups)
    labels = _pair_by_label(arrays, labelled)

    grids = []
    with progress("Simulating the models", len(names)) as advance:
        for name in names:
            simulated = _simulated_losses(name, adapted[name], data, count_cells(n_observed, process), entropy)
            grids.append(make_grid(observed[name], simulated, process))
            doubts += [f"Model {name!r}: {doubt}." for doubt in grid_doubts(grids[-1], len(simulated))]
            advance()
    return Scored(names, [arrays[f"model {name!r}"] for name in names], grids, labels, arrays.get("groups"), doubts)


def by_name(models: Mapping[Any, Any]) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        raise InputError(f'Give the models as a dict by name, {{"a": a, "b": b}}, not as a {type(models).__name__}.')
    if not 2 <= len(models) <= MAX_MODELS:
        raise InputError(f"A comparison takes from 2 to {MAX_MODELS:,} models, not {len(models):,}.")
    named: dict[str, Any] = {}
    for key, model in models.items():
        if str(key) in named:
            raise InputError(f"Two models are both named {str(key)!r} once written as text. Rename one.")
        named[str(key)] = model
    return named


def observed_losses(name: str, model: Candidate | Losses, data: Any) -> Any:
    if isinstance(model, Losses):
        return model.observed
    try:
        return model.loss(data)
    except InputError as error:
        raise InputError(str(error) if repr(name) in str(error) else f"Model {name!r}: {error}") from None
    except Exception as error:
        if data is None:
            raise InputError(f"Model {name!r} needs data to score: call compare(models, data).") from error
        error.add_note(f"This happened while model {name!r} scored the data.")
        raise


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


def _labels(values: Any) -> pd.Index | None:
    if isinstance(values, pd.Series):
        return values.index
    if hasattr(values, "indexes") and len(values.dims) == 1:  # xarray, which need not be installed
        return values.indexes.get(values.dims[0])
    return None


def _group_numbers(groups: Any, n_observed: int) -> NDArray[np.intp]:
    labels = np.asarray(groups, dtype=None if hasattr(groups, "dtype") else object)
    if labels.shape != (n_observed,):
        raise InputError(f"groups needs one label for each of the {n_observed:,} observations, not {labels.shape}.")
    numbers, distinct = pd.factorize(labels)
    if numbers.min() < 0:
        raise InputError(f"groups: observation {numbers.argmin()} has no label.")
    if len(distinct) < 2:
        raise InputError("groups puts all observations in one group. Label blocks that are independent of each other.")
    return np.asarray(numbers)


def _pair_by_label(arrays: dict[str, Any], labelled: Mapping[str, pd.Index | None]) -> pd.Index | None:
    """Put ``arrays`` in the order of the first that has labels, and return those."""
    indexes = {what: labels for what, labels in labelled.items() if labels is not None}
    if not indexes:
        return None
    first, reference = next(iter(indexes.items()))
    for what, labels in indexes.items():
        if labels.equals(reference):
            continue
        clash = f"The observations of {first} and {what} are labelled differently"
        if not (labels.is_unique and reference.is_unique):
            raise InputError(f"{clash}, and some labels repeat, so they cannot be paired. Make the labels unique.")
        order = labels.get_indexer(reference)
        if order.min() < 0:
            raise InputError(f"{clash}: {what} has no observation {reference[[order.argmin()]].tolist()[0]!r}.")
        for other in arrays.keys() - indexes.keys():
            raise InputError(f"{clash}, and {other} has no labels to say which order it follows. Label all or none.")
        arrays[what] = arrays[what][order]
    return reference
