"""A circuit with an observation model, as a candidate for `misspec.compare`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from misspec._checks import Floats, Seed, finite_array, one_of, positive
from misspec._errors import InputError, warn
from misspec.neuro.pyloric._circuit import Circuit, checked_circuit
from misspec.neuro.pyloric.rhythms import Recording, checked_recording, unit_doubts
from misspec.neuro.pyloric.stepping import (
    DEFAULT_TOLERANCE,
    OBSERVATION_NOISES,
    Integration,
    check_settings,
    observation_noise,
)

_SHIFT_RESOLUTION = 0.1  # ms, well within the width of a spike
_LEAST_GAIN = 0.01  # nats a sample, over a flat line


@dataclass(frozen=True, eq=False)
class CircuitModel:
    """A candidate that explains a `Recording` as one cell's noise-free voltage V plus independent noise.

    The loss of a sample y at time t is its negative log density in nats. With r = y − V(t + shift), that is
    ln(√(2π) scale) + r²/2scale² for Gaussian noise, and ln(π scale) + ln(1 + r²/scale²) for Cauchy noise.

    Attributes
    ----------
    circuit, cell
        The circuit, and the name of the cell that was recorded.
    noise
        ``"gaussian"`` or ``"cauchy"``.
    scale
        Of the noise, in mV. Give it, or call `fit`.
    shift
        In ms: the circuit's time minus the recording's.
    tolerance
        As in `simulate`.
    warnings
        The doubts of `fit`: about the recording's units, or that the model is no better than a flat line.
    """

    circuit: Circuit
    cell: str
    _: KW_ONLY
    noise: str = "gaussian"
    scale: float | None = None
    shift: float = 0.0
    tolerance: float = DEFAULT_TOLERANCE
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        one_of(self.cell, "cell", checked_circuit(self.circuit).cells)
        one_of(self.noise, "noise", OBSERVATION_NOISES)
        check_settings(None, self.tolerance)
        finite_array(self.shift, "shift (ms)", ndim=0)
        if self.scale is not None:
            positive(self.scale, "scale (mV)")

    def fit(self, data: Recording, *, shifts: tuple[float, float] | None = None) -> Self:
        """The same model with the noise's scale at its maximum likelihood.

        ``shifts`` is a range (low, high) in ms. The shift in it with the least squared error is found first, to
        0.1 ms; under Cauchy noise, samples count there as if clipped to the range of the model's voltage. A recording
        of your own needs this, with a range of one period or more after the circuit has settled.
        """
        doubts = unit_doubts(checked_recording(data))
        model = (self if shifts is None else replace(self, shift=self._best_shift(data, shifts))).refit(data)
        # In the wrong units, any model is no better than a flat line.
        doubts = doubts or [f"The model of cell {self.cell!r}: {text}" for text in model._warnings_on(data)]
        return replace(model, warnings=warn(doubts))

    def _warnings_on(self, data: Recording) -> Iterator[str]:
        """Says so if a constant voltage, with the same kind of noise, has as low a loss. `compare` repeats it."""
        voltage = checked_recording(data).voltage
        residuals = voltage - (voltage.mean() if self.noise == "gaussian" else np.median(voltage))
        scale = _fitted_scale(self.noise, residuals)
        if scale == 0 or self.loss(data).mean() > _losses(self.noise, residuals, scale).mean() - _LEAST_GAIN:
            yield (
                "the prediction is no better than a flat line. A pointwise loss charges twice for a burst that comes "
                "early or late, so it says little about the circuit. Fit the shift, or use a CycleModel."
            )

    def predict(self, data: Recording) -> Floats:
        """The noise-free voltage in mV at the recording's times."""
        return self._voltage(checked_recording(data).time + self.shift)

    def loss(self, data: Recording) -> Floats:
        """The negative log density of each sample, in nats."""
        scale = self.parameters["scale"]
        return _losses(self.noise, checked_recording(data).voltage - self.predict(data), scale)

    def simulate(self, data: Recording, *, rng: Seed = None) -> Recording:
        """A recording at the same times, drawn from this model."""
        voltage = self.predict(data)
        return replace(data, voltage=voltage + observation_noise(self.noise, self.parameters["scale"], len(data), rng))

    @property
    def parameters(self) -> Mapping[str, float]:
        """The noise's scale. The conductances and the shift count as given."""
        if self.scale is None:
            raise InputError("This CircuitModel has no noise scale yet. Use model.fit(recording), or give scale in mV.")
        return {"scale": self.scale}

    @property
    def prior(self) -> Mapping[str, Any]:
        """Empty: give `misspec.criteria` its ``priors`` if you want the criteria that need one."""
        return {}

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        """The same model with another ``scale`` of the noise, which is its only parameter."""
        for name in values:
            one_of(name, "A parameter of a CircuitModel", ("scale",))
        return replace(self, scale=values.get("scale", self.scale))

    def refit(self, data: Recording, *, rng: Seed = None) -> Self:
        """The same circuit, with the ``scale`` of the noise that is likeliest on ``data``."""
        scale = _fitted_scale(self.noise, checked_recording(data).voltage - self.predict(data))
        if scale == 0:
            raise InputError("The recording equals the circuit's own voltage, so no noise can be fitted. Give scale.")
        return replace(self, scale=scale, warnings=())

    def _voltage(self, times: Floats) -> Floats:
        if times[0] < 0:
            raise InputError(f"The shift puts the first sample at {times[0]:g} ms, before the circuit starts at 0.")
        return _solution(self.circuit, self.cell, times.tobytes(), self.tolerance).copy()

    def _best_shift(self, data: Recording, shifts: tuple[float, float]) -> float:
        limits = finite_array(shifts, "shifts", ndim=1)
        if len(limits) != 2 or limits[0] > limits[1]:
            raise InputError(f"shifts must be a range (low, high) in ms, not {shifts!r}.")
        n_shifts = int((limits[1] - limits[0]) / _SHIFT_RESOLUTION) + 1
        places = np.rint((data.time - data.time[0]) / _SHIFT_RESOLUTION).astype(np.intp)
        voltage = self._voltage(data.time[0] + limits[0] + np.arange(places[-1] + n_shifts) * _SHIFT_RESOLUTION)
        size = 1 << len(voltage).bit_length()

        def correlation(model: Floats, weights: Floats | None) -> Floats:
            spectrum = np.fft.rfft(model, size) * np.fft.rfft(np.bincount(places, weights), size).conj()
            return np.fft.irfft(spectrum, size)[:n_shifts]

        # Unclipped, one outlier would decide the shift by drawing a spike to itself.
        observed = data.voltage.clip(voltage.min(), voltage.max()) if self.noise == "cauchy" else data.voltage
        # Σ(y − V)² at every shift at once, less the constant Σy².
        errors = correlation(voltage**2, None) - 2 * correlation(voltage, observed)
        return float(limits[0] + errors.argmin() * _SHIFT_RESOLUTION)


# A comparison asks for one solution many times, and a calibration thousands of times.
@lru_cache(maxsize=16)
def _solution(circuit: Circuit, cell: str, packed_times: bytes, tolerance: float) -> Floats:
    times = np.frombuffer(packed_times)
    run = Integration(circuit, times, tolerance=tolerance)
    for _ in run.stretches(max(times[-1], _SHIFT_RESOLUTION)):
        pass
    return np.array(run.voltage[list(circuit.cells).index(cell)])


def _losses(noise: str, residuals: Floats, scale: float) -> Floats:
    squares = (residuals / scale) ** 2
    if noise == "gaussian":
        return math.log(math.sqrt(2 * math.pi) * scale) + squares / 2
    return math.log(math.pi * scale) + np.log1p(squares)


def _fitted_scale(noise: str, residuals: Floats) -> float:
    return math.sqrt(np.mean(residuals**2)) if noise == "gaussian" else _cauchy_scale(residuals)


def _cauchy_scale(residuals: Floats) -> float:
    """The root γ of mean γ²/(γ² + r²) = 1/2, where the likelihood peaks."""
    from scipy.optimize import brentq

    sizes = np.abs(residuals)
    if np.mean(sizes == 0) >= 0.5:
        return 0.0
    lowest, highest = math.log(sizes[sizes > 0].min() / len(sizes)), math.log(2 * sizes.max())
    return math.exp(brentq(lambda log: np.mean(1 / (1 + (sizes / math.exp(log)) ** 2)) - 0.5, lowest, highest))
