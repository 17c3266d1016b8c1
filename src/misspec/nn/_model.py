"""A user's network with a Gaussian posterior over its weights."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from misspec._checks import Floats, Seed, integer, one_of
from misspec.nn._draws import Draws, repeated
from misspec.nn._likelihoods import Categorical, Gaussian, Heteroscedastic
from misspec.nn._plan import Plan, make_plan
from misspec.nn._posteriors import Posterior, member
from misspec.nn._random import torch_generator

KL_REDUCTIONS = ("sum", "tensor-mean")
_MOST_PLANS = 64


@dataclass(frozen=True, eq=False)
class Weights:
    """The posterior of one tensor, weight by weight: its mean and deviation, its prior, and their KL in nats."""

    mean: Tensor
    std: Tensor
    prior_mean: Tensor
    prior_std: float
    kl: Tensor


class StochasticModule(nn.Module):
    """A network with a distribution over its weights. Made by `stochastic`; a candidate for `misspec.compare`.

    Attributes
    ----------
    network
        A copy of the original module. Its parameters are the posterior's means.
    likelihood
        ``likelihood(outputs, y)`` gives ln p(y | x, θ) as (draws, batch), summed over each example's outputs.
    posterior, estimator
        As given to `stochastic`.
    """

    posteriors: Sequence[Posterior]

    def __init__(
        self,
        network: nn.Module,
        posteriors: Sequence[Posterior],
        likelihood: Categorical | Gaussian | Heteroscedastic,
        options: dict[str, Any],
    ):
        super().__init__()
        self.network = network
        self.posteriors = nn.ModuleList(posteriors)  # type: ignore[assignment]
        self.likelihood = likelihood
        self.training = network.training
        self.posterior: str = options["posterior"]
        self.estimator: str = options["estimator"]
        self._options = options
        self._noise_on = True
        self._reads_pixels = False  # if so, `fit` and `predict` bring 8-bit inputs to [0, 1]
        self._plans: dict[tuple[Any, ...], Plan] = {}
        self._linear_paths: dict[int, str] = {}
        self._padding_rows: dict[str, int] = {}
        for index, posterior in enumerate(posteriors):
            path, _, name = posterior.names[0][0].rpartition(".")
            layer = member(network, path)
            untied = all(len(aliases) == 1 for aliases in posterior.names)
            if type(layer) is nn.Linear and name == "weight" and untied and "forward" not in vars(layer):
                self._linear_paths[index] = path
            for alias in posterior.names[0]:
                row = getattr(member(network, alias.rpartition(".")[0]), "padding_idx", None)
                if row is not None and alias.rpartition(".")[2] == "weight":
                    self._padding_rows[posterior.names[0][0]] = row

    def forward(self, *args: Any, samples: int = 1, rng: Seed | torch.Generator = None, **kwargs: Any) -> Any:
        """The network's outputs under ``samples`` independent draws, each tensor as (samples, batch, ...).

        Without ``rng`` the noise comes from PyTorch's global generator, as dropout's does. Other arguments go to the
        network.
        """
        integer(samples, "samples")
        if not self._noise_on:
            return repeated(self.network(*args, **kwargs), samples)
        generator = None if rng is None else torch_generator(rng, self._like.device)
        return Draws(self, samples, generator, self.estimator)(args, kwargs)

    def kl(self, *, reduction: str = "sum") -> Tensor:
        """The exact KL divergence from the posterior to the prior in nats, summed over all weights.

        ``reduction="tensor-mean"`` averages within each tensor before summing, as bayesian-torch does.
        """
        one_of(reduction, "reduction", KL_REDUCTIONS)
        terms = [term for posterior in self.posteriors for term in posterior.kl_by_tensor(self.network)]
        if reduction == "tensor-mean":
            means = [mean for posterior in self.posteriors for mean in posterior.means(self.network)]
            terms = [term / mean.numel() for term, mean in zip(terms, means, strict=True)]
        return torch.stack(terms).sum()

    @contextmanager
    def mean_weights(self) -> Iterator[None]:
        """Switch the noise off within the block."""
        before, self._noise_on = self._noise_on, False
        try:
            yield
        finally:
            self._noise_on = before

    def draw(self, *, rng: Seed = None) -> nn.Module:
        """An ordinary copy of the network that holds one draw of the weights, for as many inputs as you like."""
        draws = Draws(self, 1, torch_generator(rng, self._like.device), "weights")
        network = copy.deepcopy(self.network)
        with torch.no_grad():
            for index, posterior in enumerate(self.posteriors):
                for name, weight in draws.named_weights(index, posterior.stds(), 0).items():
                    network.get_parameter(name).copy_(weight)
        return network

    @torch.no_grad()
    def weights(self) -> dict[str, Weights]:
        """A copy of the posterior of every stochastic tensor, by its name in the network."""
        return {
            aliases[0]: Weights(mean.detach().clone(), std, centre, float(posterior.prior_std), kl)
            for posterior in self.posteriors
            for aliases, mean, std, centre, kl in zip(
                posterior.names,
                posterior.means(self.network),
                posterior.stds(),
                posterior.centres(self.network),
                posterior.kl_by_weight(self.network),
                strict=True,
            )
        }

    @property
    def deterministic(self) -> list[str]:
        """The names of the network's parameters that have no posterior."""
        stochastic = {name for posterior in self.posteriors for aliases in posterior.names for name in aliases}
        return [name for name, _ in self.network.named_parameters() if name not in stochastic]

    def loss(self, data: tuple[Any, Any]) -> Floats:
        """−ln p(y | x) for each example of ``(x, y)`` in nats, under the mixture of 100 draws that never change."""
        from misspec.nn._candidate import pointwise_loss

        return pointwise_loss(self, data)

    def simulate(self, data: tuple[Any, Any], *, rng: Seed) -> tuple[Any, np.ndarray]:
        """The same inputs, with targets drawn from the mixture that `loss` scores."""
        from misspec.nn._candidate import simulated

        return simulated(self, data, rng)

    def extra_repr(self) -> str:
        return f"posterior={self.posterior!r}, estimator={self.estimator!r}, deterministic={self.deterministic}"

    @property
    def _like(self) -> Tensor:
        """A tensor with the network's dtype and device."""
        return self.posteriors[0].means(self.network)[0]

    def _linears(self) -> dict[int, nn.Linear]:
        return {index: member(self.network, path) for index, path in self._linear_paths.items()}  # type: ignore[misc]

    def _plan(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Plan:
        """The plan for inputs like these, made once for each shape of an example and each mode of the layers."""
        leaves = tree_leaves((args, kwargs))
        if not all(isinstance(leaf, Tensor | int | float | str | None) for leaf in leaves):
            return Plan()
        key = (
            tuple(tuple(leaf.shape[1:]) if isinstance(leaf, Tensor) else leaf for leaf in leaves),
            tuple(kwargs),
            tuple(layer.training for layer in self.network.modules()),
        )
        if key not in self._plans:
            if torch.compiler.is_compiling():
                return Plan()
            if len(self._plans) == _MOST_PLANS:
                self._plans.clear()
            means = [posterior.means(self.network) for posterior in self.posteriors]
            self._plans[key] = make_plan(self.network, self._linears(), means, args, kwargs)
        return self._plans[key]
