"""From seconds to bins, and from spikes to counts."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import finite_array, positive
from misspec._errors import InputError

ROUND_OFF = 1e-6  # of a bin
# Where the median neuron fires this often, few stay silent by chance.
_BUSY = 10


class BinnedSpikes(NamedTuple):
    """For each spike: its bin, its population's column, and its neuron's label as text, if that is known."""

    bins: NDArray[np.int64]
    columns: NDArray[np.int64]
    neurons: NDArray[np.str_] | None = None

    def counts(self, n_bins: int, n_populations: int) -> NDArray[np.int64]:
        places = self.bins * n_populations + self.columns
        return np.bincount(places, minlength=n_bins * n_populations).reshape(n_bins, n_populations)


def whole_bins(duration: float, dt: float, name: str) -> int:
    bins = positive(duration, name) / dt
    if round(bins) < 1 or abs(bins - round(bins)) > ROUND_OFF:
        raise InputError(f"{name} is {duration:g} s; it must be a whole number of steps of {dt:g} s.")
    return round(bins)


def binned(
    times: ArrayLike, populations: ArrayLike, neurons: ArrayLike | None, names: list[str], n_bins: int, dt: float
) -> BinnedSpikes:
    moments = finite_array(times, "times", ndim=1, item="spike")
    found, first, inverse = np.unique(
        _as_text(populations, len(moments), "populations"), return_index=True, return_inverse=True
    )
    for label, spike in zip(found.tolist(), first, strict=True):
        if label not in names:
            raise InputError(f"populations: spike {spike} has the label {label!r}, but sizes names only {names}.")
    columns = np.array([names.index(label) for label in found], dtype=np.int64)[inverse]
    edges = moments / dt
    outside = (edges < -ROUND_OFF) | (edges > n_bins + ROUND_OFF)
    if outside.any():
        spike = int(outside.argmax())
        raise InputError(
            f"times: spike {spike}, of population {names[columns[spike]]!r}, is at {moments[spike]:g} s, "
            f"outside the record from 0 to {n_bins * dt:g} s, as are {outside.sum()} in all. Times are in seconds."
        )
    bins = np.clip(np.ceil(edges - ROUND_OFF).astype(np.int64) - 1, 0, n_bins - 1)
    return BinnedSpikes(bins, columns, None if neurons is None else _as_text(neurons, len(moments), "neurons"))


def size_doubts(spikes: BinnedSpikes, sizes: Mapping[str, int]) -> Iterator[str]:
    """Hold the stated sizes against the number of neurons that fired."""
    if spikes.neurons is None:
        return
    for column, (name, size) in enumerate(sizes.items()):
        fired = np.unique(spikes.neurons[spikes.columns == column], return_counts=True)[1]
        if len(fired) > size:
            raise InputError(f"{len(fired)} different neurons of population {name!r} fire, but sizes gives it {size}.")
        if 0 < len(fired) < 0.8 * size and np.median(fired) >= _BUSY:
            yield (
                f"sizes gives population {name!r} {size} neurons, but only {len(fired)} ever fire, about "
                f"{np.median(fired):.0f} times each. sizes must count the neurons that were seen, not all that exist."
            )


def _as_text(values: ArrayLike, n_spikes: int, what: str) -> NDArray[np.str_]:
    labels: NDArray[Any] = np.asarray(values)
    if labels.shape != (n_spikes,):
        raise InputError(f"There are {n_spikes} spike times, but their {what} have the shape {labels.shape}.")
    if labels.dtype.kind == "f":
        labels = finite_array(labels, what, item="spike")
        if (labels == np.rint(labels)).all():
            labels = labels.astype(np.int64)  # numpy.loadtxt reads the label 1 as 1.0
    return labels.astype(str)
