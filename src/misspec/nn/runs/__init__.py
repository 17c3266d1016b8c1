"""From a data set and a recipe to a stored run, and what a run is used for."""

from misspec.nn.runs._compare import check_run, compare_runs
from misspec.nn.runs._predictions import Predictions, predict_file
from misspec.nn.runs._recipe import Recipe
from misspec.nn.runs._run import Run
from misspec.nn.runs._scores import described
from misspec.nn.runs._train import check_trainable, train

__all__ = [
    "Predictions",
    "Recipe",
    "Run",
    "check_run",
    "check_trainable",
    "compare_runs",
    "described",
    "predict_file",
    "train",
]
