"""Learn from one batch which shortcuts give exactly the law of drawn weights.

Noise on a linear layer's outputs (local reparameterisation) is exact when each example meets the weights once and
nothing afterwards mixes examples. Running all draws as one batch also needs whatever follows to depend on the draws
alone. A watched pass proposes the shortcuts. It cannot see everything, so they are then tried against separate passes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from misspec.nn._random import borrowed_global_generator
from misspec.nn.likelihoods import main_output
from misspec.nn.passes._draws import NetworkDraws
from misspec.nn.passes._overrides import copied, overridden, substituted, tensors_in
from misspec.nn.passes._shortcuts import Parts, Shortcuts
from misspec.nn.passes._watcher import Watcher

_DRAWS_IN_TRIAL = 2


def make_plan(parts: Parts, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcuts:
    """Leaves the network's buffers and the global generator as they were."""
    tensors = tensors_in((args, kwargs))
    if not tensors or not tensors[0].ndim:
        return Shortcuts()
    network = parts.network
    # Outside inference mode, tensors count their changes in place.
    with torch.inference_mode(False), torch.no_grad(), borrowed_global_generator(0, tensors[0].device):
        buffers = {name: buffer.clone() for name, buffer in network.named_buffers(remove_duplicate=False)}
        with substituted(network, buffers):
            watcher = Watcher(parts, len(tensors[0]), tensors[0].device)
            plan = _proposed(parts, watcher, *copied((args, kwargs)))
            return _tried(parts, plan, watcher, (args, kwargs))


def _proposed(parts: Parts, watcher: Watcher, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcuts:
    calls = [(module, partial(watcher.module, path, module)) for path, module in parts.network.named_modules()]
    rules = [(layer, partial(watcher.linear, index, layer)) for index, layer in parts.linears.items()]
    with overridden("_call_impl", calls), overridden("forward", rules), watcher:
        outputs = parts.network(*args, **kwargs)

    varied = {call.path for call in watcher.calls if not call.fixed}
    outermost = [call for call in watcher.calls if all(outer.path in varied for outer in call.within)]
    ending = watcher.endings.get(id(main_output(outputs)))
    plan = Shortcuts(
        shared=tuple(dict.fromkeys(call.path for call in outermost if call.path not in varied)),
        noisy_norms=tuple(sorted(watcher.noisy_norms)),
        checkpointed=watcher.checkpointed,
        ending=None if ending == "log_softmax" else ending,  # type: ignore[arg-type]
        features_last=id(main_output(outputs)) in watcher.from_linear,
        work=watcher.work / max(1, watcher.batch),
    )
    if watcher.branches or watcher.checkpointed or not watcher.batch:
        return plan
    exact = {index for index in parts.linears if watcher.uses[index] == 1} - watcher.spoiled
    folded = (
        len(exact) == len(parts.posteriors)
        and not watcher.needs_loop
        and all(id(output) in watcher.sources for output in tree_leaves(outputs))
    )
    return replace(
        plan,
        local=tuple(sorted(exact & watcher.one_row_each)),
        folded=folded,
        first=tuple(sorted(watcher.first)),
        width=max(1, watcher.widest // watcher.batch) if folded and not watcher.prepares else None,
        channels_last=watcher.convolves and watcher.device.type == "cpu",
        reads_size=watcher.reads_size,
    )


def _tried(parts: Parts, plan: Shortcuts, watcher: Watcher, inputs: Any) -> Shortcuts:
    """Drop the shortcuts unless they give what plain passes give under the same weights."""
    if not (plan.folded or plan.channels_last):
        return plan
    generator = torch.Generator(watcher.device).manual_seed(0)
    draws = NetworkDraws(parts, _DRAWS_IN_TRIAL if plan.folded else 1, generator, "weights", examples=watcher.batch)

    def outputs(route: Shortcuts) -> list[Tensor]:
        args, kwargs = copied(inputs)
        with _WithoutDropout():
            return tensors_in(draws(replace(route, width=None), args, kwargs, watcher.replay))

    if _agree(partial(outputs, plan), partial(outputs, Shortcuts(shared=plan.shared))):
        return plan
    if plan.folded:  # the watched pass has missed something, so local noise is in doubt too
        return replace(plan, folded=False, local=(), width=None)
    return replace(plan, channels_last=False)


def _agree(shortcut: Callable[[], list[Tensor]], plain: Callable[[], list[Tensor]]) -> bool:
    try:
        pairs = list(zip(shortcut(), plain(), strict=True))
    except Exception:  # the user's code may object to a shortcut in any way
        return False
    return all(found.shape == wanted.shape and _close(found, wanted) for found, wanted in pairs)


def _close(found: Tensor, wanted: Tensor) -> bool:
    if not wanted.is_floating_point() or not wanted.numel():
        return torch.equal(found, wanted)
    # Sums in another order differ by some roundings of the largest value.
    tolerance = torch.finfo(wanted.dtype).eps ** 0.6 * float(wanted.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(found, wanted, rtol=0, atol=tolerance, equal_nan=True)


class _WithoutDropout(TorchFunctionMode):
    """A mask depends on the shape and the layout, so no two routes would agree."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and "dropout" in getattr(func, "__name__", ""):
            return args[0]
        return func(*args, **(kwargs or {}))
