"""What a network's outputs say about the target, and the objectives that are built on it."""

from misspec.nn.likelihoods._classes import IGNORED, Bernoulli, Categorical
from misspec.nn.likelihoods._counts import NegativeBinomial, Poisson
from misspec.nn.likelihoods._likelihood import (
    Numeric,
    OutputLikelihood,
    by_example,
    main_output,
    one_tensor,
    with_batch,
)
from misspec.nn.likelihoods._normal import Gaussian, Heteroscedastic, Normal
from misspec.nn.likelihoods._objectives import OBJECTIVES, data_term, log_mean_exp, loss

__all__ = [
    "IGNORED",
    "OBJECTIVES",
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "Heteroscedastic",
    "NegativeBinomial",
    "Normal",
    "Numeric",
    "OutputLikelihood",
    "Poisson",
    "by_example",
    "data_term",
    "log_mean_exp",
    "loss",
    "main_output",
    "one_tensor",
    "with_batch",
]
