"""Stochastic networks: any PyTorch module with a posterior over its weights, trained by the ELBO or by regularised
maximum likelihood."""

from typing import TYPE_CHECKING

from misspec._errors import require
from misspec._lazy import lazy_members

require("torch", "torch", "accelerate", "safetensors", "sklearn")

if TYPE_CHECKING:
    from misspec.nn.estimators import StochasticClassifier, StochasticRegressor
    from misspec.nn.likelihoods import loss
    from misspec.nn.model import StochasticModule, Weights, load, save, stochastic
    from misspec.nn.prediction import Classification, Regression, predict
    from misspec.nn.runs import Recipe, Run, train
    from misspec.nn.training import DivergenceError, fit

__all__ = [
    "Classification",
    "DivergenceError",
    "Recipe",
    "Regression",
    "Run",
    "StochasticClassifier",
    "StochasticModule",
    "StochasticRegressor",
    "Weights",
    "fit",
    "load",
    "loss",
    "predict",
    "save",
    "stochastic",
    "train",
]

__getattr__, __dir__ = lazy_members(
    __name__,
    estimators=["StochasticClassifier", "StochasticRegressor"],
    likelihoods=["loss"],
    model=["StochasticModule", "Weights", "load", "save", "stochastic"],
    prediction=["Classification", "Regression", "predict"],
    runs=["Recipe", "Run", "train"],
    training=["DivergenceError", "fit"],
)
