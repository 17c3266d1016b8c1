"""Batch-norm statistics for each draw.

Training normalises each draw by its own statistics. Their running average over draws suits none of them, and the rows
that are being predicted must not be used. So a few training batches are kept, and each draw measures its own on those.
"""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.utils._pytree import tree_map_only

from misspec.nn.passes._overrides import substituted, tensors_in

DEFAULT_ROWS = 256
_TENSOR = "__tensor__"
_MOST_BATCHES = 8
_MOST_NUMBERS = 1 << 23


def norm_layers(network: nn.Module) -> dict[str, _NormBase]:
    layers = network.named_modules()
    return {path: layer for path, layer in layers if isinstance(layer, _NormBase) and layer.track_running_stats}


def spare_statistics(network: nn.Module) -> dict[str, Tensor]:
    """Copies of the running statistics that a pass would move."""
    return {
        name: buffer.clone()
        for path, layer in network.named_modules()
        if layer.training and getattr(layer, "track_running_stats", False)
        for name, buffer in layer.named_buffers(path, recurse=False)
    }


class Reference(nn.Module):
    """The arguments of the last training calls, about ``rows`` rows, and the normalisation layers that learnt on them.

    They are part of the state dict, but no buffers: their number and shapes change, and they may be absent.
    """

    def __init__(self, rows: int):
        super().__init__()
        self.rows = rows
        self.batches: list[Any] = []
        self.learnt: list[str] = []

    def note(self, network: nn.Module, noisy: Sequence[str] | None, inputs: Any) -> None:
        """Keep a call's ``(args, kwargs)`` if some of the ``noisy`` layers are learning from it. If they are unknown,
        the arguments hold objects that could not be stored."""
        learning = [path for path in noisy or () if network.get_submodule(path).training]
        if not (self.rows and learning):
            return
        tensors = tensors_in(inputs)
        large = len(tensors[0]) > max(self.rows, DEFAULT_ROWS) and len({tensor.shape[:1] for tensor in tensors}) == 1
        step = len(tensors[0]) // self.rows if large else 1
        batch = tree_map_only(Tensor, lambda tensor: (tensor[::step] if large else tensor).detach().clone(), inputs)
        batches = [*self.batches[1 - _MOST_BATCHES :], batch]
        while len(batches) > 1 and self._suffice(batches[1:]):
            del batches[0]
        self.batches, self.learnt = batches, learning

    def layers(self, network: nn.Module) -> dict[str, Any]:
        """Those that have learnt, and are now in evaluation mode."""
        return {path: layer for path in self.learnt if not (layer := network.get_submodule(path)).training}

    def calls(self, like: Tensor) -> list[Any]:
        def moved(tensor: Tensor) -> Tensor:
            return (tensor.to(like.dtype) if tensor.is_floating_point() else tensor).to(like.device, copy=True)

        return [tree_map_only(Tensor, moved, batch) for batch in self.batches]

    def _suffice(self, batches: list[Any]) -> bool:
        numbers = sum(tensor.numel() for tensor in tensors_in(batches))
        return sum(len(tensors_in(batch)[0]) for batch in batches) >= self.rows or numbers >= _MOST_NUMBERS

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """Each tensor by its number, and around them an outline in JSON, as bytes."""
        numbers = itertools.count()

        def stored(tensor: Tensor) -> dict[str, int]:
            destination[f"{prefix}{(number := next(numbers))}"] = tensor
            return {_TENSOR: number}

        if self.batches:
            outline = json.dumps([self.learnt, self.batches], default=stored)
            destination[f"{prefix}outline"] = torch.tensor(list(outline.encode()), dtype=torch.uint8)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any, **__: Any) -> None:
        def restored(fields: dict[str, Any]) -> Any:
            return state_dict[f"{prefix}{fields[_TENSOR]}"].clone() if _TENSOR in fields else fields

        outline = state_dict.get(f"{prefix}outline")
        self.learnt, self.batches = (
            ([], []) if outline is None else json.loads(bytes(outline.tolist()), object_hook=restored)
        )


@torch.no_grad()
def measured_statistics(
    network: nn.Module, layers: dict[str, _NormBase], calls: Sequence[Any], run: Callable[[int], object]
) -> dict[str, Tensor]:
    """The buffers of ``layers`` after ``run(i)`` for each of the ``calls``, which count by their rows."""
    found = {name: kept.clone() for path, layer in layers.items() for name, kept in layer.named_buffers(path, False)}
    seen = 0
    with substituted(network, spare_statistics(network) | found):
        for index, call in enumerate(calls):
            rows = len(tensors_in(call)[0])
            seen += rows
            with _learning(list(layers.values()), rows / seen):
                run(index)
    return found


@contextmanager
def _learning(layers: list[_NormBase], momentum: float) -> Iterator[None]:
    before = [layer.momentum for layer in layers]
    for layer in layers:
        layer.training, layer.momentum = True, momentum
    try:
        yield
    finally:
        for layer, own in zip(layers, before, strict=True):
            layer.training, layer.momentum = False, own
