"""What a network's outputs say about the target. Outputs are (draws, batch, ...), and targets (batch, ...)."""

import math

import torch
from torch import Tensor, nn

from misspec._errors import InputError
from misspec.nn._posteriors import precise

LIKELIHOODS = ("categorical", "gaussian", "heteroscedastic")
_SMALLEST_STD = 1e-4


class Categorical(nn.Module):
    """Outputs are logits, with the classes right after the batch, as for PyTorch's cross entropy."""

    def forward(self, outputs: Tensor, target: Tensor) -> Tensor:
        log_probabilities = self.log_probabilities(outputs)
        labels = self.checked(target, outputs.shape[2:], outputs.shape[1])
        index = labels.unsqueeze(1).expand(len(outputs), -1, -1, *labels.shape[1:])
        return log_probabilities.gather(2, index).flatten(2).sum(2)

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        _check_classes(one_tensor(outputs).shape[2:])
        return precise(outputs).log_softmax(2)

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        """By the Gumbel-max trick."""
        return (outputs - torch.empty_like(outputs).exponential_(generator=generator).log()).argmax(2)

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        _check_classes(output_shape)
        classes = output_shape[0]
        target = _reshaped(target, (batch, *output_shape[1:]))
        labels = target.long()
        if torch.compiler.is_compiling():
            return labels
        allowed = labels.clamp(0, classes - 1)
        if not torch.equal(allowed, target):
            place = (allowed != target).nonzero()[0]
            raise InputError(
                f"The label in row {int(place[0])} is {target[tuple(place)].item():g}, but the network has "
                f"{classes} classes, so labels are whole numbers from 0 to {classes - 1}."
                + (" For regression, pass likelihood='gaussian'." if target.is_floating_point() else "")
            )
        return labels


class _Normal(nn.Module):
    def forward(self, outputs: Tensor, target: Tensor) -> Tensor:
        mean, std = self.moments(outputs)
        residual = (_reshaped(target, tuple(mean.shape[1:])) - mean) / std
        terms = -0.5 * residual * residual - (std.log() + math.log(2 * math.pi) / 2)
        return terms.flatten(2).sum(2) if terms.ndim > 2 else terms

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the target under each draw, (draws, batch, ...), and its deviation, which broadcasts to that."""
        raise NotImplementedError

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        mean, std = self.moments(outputs)
        return mean + std * torch.empty_like(mean).normal_(generator=generator)


class Gaussian(_Normal):
    """Outputs are means, and all share one deviation, which is learnt unless it is given."""

    log_std: Tensor

    def __init__(self, noise_std: float | None, like: Tensor):
        super().__init__()
        if noise_std is None:
            self.log_std = nn.Parameter(like.new_zeros(()))
        else:
            self.register_buffer("log_std", like.new_full((), math.log(noise_std)))

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean = precise(one_tensor(outputs))
        # A network that ends in squeeze() drops the batch when it has one example.
        return mean if mean.ndim > 1 else mean[:, None], self.log_std.to(mean).exp()

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        return _reshaped(target, (batch, *output_shape))


class Heteroscedastic(_Normal):
    """The first half of the last dimension holds the means, and the softplus of the second half the deviations."""

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        _halved(one_tensor(outputs).shape[2:])
        mean, spread = precise(outputs).chunk(2, dim=-1)
        return mean, nn.functional.softplus(spread) + _SMALLEST_STD

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        return _reshaped(target, (batch, *_halved(output_shape)))


def _reshaped(target: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Allow only dimensions of size one to differ, so that nothing is ever broadcast."""
    given, wanted = ([size for size in sizes[1:] if size != 1] for sizes in (target.shape, shape))
    if not target.ndim or len(target) != shape[0] or given != wanted:
        raise InputError(
            f"The target has shape {tuple(target.shape)}, but the network's outputs call for {tuple(shape)}. "
            "Give one label, or one value for each output, per example."
        )
    return target.reshape(shape)


def _check_classes(shape: tuple[int, ...]) -> None:
    if not shape or shape[0] < 2:
        raise InputError(
            f"A categorical likelihood needs a logit for each of two or more classes, but an example's output has "
            f"shape {tuple(shape)}. For regression, pass likelihood='gaussian'."
        )


def _halved(shape: tuple[int, ...]) -> tuple[int, ...]:
    if not shape or shape[-1] % 2:
        raise InputError(
            f"A heteroscedastic likelihood needs two outputs for each target, a mean and a spread, but an example's "
            f"output has shape {tuple(shape)}."
        )
    return (*shape[:-1], shape[-1] // 2)


def one_tensor(outputs: object) -> Tensor:
    if not isinstance(outputs, Tensor):
        raise InputError(
            f"The network returns a {type(outputs).__name__}, and a likelihood needs one tensor. "
            "Wrap it in a module that returns the logits or the means alone."
        )
    return outputs
