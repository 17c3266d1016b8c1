"""Predictions under many draws, a chunk of examples at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from misspec._checks import Floats, Seed, integer, positive
from misspec._errors import InputError
from misspec._progress import progress
from misspec.nn._batches import Batches, Examples
from misspec.nn._draws import Draws, repeated
from misspec.nn._likelihoods import Categorical, one_tensor
from misspec.nn._model import StochasticModule
from misspec.nn._random import borrowed_global_generator, integer_seed, torch_generator

_WEIGHTS_AT_ONCE = 1 << 25
_ROWS_AT_ONCE = 1 << 13
_BISECTIONS = 45


@dataclass(frozen=True, eq=False)
class Classification:
    """The mean of S draws' class probabilities for N examples, and its uncertainty.

    Attributes
    ----------
    probabilities
        (N, classes).
    labels
        (N,): the index of the most probable class.
    entropy, aleatoric, epistemic
        (N,), in nats: the entropy of ``probabilities``; the mean entropy of the draws, which more data would not
        remove; and the difference, which is the ``mutual_information`` between label and weights.
    variance
        (N,): the variance over the draws (divisor S) of the class probability that varies most.
    error
        (N,): the Monte Carlo standard error of that probability, which falls as 1 / √S. NaN for one draw.
    """

    probabilities: Floats
    labels: NDArray[np.int64]
    entropy: Floats
    aleatoric: Floats
    epistemic: Floats
    variance: Floats
    error: Floats

    @property
    def mutual_information(self) -> Floats:
        return self.epistemic


@dataclass(frozen=True, eq=False)
class Regression:
    """The mixture of S draws' Gaussians. Each array is (N,) for one target, and otherwise (N, ...).

    Attributes
    ----------
    mean, std
        The mixture's, in the target's units.
    lower, upper
        Its equal-tailed interval.
    aleatoric, epistemic
        The two parts of std²: the mean variance of the noise, and the variance of the draws' means (divisor S).
    error
        The Monte Carlo standard error of ``mean``. NaN for one draw.
    """

    mean: Floats
    std: Floats
    lower: Floats
    upper: Floats
    aleatoric: Floats
    epistemic: Floats
    error: Floats


def predict(
    model: StochasticModule,
    inputs: Any,
    *,
    samples: int = 100,
    level: float = 0.95,
    held: bool = False,
    batch_size: int | None = None,
    rng: Seed = None,
) -> Classification | Regression:
    """Predict with the mixture of ``samples`` draws, in evaluation mode and on the model's device.

    Parameters
    ----------
    inputs
        An array or tensor; a tuple or dict of them for several arguments; or a DataLoader, whose targets are ignored.
    level
        The probability of a regression's interval.
    held
        Use the same ``samples`` networks for every example. An example's prediction then depends on ``rng`` alone,
        not on its neighbours. Slower, since no layer may use local noise.
    batch_size
        The examples that are in memory at once; by default 64 to 1,024, fewer for more draws.
    """
    check_level(level)
    batches = Batches(inputs, "data", labelled=False)
    chunks = output_chunks(model, batches, samples=samples, held=held, batch_size=batch_size, rng=rng)
    if isinstance(model.likelihood, Categorical):
        return Classification(*joined(_classes(model.likelihood.log_probabilities(part)) for part, _ in chunks))
    return Regression(*joined(_mixture(*model.likelihood.moments(part), level) for part, _ in chunks))


def output_chunks(
    model: StochasticModule,
    batches: Batches,
    *,
    samples: int,
    rng: Seed,
    held: bool = False,
    batch_size: int | None = None,
) -> Iterator[tuple[Tensor, Any]]:
    """The outputs of each chunk, as (draws, examples, ...) in float64 on the CPU, and its targets."""
    check_model(model)
    integer(samples, "samples")
    generator = np.random.default_rng(rng)
    device, size = model._like.device, batches.size()
    # Weights are drawn once for all chunks if they fit in memory, and otherwise again for each, a few at a time.
    group = max(1, _WEIGHTS_AT_ONCE // sum(weight.numel() for weight in model.network.parameters()))
    groups = [min(group, samples - start) for start in range(0, samples, group)]
    seeds = [integer_seed(generator) for _ in groups]
    estimator = "weights" if held else model.estimator
    kept = None
    if samples <= group:
        kept = Draws(model, samples, torch_generator(seeds[0], device), estimator, size or _ROWS_AT_ONCE)
    if batch_size is None:
        batch_size = min(max(_ROWS_AT_ONCE // samples, 64), 1024) if kept else 256
    integer(batch_size, "batch_size")

    done = 0
    with progress("Predicting", size) as advance:
        for batch in _undisturbing(batches(batch_size), generator):
            for start in range(0, len(batch), batch_size):
                args, kwargs, targets = batch[start : start + batch_size].for_model(model)
                with evaluating(model), borrowed_global_generator(generator, device):
                    if not model._noise_on:
                        parts = [repeated(model.network(*args, **kwargs), samples)]
                    elif kept:
                        parts = [kept(args, kwargs)]
                    else:
                        parts = [
                            Draws(model, count, torch_generator(seed if held else generator, device), estimator)(
                                args, kwargs
                            )
                            for count, seed in zip(groups, seeds, strict=True)
                        ]
                outputs = torch.cat([one_tensor(part).cpu() for part in parts]).double()
                _check_outputs(outputs, batches.what, done)
                done += min(batch_size, len(batch) - start)
                yield outputs, None if targets is None else targets.cpu()
            advance(len(batch))


def _check_outputs(outputs: Tensor, what: str, first_row: int) -> None:
    """A logit of minus infinity is allowed: it rules a class out."""
    if not outputs.max() < math.inf:
        rows = (outputs < math.inf).reshape(len(outputs), math.prod(outputs.shape[1:2]), -1).all(2).all(0)
        raise InputError(
            f"{what}: the network's output for row {first_row + int(rows.int().argmin())} is NaN or infinite. "
            "Check that row for values far larger than those in training."
        )


def _undisturbing(batches: Iterator[Examples], rng: np.random.Generator) -> Iterator[Examples]:
    """A DataLoader draws from the global generator even when it does not shuffle."""
    while True:
        with borrowed_global_generator(rng, torch.device("cpu")):
            batch = next(batches, None)
        if batch is None:
            return
        yield batch


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients, after which each layer is in the mode that it had."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training


def check_model(model: object) -> None:
    # A compiled model forwards its attributes.
    if not isinstance(getattr(model, "_orig_mod", model), StochasticModule):
        raise InputError(
            f"Expected a stochastic network, not {type(model).__name__}. Call misspec.nn.stochastic on it."
        )


def check_level(level: float) -> None:
    if positive(level, "level") >= 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}.")


def _classes(log_probabilities: Tensor) -> tuple[Tensor, ...]:
    draws = log_probabilities.exp()
    mean = draws.mean(0)
    entropy = torch.special.entr(mean).sum(1)
    aleatoric = -(draws * log_probabilities.nan_to_num(nan=np.nan)).sum(2).mean(0)
    variance = (draws - mean).square_().mean(0).amax(1)
    epistemic = (entropy - aleatoric).clamp_min(0)
    return mean, mean.argmax(1), entropy, aleatoric, epistemic, variance, _error(variance, len(draws))


def _mixture(means: Tensor, stds: Tensor, level: float) -> tuple[Tensor, ...]:
    stds = stds.detach().expand_as(means)
    if means.shape[2:] == (1,):
        means, stds = means[..., 0], stds[..., 0]
    aleatoric, epistemic = stds.square().mean(0), means.var(0, correction=0)
    lower, upper = _quantile(means, stds, (1 - level) / 2), -_quantile(-means, stds, (1 - level) / 2)
    return (
        means.mean(0),
        (aleatoric + epistemic).sqrt(),
        lower,
        upper,
        aleatoric,
        epistemic,
        _error(epistemic, len(means)),
    )


def _quantile(means: Tensor, stds: Tensor, probability: float) -> Tensor:
    """By bisection: a mixture's quantile lies between the least and the greatest of its members'."""
    low, high = (means + stds * torch.special.ndtri(means.new_tensor(probability))).aminmax(dim=0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        below = torch.special.ndtr((middle - means) / stds).mean(0) < probability
        low, high = torch.where(below, middle, low), torch.where(below, high, middle)
    return torch.lerp(low, high, 0.5)


def _error(variance: Tensor, draws: int) -> Tensor:
    return (variance / (draws - 1)).sqrt()


def joined(chunks: Iterable[tuple[Tensor, ...]]) -> list[Any]:
    """Each field's rows as one array. Small tensors, kept until the end, would each pin a freed chunk in the heap."""
    buffers: defaultdict[int, bytearray] = defaultdict(bytearray)
    for chunk in chunks:
        arrays = [part.detach().numpy() for part in chunk]
        for field, array in enumerate(arrays):
            buffers[field] += array.tobytes()
    return [
        np.frombuffer(buffers[field], array.dtype).reshape(-1, *array.shape[1:]) for field, array in enumerate(arrays)
    ]
