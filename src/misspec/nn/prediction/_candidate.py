"""A network's predictive mixture: its loss for each example, and its own simulated targets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec.nn._random import torch_generator
from misspec.nn.likelihoods import Categorical, log_mean_exp
from misspec.nn.passes import DrawnNetwork
from misspec.nn.prediction._batches import Batches
from misspec.nn.prediction._chunks import joined, output_chunks
from misspec.nn.prediction._hugging_face import split_labels

SAMPLES = 100


def pointwise_loss(
    model: DrawnNetwork, data: Any, *, samples: int = SAMPLES, seed: int = 0, held: bool = False
) -> Floats:
    """The draws are fixed, so that `simulated` speaks of the very mixture that this scores."""
    chunks = output_chunks(model, Batches(data, "data", labelled=True), samples=samples, rng=seed, held=held)
    with torch.no_grad():
        losses: Floats = joined((-log_mean_exp(model.likelihood(outputs, y)),) for outputs, y in chunks)[0]
    return losses


def simulated(
    model: DrawnNetwork, data: Any, rng: Seed, *, samples: int = SAMPLES, seed: int = 0, held: bool = False
) -> tuple[Any, NDArray[Any]]:
    """Each example picks one of the draws, and takes a target from it. An ignored label stays ignored."""
    inputs, observed = pair(data)
    generator = torch_generator(rng, torch.device("cpu"))

    likelihood = model.likelihood
    padded = isinstance(likelihood, Categorical) and observed is not None

    def targets(outputs: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
        count = outputs.shape[1]
        picked = outputs[torch.randint(len(outputs), (count,), generator=generator), torch.arange(count)]
        if not padded or not isinstance(likelihood, Categorical):
            return likelihood.sample(picked[None], generator)[0]
        ignored = likelihood.checked(given, outputs.shape[2:], count) < 0
        return likelihood.sample(picked[None], generator)[0].masked_fill(ignored, likelihood.ignore_label)

    batches = Batches(data if padded else inputs, "data", labelled=padded)
    with torch.no_grad():
        chunks = output_chunks(model, batches, samples=samples, rng=seed, held=held)
        return inputs, joined((targets(*chunk),) for chunk in chunks)[0]


def pair(data: Any) -> tuple[Any, Any]:
    data = split_labels(data) or data
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(f"A network is compared on a pair (x, y), not on {type(data).__name__}.")
    return data[0], data[1]


def positions(labels: NDArray[Any], classes: Sequence[Any]) -> NDArray[np.int64]:
    """The position of each label among the classes."""
    known = {name: position for position, name in enumerate(classes)}
    if labels.shape not in ((labels.size,), (labels.size, 1)):
        raise InputError(f"y has shape {labels.shape}. Give one label for each example.")
    given = labels.ravel().tolist()
    for row, label in enumerate(given):
        if label not in known:
            raise InputError(f"y: the label in row {row} is {label!r}, which was not among the classes in training.")
    return np.array([known[label] for label in given], dtype=np.int64)
