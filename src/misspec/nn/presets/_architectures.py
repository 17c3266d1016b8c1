"""The built-in networks, each described by plain JSON values so that a stored one is rebuilt without stored code."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from misspec._checks import Seed
from misspec.nn._random import borrowed_global_generator, torch_generator
from misspec.nn.presets._ramps import Ramps
from misspec.nn.presets._resnet import ResNet20


class AsRows(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.reshape(len(inputs), -1)


class ChannelsFirst(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return channels_first(images)


def channels_first(images: Tensor) -> Tensor:
    """From (N, H, W) or (N, H, W, C) to (N, C, H, W)."""
    return images.reshape(*images.shape[:3], -1).permute(0, 3, 1, 2)


def build(description: Mapping[str, Any], rng: Seed, *, regression: bool = False) -> nn.Module:
    """The network with He-normal weights and zero biases, which depend on ``rng`` and on nothing else."""
    shape, outputs = description["input_shape"], description["outputs"]
    cpu = torch.device("cpu")
    with borrowed_global_generator(0, cpu):
        if description["architecture"] == "resnet20":
            moments = {name: tuple(description[name]) for name in ("mean", "std")}
            network = nn.Sequential(ChannelsFirst(), ResNet20(len(moments["mean"]), outputs, **moments))
        else:
            ramps = description.get("ramps", ())
            layers = _layers([math.prod(shape) + len(ramps), *description["hidden"], outputs])
            network = nn.Sequential(Ramps(ramps) if ramps else AsRows(), *layers)
    generator = torch_generator(rng, cpu)
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu", generator=generator)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    if regression:
        # A regression starts at the target's mean. Random outputs would give some example a tiny noise, and a
        # gradient that Adam remembers for a thousand steps.
        nn.init.zeros_([layer for layer in network.modules() if isinstance(layer, nn.Linear)][-1].weight)
    return network


def _layers(widths: Sequence[int]) -> Sequence[nn.Module]:
    return [layer for before, after in pairwise(widths) for layer in (nn.Linear(before, after), nn.ReLU())][:-1]
