"""Run what no draw affects once, and hand its outputs to the other draws."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from misspec.nn.passes._overrides import copied, overridden


class Replay:
    """The calls of some modules in a pass over one batch. A call is replayed only on the inputs that it had, so a
    path that the plan has not seen costs time and changes nothing."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, int], tuple[list[Any], Any]] = {}
        self._counts: Counter[str] = Counter()

    @contextmanager
    def one_pass(self, network: nn.Module, paths: Sequence[str]) -> Iterator[None]:
        self._counts.clear()
        modules = [network.get_submodule(path) for path in paths]
        rules = [(module, partial(self._call, path, module)) for path, module in zip(paths, modules, strict=True)]
        with overridden("_call_impl", rules):
            yield

    def record(self, path: str, turn: int, inputs: Any, outputs: Any) -> None:
        self._calls[path, turn] = tree_leaves(inputs), outputs

    def _call(self, path: str, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        turn = self._counts[path]
        self._counts[path] += 1
        known = self._calls.get((path, turn))
        if known is not None and _same(known[0], tree_leaves((args, kwargs))):
            return copied(known[1])
        outputs = type(module)._call_impl(module, *args, **kwargs)
        if known is None:
            self.record(path, turn, *copied(((args, kwargs), outputs)))
        return outputs


def _same(first: list[Any], second: list[Any]) -> bool:
    def equal(a: Any, b: Any) -> bool:
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return a.dtype == b.dtype and a.layout == b.layout == torch.strided and torch.equal(a, b)
        return type(a) is type(b) and isinstance(a, int | float | str | None) and a == b

    return len(first) == len(second) and all(map(equal, first, second))
