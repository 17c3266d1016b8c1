"""Let a ReLU overwrite the outputs of the stochastic layer before it, where nothing else can see them.

In a prediction those hold many draws, and a second block of that size costs a tenth of the time.
"""

from collections.abc import Callable, Collection
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import nn

from misspec.nn.passes._shortcuts import Parts


def rectifying_in_place(parts: Parts) -> list[tuple[nn.Module, Callable[..., Any]]]:
    """A rule for each plain Sequential that has such a pair of layers."""
    if nn.modules.module._has_any_global_hook():
        return []
    drawn, rules = set(parts.linears.values()), []
    for stack in parts.network.modules():
        if type(stack) is nn.Sequential and "forward" not in vars(stack):
            places = {
                place
                for place, (layer, after) in enumerate(pairwise(stack), start=1)
                if layer in drawn and type(after) is nn.ReLU and not (_is_watched(layer) or _is_watched(after))
            }
            rules += [(stack, partial(_forward, stack, places))] * bool(places)
    return list(rules)


def _is_watched(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer))


def _forward(stack: nn.Sequential, places: Collection[int], input: Any) -> Any:
    for place, layer in enumerate(stack):
        input = input.relu_() if place in places and not torch.is_grad_enabled() else layer(input)
    return input
