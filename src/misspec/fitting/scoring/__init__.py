"""Predictions for rows that a fit did not see: the folds, their refits, and the distributions that these give."""

from misspec.fitting.scoring._folds import SPLITS, Folds, make_folds
from misspec.fitting.scoring._predictive import Predictive, Scores, Uncertainty
from misspec.fitting.scoring._unseen_rows import fold_scores, forecast_of, test_scores

__all__ = [
    "SPLITS",
    "Folds",
    "Predictive",
    "Scores",
    "Uncertainty",
    "fold_scores",
    "forecast_of",
    "make_folds",
    "test_scores",
]
