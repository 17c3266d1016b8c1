"""Spike trains and currents from Neo's objects, in seconds and milliamperes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.neuro._neo import in_unit, is_neo, loaded, read_train
from misspec.neuro.population.recordings._bins import ROUND_OFF


class PooledTrains(NamedTuple):
    """Each spike's time from ``start``, its population and its neuron. All trains span ``duration``."""

    times: Floats
    populations: NDArray[np.str_]
    neurons: NDArray[np.int64]
    sizes: dict[str, int]
    start: float
    duration: float


def read_trains(trains: Any, dt: float) -> PooledTrains:
    if not isinstance(trains, Mapping):
        raise InputError("trains must list the spike trains of each population, as in {'E': [train, ...], 'I': [...]}.")
    sizes, found = {}, []
    for name, own in trains.items():
        if is_neo(own, "SpikeTrain") or not isinstance(own, Iterable):
            raise InputError(f"Population {name!r} needs a list of spike trains, with one for each neuron.")
        places = [(f"Train {neuron} of population {name!r}", neuron, train) for neuron, train in enumerate(own)]
        found += [(what, str(name), neuron, read_train(train, "s", what)) for what, neuron, train in places]
        sizes[name] = len(places)
    if not found:
        raise InputError("trains holds no spike train.")
    titles, names, neurons, read = zip(*found, strict=True)
    start, stop = read[0].start, read[0].stop
    for what, train in zip(titles, read, strict=True):
        if max(abs(train.start - start), abs(train.stop - stop)) > dt / 100:
            raise InputError(
                f"{what} runs from {train.start:g} to {train.stop:g} s, and the first from {start:g} to {stop:g} s. "
                "Every neuron must be seen throughout: cut them to one span with time_slice."
            )
    n_bins = round((stop - start) / dt)
    if abs(stop - start - n_bins * dt) > dt / 100:
        raise InputError(
            f"The trains last {stop - start:.9g} s, which is not a whole number of bins of {dt:g} s. Cut them with "
            f"time_slice, to end at {start + (stop - start) // dt * dt:.9g} s."
        )
    lengths = [len(train.times) for train in read]
    times = np.clip(np.concatenate([train.times for train in read]) - start, 0, n_bins * dt)
    return PooledTrains(times, np.repeat(names, lengths), np.repeat(neurons, lengths), sizes, start, n_bins * dt)


def read_current(current: Any, start: float, duration: float, dt: float) -> Any:
    """Signals are averaged over each bin, in mA. Other values are left as they are."""
    edges = start + np.arange(round(duration / dt) + 1) * dt
    if isinstance(current, Mapping):
        return {
            name: _in_bins(own, edges, f"current of population {name!r}", flat=True) for name, own in current.items()
        }
    return _in_bins(current, edges, "current", flat=False)


def _in_bins(signal: Any, edges: Floats, what: str, *, flat: bool) -> Any:
    if is_neo(signal, "IrregularlySampledSignal"):
        raise InputError(f"{what} must be sampled regularly, as a neo.AnalogSignal is.")
    if not is_neo(signal, "AnalogSignal"):
        return signal
    signal = loaded(signal)
    samples = finite_array(in_unit(signal, "mA", what), what, item="(sample, channel)")
    first, period = (float(in_unit(value, "s", what)) for value in (signal.t_start, signal.sampling_period))
    knots, slack = first + np.arange(len(samples) + 1) * period, ROUND_OFF * period + (edges[1] - edges[0]) / 100
    if knots[0] > edges[0] + slack or knots[-1] < edges[-1] - slack:
        raise InputError(
            f"{what} runs from {knots[0]:g} to {knots[-1]:g} s, and must cover the spike trains, from {edges[0]:g} to "
            f"{edges[-1]:g} s."
        )
    if flat and samples.shape[1] != 1:
        raise InputError(f"{what} has {samples.shape[1]} channels. Pick one, as in signal[:, 0].")
    # Each sample holds until the next, so the charge is linear between them.
    charges = [np.interp(edges, knots, np.r_[0, channel.cumsum()] * period) for channel in samples.T]
    means = (np.diff(charges) / np.diff(edges)).T
    return means[:, 0] if flat else means
