"""Watch one pass through a network: which stochastic layers each tensor descends from, and what is done to it."""

import traceback
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from misspec.nn.passes import _operations as operations
from misspec.nn.passes._overrides import copied, tensors_in
from misspec.nn.passes._reference import norm_layers
from misspec.nn.passes._replay import Replay
from misspec.nn.passes._shortcuts import Parts

# An elementwise operation on one number takes as long as this many multiply-adds of a matrix product.
_COST_OF_A_PASS = 10


@dataclass
class ModuleCall:
    """``fixed`` holds until something within the call turns out to differ between draws."""

    path: str
    within: tuple["ModuleCall", ...]
    fixed: bool
    frozen_in_training: bool
    branches: bool = False


class Watcher(TorchFunctionMode):
    def __init__(self, parts: Parts, batch: int, device: torch.device):
        super().__init__()
        network = parts.network
        self.owners = {id(mean): i for i, posterior in enumerate(parts.posteriors) for mean in posterior.means(network)}
        self.constants = {id(constant) for constant in (*network.parameters(), *network.buffers())}
        self.norms, self.batch, self.device = norm_layers(network), batch, device
        self.sources: dict[int, frozenset[int]] = {}
        self.varying = set(self.owners)  # also by weights that are drawn whole, and by dropout
        self.endings: dict[int, str] = {}
        self.from_linear: set[int] = set()
        self.alive: list[Tensor] = []  # an id is unique only while its tensor lives
        self.uses: Counter[int] = Counter()
        self.spoiled: set[int] = set()
        self.first: set[int] = set()
        self.one_row_each: set[int] = set()
        self.noisy_norms: set[str] = set()
        self.calls: list[ModuleCall] = []
        self.open: list[ModuleCall] = []
        self.turns: Counter[str] = Counter()
        self.replay = Replay()
        self.work = self.widest = 0
        self.needs_loop = self.branches = self.checkpointed = self.reads_size = self.prepares = self.convolves = False

    def module(self, path: str, module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        """Stands in for the call of every module, hooks included."""
        with torch._C.DisableTorchFunction():
            given, weights = tensors_in((args, kwargs)), list(module.parameters())
            versions = [tensor._version for tensor in given]
            varies = any(id(tensor) in self.varying for tensor in (*given, *weights))
            frozen = bool(weights) and not any(weight.requires_grad for weight in weights)
            call = ModuleCall(path, tuple(self.open), not varies, frozen and not varies and module.training)
            # The second pass of activation checkpointing must do what the first did.
            call.fixed &= bool(weights) and not _under_checkpoint()
        if path in self.norms and any(id(tensor) in self.varying for tensor in given):
            self.noisy_norms.add(path)
        self.calls.append(call)
        self.open.append(call)
        outputs = type(module)._call_impl(module, *args, **kwargs)
        self.open.pop()
        with torch._C.DisableTorchFunction():
            call.fixed &= versions == [tensor._version for tensor in given]
            if call.fixed and not any(outer.fixed for outer in self.open):
                self.replay.record(path, self.turns[path], *copied(((args, kwargs), outputs)))
        self.turns[path] += 1
        if call.branches and not call.fixed:
            self._branch()
        return outputs

    def linear(self, index: int, layer: nn.Linear, input: Tensor) -> Tensor:
        """Stands in for the forward of a plain stochastic Linear."""
        with torch._C.DisableTorchFunction():
            output = functional.linear(input, layer.weight, layer.bias)
            self.checkpointed |= _under_checkpoint()
            self.uses[index] += 1
            if id(input) not in self.sources:
                self.first.add(index)
            if input.ndim < 2:
                self.spoiled.add(index)
            if input.ndim == 2 and len(input) == self.batch:
                self.one_row_each.add(index)
            self.work += output.numel() * layer.in_features
            self.from_linear.add(id(output))
            self._mark([output], self.sources.get(id(input), frozenset()) | {index})
            self._vary([output])
        return output

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        special = getattr(func, "__name__", "")
        name, state = special.strip("_"), operations.generator_state(self.device)
        result = func(*args, **kwargs)
        operands, results = tensors_in((args, kwargs)), tensors_in(result)
        noisy = [operand for operand in operands if id(operand) in self.sources]
        if name in operations.METADATA and not results:
            if operations.reads_batch_size(name, func, args, kwargs):
                self.reads_size = True
                self.needs_loop |= bool(noisy)  # it would see draws × batch
            return result
        if name in operations.READS_VALUES and special != "float" and operands:
            self._branch()
        random = operations.may_use_own_generator(name, kwargs)
        random = random or not torch.equal(state, operations.generator_state(self.device))
        # Dropout in a frozen backbone is drawn once for a batch, like an augmentation of its inputs.
        random = random and not any(call.frozen_in_training and call.fixed for call in self.open)
        if random or any(id(operand) in self.varying for operand in operands):
            self._vary(results if results or name != "setitem" else operands[:1])
        self._describe(name, operands, results)
        owned = {self.owners[id(operand)] for operand in operands if id(operand) in self.owners}
        self.checkpointed |= bool(owned) and _under_checkpoint()
        self.convolves |= bool(owned) and name == "conv2d"
        self.spoiled |= owned
        if not noisy:
            # Each draw has its own dropout mask, so what lies before the first stochastic layer cannot be shared.
            self.needs_loop |= random
            self.prepares |= not all(_is_view(tensor, operands) for tensor in results)
            return result
        sources = frozenset().union(*(self.sources[id(operand)] for operand in noisy))
        if not operations.keeps_rows_apart(name, args, kwargs, noisy, result):
            self.spoiled |= sources
        known = self.sources.keys() | self.constants
        self.needs_loop |= any(operand.ndim > 0 and id(operand) not in known for operand in operands)
        self._mark(results, sources)
        return result

    def _describe(self, name: str, operands: list[Tensor], results: list[Tensor]) -> None:
        """Follow what the numbers mean, and count the work."""
        before = {self.endings.get(id(operand)) for operand in operands if operand.is_floating_point() and operand.ndim}
        ending = None
        if name in ("softmax", "gumbel_softmax", "softmin") or (name == "exp" and before == {"log_softmax"}):
            ending = "softmax"
        elif name in ("sigmoid", "special_expit", "hardsigmoid"):
            ending = "sigmoid"
        elif name in ("exp", "softplus", "log_softmax"):
            ending = name if name == "log_softmax" else "positive"
        elif name in operations.KEEP_MEANING and len(before) == 1:
            ending = next(iter(before))
        keeps_axes = name in operations.ROW_BY_ROW or name in ("softmax", "log_softmax")
        from_linear = name == "linear" or (keeps_axes and any(id(operand) in self.from_linear for operand in operands))
        fans = [
            weight[0].numel() for weight in operands if id(weight) in self.constants and weight.ndim > 1 and len(weight)
        ]
        for tensor in results:
            self.work += tensor.numel() * max(_COST_OF_A_PASS, *fans, 0)
            # Forgetting matters as much: the id may be that of a tensor that was changed in place, or is gone.
            self.endings.pop(id(tensor), None)
            self.from_linear.discard(id(tensor))
            if ending:
                self.endings[id(tensor)] = ending
            if from_linear:
                self.from_linear.add(id(tensor))

    def _branch(self) -> None:
        """A branch on values is harmless within a module that no draw affects."""
        if self.open:
            self.open[-1].branches = True
        else:
            self.branches = True

    def _vary(self, tensors: list[Tensor]) -> None:
        self.varying |= set(map(id, tensors))
        self.alive += tensors
        for call in self.open:
            call.fixed = False

    def _mark(self, tensors: list[Tensor], sources: frozenset[int]) -> None:
        for tensor in tensors:
            self.sources[id(tensor)] = sources
            self.widest = max(self.widest, tensor.numel())


def _is_view(result: Tensor, operands: list[Tensor]) -> bool:
    """Of tensors that nothing has changed in place."""
    bases = [operand if operand._base is None else operand._base for operand in operands]
    return any(result._base is base or result is base for base in bases) and not result._version


def _under_checkpoint() -> bool:
    """PyTorch has no query for this that covers both its forms. A checkpoint around the whole model is harmless."""
    for frame, _ in traceback.walk_stack(None):
        module = frame.f_globals.get("__name__")
        if module == "misspec.nn.passes._trial_pass":
            break
        if module == "torch.utils.checkpoint":
            return True
    return False
