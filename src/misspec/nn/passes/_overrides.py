"""Change what a user's network computes for the length of a block, and keep other threads out meanwhile."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from misspec.nn.weights import member

# Kept outside the models, which must stay fit to copy and to pickle.
_locks: WeakKeyDictionary[nn.Module, threading.RLock] = WeakKeyDictionary()


def exclusive(network: nn.Module) -> AbstractContextManager[Any]:
    """Whoever also borrows the global generator takes this first."""
    return nullcontext() if torch.compiler.is_compiling() else _locks.setdefault(network, threading.RLock())


@contextmanager
def overridden(method: str, rules: Sequence[tuple[nn.Module, Callable[..., Any]]]) -> Iterator[None]:
    """Let each layer compute by its rule. Its hooks run around ``forward``, but within ``_call_impl``."""
    for layer, rule in rules:
        layer.__dict__[method] = rule
    try:
        yield
    finally:
        for layer, _ in rules:
            del layer.__dict__[method]


@contextmanager
def substituted(network: nn.Module, tensors: Mapping[str, Tensor]) -> Iterator[None]:
    """Put tensors in the place of parameters and buffers."""
    places: list[tuple[Any, str, Tensor]] = []
    try:
        for name, tensor in tensors.items():
            path, _, leaf = name.rpartition(".")
            owner: Any = member(network, path)
            store = owner._parameters if leaf in owner._parameters else owner._buffers
            places.append((store, leaf, store[leaf]))
            store[leaf] = tensor
        yield
    finally:
        for store, leaf, tensor in places[::-1]:
            store[leaf] = tensor


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients, after which each layer is in the mode that it had."""
    modes = [(layer, layer.training) for layer in model.modules()]
    if any(training for _, training in modes):
        model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            if layer.training != training:
                layer.training = training


def copied(tree: Any) -> Any:
    """A network may change a tensor in place, and the next pass must not see that."""
    return tree_map_only(Tensor, torch.clone, tree)


def tensors_in(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
