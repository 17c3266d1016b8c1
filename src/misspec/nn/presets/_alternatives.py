"""The usual alternatives to a posterior over the weights, behind a stochastic network's interface."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from misspec._checks import Seed
from misspec.nn._random import borrowed_global_generator
from misspec.nn.likelihoods import Categorical, Heteroscedastic, log_mean_exp
from misspec.nn.model import StochasticModule
from misspec.nn.passes import Shortcuts, exclusive, overridden
from misspec.nn.presets._architectures import build

ALTERNATIVES = ("plain", "temperature", "dropout", "ensemble")
_LOG_TEMPERATURES = math.log(1 / 20), math.log(20)


class Member(nn.Module):
    """An ordinary network. For a regression it gives deviations beside its means, so that each member has its own."""

    temperature: Tensor

    def __init__(self, description: Mapping[str, Any], rng: Seed):
        super().__init__()
        kind, rate = description["likelihood"], description["dropout"]
        self.body, self.regression = build(description, rng, regression=kind != "categorical"), kind != "categorical"
        self.spread = nn.Parameter(torch.tensor(math.log(math.e - 1))) if kind == "gaussian" else None
        self.register_buffer("temperature", torch.ones(()))
        linears = [layer for layer in self.body.modules() if isinstance(layer, nn.Linear)]
        # Dropout acts on the hidden units before a linear layer, and on the inputs only if there are none.
        self._masked, self._rate = (linears[1:] or linears) if rate else [], rate

    def forward(self, x: Tensor, masks: int = 1) -> Tensor:
        """With several ``masks``, row m × batch + n is example n under mask m. What lies before them runs once."""

        def masked(layer: nn.Linear, rows: Tensor) -> Tensor:
            rows = rows.repeat(masks, 1) if layer is self._masked[0] else rows
            return functional.linear(functional.dropout(rows, self._rate), layer.weight, layer.bias)

        with exclusive(self), overridden("forward", [(layer, partial(masked, layer)) for layer in self._masked]):
            outputs: Tensor = self.body(x)
        if self.spread is not None:
            outputs = torch.cat([outputs, self.spread.expand_as(outputs).to(outputs.dtype)], dim=-1)
        return outputs if self.temperature == 1 else self.tempered(outputs, float(self.temperature))

    def tempered(self, outputs: Tensor, temperature: float) -> Tensor:
        """Logits are divided by the temperature, and deviations multiplied."""
        if not self.regression:
            return outputs / temperature
        mean, spread = outputs.chunk(2, dim=-1)
        std = functional.softplus(spread) * temperature
        return torch.cat([mean, std + torch.log(-torch.expm1(-std))], dim=-1)


class _Members(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        """The first stands for all where one ordinary network is wanted."""
        outputs: Tensor = self[0](x)
        return outputs


class PointNetworks(StochasticModule):
    """Members with one value for each weight, and so no KL. A draw is a member, or a mask of its dropout."""

    def __init__(self, members: Sequence[Member], description: Mapping[str, Any]):
        likelihood = Categorical() if description["likelihood"] == "categorical" else Heteroscedastic()
        super().__init__(_Members(members), [], likelihood, {"posterior": "none", "estimator": "weights"})
        self._random, self._reference = bool(description["dropout"]), None
        self._reads_pixels = description["pixels"]
        # A convolution meets each of its weights at every pixel.
        reuse = math.prod(description["input_shape"][:2]) / 6 if description["architecture"] == "resnet20" else 1
        self._work = reuse * sum(weight.numel() for weight in members[0].parameters())

    @property
    def members(self) -> list[Member]:
        return list(self.network.children())  # type: ignore[arg-type]

    def forward(self, x: Tensor, *, samples: int = 1, rng: Any = None) -> Tensor:  # type: ignore[override]
        """The members in turn. Dropout's masks come from PyTorch's global generator, unless ``rng`` is a seed."""
        if isinstance(rng, torch.Generator | None):
            return self._outputs(x, samples)
        with borrowed_global_generator(rng, x.device):
            return self._outputs(x, samples)

    def kl(self, *, reduction: str = "sum") -> Tensor:
        return self._like.new_zeros(())

    def fit_temperature(self, chunks: Iterable[tuple[Tensor, Tensor]]) -> None:
        """The one that minimises the NLL of these outputs and targets (Guo et al. 2017)."""
        from scipy.optimize import minimize_scalar

        (member,), held = self.members, list(chunks)

        def nll(log_temperature: float) -> float:
            terms = (self.likelihood(member.tempered(outputs, math.exp(log_temperature)), y) for outputs, y in held)
            return -sum(float(log_mean_exp(term).sum()) for term in terms)

        member.temperature.fill_(math.exp(minimize_scalar(nll, bounds=_LOG_TEMPERATURES, method="bounded").x))

    @property
    def _like(self) -> Tensor:
        return next(self.network.parameters())

    def _distinct(self, samples: int) -> int:
        return samples if self._random else len(self.members)

    def _plan(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcuts:
        return Shortcuts(work=self._work)

    def _draws(self, samples: int, *_: Any, **__: Any) -> Any:
        return lambda plan, args, kwargs: self._outputs(args[0], samples)

    def _outputs(self, x: Tensor, samples: int) -> Tensor:
        if not self._random:
            outputs = torch.stack([member(x) for member in self.members[:samples]])
            return outputs if len(outputs) == samples else outputs[torch.arange(samples) % len(outputs)]
        (member,) = self.members
        return member(x, samples).unflatten(0, (samples, -1))  # type: ignore[no-any-return]
