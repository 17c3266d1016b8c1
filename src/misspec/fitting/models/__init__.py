"""One model: what it is made of, how it reads a table, and its fit to all the rows."""

from misspec.fitting.models._censoring import Limit
from misspec.fitting.models._dependent_rows import DependentRows
from misspec.fitting.models._estimate import Estimate, estimate
from misspec.fitting.models._model import Independent, Model, Perturbation, noise_text
from misspec.fitting.models._outcomes import outcomes_of
from misspec.fitting.models._statement import Predictor

__all__ = [
    "DependentRows",
    "Estimate",
    "Independent",
    "Limit",
    "Model",
    "Perturbation",
    "Predictor",
    "estimate",
    "noise_text",
    "outcomes_of",
]
