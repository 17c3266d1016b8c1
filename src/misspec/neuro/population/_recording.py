"""Spike counts of populations, with the input that drove them."""

import copy
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, finite_array, positive
from misspec._errors import InputError
from misspec.neuro.population._network import checked_sizes

# A (bin, population) array, or columns by population name in a mapping or a DataFrame.
Columns: TypeAlias = ArrayLike | Mapping[str, ArrayLike]

_ROUND_OFF = 1e-6  # of a bin


class Recording:
    """The number of spikes of each population in each bin, with all its neurons counted.

    Parameters
    ----------
    counts
        (bin, population), in the order of ``sizes``; or a mapping or DataFrame with a column for each name.
        Bin k covers the times k · dt < t ≤ (k + 1) · dt.
    sizes
        The number of neurons by population name.
    dt
        The width of a bin in seconds.
    current
        The input in mA during each bin, laid out like ``counts``. Populations that are left out get none.
    burn_in
        Seconds at the start that only bring a model's state in step with the data, and are not scored. Allow five
        times the slowest adaptation.
    """

    def __init__(
        self,
        counts: Columns,
        sizes: Mapping[str, int],
        *,
        dt: float = 0.001,
        current: Columns | None = None,
        burn_in: float = 0.0,
    ) -> None:
        self.sizes = checked_sizes(sizes)
        self.dt = positive(dt, "dt")
        self.burn_in = positive(burn_in, "burn_in", or_zero=True)
        self.counts = _checked_counts(counts, self.sizes)
        self._bins_per_observation = 1
        n_bins = len(self.counts)
        self.current = _table({} if current is None else current, self.sizes, "current", n_bins)
        self.counts.flags.writeable = self.current.flags.writeable = False
        if n_bins <= first_scored(self):
            raise InputError(
                f"The record of {_named(self.sizes)} ends with bin {n_bins - 1} ({self.duration:g} s), and the burn-in "
                f"of {self.burn_in:g} s lasts to bin {first_scored(self) - 1}, so nothing is left to score. "
                "Shorten burn_in, which is in seconds, or give a longer record."
            )

    @classmethod
    def from_spikes(
        cls,
        times: ArrayLike,
        populations: ArrayLike,
        sizes: Mapping[str, int],
        *,
        duration: float,
        dt: float = 0.001,
        current: Columns | None = None,
        burn_in: float = 0.0,
    ) -> "Recording":
        """Count spikes at ``times`` (seconds, from 0 to ``duration``, in any order), labelled by ``populations``."""
        sizes = checked_sizes(sizes)
        n_bins = whole_bins(duration, positive(dt, "dt"), "duration")
        moments = finite_array(times, "times", ndim=1, item="spike")
        columns = _label_columns(np.asarray(populations), len(moments), list(sizes))
        edges = moments / dt
        outside = (edges < -_ROUND_OFF) | (edges > n_bins + _ROUND_OFF)
        if outside.any():
            spike = int(outside.argmax())
            raise InputError(
                f"times: spike {spike}, of population {list(sizes)[columns[spike]]!r}, is at {moments[spike]:g} s, "
                f"outside the record from 0 to {duration:g} s, as are {outside.sum()} in all. Times are in seconds."
            )
        bins = np.clip(np.ceil(edges - _ROUND_OFF).astype(np.int64) - 1, 0, n_bins - 1)
        counts = np.bincount(bins * len(sizes) + columns, minlength=n_bins * len(sizes)).reshape(n_bins, len(sizes))
        return cls(counts, sizes, dt=dt, current=current, burn_in=burn_in)

    @property
    def duration(self) -> float:
        """Seconds, the burn-in included."""
        return len(self.counts) * self.dt

    def activity(self, width: float = 0.01) -> Floats:
        """Spikes per neuron and second, (window, population), in the whole windows of ``width`` s after the burn-in."""
        return windowed_activity(self, self.counts, width)

    def in_windows(self, width: float) -> "Recording":
        """The same recording, with a window of ``width`` seconds in place of a bin as one observation.

        A model's ``loss`` is then its mean over each window, still in nats per bin. That averages out the noise of
        single counts, so that `misspec.compare` sees a steady misfit more clearly.
        """
        step, n_scored = whole_bins(width, self.dt, "width"), len(self.counts) - first_scored(self)
        if n_scored % step:
            raise InputError(
                f"The {n_scored * self.dt:g} s after the burn-in are not a whole number of windows of {width:g} s. "
                f"Choose another width, or lengthen burn_in by {n_scored % step * self.dt:g} s."
            )
        windowed = copy.copy(self)
        windowed._bins_per_observation = step
        return windowed

    def groups(self, width: float = 1.0) -> NDArray[np.int64]:
        """A label for each observation that marks blocks of ``width`` seconds, for ``misspec.compare(groups=...)``."""
        step = self._bins_per_observation
        n_observations = (len(self.counts) - first_scored(self)) // step
        return np.arange(n_observations) // whole_bins(width, step * self.dt, "width")

    def __repr__(self) -> str:
        return f"<Recording of {self.sizes}: {self.duration:g} s in bins of {self.dt:g} s, burn-in {self.burn_in:g} s>"


def rmse(first: Recording, second: Recording, *, width: float = 0.01) -> Floats:
    """The root mean square difference in Hz between two trials' activities, for each population.

    It is taken over windows of ``width`` seconds after the burn-in. It includes the noise of both trials, so two
    trials of one network give its floor.
    """
    layouts = [(list(data.sizes), data.dt, len(data.counts), first_scored(data)) for data in (first, second)]
    if layouts[0] != layouts[1]:
        raise InputError(f"The two recordings must match in populations, bins and burn-in: {first} and {second}.")
    return np.asarray(np.sqrt(np.mean((first.activity(width) - second.activity(width)) ** 2, axis=0)))


def first_scored(data: Recording) -> int:
    return math.ceil(data.burn_in / data.dt - _ROUND_OFF)


def by_observation(data: Recording, values: Floats) -> Floats:
    """Sum (scored bin, population) values over populations, and average them over each observation's bins."""
    return np.asarray(values.sum(axis=1).reshape(-1, data._bins_per_observation).mean(axis=1))


def simulated_trial(
    given: object, counts: Floats, sizes: Mapping[str, int], dt: float, current: Floats, burn_in: float | None
) -> Recording:
    """A recording of ``counts``, scored like ``given`` if that is a recording and no other burn-in is asked for."""
    if burn_in is not None or not isinstance(given, Recording):
        return Recording(counts, sizes, dt=dt, current=current, burn_in=burn_in or 0.0)
    trial = Recording(counts, sizes, dt=dt, current=current, burn_in=given.burn_in)
    return trial.in_windows(given._bins_per_observation * dt)


def windowed_activity(data: Recording, counts: NDArray[Any], width: float) -> Floats:
    """The activity in Hz of ``counts``, which lie on the bins of ``data``."""
    return np.asarray(windowed_mean(data, counts, width) / (np.array(list(data.sizes.values())) * data.dt))


def windowed_mean(data: Recording, values: NDArray[Any], width: float) -> Floats:
    step, scored = whole_bins(width, data.dt, "width"), values[first_scored(data) :]
    if step > len(scored):
        raise InputError(f"width is {width:g} s, but only {len(scored) * data.dt:g} s follow the burn-in.")
    return np.asarray(scored[: len(scored) // step * step].reshape(-1, step, scored.shape[1]).mean(axis=1))


def whole_bins(duration: float, dt: float, name: str) -> int:
    bins = positive(duration, name) / dt
    if round(bins) < 1 or abs(bins - round(bins)) > _ROUND_OFF:
        raise InputError(f"{name} is {duration:g} s; it must be a whole number of steps of {dt:g} s.")
    return round(bins)


def checked_current(current: Columns, sizes: Mapping[str, int]) -> Floats:
    """An input that sets the length of a simulation."""
    return _table(current, sizes, "current")


def check_populations(data: object, sizes: Mapping[str, int]) -> None:
    if not isinstance(data, Recording):
        raise InputError(f"Expected a Recording, not {type(data).__name__}. Use Recording(counts, sizes).")
    if list(data.sizes.items()) != list(sizes.items()):
        raise InputError(
            f"The recording has the populations {data.sizes} and the model has {sizes}. "
            "Names, sizes and order must be the same."
        )


def _checked_counts(counts: Columns, sizes: Mapping[str, int]) -> NDArray[np.int64]:
    table = _table(counts, sizes, "counts")
    for wrong, reason in (
        (table < 0, "which is negative. Give numbers of spikes"),
        (table != np.rint(table), "which is not a whole number. Give numbers of spikes, not rates"),
        (table > list(sizes.values()), "more than its {size} neurons. Check sizes, or use narrower bins"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            name, size = list(sizes.items())[column]
            raise InputError(
                f"counts: bin {row} of population {name!r} is {table[row, column]:.15g}, {reason.format(size=size)}."
            )
    return table.astype(np.int64)


def _table(values: Any, sizes: Mapping[str, int], what: str, n_bins: int | None = None) -> Floats:
    """A new (bin, population) array. Only a current may leave out populations."""
    if hasattr(values, "items") and getattr(values, "ndim", 2) == 2:
        given = {str(name): column for name, column in values.items()}
        if (
            len(given) < len(values.keys())
            or given.keys() - sizes.keys()
            or (what == "counts" and len(given) < len(sizes))
        ):
            raise InputError(f"{what} has the columns {list(values)}, but the populations are {list(sizes)}.")
    else:
        given = dict(zip(sizes, _array_columns(values, sizes, what), strict=True))
    columns = {
        name: finite_array(column, f"{what} of population {name!r}", ndim=1, item="bin")
        for name, column in given.items()
    }
    if n_bins is None:
        n_bins = max(map(len, columns.values()), default=0)
    if n_bins == 0:
        raise InputError(f"{what} has no bin 0 for {_named(sizes)}: it is empty.")
    for name, column in columns.items():
        if len(column) != n_bins:
            raise InputError(
                f"{what} of population {name!r} has {len(column)} bins and the record has {n_bins}, so bin "
                f"{min(len(column), n_bins)} has no partner. Give one value for each bin."
            )
    return np.column_stack([columns.get(name, np.zeros(n_bins)) for name in sizes])


def _array_columns(values: Any, sizes: Mapping[str, int], what: str) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.asanyarray(values)  # a mask must reach the check
    except ValueError:
        raise InputError(f"{what}: its rows differ in length. Give one value for each bin and population.") from None
    if array.ndim == 1 and len(sizes) == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != len(sizes):
        raise InputError(
            f"{what} has the shape {array.shape}. Give a row for each bin and a column for each of {_named(sizes)}, "
            f"or name the columns: {{{next(iter(sizes))!r}: values}}."
        )
    return array.transpose()


def _label_columns(labels: NDArray[Any], n_spikes: int, names: list[str]) -> NDArray[np.int64]:
    if labels.shape != (n_spikes,):
        raise InputError(f"There are {n_spikes} spike times, but their populations have the shape {labels.shape}.")
    if labels.dtype.kind == "f" and np.isfinite(labels).all() and (labels == np.rint(labels)).all():
        labels = labels.astype(np.int64)  # numpy.loadtxt reads the label 1 as 1.0
    found, first, inverse = np.unique(labels.astype(str), return_index=True, return_inverse=True)
    for label, spike in zip(found.tolist(), first, strict=True):
        if label not in names:
            raise InputError(f"populations: spike {spike} has the label {label!r}, but sizes names only {names}.")
    return np.array([names.index(label) for label in found], dtype=np.int64)[inverse]


def _named(sizes: Mapping[str, int]) -> str:
    return f"population{'s' * (len(sizes) > 1)} {', '.join(map(repr, sizes))}"
