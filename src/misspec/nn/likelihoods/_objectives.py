"""The two objectives: two reductions of one draws × examples array."""

import math

import torch
from torch import Tensor

from misspec._checks import integer, one_of, positive
from misspec._errors import InputError

OBJECTIVES = ("vi", "ml")


def loss(
    log_likelihood: Tensor,
    kl: Tensor | float,
    *,
    objective: str,
    n_data: int | None = None,
    kl_weight: float = 1.0,
    weights: Tensor | None = None,
) -> Tensor:
    """The loss to minimise, in nats per example. With ℓ[s, n] = ln p(yₙ | xₙ, θₛ):

    - ``"vi"``, the negative ELBO: −meanₙ meanₛ ℓ[s, n] + λ KL / N
    - ``"ml"``, regularised maximum likelihood: −meanₙ ln meanₛ exp ℓ[s, n] + λ KL / N

    With one draw the two are the same.

    Parameters
    ----------
    log_likelihood
        ℓ, of shape (draws, batch), already summed over each example's outputs.
    kl
        The KL divergence from the posterior to the prior, summed over all weights: ``model.kl()``.
    n_data
        N, the number of examples in the whole training set. Required.
    kl_weight
        λ.
    weights
        (batch,): how many times each example counts, as ``class_weights[y]``. They weight the examples' terms, outside
        the logarithm of ``"ml"``; multiplying ℓ by them would temper the likelihood instead.
    """
    one_of(objective, "objective", OBJECTIVES)
    if n_data is None:
        raise InputError("n_data is missing. Give the number of examples in the whole training set, not in the batch.")
    weight = positive(kl_weight, "kl_weight", or_zero=True) / integer(n_data, "n_data")
    if log_likelihood.ndim != 2 or not log_likelihood.numel():
        raise InputError(
            f"log_likelihood must have shape (draws, batch), not {tuple(log_likelihood.shape)}. "
            "Sum it over each example's outputs."
        )
    if isinstance(kl, Tensor) and kl.ndim:
        raise InputError(f"kl must be one number, summed over all weights, but its shape is {tuple(kl.shape)}.")
    if weights is not None and weights.shape != log_likelihood.shape[1:]:
        raise InputError(f"weights must have shape {tuple(log_likelihood.shape[1:])}, not {tuple(weights.shape)}.")
    return weight * kl - data_term(log_likelihood, objective, weights)


def data_term(log_likelihood: Tensor, objective: str, weights: Tensor | None = None) -> Tensor:
    terms = log_likelihood if objective == "vi" else log_mean_exp(log_likelihood)
    return (terms if weights is None else terms * weights).mean()


def log_mean_exp(values: Tensor) -> Tensor:
    """Over the draws, which come first."""
    return torch.logsumexp(values, 0) - math.log(len(values))
