"""Smooth noise in the injected current, and the noise of observing a voltage."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, positive
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import checked_times
from misspec.neuro.pyloric.stepping._kernel import NOISE_REACH, sample_noise

OBSERVATION_NOISES = ("gaussian", "cauchy")
_SHORTEST_TAU = 0.01


@dataclass(frozen=True)
class InputNoise:
    """A Gaussian current with mean 0 and covariance std² · exp(−u²/2τ²) at lag u.

    Attributes
    ----------
    std
        In nA.
    tau
        In ms; at least 0.01.
    shared
        Whether all cells receive the same current, or each an independent one.
    """

    std: float
    tau: float
    _: KW_ONLY
    shared: bool = True

    def __post_init__(self) -> None:
        positive(self.std, "The input noise's std (nA)", or_zero=True)
        if positive(self.tau, "The input noise's tau (ms)") < _SHORTEST_TAU:
            raise InputError(f"The input noise's tau is in ms and must be at least {_SHORTEST_TAU}, not {self.tau!r}.")

    def sample(self, times: ArrayLike, *, rng: Seed = None) -> Floats:
        """The current in nA at increasing ``times`` in ms. If shared, it is what `simulate` injects with this seed."""
        checked = checked_times(times, "times")
        bumps = Bumps(self, 1, np.random.default_rng(rng))
        current = np.empty(len(checked))
        weights, start = bumps.covering(0.0, checked[-1])
        sample_noise(weights, (checked - start) / bumps.spacing, current)
        return current


class Bumps:
    """The weights of the bumps exp(−(t − t_k)²/τ²) whose sum is the noise, drawn as time advances.

    With the t_k spaced by τ/2, the sum's covariance differs from the stated one by 5e-9 of itself.
    """

    def __init__(self, noise: InputNoise, n_cells: int, rng: np.random.Generator) -> None:
        self.spacing = noise.tau / 2
        self._std = noise.std / (2 * math.pi) ** 0.25
        self._rng = rng
        self._first = -NOISE_REACH - 1
        self._weights = np.empty((0, 1 if noise.shared else n_cells))

    def covering(self, start: float, stop: float) -> tuple[Floats, float]:
        """The (bumps, streams) weights in nA that reach into this span, and the time of the first."""
        first = math.floor(start / self.spacing) - NOISE_REACH - 1
        missing = math.ceil(stop / self.spacing) + NOISE_REACH + 2 - self._first - len(self._weights)
        fresh = self._rng.normal(0, self._std, (missing, self._weights.shape[1]))
        self._weights = np.concatenate([self._weights, fresh])[first - self._first :]
        self._first = first
        return self._weights, first * self.spacing


def observation_noise(kind: str, scale: float, size: int, rng: Seed) -> Floats:
    generator = np.random.default_rng(rng)
    return scale * (generator.standard_normal(size) if kind == "gaussian" else generator.standard_cauchy(size))
