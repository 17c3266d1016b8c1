"""Recordings that are made from others: simulated trials, lists of trials, and trials less some of their neurons."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.neuro.population._network import checked_sizes
from misspec.neuro.population.recordings._bins import BinnedSpikes
from misspec.neuro.population.recordings._columns import Columns, checked_counts, checked_current
from misspec.neuro.population.recordings._recording import Recording, check_populations, first_scored


def is_list_of_trials(data: object) -> TypeGuard[Sequence[Recording]]:
    return isinstance(data, Sequence) and len(data) > 0 and isinstance(data[0], Recording)


def trials_of(data: Any) -> list[Recording]:
    return list(data) if is_list_of_trials(data) else [data]


def layout_of(
    given: Recording | Columns,
    sizes: Mapping[str, int],
    dt: float,
    burn_in: float | None,
    seen: Mapping[str, int] | None,
) -> Recording:
    """An empty recording for a simulation to fill. What is not asked for is as in ``given``, if that is a recording."""
    if seen is not None:
        seen = checked_sizes(seen, minimum=0)
        if unknown := [name for name in seen if name not in sizes]:
            raise InputError(f"seen names {unknown[0]!r}, but the populations are {list(sizes)}.")
    like = given if isinstance(given, Recording) else None
    if like is not None:
        check_populations(like, sizes)
    current = checked_current(given.current if isinstance(given, Recording) else given, sizes)
    layout = Recording(
        np.zeros(current.shape),
        {**(like.sizes if like else sizes), **(seen or {})},
        dt=dt,
        current=current,
        burn_in=burn_in if burn_in is not None else like.burn_in if like else 0.0,
    )
    check_populations(layout, sizes)
    return layout.in_windows(like.window) if like and burn_in is None else layout


def with_counts(
    data: Recording,
    counts: NDArray[Any],
    *,
    sizes: Mapping[str, int] | None = None,
    spikes: BinnedSpikes | None = None,
) -> Recording:
    """The same input, burn-in and windows, with other counts."""
    trial = copy.copy(data)
    trial.sizes, trial._spikes = dict(sizes or data.sizes), spikes
    trial.counts = checked_counts(counts, trial.sizes)
    trial.counts.flags.writeable = False
    return trial


def labels_seen(data: Recording, column: int) -> list[str] | None:
    """A label for each neuron that was seen, or None if spikes have none. Those that never fire are given one."""
    if data._spikes is None or data._spikes.neurons is None:
        return None
    fired = np.unique(data._spikes.neurons[data._spikes.columns == column]).tolist()
    return [*fired, *(f"(silent {index})" for index in range(list(data.sizes.values())[column] - len(fired)))]


def without_neurons(data: Recording, column: int, labels: list[str]) -> Recording:
    """As if these neurons of one population had not been seen."""
    assert data._spikes is not None and data._spikes.neurons is not None
    bins, columns, neurons = data._spikes
    name, counts = list(data.sizes)[column], data.counts.copy()
    own = columns == column
    counts[:, column] -= np.bincount(bins[own][np.isin(neurons[own], labels)], minlength=len(counts))  # type: ignore[index]
    left = data.sizes[name] - len(labels)
    # A neuron that fires twice in a bin must not leave more spikes than neurons.
    counts[:, column] = np.minimum(counts[:, column], left)
    return with_counts(data, counts, sizes=data.sizes | {name: left})


def fingerprint(data: Recording) -> tuple[str, str]:
    """Digests of the counts, and of all else on which their likelihood depends."""
    setting = repr((data.sizes, first_scored(data))).encode() + data.current.tobytes()
    return hashlib.sha256(data.counts.tobytes()).hexdigest(), hashlib.sha256(setting).hexdigest()
