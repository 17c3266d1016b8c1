"""The engine: it fits any predictor with any noise law, and gives it errors, held-out scores and replications."""

from misspec.fitting._rows import Rows, Table, as_frame, read_labels
from misspec.fitting._words import FitError, about, place, suggestion, with_error, with_interval
from misspec.fitting.inference import Inference, confidence_band, prediction_band
from misspec.fitting.models import Estimate, Independent, Limit, Model, Predictor, estimate, noise_text, outcomes_of
from misspec.fitting.optimiser import BestFit, Likelihood, Objective, Parameter, Problem, optimise
from misspec.fitting.rivals import (
    Design,
    HeldOut,
    Replicator,
    Variation,
    design_for,
    hold_out,
    judge,
    mixed_interval,
    resampled_weights,
    rivalry_doubts,
    stacking_weights,
)
from misspec.fitting.scoring import Folds, Predictive, Scores, Uncertainty

__all__ = [
    "BestFit",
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
