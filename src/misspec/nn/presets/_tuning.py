"""Choices made for the user: λ on validation data, and how long to train."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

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


def converged(first: T, epochs: int, train: Callable[[int], T], history: Callable[[T], "pd.DataFrame"]) -> T:
    """``first``, unless it was still learning at the end of its ``epochs`` and a longer run does better.

    That run should not stop early: while its rate is high, noise hides its progress for longer than any patience.
    """
    if history(first)["validation_nll"].idxmin() < (1 - _LAST_SHARE) * epochs:
        return first
    return min(first, train(_TIMES_LONGER * epochs), key=lambda each: history(each)["validation_nll"].min())


def default_patience(epochs: int) -> int:
    return max(_LEAST_PATIENCE, epochs // 5)


def default_epochs(examples: int, batch_size: int, steps: int) -> int:
    """At least 20, and enough for ``steps`` updates."""
    return max(_FEWEST_EPOCHS, math.ceil(steps / math.ceil(examples / batch_size)))
