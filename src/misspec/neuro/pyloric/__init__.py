"""The pyloric circuit of Prinz, Bucher and Marder: a simulator, sweeps, and circuits as candidates for `compare`.

Times are in ms, voltages in mV, injected currents in nA, conductances in mS/cm² and synaptic strengths in nS.
"""

# ruff: noqa: E402
from misspec._errors import require

require("neuro", "numba")

from misspec.neuro.pyloric._circuit import NEURONS, Circuit, Neuron, Synapse
from misspec.neuro.pyloric._equations import STATE
from misspec.neuro.pyloric._simulate import Trace, simulate, warm_up
from misspec.neuro.pyloric._sweep import Sweep, sweep
from misspec.neuro.pyloric._three_cells import three_cell_circuit
from misspec.neuro.pyloric.candidates import (
    CircuitModel,
    CycleModel,
    LPExperiment,
    lp_candidates,
    lp_circuit,
    lp_recording,
)
from misspec.neuro.pyloric.rhythms import Recording, SpikeTrains
from misspec.neuro.pyloric.rhythms import checked_recording as checked_recording
from misspec.neuro.pyloric.rhythms import find_bursts as find_bursts
from misspec.neuro.pyloric.rhythms import pacemaker_of as pacemaker_of
from misspec.neuro.pyloric.search import CircuitFit, fit
from misspec.neuro.pyloric.stepping import DivergenceError, InputNoise

__all__ = [
    "NEURONS",
    "STATE",
    "Circuit",
    "CircuitFit",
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
    "fit",
    "lp_candidates",
    "lp_circuit",
    "lp_recording",
    "simulate",
    "sweep",
    "three_cell_circuit",
    "warm_up",
]
