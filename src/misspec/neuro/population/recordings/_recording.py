"""Spike counts of populations, with the input that drove them."""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, positive
from misspec._errors import InputError, warn
from misspec.neuro._neo import in_unit
from misspec.neuro.population._network import checked_sizes
from misspec.neuro.population.recordings._bins import ROUND_OFF, BinnedSpikes, binned, size_doubts, whole_bins
from misspec.neuro.population.recordings._columns import Columns, checked_counts, checked_current, in_words
from misspec.neuro.population.recordings._from_neo import read_current, read_trains


class Recording:
    """The number of spikes of each population in each bin, among those of its neurons that were seen.

    Parameters
    ----------
    counts
        (bin, population), in the order of ``sizes``; or a mapping or DataFrame with a column for each name.
        Bin k covers the times k · dt < t ≤ (k + 1) · dt.
    sizes
        By population name, the number of neurons that were seen, silent ones included. It may be fewer than the model
        has, or 0.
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
        self.sizes = checked_sizes(sizes, minimum=0)
        if not any(self.sizes.values()):
            raise InputError(f"sizes is {self.sizes}, but a recording must see at least one neuron.")
        self.dt = _seconds(dt, "dt")
        self.burn_in = _seconds(burn_in, "burn_in", or_zero=True)
        self.counts = checked_counts(counts, self.sizes)
        self._bins_per_observation = 1
        self._spikes: BinnedSpikes | None = None
        n_bins = len(self.counts)
        self.current = checked_current({} if current is None else current, self.sizes, n_bins)
        self.counts.flags.writeable = self.current.flags.writeable = False
        if n_bins <= first_scored(self):
            raise InputError(
                f"The record of {in_words(self.sizes)} ends with bin {n_bins - 1} ({self.duration:g} s), and the "
                f"burn-in of {self.burn_in:g} s lasts to bin {first_scored(self) - 1}, so nothing is left to "
                "score. Shorten burn_in, which is in seconds, or give a longer record."
            )

    @classmethod
    def from_spikes(
        cls,
        times: ArrayLike,
        populations: ArrayLike,
        sizes: Mapping[str, int],
        *,
        duration: float,
        neurons: ArrayLike | None = None,
        dt: float = 0.001,
        current: Columns | None = None,
        burn_in: float = 0.0,
    ) -> "Recording":
        """Count spikes at ``times`` (seconds, from 0 to ``duration``, in any order), labelled by ``populations``.

        ``neurons`` labels each spike with its neuron. A fit to a part of a population then measures how much its
        neurons differ, and widens the errors by that.
        """
        sizes = checked_sizes(sizes, minimum=0)
        dt = _seconds(dt, "dt")
        n_bins = whole_bins(_seconds(duration, "duration"), dt, "duration")
        spikes = binned(in_unit(times, "s", "times"), populations, neurons, list(sizes), n_bins, dt)
        warn(list(size_doubts(spikes, sizes)))
        data = cls(spikes.counts(n_bins, len(sizes)), sizes, dt=dt, current=current, burn_in=burn_in)
        data._spikes = None if neurons is None else spikes
        return data

    @classmethod
    def from_neo(
        cls, trains: Mapping[str, Iterable[Any]], *, dt: Any = 0.001, current: Any = None, burn_in: Any = 0.0
    ) -> "Recording":
        """Count Neo's spike trains, in whatever units they carry. Time 0 is their ``t_start``.

        Parameters
        ----------
        trains
            By population name, a `neo.SpikeTrain` for each neuron that was seen, all with one span. A list may be
            empty.
        dt, burn_in
            Quantities, or seconds.
        current
            A `neo.AnalogSignal` with a channel for each population, or one signal by name. It is averaged over each
            bin. Or values for each bin, as for `Recording`.
        """
        dt = _seconds(dt, "dt")
        pooled = read_trains(trains, dt)
        sizes, n_bins = checked_sizes(pooled.sizes, minimum=0), whole_bins(pooled.duration, dt, "The trains' duration")
        spikes = binned(pooled.times, pooled.populations, pooled.neurons, list(sizes), n_bins, dt)
        current = read_current(current, pooled.start, pooled.duration, dt)
        data = cls(spikes.counts(n_bins, len(sizes)), sizes, dt=dt, current=current, burn_in=burn_in)
        data._spikes = spikes
        return data

    @property
    def duration(self) -> float:
        """Seconds, the burn-in included."""
        return len(self.counts) * self.dt

    @property
    def window(self) -> float:
        """The seconds that make one observation: ``dt``, or the width given to `in_windows`."""
        return self._bins_per_observation * self.dt

    def activity(self, width: float = 0.01) -> Floats:
        """Spikes per neuron and second, (window, population), in the whole windows of ``width`` s after the burn-in.

        It is NaN for a population of which no neuron was seen.
        """
        with np.errstate(invalid="ignore"):
            return np.asarray(self._window_means(self.counts, width) / (sizes_of(self) * self.dt))

    def _window_means(self, values: ArrayLike, width: float = 0.01) -> Floats:
        """Average anything with a row for each bin, such as ``current``, over the windows of `activity`."""
        step, array = whole_bins(width, self.dt, "width"), np.asarray(values)
        if array.shape[:1] != self.counts.shape[:1]:
            raise InputError(f"values has the shape {array.shape}, but the record has {len(self.counts)} bins.")
        scored = array[first_scored(self) :]
        if step > len(scored):
            raise InputError(f"width is {width:g} s, but only {len(scored) * self.dt:g} s follow the burn-in.")
        return np.asarray(scored[: len(scored) // step * step].reshape(-1, step, *scored.shape[1:]).mean(axis=1))

    def in_windows(self, width: float) -> "Recording":
        """The same recording, with a window of ``width`` seconds in place of a bin as one observation.

        A model's ``loss`` is then its mean over each window, still in nats per bin. That averages out the noise of
        single counts, so that `misspec.compare` sees a steady misfit more clearly. It also tries other widths.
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

    def in_bins(self) -> "Recording":
        """Undo `in_windows`. `misspec.criteria` does so by itself, since a likelihood is a sum over bins."""
        whole = copy.copy(self)
        whole._bins_per_observation = 1
        return whole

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
    for data in (first, second):
        check_is_recording(data)
    layouts = [(list(data.sizes), data.dt, len(data.counts), first_scored(data)) for data in (first, second)]
    if layouts[0] != layouts[1]:
        raise InputError(f"The two recordings must match in populations, bins and burn-in: {first} and {second}.")
    return np.asarray(np.sqrt(np.mean((first.activity(width) - second.activity(width)) ** 2, axis=0)))


def _seconds(value: Any, name: str, *, or_zero: bool = False) -> float:
    return positive(in_unit(value, "s", name), name, or_zero=or_zero)


def first_scored(data: Recording) -> int:
    return math.ceil(data.burn_in / data.dt - ROUND_OFF)


def sizes_of(data: Recording) -> NDArray[np.int64]:
    return np.array(list(data.sizes.values()))


def by_observation(data: Recording, values: Floats) -> Floats:
    """Sum (scored bin, population) values over populations, and average them over each observation's bins."""
    return np.asarray(values.sum(axis=1).reshape(-1, data._bins_per_observation).mean(axis=1))


def check_is_recording(data: object) -> None:
    if not isinstance(data, Recording):
        raise InputError(f"Expected a Recording, not {type(data).__name__}. Use Recording(counts, sizes).")


def check_populations(data: Recording, sizes: Mapping[str, int]) -> None:
    check_is_recording(data)
    if list(data.sizes) != list(sizes):
        raise InputError(
            f"The recording has the populations {list(data.sizes)} and the model has {list(sizes)}. Names and order "
            "must be the same. If no neuron of a population was seen, give it the size 0 in the recording."
        )
    for name, size in sizes.items():
        if data.sizes[name] > size:
            raise InputError(
                f"The recording sees {data.sizes[name]} neurons of population {name!r}, but the model has only {size}. "
                "The model's sizes count all neurons, and the recording's those that were seen."
            )
