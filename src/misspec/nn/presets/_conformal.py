"""Split-conformal intervals and sets, from validation rows.

A row's score is how well the network expected its target: the probability of its label, or the mixture's probability
beyond its value. A new row's score falls under the k-th lowest of n with a chance of at most k / (n + 1), whatever the
network is worth, as long as the rows are exchangeable.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.nn.likelihoods import Normal, OutputLikelihood
from misspec.nn.prediction import check_level, joined

# With 200 rows, a 95% interval's coverage has a deviation of 1.5 points. With fewer, the network's own is steadier.
FEWEST_ROWS = 200
_MOST_ROWS = 10_000
_LEAST_SCORE = 1e-300


@dataclass(frozen=True, eq=False)
class Conformal:
    """``scores`` ascend, with a column for each target of a regression. They are empty if no rows were held out."""

    scores: Floats

    @classmethod
    def of(cls, likelihood: OutputLikelihood, chunks: Iterable[tuple[Tensor, Tensor]]) -> Self:
        with torch.no_grad():
            if isinstance(likelihood, Normal):
                scores = joined((likelihood.tail(*chunk),) for chunk in chunks)[0]
            else:
                scores = joined((likelihood(*chunk).exp().mean(0),) for chunk in chunks)[0]
        return cls(np.sort(scores[:: math.ceil(len(scores) / _MOST_ROWS)], axis=0).clip(_LEAST_SCORE))

    def tail(self, level: float, conformal: bool | None) -> Any:
        """The probability to leave on each side of an interval. None asks for the conformal one if the rows suffice."""
        check_level(level)
        if conformal is None:
            conformal = self.suffices(level)
        return self._threshold(level) if conformal else (1 - level) / 2

    def sets(self, probabilities: Floats, level: float) -> NDArray[np.bool_]:
        """The most probable class is always in, so that no set is empty."""
        check_level(level)
        chosen: NDArray[np.bool_] = probabilities >= self._threshold(level)
        chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = True
        return chosen

    def suffices(self, level: float) -> bool:
        return len(self.scores) >= FEWEST_ROWS and self._rank(level) > 0

    def _rank(self, level: float) -> int:
        return min(math.floor(round((len(self.scores) + 1) * (1 - level), 9)), len(self.scores))

    def _threshold(self, level: float) -> Any:
        if not self._rank(level):
            raise InputError(
                f"A conformal level of {level:g} needs {math.ceil(round(level / (1 - level), 9)):,} validation rows, "
                f"and this network has the scores of {len(self.scores):,}. Lower the level, or train it with more: "
                "--validation for a run, and early_stopping=True for an estimator."
            )
        return self.scores[self._rank(level) - 1]
