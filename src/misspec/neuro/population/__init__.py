"""Effective population models: describe a heterogeneous network by homogeneous populations, fitted by likelihood."""

# ruff: noqa: E402
from misspec._errors import require

require("neuro", "numba", "emcee")

from misspec.neuro.population._network import Network
from misspec.neuro.population._presets import (
    four_populations,
    heterogeneous_network,
    oscillatory_populations,
    two_populations,
)
from misspec.neuro.population.inference import Fit, Optimum, PosteriorSample, fit
from misspec.neuro.population.mesoscopic import MesoscopicModel
from misspec.neuro.population.microscopic import MicroscopicNetwork, Spikes
from misspec.neuro.population.recordings import (
    Recording,
    impulse_input,
    ornstein_uhlenbeck_input,
    rmse,
    sine_input,
    step_input,
)

__all__ = [
    "Fit",
    "MesoscopicModel",
    "MicroscopicNetwork",
    "Network",
    "Optimum",
    "PosteriorSample",
    "Recording",
    "Spikes",
    "fit",
    "four_populations",
    "heterogeneous_network",
    "impulse_input",
    "ornstein_uhlenbeck_input",
    "oscillatory_populations",
    "rmse",
    "sine_input",
    "step_input",
    "two_populations",
]
