"""Spike counts of populations, with the input that drove them."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, finite_array, positive
from misspec._errors import InputError
from misspec.neuro.population._columns import Columns, checked_counts, checked_current, in_words, label_columns
from misspec.neuro.population._network import checked_sizes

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
        self.counts = checked_counts(counts, self.sizes)
        self._bins_per_observation = 1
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
        dt: float = 0.001,
        current: Columns | None = None,
        burn_in: float = 0.0,
    ) -> "Recording":
        """Count spikes at ``times`` (seconds, from 0 to ``duration``, in any order), labelled by ``populations``."""
        sizes = checked_sizes(sizes)
        n_bins = whole_bins(duration, positive(dt, "dt"), "duration")
        moments = finite_array(times, "times", ndim=1, item="spike")
        columns = label_columns(np.asarray(populations), len(moments), list(sizes))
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


def check_is_recording(data: object) -> None:
    if not isinstance(data, Recording):
        raise InputError(f"Expected a Recording, not {type(data).__name__}. Use Recording(counts, sizes).")


def check_populations(data: Recording, sizes: Mapping[str, int]) -> None:
    check_is_recording(data)
    if list(data.sizes.items()) != list(sizes.items()):
        raise InputError(
            f"The recording has the populations {data.sizes} and the model has {sizes}. "
            "Names, sizes and order must be the same."
        )
