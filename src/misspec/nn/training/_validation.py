"""An epoch's figures on held-out examples."""

import math

import numpy as np
import torch

from misspec._checks import Seed
from misspec.nn.likelihoods import Categorical, Numeric, data_term
from misspec.nn.model import StochasticModule
from misspec.nn.prediction import Batches, output_chunks
from misspec.nn.training._class_weights import ClassWeights

_DRAWS = 10


@torch.no_grad()
def validation_figures(
    model: StochasticModule, batches: Batches, weighted: ClassWeights | None, rng: Seed
) -> dict[str, float]:
    """The NLL carries the class weights, so that it judges what is being trained."""
    likelihood, sums = model.likelihood, np.zeros(5)
    for outputs, targets in output_chunks(model, batches, samples=_DRAWS, rng=rng):
        log_likelihood, weights = weighted(outputs, targets) if weighted else (likelihood(outputs, targets), None)
        if isinstance(likelihood, Categorical):
            labels = likelihood.checked(targets, outputs.shape[2:], len(targets))
            quality = (likelihood.log_probabilities(outputs).logsumexp(0).argmax(1) == labels)[labels >= 0]
        else:
            assert isinstance(likelihood, Numeric)
            mean = likelihood.moments(outputs)[0].mean(0)
            quality = (mean - targets.reshape(mean.shape)).square()
        terms = [len(targets) * float(data_term(log_likelihood, name, weights)) for name in ("ml", "vi")]
        sums += [*terms, len(targets), float(quality.sum()), quality.numel()]
    ln_e, e_ln, examples, total, count = sums.tolist()
    mean_quality = total / max(count, 1)
    figure = {"accuracy": mean_quality} if isinstance(likelihood, Categorical) else {"rmse": math.sqrt(mean_quality)}
    figures = {"nll": -ln_e / examples, "e_ln": e_ln / examples} | figure
    return {f"validation_{name}": value for name, value in figures.items()}
