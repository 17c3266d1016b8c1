"""Scores of any ensemble's predictions, on plain arrays. The first axis runs over the draws (the members)."""

from misspec.diagnostics._detection import Detection, detection
from misspec.diagnostics._diversity import JensenGap, disagreement, jensen_gap
from misspec.diagnostics._scores import (
    ClassificationScores,
    RegressionScores,
    Summary,
    classification_scores,
    regression_scores,
    summarize,
)
from misspec.diagnostics._weights import Weights, weights

__all__ = [
    "ClassificationScores",
    "Detection",
    "JensenGap",
    "RegressionScores",
    "Summary",
    "Weights",
    "classification_scores",
    "detection",
    "disagreement",
    "jensen_gap",
    "regression_scores",
    "summarize",
    "weights",
]
