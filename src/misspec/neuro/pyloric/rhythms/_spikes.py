"""Find the spikes in a measured voltage, by their height above its own slow course."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from misspec._checks import Floats

_BASELINE = 25.0  # ms of the running median, which follows drift, slow waves and plateaus, but no spike
_SMOOTHING = 0.5  # ms of the running median that removes clicks and much of the noise, but no spike
_REFRACTORY = 2.0  # ms
_NOISE_MULTIPLE = 6.0
_SHARE_OF_TALLEST = 0.15  # lower bumps are synaptic potentials
_TALLEST = 120.0  # mV; anything taller is an artefact
_LOWEST = 1.0  # mV
_FINEST_INTERVAL = 0.1  # ms; simulations are not sampled more often
GAP = 10.0  # ms without a sample, in which a spike may be lost


class Electrode(NamedTuple):
    """How a voltage was measured: the ms between samples, their white noise, and the least rise that shows in it."""

    interval: float
    noise: float
    floor: float

    def measure(self, time: Floats, voltage: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The times and voltages that this electrode would show of a true voltage, sampled at least as often."""
        sampled = np.arange(time[0], time[-1], self.interval)
        return sampled, np.interp(sampled, time, voltage) + rng.normal(0, self.noise, len(sampled))


def find_spikes(
    time: Floats, voltage: Floats, height: float | None = None, *, floor: float | None = None
) -> tuple[Floats, Electrode]:
    """The times at which spikes rose through half their height.

    The least ``height``, in mV, is by default a share of the tall spikes' or the noise's ``floor``, whichever is more.
    """
    steps = np.diff(time)
    interval = float(np.median(steps)) if len(steps) else GAP
    breaks = np.flatnonzero(steps > max(GAP, 2 * interval)) + 1
    smoothing, baseline = (2 * int(width / interval / 2 + 1e-6) + 1 for width in (_SMOOTHING, _BASELINE))
    times, rises = [], []
    for at, values in zip(np.split(time, breaks), np.split(voltage, breaks), strict=True):
        times.append(np.linspace(at[0], at[-1], round((at[-1] - at[0]) / interval) + 1))
        smooth = _running_median(np.interp(times[-1], at, values), smoothing)
        rises.append(smooth - _running_median(smooth, baseline))
    grid, rise = np.concatenate(times), np.concatenate(rises)

    # A converter's single steps are no spikes, even where they hide all the noise.
    levels = np.diff(np.unique(voltage[:100_000]))
    step = float(levels.min()) if len(levels) > 1 else 0
    least = floor = height or floor or max(_rounded(_NOISE_MULTIPLE * _quiet_spread(rise)), _LOWEST, 2.5 * step)
    apart = max(round(_REFRACTORY / interval), 1)
    peaks = signal.find_peaks(rise, height=least, distance=apart)[0]
    if height is None and len(peaks):
        least = max(least, _SHARE_OF_TALLEST * min(np.sort(rise[peaks])[-3:][0], _TALLEST))
    peaks = peaks[rise[peaks] >= least]
    # A peak on the shoulder of another, with no real dip between them, is the same spike.
    if len(peaks) > 1:
        dips = np.minimum.reduceat(rise, peaks)[:-1]
        spike = np.append(0, np.cumsum(np.minimum(rise[peaks[1:]], rise[peaks[:-1]]) > 2 * dips))
        order = np.lexsort((-rise[peaks], spike))
        peaks = peaks[order[np.unique(spike[order], return_index=True)[1]]]
    coarsest = max(interval, _FINEST_INTERVAL)
    white = _quiet_spread(np.diff(voltage, append=voltage[-1])) * math.sqrt(interval / coarsest / 2)
    return _half_rises(grid, rise, peaks, baseline // 2), Electrode(round(coarsest, 6), _rounded(white), floor)


def _rounded(size: float) -> float:
    """To eight steps an octave, so that like recordings have the same electrode, and share their simulations."""
    return float(2 ** (round(8 * math.log2(size)) / 8)) if size > 1e-3 else 0.0


def _quiet_spread(values: Floats) -> float:
    """The root mean square of all but the outliers. Unlike the median, it does not jump between a converter's steps."""
    sizes = np.abs(values)
    return math.sqrt(np.mean(sizes[sizes <= 5 * np.median(sizes)] ** 2))


def _running_median(values: Floats, size: int) -> Floats:
    return np.asarray(ndimage.median_filter(values, min(size, len(values)), mode="mirror")) if size > 1 else values


def _half_rises(time: Floats, rise: Floats, peaks: NDArray[np.intp], reach: int) -> Floats:
    before = np.maximum(peaks[:, None] - np.arange(1, max(reach, 1) + 1), 0)
    half = rise[peaks] / 2
    last_below = before[np.arange(len(peaks)), (rise[before] < half[:, None]).argmax(axis=1)]
    low, high = rise[last_below], rise[last_below + 1]
    share = np.clip((half - low) / np.maximum(high - low, 1e-12), 0, 1)
    return np.asarray(time[last_below] + share * (time[last_below + 1] - time[last_below]))
