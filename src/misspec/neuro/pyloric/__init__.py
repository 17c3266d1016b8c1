"""The pyloric circuit of Prinz, Bucher and Marder: a simulator, sweeps, and circuits as candidates for `compare`.

Times are in ms, voltages in mV, injected currents in nA, conductances in mS/cm² and synaptic strengths in nS.
"""

# ruff: noqa: E402
from misspec._errors import require

require("neuro", "numba")

from misspec.neuro.pyloric._candidate import CircuitModel
from misspec.neuro.pyloric._circuit import NEURONS, Circuit, Neuron, Synapse
from misspec.neuro.pyloric._cycle_model import CycleModel
from misspec.neuro.pyloric._equations import STATE
from misspec.neuro.pyloric._experiment import LPExperiment, lp_candidates, lp_circuit, lp_recording
from misspec.neuro.pyloric._integrate import DivergenceError
from misspec.neuro.pyloric._noise import InputNoise
from misspec.neuro.pyloric._recording import Recording
from misspec.neuro.pyloric._simulate import Trace, simulate, warm_up
from misspec.neuro.pyloric._sweep import Sweep, sweep
from misspec.neuro.pyloric._three_cells import three_cell_circuit
from misspec.neuro.pyloric._trains import SpikeTrains

__all__ = [
    "NEURONS",
    "STATE",
    "Circuit",
    "CircuitModel",
    "CycleModel",
    "DivergenceError",
    "InputNoise",
    "LPExperiment",
    "Neuron",
    "Recording",
    "SpikeTrains",
    "Sweep",
    "Synapse",
    "Trace",
    "lp_candidates",
    "lp_circuit",
    "lp_recording",
    "simulate",
    "sweep",
    "three_cell_circuit",
    "warm_up",
]
