"""Circuits as candidates for `compare`, and the experiment on the LP cell."""

from misspec.neuro.pyloric.candidates._cycle_model import CycleModel
from misspec.neuro.pyloric.candidates._experiment import LPExperiment, lp_candidates, lp_circuit, lp_recording
from misspec.neuro.pyloric.candidates._voltage_model import CircuitModel

__all__ = ["CircuitModel", "CycleModel", "LPExperiment", "lp_candidates", "lp_circuit", "lp_recording"]
