"""The engine: it fits any predictor with any noise law, and gives it errors, held-out scores and replications."""

from misspec.fitting._censoring import Limit
from misspec.fitting._design import Design, design_for
from misspec.fitting._estimate import Estimate, estimate
from misspec.fitting._folds import Folds
from misspec.fitting._held_out import HeldOut, hold_out, rivalry_doubts
from misspec.fitting._judging import judge
from misspec.fitting._model import Independent, Model, noise_text
from misspec.fitting._outcomes import outcomes_of
from misspec.fitting._predictive import Predictive, Scores, Uncertainty
from misspec.fitting._replicate import Replicator, Variation
from misspec.fitting._rows import Rows, Table, as_frame, read_labels
from misspec.fitting._stacking import mixed_interval, resampled_weights, stacking_weights
from misspec.fitting._statement import Predictor
from misspec.fitting._words import FitError, about, place, suggestion, with_error, with_interval
from misspec.fitting.inference import Inference, confidence_band, prediction_band
from misspec.fitting.optimiser import Likelihood, Objective, Optimum, Parameter, Problem, optimise

__all__ = [
    "Design",
    "Estimate",
    "FitError",
    "Folds",
    "HeldOut",
    "Independent",
    "Inference",
    "Likelihood",
    "Limit",
    "Model",
    "Objective",
    "Optimum",
    "Parameter",
    "Predictive",
    "Predictor",
    "Problem",
    "Replicator",
    "Rows",
    "Scores",
    "Table",
    "Uncertainty",
    "Variation",
    "about",
    "as_frame",
    "confidence_band",
    "design_for",
    "estimate",
    "hold_out",
    "judge",
    "mixed_interval",
    "noise_text",
    "optimise",
    "outcomes_of",
    "place",
    "prediction_band",
    "read_labels",
    "resampled_weights",
    "rivalry_doubts",
    "stacking_weights",
    "suggestion",
    "with_error",
    "with_interval",
]
