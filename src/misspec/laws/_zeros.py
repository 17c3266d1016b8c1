"""Laws with a chance of zero of their own."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.laws._law import EPSILON, TINY, Argument, At, Law, Mask


class Zeros(Law):
    """With the chance ``zeros`` the outcome is 0, and otherwise it follows ``base``, which may give 0 too.

    As a ``hurdle``, that chance gives all the zeros, and ``base`` is cut to outcomes above 0. The curve and the
    residuals are those of ``base``.
    """

    positive = True
    adds_atoms = True

    def __init__(self, base: Law, *, hurdle: bool) -> None:
        self.base, self._hurdle = base, hurdle
        self._chance = "hurdle" if hurdle else "zeros"
        self.name = f"{base.name} with {'a hurdle' if hurdle else 'extra zeros'}"
        self.arguments = (*base.arguments, Argument(self._chance, start=0.2, upper=1.0))
        self.discrete = base.discrete
        self.needs = f"{base.needs}, and {self._chance} between 0 and 1"

    @property
    def outcomes(self) -> str:
        return self.base.outcomes if self.discrete else "numbers from 0 up"

    def allows(self, y: Floats, at: At | None = None) -> Mask:
        return np.asarray(self.base.allows(y, at) | (y == 0))

    def possible(self, at: At) -> Mask:
        return np.asarray(self.base.possible(at) & (at[self._chance] >= 0) & (at[self._chance] <= 1))

    def atoms(self, y: Floats, at: At) -> Mask:
        return np.asarray(self.base.atoms(y, at) | (y == 0))

    def starts(self, y: Floats, at: At) -> dict[str, Any]:
        others = y if self.discrete else np.where(y == 0, at["mean"], y)
        return self.base.starts(others, at) | {self._chance: np.clip(np.mean(y == 0, axis=-1) / 2, 0.01, 0.5)}

    def loss(self, y: Floats, at: At) -> Any:
        chance, base_zero, zero, above = self._chances(at)
        loss = np.where(y == 0, -np.log(zero), self.base.loss(y, at) - np.log(above / base_zero[1]))
        return np.where((chance >= 0) & (chance <= 1) & (base_zero[0] >= 0), loss, np.nan)

    def cdf(self, y: Floats, at: At) -> Any:
        return -np.expm1(self.log_survival(y, at))

    def log_survival(self, y: Floats, at: At) -> Any:
        _, base_zero, _, above = self._chances(at)
        return np.where(y < 0, 0.0, np.minimum(self.base.log_survival(y, at) + np.log(above / base_zero[1]), 0.0))

    def cdf_range(self, y: Floats, at: At) -> tuple[Floats, Floats]:
        low, high = super().cdf_range(y, at)
        return np.where(y == 0, 0.0, low), high

    def quantile(self, p: Any, at: At) -> Any:
        _, base_zero, zero, above = self._chances(at)
        level = np.clip(1 - (1 - p) / above * base_zero[1], TINY, 1 - EPSILON)
        return np.where(p <= zero, 0.0, np.maximum(self.base.quantile(level, at), float(self.discrete)))

    def draw(self, at: At, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        return self._with_zeros(self.base.draw(at, shape, rng), at, rng)

    def perturbed(self, at: At, bias: Any, level: float, scatter: Floats, rng: np.random.Generator) -> Any:
        return self._with_zeros(self.base.perturbed(at, bias, level, scatter, rng), at, rng)

    def width(self, at: At) -> Any:
        return self.base.width(at)

    def as_curve(self, y: Floats, at: At) -> Any:
        return self.base.as_curve(y, at)

    def score(self, y: Floats, at: At, varying: Sequence[str]) -> list[Any]:
        _, base_zero, zero, above = self._chances(at)
        own = [name for name in varying if name != self._chance]
        scores = dict(zip(own, self.base.score(y, at, own), strict=True))
        of_base, of_zero = self._slopes_of_zero(at, varying)
        return [
            np.where(y == 0, mixed / zero, scores.get(name, 0.0) + alone / base_zero[1] - mixed / above)
            for name, alone, mixed in zip(varying, of_base, of_zero, strict=True)
        ]

    def information(self, at: At, varying: Sequence[str]) -> list[list[Any]]:
        """That of the toss between 0 and more, plus that of ``base`` cut to outcomes above 0."""
        _, base_zero, zero, above = self._chances(at)
        own = [name for name in varying if name != self._chance]
        whole = self.base.information(at, own)
        of_base, of_zero = self._slopes_of_zero(at, varying)

        def entry(i: int, j: int) -> Any:
            toss = of_zero[i] * of_zero[j] / (zero * above)
            if self._chance in (varying[i], varying[j]):
                return toss
            uncut = whole[own.index(varying[i])][own.index(varying[j])]
            cut = (0.0 if uncut is None else uncut) - of_base[i] * of_base[j] / np.maximum(math.prod(base_zero), TINY)
            return toss + above / base_zero[1] * (np.maximum(cut, 0.02 * uncut * base_zero[1]) if i == j else cut)

        return [[entry(i, j) for j in range(len(varying))] for i in range(len(varying))]

    def _chances(self, at: At) -> tuple[Any, tuple[Any, Any], Any, Any]:
        """The stated chance; ``base``'s chances of 0 and of more; and this law's."""
        chance = at[self._chance]
        if self.discrete:
            loss = self.base.loss(np.zeros(()), at)
            base_zero = np.exp(-loss), np.maximum(-np.expm1(-loss), TINY)
        else:
            base_zero = np.where(at["mean"] > 0, 0.0, np.nan), np.ones(())
        rest = np.maximum(1 - chance, EPSILON / 2)
        if self._hurdle:
            return chance, base_zero, chance, rest
        return chance, base_zero, chance + rest * base_zero[0], rest * base_zero[1]

    def _slopes_of_zero(self, at: At, varying: Sequence[str]) -> tuple[list[Any], list[Any]]:
        """The slopes of the chance of 0, under ``base`` and under this law."""
        chance, base_zero, _, _ = self._chances(at)
        own = [name for name in varying if name != self._chance] if self.discrete else []
        scores = dict(zip(own, self.base.score(np.zeros(()), at, own), strict=True))
        of_base = [base_zero[0] * scores.get(name, 0.0) for name in varying]
        if self._hurdle:
            return of_base, [float(name == self._chance) for name in varying]
        return of_base, [
            base_zero[1] if name == self._chance else (1 - chance) * slope
            for name, slope in zip(varying, of_base, strict=True)
        ]

    def _with_zeros(self, drawn: Floats, at: At, rng: np.random.Generator) -> Floats:
        if self._hurdle and (again := drawn == 0).any():
            there = {name: np.broadcast_to(value, drawn.shape)[again] for name, value in at.items()}
            drawn[again] = super().draw(there | {self._chance: 0.0}, (int(again.sum()),), rng)
        return np.where(rng.random(drawn.shape) < at[self._chance], 0.0, drawn)
