"""A run's scores: those of a regression, a chunk at a time, and any in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from misspec._checks import Seed
from misspec.nn.likelihoods import Normal, log_mean_exp
from misspec.nn.model import StochasticModule
from misspec.nn.prediction import Batches, output_chunks
from misspec.nn.presets import Scaling


def regression_scores(
    model: StochasticModule, data: tuple[Any, Any], scaling: Scaling, samples: int, tail: Any, rng: Seed
) -> dict[str, float]:
    """In the target's own units, from standardised ``data``."""
    likelihood = model.likelihood
    assert isinstance(likelihood, Normal)
    sums, batches = np.zeros(3), Batches(data, "data", labelled=True)
    with torch.no_grad():
        for outputs, targets in output_chunks(model, batches, samples=samples, rng=rng):
            mean = likelihood.moments(outputs)[0].mean(0)
            errors = (mean - targets.reshape(mean.shape)).numpy() * scaling.std.reshape(-1)
            nll = scaling.log_scale - log_mean_exp(likelihood(outputs, targets)).numpy()
            inside = likelihood.tail(outputs, targets).numpy() >= tail
            sums += len(targets) / len(data[1]) * np.array([np.square(errors).mean(), nll.mean(), inside.mean()])
    return {"rmse": float(np.sqrt(sums[0])), "nll": float(sums[1]), "coverage": float(sums[2])}


def described(scores: Mapping[str, float], level: float = 0.95) -> str:
    if "accuracy" in scores:
        return f"accuracy {scores['accuracy']:.2%}, NLL {scores['nll']:.4g}, ECE {scores['ece']:.3f}"
    covered = f"{scores['coverage']:.1%} inside their {100 * level:g}% intervals"
    return f"RMSE {scores['rmse']:.4g}, NLL {scores['nll']:.4g}, {covered}"
