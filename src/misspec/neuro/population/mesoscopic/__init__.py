"""The model of whole populations: its simulation and its likelihood."""

from misspec.neuro.population.mesoscopic._likelihood import (
    SMALLEST_PROBABILITY,
    check_recording,
    is_partial,
    log_choose,
    spike_probability,
)
from misspec.neuro.population.mesoscopic._model import MesoscopicModel, as_fitted
from misspec.neuro.population.mesoscopic._outcomes import binomial_outcomes

__all__ = [
    "SMALLEST_PROBABILITY",
    "MesoscopicModel",
    "as_fitted",
    "binomial_outcomes",
    "check_recording",
    "is_partial",
    "log_choose",
    "spike_probability",
]
