"""What every part of the selection takes in: models by name, labelled observations, and seeds."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Seed
from misspec._errors import InputError
from misspec.selection._candidate import Candidate, Losses, NamedError, UnscorableError

MAX_MODELS = 1000


def draw_entropy(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**63))


def child_seed(entropy: int, *purpose: object) -> int:
    """A seed that depends on its purpose, not on what was drawn before: the order of models or jobs cannot matter."""
    return int.from_bytes(hashlib.sha256(repr((entropy, *purpose)).encode()).digest()[:8]) >> 1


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


@contextmanager
def naming(name: str) -> Iterator[None]:
    """See that any `InputError` names this model, once."""
    try:
        yield
    except NamedError:
        raise
    except UnscorableError as error:
        raise UnscorableError(error.reason, name) from None
    except InputError as error:
        raise NamedError(f"Model {name!r}: {error}") from None


@contextmanager
def noting_failure(name: str, failures: dict[str, str] | None) -> Iterator[None]:
    """If this model proves unscorable, put the reason in ``failures`` and go on; with None, raise."""
    try:
        yield
    except UnscorableError as error:
        if failures is None:
            raise
        failures[name] = error.reason


def all_failures(failures: Mapping[str, str]) -> str:
    return " ".join(f"Model {name!r}: {reason}" for name, reason in failures.items())


def observed_losses(name: str, model: Candidate | Losses, data: Any) -> Any:
    if isinstance(model, Losses):
        return model.observed
    try:
        with naming(name):
            return model.loss(data)
    except InputError:
        raise
    except Exception as error:
        if data is None:
            raise InputError(f"Model {name!r} needs data to score: call compare(models, data).") from error
        error.add_note(f"This happened while model {name!r} scored the data.")
        raise


def labels_of(values: Any) -> pd.Index | None:
    if isinstance(values, pd.Series):
        return values.index
    if hasattr(values, "indexes") and len(values.dims) == 1:  # xarray, which need not be installed
        return values.indexes.get(values.dims[0])
    return None


def numbered(given: Any, what: str, n_observed: int) -> tuple[NDArray[np.intp], pd.Index]:
    """The number of each observation's label, and the distinct labels in the order of their first appearance."""
    labels = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
    if labels.shape != (n_observed,):
        raise InputError(f"{what} needs one label for each of the {n_observed:,} observations, not {labels.shape}.")
    numbers, distinct = pd.factorize(labels)
    if numbers.min() < 0:
        raise InputError(f"{what}: observation {numbers.argmin()} has no label.")
    return np.asarray(numbers), pd.Index(distinct.tolist() if distinct.dtype == object else distinct)


def pair_by_label(arrays: dict[str, Any], labelled: Mapping[str, pd.Index | None]) -> pd.Index | None:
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
