"""Spike counts of populations, and the currents that drive them."""

from misspec.neuro.population.recordings._bins import BinnedSpikes, whole_bins
from misspec.neuro.population.recordings._columns import Columns
from misspec.neuro.population.recordings._inputs import impulse_input, ornstein_uhlenbeck_input, sine_input, step_input
from misspec.neuro.population.recordings._recording import (
    Recording,
    by_observation,
    check_populations,
    first_scored,
    rmse,
    sizes_of,
)
from misspec.neuro.population.recordings._trials import (
    fingerprint,
    is_list_of_trials,
    labels_seen,
    layout_of,
    trials_of,
    with_counts,
    without_neurons,
)

__all__ = [
    "BinnedSpikes",
    "Columns",
    "Recording",
    "by_observation",
    "check_populations",
    "fingerprint",
    "first_scored",
    "impulse_input",
    "is_list_of_trials",
    "labels_seen",
    "layout_of",
    "ornstein_uhlenbeck_input",
    "rmse",
    "sine_input",
    "sizes_of",
    "step_input",
    "trials_of",
    "whole_bins",
    "with_counts",
    "without_neurons",
]
