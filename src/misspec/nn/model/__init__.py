"""The stochastic module that users hold: making it, and storing it."""

from misspec.nn.model._convert import stochastic
from misspec.nn.model._module import KL_REDUCTIONS, StochasticModule, Weights
from misspec.nn.model._saving import load, load_state, read_model, restore_record, save, write_model

__all__ = [
    "KL_REDUCTIONS",
    "StochasticModule",
    "Weights",
    "load",
    "load_state",
    "read_model",
    "restore_record",
    "save",
    "stochastic",
    "write_model",
]
