"""Simulate one circuit and keep its trace."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from misspec._checks import Floats, Seed, one_of, positive
from misspec._errors import InputError
from misspec._progress import progress
from misspec.neuro.pyloric._circuit import Circuit, checked_circuit
from misspec.neuro.pyloric.rhythms import Recording, cycle_table, rhythm, summary_table
from misspec.neuro.pyloric.stepping import (
    DEFAULT_TOLERANCE,
    OBSERVATION_NOISES,
    STRETCH,
    InputNoise,
    Integration,
    check_settings,
    observation_noise,
)

if TYPE_CHECKING:
    import pandas as pd

_MOST_SAMPLES = 500_000_000


@dataclass(frozen=True, eq=False)
class Trace:
    """What a circuit did from ``start`` to ``stop``, in ms.

    Attributes
    ----------
    time
        (samples,) in ms.
    voltage
        By cell, (samples,) in mV.
    spikes
        By cell, the times in ms at which the voltage rose through −10 mV. They do not depend on the sampling.
    final_state
        (cells, 15), fit to be a circuit's ``initial``.
    n_steps
        The integrator's accepted steps.
    """

    time: Floats = field(repr=False)
    voltage: Mapping[str, Floats] = field(repr=False)
    spikes: Mapping[str, Floats] = field(repr=False)
    final_state: Floats = field(repr=False)
    start: float
    stop: float
    n_steps: int

    @property
    def summary(self) -> "pd.DataFrame":
        """A row for each cell: its activity, spikes, bursts, period, duty cycle, phases and a note. In ms."""
        return summary_table(self.spikes, self.start, self.stop)

    @property
    def cycles(self) -> "pd.DataFrame":
        """A row for each whole cycle of the pacemaker: its period, and each cell's burst duration, spikes and phase."""
        return cycle_table(self.spikes, self.start, self.stop)

    @property
    def pyloric(self) -> bool:
        """Whether the cells named AB/PD, LP and PY burst in that order in every cycle, of at least two."""
        return rhythm(self.spikes, self.start, self.stop).pyloric

    def record(
        self, cell: str, *, noise: str = "gaussian", scale: float = 2.0, digitize: bool = False, rng: Seed = None
    ) -> Recording:
        """Observe one cell through independent ``"gaussian"`` or ``"cauchy"`` noise of this ``scale``, in mV.

        ``digitize`` imitates an 8-bit converter: it clips to −128…127 mV and truncates toward zero.
        """
        voltage = self.voltage[one_of(cell, "cell", self.voltage)]
        one_of(noise, "noise", OBSERVATION_NOISES)
        observed = voltage + observation_noise(noise, positive(scale, "scale (mV)", or_zero=True), len(voltage), rng)
        return Recording(self.time, np.trunc(observed.clip(-128, 127)) if digitize else observed, cell=cell)


def simulate(
    circuit: Circuit,
    duration: float,
    *,
    discard: float = 0.0,
    sample_interval: float | None = 0.1,
    noise: InputNoise | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    rng: Seed = None,
) -> Trace:
    """Run a circuit from time 0 to ``duration``.

    Parameters
    ----------
    duration, discard
        In ms. What happens before ``discard`` is not kept.
    sample_interval
        In ms: samples stand at ``discard``, ``discard + sample_interval``, … up to ``duration``. None keeps spikes
        alone. Sampling does not change the solution.
    noise, rng
        Noise in the injected current, and its seed. The same seed gives the same current at every tolerance.
    tolerance
        The largest estimated error of one step, as a share of 100 mV, of 10 µM of calcium, or of a gate's range;
        from 1e-12 to 1e-2. A tenth of the tolerance takes about 1.6 times as long.

    Raises
    ------
    DivergenceError
        If a voltage leaves ±200 mV or changes too fast to follow.
    """
    check_settings(noise, tolerance)
    times = sample_times(duration, discard, sample_interval)
    run = Integration(checked_circuit(circuit), times, tolerance=tolerance, noise=noise, rng=rng)
    stretches = []
    with progress("Simulating (s)", math.ceil(duration / STRETCH)) as advance:
        for spikes in run.stretches(duration):
            stretches.append(spikes)
            advance()
    return trace_of(circuit, run, times, stretches, discard)


def trace_of(circuit: Circuit, run: Integration, times: Floats, stretches: list[list[Floats]], discard: float) -> Trace:
    trains = map(np.concatenate, zip(*stretches, strict=True))
    spikes = {cell: train[train >= discard] for cell, train in zip(circuit.cells, trains, strict=True)}
    voltage = dict(zip(circuit.cells, run.voltage, strict=True))
    return Trace(times, voltage, spikes, run.state, float(discard), run.t, run.n_steps)


def sample_times(duration: float, discard: float, interval: float | None) -> Floats:
    if positive(duration, "duration (ms)") <= positive(discard, "discard (ms)", or_zero=True):
        raise InputError(f"duration ({duration:g} ms) includes discard ({discard:g} ms), so it must be longer.")
    if interval is None:
        return np.empty(0)
    span = (duration - discard) / positive(interval, "sample_interval (ms)")
    if span > _MOST_SAMPLES:
        raise InputError(
            f"{span:.3g} samples a cell are over the limit of {_MOST_SAMPLES:,}. Raise sample_interval, or pass None."
        )
    # 0.3 / 0.1 is just under 3, and 3 * 0.1 just over 0.3.
    return np.minimum(discard + np.arange(int(span + 1e-6) + 1) * float(interval), duration)


def warm_up(circuit: Circuit, duration: float = 10_000.0, *, tolerance: float = DEFAULT_TOLERANCE) -> Circuit:
    """The same circuit, starting from where each cell is after ``duration`` ms alone, without input.

    The synapses start closed. A cell that fires never settles, so ``duration`` sets its phase.
    """
    states = []
    for (cell, neuron), state in zip(checked_circuit(circuit).cells.items(), circuit.initial, strict=True):
        alone = Circuit({cell: neuron}, initial=[state], variant=circuit.variant, name=circuit.name)
        states.append(simulate(alone, duration, sample_interval=None, tolerance=tolerance).final_state[0, :-2])
    return replace(circuit, initial=np.array(states))
