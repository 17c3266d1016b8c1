"""Choices made for the user: λ on validation data, and how long to train."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import torch

from misspec.nn.likelihoods import Numeric, OutputLikelihood
from misspec.nn.model import StochasticModule

if TYPE_CHECKING:
    import pandas as pd


class _WithHistory(Protocol):
    @property
    def model(self) -> StochasticModule: ...
    @property
    def history(self) -> "pd.DataFrame": ...


T = TypeVar("T", bound=_WithHistory)
Chunks: TypeAlias = Iterable[tuple[torch.Tensor, Any]]

LADDER = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_FEWEST_EPOCHS = 20
_LEAST_PATIENCE = 10
_NEGLIGIBLE_NATS = 0.005
_LAST_SHARE, _TIMES_LONGER = 0.1, 3


def search_kl_weight(validation_nll: Callable[[float], float], start: float = 0.1) -> dict[float, float]:
    """Walk the ladder from ``start`` until both neighbours of the best λ are worse, or until three were tried and the
    best two hardly differ. Returns the NLL of each λ tried."""
    tried = {LADDER.index(start): validation_nll(start)}
    while True:
        best, *others = sorted(tried, key=tried.__getitem__)
        level = len(others) >= 2 and tried[others[0]] - tried[best] < _NEGLIGIBLE_NATS
        untried = [rung for rung in (best + 1, best - 1) if 0 <= rung < len(LADDER) and rung not in tried]
        if level or not untried:
            return {LADDER[rung]: tried[rung] for rung in sorted(tried)}
        tried[untried[0]] = validation_nll(LADDER[untried[0]])


def converged(first: T, epochs: int, train: Callable[[int], T], validation: Callable[[StochasticModule], Chunks]) -> T:
    """``first``, unless it was still learning at the end of its ``epochs`` and a longer run does better.

    That run should not stop early: while its rate is high, noise hides its progress for longer than any patience.
    Under ``ml`` a few wild draws cost little likelihood, but ruin a mean, so its squared error must not grow either.
    """
    if first.history["validation_nll"].idxmin() < (1 - _LAST_SHARE) * epochs:
        return first
    longer = train(_TIMES_LONGER * epochs)
    if longer.history["validation_nll"].min() >= first.history["validation_nll"].min():
        return first
    before, after = (_squared_error(each.model.likelihood, validation(each.model)) for each in (first, longer))
    return longer if after <= before else first


@torch.no_grad()
def _squared_error(likelihood: OutputLikelihood, chunks: Chunks) -> float:
    """Of the mixture's mean; zero for classes, which have none."""
    if not isinstance(likelihood, Numeric):
        return 0.0
    means = ((likelihood.moments(outputs)[0].mean(0), targets) for outputs, targets in chunks)
    return sum(float((mean - targets.reshape(mean.shape)).square().sum()) for mean, targets in means)


def default_patience(epochs: int) -> int:
    return max(_LEAST_PATIENCE, epochs // 5)


def default_epochs(examples: int, batch_size: int, steps: int) -> int:
    """At least 20, and enough for ``steps`` updates."""
    return max(_FEWEST_EPOCHS, math.ceil(steps / math.ceil(examples / batch_size)))
