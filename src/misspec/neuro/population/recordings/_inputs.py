"""Currents for training and testing. Each is (bin, population) in mA, with one column for each amplitude."""

import math

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, finite_array, positive
from misspec._errors import InputError
from misspec.neuro.population.recordings._bins import whole_bins


def sine_input(
    duration: float,
    amplitude: ArrayLike,
    *,
    frequency: float = 0.4,
    noise: float = 4.0,
    dt: float = 0.001,
    rng: Seed = None,
) -> Floats:
    """amplitude · sin(2π · frequency · t) · (1 + noise · ξ), with ξ independent between bins and populations.

    ξ is the mean over a bin of values with variance 0.0002 that change every 0.2 ms. The published training input has
    the amplitudes (0.25, 0.1) at 0.4 Hz for two populations, and (0, 0, 0.25, 0.1) at 2 Hz for four.
    """
    times, heights = _centres(duration, dt), _amplitudes(amplitude)
    spread = positive(noise, "noise", or_zero=True) * math.sqrt(0.0002 * min(0.0002 / dt, 1))
    modulation = np.random.default_rng(rng).normal(1, spread, (len(times), len(heights)))
    return np.outer(np.sin(2 * np.pi * positive(frequency, "frequency") * times), heights) * modulation


def ornstein_uhlenbeck_input(
    duration: float, amplitude: ArrayLike, *, correlation_time: float = 1.0, dt: float = 0.001, rng: Seed = None
) -> Floats:
    """Independent stationary Gaussian processes with mean 0 and the standard deviations ``amplitude``."""
    from scipy.signal import lfilter  # slow to import

    times, heights = _centres(duration, dt), _amplitudes(amplitude)
    decay = math.exp(-dt / positive(correlation_time, "correlation_time"))
    kicks = np.random.default_rng(rng).standard_normal((len(times), len(heights)))
    kicks[1:] *= math.sqrt(1 - decay**2)
    return np.asarray(lfilter([1], [1, -decay], kicks, axis=0) * heights)


def impulse_input(
    duration: float, amplitude: ArrayLike, *, peaks: ArrayLike, width: float = 0.3, dt: float = 0.001
) -> Floats:
    """Triangles of height ``amplitude``, ``width`` seconds wide at the base, centred on the times ``peaks``."""
    times, half = _centres(duration, dt), positive(width, "width") / 2
    shape = np.zeros(len(times))
    for peak in finite_array(peaks, "peaks").flat:
        if not 0 <= peak <= duration:
            raise InputError(f"peaks: {peak:g} s lies outside the input, which lasts {duration:g} s.")
        shape += np.maximum(1 - np.abs(times - peak) / half, 0)
    return np.outer(shape, _amplitudes(amplitude))


def step_input(
    duration: float, amplitude: ArrayLike, *, start: float = 0.0, stop: float | None = None, dt: float = 0.001
) -> Floats:
    """``amplitude`` from ``start`` to ``stop`` seconds, and 0 elsewhere. By default it is constant throughout."""
    times, stop = _centres(duration, dt), duration if stop is None else stop
    if not positive(start, "start", or_zero=True) < positive(stop, "stop") <= duration:
        raise InputError(f"The step from {start:g} to {stop:g} s must run forward within the {duration:g} s of input.")
    return np.outer((times > start) & (times <= stop), _amplitudes(amplitude))


def _centres(duration: float, dt: float) -> Floats:
    return (np.arange(whole_bins(duration, positive(dt, "dt"), "duration")) + 0.5) * dt


def _amplitudes(amplitude: ArrayLike) -> Floats:
    return finite_array(np.atleast_1d(amplitude), "amplitude", ndim=1, item="population")
