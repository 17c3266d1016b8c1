"""The mixture of many draws, and its uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misspec._checks import Floats, Seed, positive
from misspec._errors import InputError
from misspec.nn.likelihoods import Categorical, Numeric, OutputLikelihood
from misspec.nn.passes import DrawnNetwork, check_model
from misspec.nn.prediction._batches import Batches
from misspec.nn.prediction._chunks import joined, output_chunks

_OUTPUTS_IN_CACHE = 1 << 16


@dataclass(frozen=True, eq=False)
class Classification:
    """The mean of S draws' class probabilities for N examples, and its uncertainty.

    Attributes
    ----------
    probabilities
        (N, classes), or for a label at each of several positions, the shape of the network's outputs. Under the
        ``"bernoulli"`` likelihood, the probability of each output's yes. Each (N,) below is then the labels' shape.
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
    """The mixture of S draws' laws. Each array is (N,) for one target, and otherwise (N, ...).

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
    model: DrawnNetwork,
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
        The examples that are in memory at once; by default 64 to 1,024, fewer for more draws and outputs.
    """
    check_model(model)
    check_level(level)
    batches = Batches(inputs, "data", labelled=False)
    chunks = output_chunks(model, batches, samples=samples, held=held, batch_size=batch_size, rng=rng)
    return summarised(model.likelihood, chunks, (1 - level) / 2)


def summarised(
    likelihood: OutputLikelihood, chunks: Iterable[tuple[Tensor, Any]], tail: Any
) -> Classification | Regression:
    """``tail`` is the probability on each side of a regression's intervals."""
    with torch.no_grad():
        if isinstance(likelihood, Categorical):
            parts = (part for outputs, _ in chunks for part in outputs.split(_rows_in_cache(outputs), 1))
            return Classification(*joined(_classes(likelihood, part) for part in parts))
        assert isinstance(likelihood, Numeric)
        return Regression(*joined(_mixture(likelihood, outputs, tail) for outputs, _ in chunks))


def check_level(level: float) -> None:
    if positive(level, "level") >= 1:
        raise InputError(f"level must lie between 0 and 1, not {level!r}.")


def _rows_in_cache(outputs: Tensor) -> int:
    """A summary passes ten times over the outputs. Whole multiples of 16 rows fill the processor's vectors."""
    return 16 * max(1, _OUTPUTS_IN_CACHE // (16 * outputs[:, 0].numel()))


def _classes(likelihood: Categorical, outputs: Tensor) -> tuple[Tensor, ...]:
    logs = likelihood.log_probabilities(outputs)
    draws = logs.exp()
    mean = draws.mean(0)
    entropy = torch.special.entr(mean).sum(1)
    aleatoric = -logs.nan_to_num_(nan=np.nan).mul_(draws).mean(0).sum(1)
    variance = draws.sub_(mean).square_().mean(0).amax(1)
    epistemic = (entropy - aleatoric).clamp_min(0)
    error = _error(variance, len(draws))
    return likelihood.arranged(mean), mean.argmax(1), entropy, aleatoric, epistemic, variance, error


def _mixture(likelihood: Numeric, outputs: Tensor, tail: Any) -> tuple[Tensor, ...]:
    means, stds = torch.broadcast_tensors(*likelihood.moments(outputs))
    aleatoric, epistemic = stds.square().mean(0), means.var(0, correction=0)
    spread = (aleatoric + epistemic).sqrt()
    fields = means.mean(0), spread, *likelihood.interval(outputs, tail), aleatoric, epistemic
    return tuple(
        field[:, 0] if means.shape[2:] == (1,) else field for field in (*fields, _error(epistemic, len(means)))
    )


def _error(variance: Tensor, draws: int) -> Tensor:
    return (variance / (draws - 1)).sqrt()
