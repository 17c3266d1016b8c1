"""Stochastic networks: any PyTorch module with a posterior over its weights, trained by the ELBO or by regularised
maximum likelihood."""

from typing import TYPE_CHECKING

from misspec._errors import require
from misspec._lazy import lazy_members

require("torch", "torch", "accelerate", "safetensors", "sklearn")

if TYPE_CHECKING:
    from misspec.nn._convert import stochastic
    from misspec.nn._estimators import StochasticClassifier, StochasticRegressor
    from misspec.nn._fit import fit
    from misspec.nn._model import StochasticModule, Weights
    from misspec.nn._objectives import loss
    from misspec.nn._predict import Classification, Regression, predict
    from misspec.nn._recipe import Recipe
    from misspec.nn._run import Run
    from misspec.nn._saving import load, save
    from misspec.nn._train import train
    from misspec.nn._trainer import DivergenceError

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
    _convert=["stochastic"],
    _estimators=["StochasticClassifier", "StochasticRegressor"],
    _fit=["fit"],
    _model=["StochasticModule", "Weights"],
    _objectives=["loss"],
    _predict=["Classification", "Regression", "predict"],
    _recipe=["Recipe"],
    _run=["Run"],
    _saving=["load", "save"],
    _train=["train"],
    _trainer=["DivergenceError"],
)
