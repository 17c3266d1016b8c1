"""Run a network under several independent draws of its weights."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map, tree_map_only

from misspec._errors import InputError
from misspec.nn.passes._in_place import rectifying_in_place
from misspec.nn.passes._overrides import copied, overridden, substituted, tensors_in
from misspec.nn.passes._reference import Reference, measured_statistics, spare_statistics
from misspec.nn.passes._replay import Replay
from misspec.nn.passes._shortcuts import Parts, Shortcuts
from misspec.nn.weights import (
    MeanField,
    batched_linear,
    drawn_outputs,
    fuses,
    noise_for_gradient,
    precise,
    scattered,
    standard_normal,
)

# One Gaussian number takes as long as this many multiply-adds of a matrix product, measured on a CPU.
_COST_OF_NOISE = 200
# What stays in the processor's cache from one layer to the next.
_NUMBERS_IN_CACHE, _MOST_ROWS_IN_CACHE = 1 << 19, 1 << 13
_ROWS_BETWEEN_DRAWS = 32


class NetworkDraws:
    """``samples`` draws, to be called on inputs. What it has drawn is kept for later calls if ``examples``, the
    number of examples that it will serve, is given. That changes no example's law."""

    def __init__(
        self,
        parts: Parts,
        samples: int,
        generator: torch.Generator | None,
        estimator: str,
        examples: int | None = None,
        reference: Reference | None = None,
    ):
        self.parts, self.samples, self.generator, self.estimator = parts, samples, generator, estimator
        self.examples, self.reference = examples, reference
        self._weights: dict[int, list[Tensor]] = {}
        self._unstacked: dict[int, list[tuple[Tensor, ...]]] = {}
        self._pools: dict[int, Tensor] = {}
        self._statistics: dict[int, dict[str, Tensor]] = {}
        self._first_moments: dict[int, tuple[Tensor, Tensor]] = {}
        self._used: list[int] = []
        self._stacks = [] if examples is None else rectifying_in_place(parts)

    def __call__(
        self, plan: Shortcuts, args: tuple[Any, ...], kwargs: dict[str, Any], replay: Replay | None = None
    ) -> Any:
        """``replay`` may know the shared modules' outputs for these inputs, and is told them if not."""
        if plan.checkpointed and torch.is_grad_enabled():
            raise InputError(
                "A stochastic layer runs under activation checkpointing, whose second pass would see the means and "
                "give wrong gradients. Switch it off, or leave those layers out with stochastic(module, layers=...)."
            )
        self._first_moments = {}
        if not plan.folded:
            return self._one_by_one(plan, args, kwargs, replay)
        step = self.samples
        if plan.width is not None and self.examples is not None:
            rows = len(tensors_in((args, kwargs))[0])
            step = max(1, min(_NUMBERS_IN_CACHE // plan.width, _MOST_ROWS_IN_CACHE) // rows)
        groups = [range(start, min(start + step, self.samples)) for start in range(0, self.samples, step)]
        outputs = [self._as_one_batch(plan, group, args, kwargs, replay) for group in groups]
        return outputs[0] if len(outputs) == 1 else tree_map(lambda *parts: torch.cat(parts), *outputs)

    def named_weights(self, index: int, draw: int) -> dict[str, Tensor]:
        """One draw of a posterior's tensors, under every name that they have."""
        if self.examples is None and not torch.is_grad_enabled():
            weights = [stack[0] for stack in self._drawn(index, 1)]  # memory need not grow with the draws
        else:
            if index not in self._unstacked:
                self._unstacked[index] = [stack.unbind() for stack in self._stacked(index)]
            weights = [stack[draw] for stack in self._unstacked[index]]
        names = self.parts.posteriors[index].names
        return {name: weight for aliases, weight in zip(names, weights, strict=True) for name in aliases}

    def _as_one_batch(self, plan: Shortcuts, draws: range, args: Any, kwargs: Any, replay: Replay | None) -> Any:
        """Between the stochastic layers, draw s of example n is row s × batch + n."""
        self._used = []
        rules = [(layer, partial(self._linear, i, layer, plan, draws)) for i, layer in self.parts.linears.items()]
        with overridden("forward", [*rules, *self._stacks]), self._sharing(plan, replay):
            outputs = self.parts.network(*args, **kwargs)
        if isinstance(outputs, Tensor):
            return outputs.unflatten(0, (len(draws), -1))
        return tree_map(lambda rows: rows.unflatten(0, (len(draws), -1)), outputs)

    def _one_by_one(self, plan: Shortcuts, args: Any, kwargs: Any, replay: Replay | None) -> Any:
        network = self.parts.network
        linears = {index: layer for index, layer in self.parts.linears.items() if index in plan.local}
        if plan.shared and replay is None and self.samples > 1 and not torch.compiler.is_compiling():
            replay = Replay()
        norms = {} if self.reference is None else self.reference.layers(network)
        calls = []
        if self.reference is not None and norms and not self._statistics:
            calls = self.reference.calls(self.parts.posteriors[0].means(network)[0])
        replays = [Replay() for _ in calls]

        def run(inputs: Any, known: Replay | None) -> Any:
            own_args, own_kwargs = copied(inputs)
            with self._sharing(plan, known):
                return network(*own_args, **own_kwargs)

        outputs = []
        for draw in range(self.samples):
            self._used = []
            weights = {
                name: weight.contiguous(memory_format=torch.channels_last)
                if plan.channels_last and weight.ndim == 4
                else weight
                for index in range(len(self.parts.posteriors))
                if index not in linears
                for name, weight in self.named_weights(index, draw).items()
            }
            # Each draw is normalised by its own batch statistics, and the first alone moves the running ones.
            statistics = spare_statistics(network) if draw else {}
            if calls:
                with substituted(network, weights):
                    found = measured_statistics(network, norms, calls, lambda i: run(calls[i], replays[i]))
                self._statistics[draw] = found
            rules = [(layer, partial(self._one_linear, index, layer, draw)) for index, layer in linears.items()]
            tensors = weights | statistics | self._statistics.get(draw, {})
            with substituted(network, tensors), overridden("forward", rules):
                outputs.append(run((args, kwargs), replay))
        return tree_map(lambda *parts: torch.stack(parts) if isinstance(parts[0], Tensor) else parts[0], *outputs)

    def _sharing(self, plan: Shortcuts, replay: Replay | None) -> AbstractContextManager[None]:
        return replay.one_pass(self.parts.network, plan.shared) if replay and plan.shared else nullcontext()

    def _one_linear(self, index: int, layer: nn.Linear, draw: int, input: Tensor) -> Tensor:
        self._once(index)
        if self._prefers_local(index, input, 1, len(input)):
            return self._local(index, layer, input, range(draw, draw + 1), shared=False)
        weight, *bias = self.named_weights(index, draw).values()
        return functional.linear(input, weight, bias[0] if bias else layer.bias)

    def _linear(self, index: int, layer: nn.Linear, plan: Shortcuts, draws: range, input: Tensor) -> Tensor:
        self._once(index)
        shared, count = index in plan.first, len(draws)
        batch = len(input) if shared else len(input) // count
        if index in plan.local and self._prefers_local(index, input, self.samples if shared else 1, batch):
            return self._local(index, layer, input, draws, shared=shared)
        rows = input.reshape(1 if shared else count, -1, layer.in_features)
        rows = rows.expand(count, -1, -1) if shared else rows
        posterior = self.parts.posteriors[index]
        if self.examples is None and len(posterior.names) == 2 and fuses(input):
            means = posterior.means(self.parts.network)
            noise = [noise_for_gradient(mean, (count, *mean.shape), self.generator) for mean in means]
            return drawn_outputs(rows, means, posterior.log_stds(), noise).view(
                -1, *input.shape[1:-1], layer.out_features
            )
        stacks = self._stacked(index)
        weight, *bias = stacks if count == self.samples else [stack[draws.start : draws.stop] for stack in stacks]
        if count == 1:
            return functional.linear(input, weight.squeeze(0), bias[0].squeeze(0) if bias else layer.bias)
        shift = bias[0].unsqueeze(1) if bias else layer.bias
        outputs = batched_linear(rows, weight, shift)
        return outputs.view(-1, *input.shape[1:-1], layer.out_features)

    def _stacked(self, index: int) -> list[Tensor]:
        if index not in self._weights:
            self._weights[index] = self._drawn(index, self.samples)
        return self._weights[index]

    def _drawn(self, index: int, count: int) -> list[Tensor]:
        """The noise is new each time, since a backward pass may still need the last."""
        posterior, stacks = self.parts.posteriors[index], []
        means = posterior.means(self.parts.network)
        for aliases, mean, log_std in zip(posterior.names, means, posterior.log_stds(), strict=True):
            if self.examples is not None and index in self.parts.linears and mean.ndim == 2:
                # Weights that serve many examples are laid out (in, out), which the product takes fastest.
                mean, log_std = mean.T.contiguous().T, log_std.T.contiguous().T
                noise = standard_normal(mean, (count, *mean.T.shape), self.generator).mT
            else:
                noise = noise_for_gradient(mean, (count, *mean.shape), self.generator)
            if aliases[0] in self.parts.padding_rows:
                noise = noise.clone()
                noise[:, self.parts.padding_rows[aliases[0]]] = 0
            if torch.is_grad_enabled():
                stacks.append(scattered(mean, log_std, noise))
            else:
                stacks.append(torch.addcmul(mean, log_std.exp().to(mean.dtype), noise, out=noise))
        return stacks

    def _local(self, index: int, layer: nn.Linear, input: Tensor, draws: range, *, shared: bool) -> Tensor:
        """``input`` has the rows of all ``draws``, unless they have it ``shared``."""
        posterior = self.parts.posteriors[index]
        if self.examples is None:
            shape = (len(draws) if shared else 1, len(input), layer.out_features)
            noise = noise_for_gradient(precise(input.new_empty(0)), shape, self.generator)
            return posterior.local_outputs(layer, input, noise).flatten(0, 1)
        moments = self._first_moments.get(index)
        if moments is None:
            moments = functional.linear(input, layer.weight, layer.bias), posterior.output_std(input)
            if shared:
                self._first_moments[index] = moments
        mean, std = (values.view(1 if shared else len(draws), -1, layer.out_features) for values in moments)
        noise = self._pooled_noise(index, std)[draws.start : draws.stop]
        return torch.addcmul(mean, std, noise).to(mean.dtype).flatten(0, 1)

    def _pooled_noise(self, index: int, like: Tensor) -> Tensor:
        """(draws, rows, out), as overlapping windows on one pool: fresh noise would take most of a prediction's time.
        An example meets another row of the pool in each draw, so its own draws are independent."""
        rows, width = like.shape[1:]
        step = min(_ROWS_BETWEEN_DRAWS, self.examples or 1)
        needed = step * (self.samples - 1) + rows
        if index not in self._pools or len(self._pools[index]) < needed:
            self._pools[index] = standard_normal(like, (needed, width), self.generator)
        return self._pools[index].as_strided((self.samples, rows, width), (step * width, width, 1))

    def _prefers_local(self, index: int, input: Tensor, copies: int, batch: int) -> bool:
        """Compare the two estimators' multiply-adds for one output unit and one draw. ``copies`` share the input."""
        if self.estimator != "auto":
            return self.estimator == "local"
        examples, fan_in = self.examples or batch, input.shape[-1]
        products = (2 + input.requires_grad if torch.is_grad_enabled() else 1) * fan_in * examples
        variances = 2 if isinstance(self.parts.posteriors[index], MeanField) else 1
        noise = examples if self.examples is None else min(examples, _ROWS_BETWEEN_DRAWS)
        return variances * products / copies + _COST_OF_NOISE * noise < products + _COST_OF_NOISE * fan_in

    def _once(self, index: int) -> None:
        if index in self._used:
            raise InputError(
                f"{self.parts.posteriors[index].names[0][0]} was used twice in this pass, but once in an earlier "
                "pass on inputs of the same shape. Let an argument of forward, not an attribute, decide the path."
            )
        self._used.append(index)


def repeated(outputs: Any, samples: int) -> Any:
    return tree_map_only(Tensor, lambda output: output.expand(samples, *output.shape), outputs)
