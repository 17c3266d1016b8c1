"""Fit a circuit's conductances and synapses to a rhythm, and describe the distinct solutions."""

from misspec.neuro.pyloric.search._fit import fit
from misspec.neuro.pyloric.search._result import CircuitFit

__all__ = ["CircuitFit", "fit"]
