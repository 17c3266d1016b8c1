"""ResNet20 for small images, and the parts of the recipe that bayesian-torch's CIFAR-10 example trains it by."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

# The recipe's constants for CIFAR-10.
_CIFAR_MEAN = (0.4914, 0.4822, 0.4465)
_CIFAR_STD = (0.2023, 0.1994, 0.2010)
_WIDTHS = (16, 32, 64)
_BLOCKS_PER_STAGE = 3
_PADDING = 4
_RATE_FROM_EPOCH = ((180, 0.0005), (160, 0.001), (120, 0.01), (80, 0.1))


class ResNet20(nn.Module):
    """He et al.'s 20-layer residual network: (batch, channels, H, W) pixels in [0, 1] to (batch, classes) logits.

    The pixels are normalised inside, by ``mean`` and ``std`` for each channel, so that attacks work in pixel units.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        channels: int = 3,
        classes: int = 10,
        *,
        mean: Sequence[float] = _CIFAR_MEAN,
        std: Sequence[float] = _CIFAR_STD,
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean[:channels]).reshape(channels, 1, 1))
        self.register_buffer("std", torch.tensor(std[:channels]).reshape(channels, 1, 1))
        self.conv1 = _convolution(channels, _WIDTHS[0])
        self.bn1 = nn.BatchNorm2d(_WIDTHS[0])
        self.layer1 = _stage(_WIDTHS[0], _WIDTHS[0])
        self.layer2 = _stage(_WIDTHS[0], _WIDTHS[1])
        self.layer3 = _stage(_WIDTHS[1], _WIDTHS[2])
        self.linear = nn.Linear(_WIDTHS[2], classes)

    def forward(self, pixels: Tensor) -> Tensor:
        x = functional.relu(self.bn1(self.conv1((pixels - self.mean) / self.std)))
        logits: Tensor = self.linear(self.layer3(self.layer2(self.layer1(x))).mean(dim=(-2, -1)))
        return logits


class _Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.added = after - before
        self.conv1 = _convolution(before, after, stride=2 if self.added else 1)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = _convolution(after, after)
        self.bn2 = nn.BatchNorm2d(after)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(x)))))
        if self.added:
            # The shortcut has no weights: every second pixel, with empty channels on both sides.
            x = functional.pad(x[..., ::2, ::2], (0, 0, 0, 0, self.added // 2, self.added // 2))
        return functional.relu(x + residual)


def _stage(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(_Block(before, after), *(_Block(after, after) for _ in range(_BLOCKS_PER_STAGE - 1)))


def _convolution(before: int, after: int, *, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, kernel_size=3, stride=stride, padding=1, bias=False)


def augment(images: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Shift each (channels, H, W) image by up to 4 pixels over a black border, and mirror half of them."""
    count, _, height, width = images.shape
    source = images.device if generator is None else generator.device

    def drawn(choices: int) -> Tensor:
        return torch.randint(choices, (count, 1), generator=generator, device=source).to(images.device)

    rows = drawn(2 * _PADDING + 1) + torch.arange(height, device=images.device)
    columns = drawn(2 * _PADDING + 1) + torch.arange(width, device=images.device)
    columns = torch.where(drawn(2).bool(), columns.flip(1), columns)
    padded = functional.pad(images, (_PADDING,) * 4).permute(0, 2, 3, 1)
    each = torch.arange(count, device=images.device)
    return padded[each[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def learning_rate_factor(epoch: int) -> float:
    """The recipe's multiplier of the learning rate in an epoch, counted from 0."""
    return next((factor for first, factor in _RATE_FROM_EPOCH if epoch >= first), 1.0)
