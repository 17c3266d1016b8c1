"""Counts. Outputs are the logarithms of their means, or the means themselves after a last exp or softplus."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.nn.likelihoods._likelihood import Numeric, by_example, reshaped, with_batch
from misspec.nn.weights import precise


class Poisson(Numeric):
    def forward(self, outputs: Tensor, target: Tensor) -> Tensor:
        log_mean = self._log_mean(outputs)
        counts = self.checked(target, log_mean.shape[2:], log_mean.shape[1]).to(log_mean.dtype)
        return by_example(self._kernel(log_mean, counts) - torch.lgamma(counts + 1))

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean = self._log_mean(outputs).exp()
        return mean, mean.sqrt()

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        return torch.poisson(self._log_mean(outputs).exp(), generator).long()

    def interval(self, outputs: Tensor, tail: float) -> tuple[Tensor, Tensor]:
        """Its ends are counts, and belong to it, so the tails hold no more than is asked."""
        means, stds = (part.numpy() for part in self.moments(outputs))
        ends = []
        for probability in (tail, 1 - tail):
            # By Cantelli's inequality, no member's quantile lies higher.
            high = np.ceil((means + stds * np.sqrt(probability / (1 - probability))).max(0))
            low = np.full_like(high, -1)
            for _ in range(int(np.log2(min(high.max(), 2.0**53) + 1)) + 1):
                middle = np.ceil((low + high) / 2)
                reached = self._at_most(middle, means).mean(0) >= probability
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            ends.append(torch.from_numpy(np.abs(high)))
        return ends[0], ends[1]

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        target = reshaped(target, (batch, *output_shape))
        if not torch.compiler.is_compiling() and (wrong := target.long().clamp_min(0) != target).any():
            place = wrong.nonzero()[0]
            raise InputError(
                f"The count in row {int(place[0])} is {target[tuple(place)].item():g}, but counts are whole numbers "
                "from 0. Leave them unscaled, or pass likelihood='gaussian'."
            )
        return target

    def _log_mean(self, outputs: Tensor) -> Tensor:
        values = precise(with_batch(outputs))
        return values.clamp_min(torch.finfo(values.dtype).tiny).log() if self.ending == "positive" else values

    def _kernel(self, log_mean: Tensor, counts: Tensor) -> Tensor:
        return counts * log_mean - log_mean.exp()

    def _at_most(self, counts: Floats, means: Floats) -> Floats:
        from scipy import special

        chance: Floats = special.pdtr(counts, means)
        return chance


class NegativeBinomial(Poisson):
    """The variance is mean + mean² / shape, with one shape that is learnt."""

    def __init__(self, like: Tensor):
        super().__init__()
        self.log_shape = nn.Parameter(like.new_zeros(()))

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean = self._log_mean(outputs).exp()
        return mean, (mean + mean * mean / self.log_shape.to(mean).exp()).sqrt()

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=generator)))
        shape, means = self._shape(), self._log_mean(outputs).exp().numpy()
        return torch.from_numpy(rng.negative_binomial(shape, shape / (shape + means)))

    def _shape(self) -> float:
        return float(self.log_shape.detach().double().exp())

    def _kernel(self, log_mean: Tensor, counts: Tensor) -> Tensor:
        log_shape = self.log_shape.to(log_mean)
        shape, odds = log_shape.exp(), log_mean - log_shape
        ways = torch.lgamma(counts + shape) - torch.lgamma(shape)
        return ways + counts * logsigmoid(odds) + shape * logsigmoid(-odds)

    def _at_most(self, counts: Floats, means: Floats) -> Floats:
        from scipy import special

        shape = self._shape()
        chance: Floats = special.betainc(shape, counts + 1, shape / (shape + means))
        return chance
