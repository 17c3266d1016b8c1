"""Watch one pass through a network, to learn which shortcuts give exactly the law of drawn weights.

Noise on a linear layer's outputs (local reparameterisation) is exact when each example meets the weights once and
nothing afterwards mixes examples. Running all draws as one batch also needs whatever follows to depend on the draws
alone. An operation that is not listed here counts as mixing, which costs time but never correctness.
"""

import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from misspec.nn._random import borrowed_global_generator

_ROW_BY_ROW = frozenset(
    """abs add alpha_dropout celu clamp clamp_max clamp_min clone contiguous cos div double dropout elu exp float gelu
    hardsigmoid hardswish hardtanh iadd imul leaky_relu linear log log_sigmoid mish mul neg pow prelu radd relu relu6
    rmul rsub selu sigmoid silu sin softplus softsign sqrt square sub tanh to truediv""".split()  # noqa: SIM905
)
# These keep rows apart unless their `dim`, at this position, is the batch's.
_ALONG_A_DIMENSION = {"softmax": 1, "log_softmax": 1, "cat": 1, "squeeze": 1, "unsqueeze": 1, "chunk": 2, "split": 2}
_RANDOM = (
    "dropout",
    "rand",
    "normal",
    "uniform",
    "bernoulli",
    "multinomial",
    "poisson",
    "rrelu",
    "gumbel",
    "attention",
)
_METADATA = frozenset({"get", "size", "dim", "len", "numel", "is_floating_point", "is_contiguous"})
_READS_VALUES = frozenset({"bool", "int", "float", "index", "item", "tolist", "numpy", "array", "equal", "allclose"})


@dataclass(frozen=True)
class Plan:
    """Layers are given by the index of their posterior.

    Attributes
    ----------
    local
        The layers for which local noise is exact.
    folded
        Whether all draws can go through the network as one batch.
    first
        The layers whose input is the same under every draw.
    checkpointed
        Whether a stochastic weight is used under activation checkpointing.
    """

    local: tuple[int, ...] = ()
    folded: bool = False
    first: tuple[int, ...] = ()
    checkpointed: bool = False


@contextmanager
def computed_by(rules: Sequence[tuple[nn.Module, Callable[[Tensor], Tensor]]]) -> Iterator[None]:
    """Let each layer compute by its rule within the block. Its hooks still run."""
    for layer, rule in rules:
        layer.__dict__["forward"] = rule
    try:
        yield
    finally:
        for layer, _ in rules:
            del layer.__dict__["forward"]


def copied(inputs: Any) -> Any:
    """A network may change its inputs in place, and the next pass must not see that."""
    return tree_map_only(Tensor, torch.clone, inputs)


def make_plan(
    network: nn.Module,
    linears: Mapping[int, nn.Linear],
    means: Sequence[Sequence[Tensor]],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Plan:
    """``means`` has the tensors of every posterior, and ``linears`` the layers of those that cover a plain Linear."""
    tensors = _tensors((args, kwargs))
    if not tensors or not tensors[0].ndim:
        return Plan()
    buffers = {name: buffer.clone() for name, buffer in network.named_buffers()}
    watcher = _Watcher(means, [*network.parameters(), *buffers.values()], len(tensors[0]))
    rules = [(layer, partial(watcher.linear, index, layer)) for index, layer in linears.items()]
    with torch.no_grad(), borrowed_global_generator(0, tensors[0].device), computed_by(rules), watcher:
        outputs = torch.func.functional_call(network, buffers, *copied((args, kwargs)))
    if watcher.branches or watcher.checkpointed:
        return Plan(checkpointed=watcher.checkpointed)
    exact = {index for index in linears if watcher.calls[index] == 1} - watcher.spoiled
    folded = (
        len(exact) == len(means)
        and not watcher.needs_loop
        and all(id(output) in watcher.sources for output in tree_leaves(outputs))
    )
    return Plan(tuple(sorted(exact & watcher.one_row_each)), folded, tuple(sorted(watcher.first)))


class _Watcher(TorchFunctionMode):
    """Follows which stochastic layers each tensor descends from."""

    def __init__(self, means: Sequence[Sequence[Tensor]], constants: Sequence[Tensor], batch: int):
        super().__init__()
        self.owners = {id(mean): index for index, tensors in enumerate(means) for mean in tensors}
        self.constants = {id(constant) for constant in constants}
        self.batch = batch
        self.sources: dict[int, frozenset[int]] = {}
        self.alive: list[Tensor] = []  # an id is unique only while its tensor lives
        self.calls: Counter[int] = Counter()
        self.spoiled: set[int] = set()
        self.first: set[int] = set()
        self.one_row_each: set[int] = set()
        self.needs_loop = self.branches = self.in_layer = self.checkpointed = False

    def linear(self, index: int, layer: nn.Linear, input: Tensor) -> Tensor:
        self.in_layer = True
        output = functional.linear(input, layer.weight, layer.bias)
        self.in_layer = False
        self.calls[index] += 1
        if id(input) not in self.sources:
            self.first.add(index)
        if input.ndim < 2:
            self.spoiled.add(index)
        if input.ndim == 2 and len(input) == self.batch:
            self.one_row_each.add(index)
        self._mark(output, self.sources.get(id(input), frozenset()) | {index})
        return output

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        special = getattr(func, "__name__", "")
        name = special.strip("_")
        if name in _METADATA and not _tensors(result):
            return result
        operands = _tensors((args, kwargs))
        self.checkpointed |= any(id(operand) in self.owners for operand in operands) and _under_checkpoint()
        if self.in_layer:
            return result
        self.branches |= name in _READS_VALUES and special != "float" and bool(operands)
        self.spoiled |= {self.owners[id(operand)] for operand in operands if id(operand) in self.owners}
        noisy = [operand for operand in operands if id(operand) in self.sources]
        if not noisy:
            # Each draw has its own dropout mask, so what lies before the first stochastic layer cannot be shared.
            self.needs_loop |= any(word in name for word in _RANDOM) and kwargs.get("training", True)
            return result
        sources = frozenset().union(*(self.sources[id(operand)] for operand in noisy))
        if not _keeps_rows_apart(name, args, kwargs, noisy, result):
            self.spoiled |= sources
        known = self.sources.keys() | self.constants
        self.needs_loop |= any(operand.ndim > 0 and id(operand) not in known for operand in operands)
        self._mark(result, sources)
        return result

    def _mark(self, result: object, sources: frozenset[int]) -> None:
        for tensor in _tensors(result):
            self.sources[id(tensor)] = sources
            self.alive.append(tensor)


def _under_checkpoint() -> bool:
    """PyTorch has no query for this that covers both its forms. A checkpoint around the whole model is harmless."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is make_plan.__code__:
            break
        if frame.f_globals.get("__name__") == "torch.utils.checkpoint":
            return True
    return False


def _keeps_rows_apart(name: str, args: Any, kwargs: dict[str, Any], noisy: list[Tensor], result: Any) -> bool:
    ndim = noisy[0].ndim
    if not ndim:
        return False
    if name in _ROW_BY_ROW:
        if name == "linear" and (len(noisy) > 1 or noisy[0] is not args[0] or ndim < 2):
            return False
        return all(operand.ndim == result.ndim and len(operand) == len(result) for operand in noisy)
    if name in _ALONG_A_DIMENSION:
        position = _ALONG_A_DIMENSION[name]
        dim = args[position] if len(args) > position else kwargs.get("dim")
        return isinstance(dim, int) and dim % (ndim + (name == "unsqueeze")) != 0
    if name == "getitem":
        index = args[1]
        plain = isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], int | slice)
        return plain and ndim > 1 and (index[0] is ... or (isinstance(index[0], slice) and index[0] == slice(None)))
    return name in ("layer_norm", "rms_norm") and len(args[1]) < ndim


def _tensors(tree: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]
