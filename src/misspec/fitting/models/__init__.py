"""One model: what it is made of, how it reads a table, and its fit to all the rows."""

from misspec.fitting.models._censoring import Limit
from misspec.fitting.models._dependent_rows import Dependent
from misspec.fitting.models._estimate import Estimate, estimate
from misspec.fitting.models._model import Independent, Model, noise_text
from misspec.fitting.models._outcomes import outcomes_of
from misspec.fitting.models._statement import Predictor

__all__ = [
    "Dependent",
    "Estimate",
    "Independent",
    "Limit",
    "Model",
    "Predictor",
    "estimate",
    "noise_text",
    "outcomes_of",
]
