"""The network of single neurons."""

from misspec.neuro.population.microscopic._neurons import MicroscopicNetwork, Spikes

__all__ = ["MicroscopicNetwork", "Spikes"]
