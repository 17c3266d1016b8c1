"""Drive the kernel through a circuit's run, one stretch of time after another."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats, Seed, positive
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import Circuit
from misspec.neuro.pyloric._equations import (
    LANES,
    NANOAMPERES,
    STATE,
    TRANSMITTERS,
    VARIANTS,
    VOLTAGE_LIMIT,
    aligned_zeros,
    gate_table,
)
from misspec.neuro.pyloric.stepping._kernel import WORK_ROWS, Drive, Output, Wiring, advance
from misspec.neuro.pyloric.stepping._noise import Bumps, InputNoise

DEFAULT_TOLERANCE = 1e-7
STRETCH = 1000.0  # ms between returns to Python, which bounds the noise and the spikes held at once
_TOLERANCES = (1e-12, 1e-2)
_FIRST_STEP = 0.01
_LONGEST_STEP = 10.0
_SPIKES_PER_CALL = 512
# Spikes at the tightest tolerance take steps ten times longer. Below this a run would seem to hang.
_SHORTEST_MEAN_STEP = 5e-5


class DivergenceError(InputError):
    """A simulation could not go on. The message names the circuit, the cell and the time."""


def check_settings(noise: object, tolerance: object) -> None:
    if not isinstance(noise, InputNoise | None):
        raise InputError(f"noise must be None or InputNoise(std, tau), not {noise!r}.")
    if not _TOLERANCES[0] <= positive(tolerance, "tolerance") <= _TOLERANCES[1]:
        raise InputError(f"tolerance must lie from {_TOLERANCES[0]:g} to {_TOLERANCES[1]:g}, not {tolerance!r}.")


class Leg(NamedTuple):
    """What a kernel needs for one stretch, or for what is left of one."""

    drive: Drive
    output: Output
    stop: float
    switch: int


class Integration:
    """One run of a circuit, which fills ``voltage`` at ``times`` as its `stretches` are consumed."""

    def __init__(
        self, circuit: Circuit, times: Floats, *, tolerance: float, noise: InputNoise | None = None, rng: Seed = None
    ) -> None:
        n_cells = len(circuit.cells)
        self.t, self.n_steps = 0.0, 0
        self.voltage = np.empty((n_cells, len(times)))
        self.circuit, self.tolerance, self.wiring = circuit, float(tolerance), _wiring(circuit)
        self._times, self._sampled = times, 0
        self._bumps = None if noise is None else Bumps(noise, n_cells, np.random.default_rng(rng))
        self._injected = Drive(*_injected(circuit), np.empty((0, 0)), 0.0, 1.0)
        self.longest = min(_LONGEST_STEP, self._bumps.spacing if self._bumps else math.inf)
        self.proposal = min(_FIRST_STEP, self.longest)
        self.raw_state = circuit.initial.copy()

    @property
    def state(self) -> Floats:
        state = self.raw_state.copy()
        # A gate may overshoot its range by the tolerance, and the result must be valid as an initial state.
        state[:, 2:] = state[:, 2:].clip(0, 1)
        return state

    def stretches(self, duration: float) -> Iterator[list[Floats]]:
        """Run to ``duration``, yielding each cell's new spike times. Raises `DivergenceError`."""
        table = gate_table(VARIANTS[self.circuit.variant])
        work = aligned_zeros(WORK_ROWS, len(self.circuit.cells), LANES)
        work[0, :, : len(STATE)] = self.raw_state
        while self.t < duration:
            leg = self.next_leg(duration)
            limits = (leg.stop, self.proposal, self.longest, self.tolerance)
            reached = advance(work, self.wiring, leg.drive, table, leg.output, self.t, *limits, leg.switch)
            yield self.finish(leg, work[0, :, : len(STATE)], *reached)

    def next_leg(self, duration: float) -> Leg:
        n_cells, drive = len(self.voltage), self._injected
        stop = float(min((self.t // STRETCH + 1) * STRETCH, duration))
        if self._bumps:
            weights, first = self._bumps.covering(self.t, stop)
            drive = Drive(drive.switches, drive.levels, weights / NANOAMPERES, first, self._bumps.spacing)
        times = self._times[self._sampled : self._times.searchsorted(stop, side="right")].copy()
        spikes, n_spikes = np.empty((n_cells, _SPIKES_PER_CALL)), np.zeros(n_cells, np.int64)
        output = Output(times, np.empty((n_cells, len(times))), spikes, n_spikes)
        return Leg(drive, output, stop, int(drive.switches.searchsorted(self.t, side="right")))

    def finish(self, leg: Leg, state: Floats, t: float, proposal: float, n_steps: int, n_samples: int) -> list[Floats]:
        """Take in what a kernel made of ``leg``, and return each cell's new spike times."""
        covered, self.t, self.proposal = t - self.t, t, proposal
        self.raw_state[:] = state
        self.n_steps += n_steps
        if proposal == 0 or (t < leg.stop and covered <= n_steps * _SHORTEST_MEAN_STEP):
            raise DivergenceError(self._diagnosis())
        self.voltage[:, self._sampled : self._sampled + n_samples] = leg.output.voltage[:, :n_samples]
        self._sampled += n_samples
        return [row[:count].copy() for row, count in zip(leg.output.spikes, leg.output.n_spikes, strict=True)]

    def _diagnosis(self) -> str:
        circuit, state = self.circuit, self.state
        names = list(circuit.cells)
        farthest, emptiest = int(np.abs(state[:, 0]).argmax()), int(state[:, 1].argmin())
        if abs(state[farthest, 0]) > VOLTAGE_LIMIT - 1:
            cause = f"the voltage of cell {names[farthest]!r} left the range of ±{VOLTAGE_LIMIT:g} mV"
        elif state[emptiest, 1] < 1e-6:
            cause = f"cell {names[emptiest]!r} ran out of calcium"
        else:
            cause = "its voltage changes too fast to follow"
        cells = ", ".join(f"{name} = {cell}" if isinstance(cell, str) else name for name, cell in circuit.cells.items())
        which = f"Circuit {circuit.name!r}" if circuit.name else f"The circuit of {cells}"
        return (
            f"{which} diverged at {self.t:.6g} ms: {cause}. "
            "Check the units: currents are in nA, conductances in mS/cm² and synapses in nS."
        )


def _wiring(circuit: Circuit) -> Wiring:
    variant = VARIANTS[circuit.variant]
    row = {cell: index for index, cell in enumerate(circuit.cells)}
    synapses = sorted(circuit.synapses, key=lambda synapse: row[synapse.post])
    reversal = dict(zip(TRANSMITTERS, variant.reversals, strict=True))
    return Wiring(
        circuit.conductances,
        np.searchsorted([row[s.post] for s in synapses], np.arange(len(row) + 1)).astype(np.uint64),
        np.array([row[s.pre] * LANES + STATE.index(f"s_{s.transmitter}") for s in synapses], np.uint64),
        np.array([s.strength for s in synapses], float) * variant.synaptic_unit,
        np.array([reversal[s.transmitter] if s.reversal is None else s.reversal for s in synapses], float),
        variant.calcium_factor,
    )


def _injected(circuit: Circuit) -> tuple[Floats, Floats]:
    """The times at which any cell's current changes, and the levels in µA/cm² that hold until each."""
    switches = np.unique(np.concatenate([[math.inf], *(times for times, _ in circuit.current.values())]))
    levels = np.zeros((len(switches), len(circuit.cells)))
    for column, cell in enumerate(circuit.cells):
        if cell in circuit.current:
            times, values = circuit.current[cell]
            levels[:, column] = np.append(0.0, values)[np.searchsorted(times, switches)] / NANOAMPERES
    return switches, levels
