"""Run a network under several independent draws of its weights."""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map, tree_map_only

from misspec._errors import InputError
from misspec.nn._plan import Plan, computed_by, copied

if TYPE_CHECKING:
    from misspec.nn._model import StochasticModule

# One Gaussian number takes as long as this many multiply-adds of a matrix product, measured on a CPU.
_COST_OF_NOISE = 200


class Draws:
    """``samples`` draws, to be called on inputs. What it has drawn is kept for later calls if ``examples``, the
    number of examples that it will serve, is given. That changes no example's law."""

    def __init__(
        self,
        model: "StochasticModule",
        samples: int,
        generator: torch.Generator | None,
        estimator: str,
        examples: int | None = None,
    ):
        self.model, self.samples, self.generator, self.estimator = model, samples, generator, estimator
        self.examples = examples
        self._kept: dict[tuple[int, int | None], list[Tensor]] = {}
        self._kept_noise: dict[tuple[int, int | None], Tensor] = {}
        self._used: list[int] = []

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        plan = self.model._plan(args, kwargs)
        if plan.checkpointed and torch.is_grad_enabled():
            raise InputError(
                "A stochastic layer runs under activation checkpointing, whose second pass would see the means and "
                "give wrong gradients. Switch it off, or leave those layers out with stochastic(module, layers=...)."
            )
        return self._as_one_batch(plan, args, kwargs) if plan.folded else self._one_by_one(plan, args, kwargs)

    def _as_one_batch(self, plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Between the stochastic layers, draw s of example n is row s × batch + n."""
        self._used = []
        rules = [(layer, partial(self._linear, index, layer, plan)) for index, layer in self.model._linears().items()]
        with computed_by(rules):
            outputs = self.model.network(*args, **kwargs)
        return tree_map(lambda rows: rows.unflatten(0, (self.samples, -1)), outputs)

    def _one_by_one(self, plan: Plan, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        network, posteriors = self.model.network, self.model.posteriors
        linears = {index: layer for index, layer in self.model._linears().items() if index in plan.local}
        stds = {index: posterior.stds() for index, posterior in enumerate(posteriors)}
        outputs = []
        for draw in range(self.samples):
            self._used = []
            # Each draw is normalised by its own batch statistics, and the first alone moves the running ones.
            tensors = _spare_statistics(network) if draw else {}
            for index, spreads in stds.items():
                if index not in linears:
                    tensors.update(self.named_weights(index, spreads, draw))
            rules = [
                (layer, partial(self._one_linear, index, layer, stds[index], draw)) for index, layer in linears.items()
            ]
            with computed_by(rules):
                outputs.append(torch.func.functional_call(network, tensors, *copied((args, kwargs)), tie_weights=False))
        return tree_map(lambda *parts: torch.stack(parts) if isinstance(parts[0], Tensor) else parts[0], *outputs)

    def named_weights(self, index: int, stds: list[Tensor], draw: int) -> dict[str, Tensor]:
        posterior, network = self.model.posteriors[index], self.model.network
        weights = self._kept.get((index, draw))
        if weights is None:
            weights = []
            for aliases, mean, std in zip(posterior.names, posterior.means(network), stds, strict=True):
                if aliases[0] in self.model._padding_rows:
                    std = std.clone()
                    std[self.model._padding_rows[aliases[0]]] = 0
                weights.append(self._scattered(mean, std, mean.shape))
            if self.examples is not None:
                self._kept[index, draw] = weights
        return {name: weight for aliases, weight in zip(posterior.names, weights, strict=True) for name in aliases}

    def _one_linear(self, index: int, layer: nn.Linear, stds: list[Tensor], draw: int, input: Tensor) -> Tensor:
        self._once(index)
        if self._prefers_local(layer, input, 1, len(input)):
            return self._local(index, layer, 1, input, draw)
        weight, *bias = self.named_weights(index, stds, draw).values()
        return functional.linear(input, weight, bias[0] if bias else layer.bias)

    def _linear(self, index: int, layer: nn.Linear, plan: Plan, input: Tensor) -> Tensor:
        self._once(index)
        copies = self.samples if index in plan.first else 1
        if index in plan.local and self._prefers_local(layer, input, copies, len(input) * copies // self.samples):
            return self._local(index, layer, copies, input)
        weight, *bias = self._stacked_weights(index)
        shift = bias[0] if bias else layer.bias
        if self.samples == 1:
            return functional.linear(input, weight, shift)
        rows = input.reshape(self.samples // copies, -1, layer.in_features).expand(self.samples, -1, -1)
        outputs = torch.bmm(rows, weight) if shift is None else torch.baddbmm(shift, rows, weight)
        return outputs.view(-1, *input.shape[1:-1], layer.out_features)

    def _stacked_weights(self, index: int) -> list[Tensor]:
        """Several draws are laid out as their gradients arrive: (draws, in, out), and the bias (draws, 1, out)."""
        weights = self._kept.get((index, None))
        if weights is None:
            posterior = self.model.posteriors[index]
            weights = []
            for mean, std in zip(posterior.means(self.model.network), posterior.stds(), strict=True):
                if self.samples == 1:
                    weights.append(self._scattered(mean, std, mean.shape))
                else:
                    mean, std = (values.reshape(len(values), -1).T.contiguous() for values in (mean, std))
                    weights.append(self._scattered(mean, std, (self.samples, *mean.shape)))
            if self.examples is not None:
                self._kept[index, None] = weights
        return weights

    def _local(self, index: int, layer: nn.Linear, copies: int, input: Tensor, draw: int | None = None) -> Tensor:
        mean = functional.linear(input, layer.weight, layer.bias)
        variance = self.model.posteriors[index].output_variance(input)
        # Without a bias, a row of zeros has no variance, and the square root no gradient.
        std = variance.clamp_min(torch.finfo(variance.dtype).tiny).sqrt()
        if self.examples is None:
            return self._scattered(mean, std, (copies, *mean.shape)).flatten(0, 1)
        # Fresh noise for every chunk would take half of a prediction's time.
        noise = self._kept_noise.get((index, draw))
        if noise is None or len(noise) != copies or noise.shape[1] < len(mean):
            noise = self._kept_noise[index, draw] = self._noise(mean, (copies, *mean.shape))
        return torch.addcmul(mean, std.to(mean.dtype), noise[:, : len(mean)]).flatten(0, 1)

    def _prefers_local(self, layer: nn.Linear, input: Tensor, copies: int, batch: int) -> bool:
        """Compare the two estimators' multiply-adds for one output unit and one draw. ``copies`` share the input."""
        if self.estimator != "auto":
            return self.estimator == "local"
        examples = self.examples or batch
        products = (2 + input.requires_grad if torch.is_grad_enabled() else 1) * layer.in_features * examples
        variances = 2 if self.model.posterior == "mean-field" else 1
        local = variances * products / copies + _COST_OF_NOISE * examples
        return local < products + _COST_OF_NOISE * layer.in_features

    def _once(self, index: int) -> None:
        if index in self._used:
            raise InputError(
                f"{self.model.posteriors[index].names[0][0]} was used twice in this pass, but once in an earlier "
                "pass on inputs of the same shape. Let an argument of forward, not an attribute, decide the path."
            )
        self._used.append(index)

    def _scattered(self, mean: Tensor, std: Tensor, shape: tuple[int, ...]) -> Tensor:
        """mean + std × noise. The noise is new each time, since a backward pass may still need the last."""
        noise = self._noise(mean, shape)
        if torch.is_grad_enabled():
            return (std * noise).add_(mean)
        return torch.addcmul(mean, std.to(mean.dtype), noise, out=noise)

    def _noise(self, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        return like.new_empty(shape).normal_(generator=self.generator)


def repeated(outputs: Any, samples: int) -> Any:
    return tree_map_only(Tensor, lambda output: output.expand(samples, *output.shape), outputs)


def _spare_statistics(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: buffer.clone()
        for path, layer in network.named_modules()
        if layer.training and getattr(layer, "track_running_stats", False)
        for name, buffer in layer.named_buffers(path, recurse=False)
    }
