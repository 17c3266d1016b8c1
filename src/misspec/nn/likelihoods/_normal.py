"""Numbers with Gaussian noise."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from misspec._errors import InputError
from misspec.nn.likelihoods._likelihood import Numeric, by_example, one_tensor, reshaped, with_batch
from misspec.nn.weights import precise

_SMALLEST_STD = 1e-4
_MOST_STEPS = 60


class Normal(Numeric):
    def forward(self, outputs: Tensor, target: Tensor) -> Tensor:
        mean, std = self.moments(outputs)
        residual = (reshaped(target, tuple(mean.shape[1:])) - mean) / std
        return by_example(-0.5 * residual * residual - (std.log() + math.log(2 * math.pi) / 2))

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        mean, std = self.moments(outputs)
        return mean + std * torch.empty_like(mean).normal_(generator=generator)

    def interval(self, outputs: Tensor, tail: Any) -> tuple[Tensor, Tensor]:
        means, stds = self.moments(outputs)
        probability = means.new_tensor(tail)  # one, or one for each target
        return _quantile(means, stds, probability), -_quantile(-means, stds, probability)

    def tail(self, outputs: Tensor, target: Tensor) -> Tensor:
        """The mixture's probability beyond each target, on its nearer side."""
        mean, std = self.moments(outputs)
        residual = (reshaped(target, tuple(mean.shape[1:])) - mean) / std
        return torch.minimum(_below(residual).mean(0), _below(-residual).mean(0))


class Gaussian(Normal):
    """Outputs are means, and all share one deviation, which is learnt unless it is given."""

    log_std: Tensor

    def __init__(self, noise_std: float | None, like: Tensor):
        super().__init__()
        if noise_std is None:
            self.log_std = nn.Parameter(like.new_zeros(()))
        else:
            self.register_buffer("log_std", like.new_full((), math.log(noise_std)))

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean = precise(with_batch(outputs))
        return mean, self.log_std.to(mean).exp()

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        return reshaped(target, (batch, *output_shape))


class Heteroscedastic(Normal):
    """The first half of the last dimension holds the means, and the softplus of the second half the deviations."""

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        values = one_tensor(outputs)
        _halved(values.shape[2:])
        mean, spread = precise(values).chunk(2, dim=-1)
        return mean, nn.functional.softplus(spread) + _SMALLEST_STD

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        return reshaped(target, (batch, *_halved(output_shape)))


def _below(residual: Tensor) -> Tensor:
    """The normal distribution function, accurate far into the lower tail."""
    return torch.erfc(residual * -math.sqrt(0.5)) / 2


def _quantile(means: Tensor, stds: Tensor, probability: Tensor) -> Tensor:
    """A mixture's quantile lies between the least and the greatest of its members'. Newton's steps on the logarithm
    of the probability find it, and bisection where they would leave that bracket."""
    members = means + stds * torch.special.ndtri(probability)
    low, high = members.aminmax(dim=0)
    point: Tensor = members.mean(0)
    for _ in range(_MOST_STEPS):
        residual = (point - means) / stds
        mass = _below(residual).mean(0)
        excess = mass.log() - probability.log()
        settled = excess.abs() < 1e-11
        if settled.all():
            break
        low, high = torch.where(excess < 0, point, low), torch.where(excess < 0, high, point)
        density = ((-0.5 * residual * residual).exp() / stds).mean(0) / math.sqrt(2 * math.pi)
        newton = point - excess * mass / density
        point = torch.where(settled, point, torch.where((low < newton) & (newton < high), newton, (low + high) / 2))
    return point


def _halved(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not shape or shape[-1] % 2:
        raise InputError(
            f"A heteroscedastic likelihood needs two outputs for each target, a mean and a spread, but an example's "
            f"output has shape {tuple(shape)}."
        )
    return (*shape[:-1], shape[-1] // 2)
