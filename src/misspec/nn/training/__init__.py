"""The training loop, its optimiser and its checkpoints."""

from misspec.nn.training._fit import fit
from misspec.nn.training._processes import agreed, default_accelerator
from misspec.nn.training._steps import DivergenceError

__all__ = ["DivergenceError", "agreed", "default_accelerator", "fit"]
