"""A stochastic simulator as a candidate: the density of its features is estimated from its own simulations."""

from misspec.selection.adapters.simulators._simulator import Simulator

__all__ = ["Simulator"]
