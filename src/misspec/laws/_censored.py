"""Laws whose outcomes are recorded only between two limits."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.laws._law import Argument, At, Law, Mask


class Censored(Law):
    """An outcome of ``base`` at or beyond a row's limit is recorded as that limit.

    The outcome alone then tells whether a row is censored, so simulated outcomes need no flags beside them.
    """

    adds_atoms = True

    def __init__(self, base: Law) -> None:
        self.curve_is = base.curve_is or base.name
        self.base, self.name = base, f"censored {base.name}"
        self.arguments = (
            *base.arguments,
            Argument("lower_limit", default=-math.inf, given=True),
            Argument("upper_limit", default=math.inf, given=True),
        )
        self.discrete, self.positive, self.needs = base.discrete, base.positive, base.needs

    @property
    def outcomes(self) -> str:
        return self.base.outcomes

    def allows(self, y: Floats, at: At | None = None) -> Mask:
        return self.base.allows(y, at)

    def possible(self, at: At) -> Mask:
        return self.base.possible(at)

    def atoms(self, y: Floats, at: At) -> Mask:
        return np.asarray(self.base.atoms(y, at) | (y <= at["lower_limit"]) | (y >= at["upper_limit"]))

    def starts(self, y: Floats, at: At) -> dict[str, Any]:
        return self.base.starts(y, at)

    def loss(self, y: Floats, at: At) -> Any:
        loss = self.base.loss(y, at)
        for side, limit in self._limits(at):
            loss = np.where((side * y >= side * limit) & ~np.isnan(loss), -self._log_tail(side, limit, at), loss)
        return loss

    def cdf(self, y: Floats, at: At) -> Any:
        return np.where(y >= at["upper_limit"], 1.0, np.where(y < at["lower_limit"], 0.0, self.base.cdf(y, at)))

    def cdf_range(self, y: Floats, at: At) -> tuple[Floats, Floats]:
        low, high = self.base.cdf_range(self._recorded(y, at), at)
        return np.where(y <= at["lower_limit"], 0.0, low), np.where(y >= at["upper_limit"], 1.0, high)

    def quantile(self, p: Any, at: At) -> Any:
        return self._recorded(self.base.quantile(p, at), at)

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._recorded(self.base.draw(at, shape, rng), at)

    def perturbed(self, at: At, bias: Any, level: float, scatter: Floats, rng: np.random.Generator) -> Any:
        return self._recorded(self.base.perturbed(at, bias, level, scatter, rng), at)

    def width(self, at: At) -> Any:
        return self.base.width(at)

    def as_curve(self, y: Floats, at: At) -> Any:
        return self.base.as_curve(y, at)

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        scores = self.base.score(y, at, varying)
        for side, limit in self._limits(at):
            tails = self._tail_scores(side, limit, at, varying)
            scores = [np.where(side * y >= side * limit, *pair) for pair in zip(tails, scores, strict=True)]
        return scores

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        shares: dict[int, Any] = {-1: 0.0, 1: 0.0}
        tails = []
        for side, limit in self._limits(at):
            shares[side] = np.where(np.isfinite(limit), np.exp(self._log_tail(side, limit, at)), 0.0)
            scores = self._tail_scores(side, limit, at, varying)
            tails.append([np.sqrt(shares[side]) * np.where(np.isfinite(score), score, 0.0) for score in scores])
        own = {name: value for name, value in at.items() if name not in ("lower_limit", "upper_limit")}
        inside = self.base.mean_square_score(own, varying, shares[-1], 1 - shares[1])
        return [
            [entry + sum(tail[i] * tail[j] for tail in tails) for j, entry in enumerate(row)]
            for i, row in enumerate(inside)
        ]

    def _log_tail(self, side: int, limit: Floats, at: At) -> Any:
        """ln P(Y ≥ limit) on the side 1, and ln P(Y ≤ limit) on the side -1."""
        return self.base.log_survival(limit - self.discrete, at) if side > 0 else self.base.log_cdf(limit, at)

    def _tail_scores(self, side: int, limit: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        return self.base.slopes(lambda moved: self._log_tail(side, limit, moved), at, varying)

    @staticmethod
    def _limits(at: At) -> list[tuple[int, Floats]]:
        sides = (-1, at["lower_limit"]), (1, at["upper_limit"])
        return [(side, limit) for side, limit in sides if np.isfinite(limit).any()]

    @staticmethod
    def _recorded(y: Floats, at: At) -> Any:
        return np.clip(y, at["lower_limit"], at["upper_limit"])
