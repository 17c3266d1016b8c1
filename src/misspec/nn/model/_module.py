"""A user's network with a Gaussian posterior over its weights."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from misspec._checks import Floats, Seed, one_of
from misspec.nn._random import torch_generator
from misspec.nn.passes import DrawnNetwork, evaluating, exclusive, measured_statistics
from misspec.nn.prediction import network_outcomes, pair, pointwise_loss, simulated
from misspec.nn.weights import total_kl

if TYPE_CHECKING:
    from misspec.selection import Outcomes

KL_REDUCTIONS = ("sum", "tensor-mean")


@dataclass(frozen=True, eq=False)
class Weights:
    """The posterior of one tensor, weight by weight.

    Attributes
    ----------
    mean, std
        Of the posterior.
    prior_mean, prior_std
        Of the prior.
    kl
        The posterior's divergence from the prior, in nats.
    """

    mean: Tensor
    std: Tensor
    prior_mean: Tensor
    prior_std: float
    kl: Tensor


class StochasticModule(DrawnNetwork):
    """A network with a distribution over its weights. Made by `stochastic`; a candidate for `misspec.compare`.

    Attributes
    ----------
    network
        A copy of the original module. Its parameters are the posterior's means.
    likelihood
        ``likelihood(outputs, y)`` gives ln p(y | x, θ) as (draws, batch), summed over each example's outputs.
    posterior, estimator
        As given to `stochastic`.
    posteriors
        The modules that hold the posterior's spread. `weights` gives it as plain tensors.
    """

    def kl(self, *, reduction: str = "sum") -> Tensor:
        """The exact KL divergence from the posterior to the prior in nats, summed over all weights.

        ``reduction="tensor-mean"`` averages within each tensor before summing, as bayesian-torch does.
        """
        one_of(reduction, "reduction", KL_REDUCTIONS)
        with exclusive(self.network):
            if reduction == "sum":
                return total_kl(self.posteriors, self.network)
            terms = [term for posterior in self.posteriors for term in posterior.kl_by_tensor(self.network)]
            means = [mean for posterior in self.posteriors for mean in posterior.means(self.network)]
            return torch.stack([term / mean.numel() for term, mean in zip(terms, means, strict=True)]).sum()

    @contextmanager
    def mean_weights(self) -> Iterator[None]:
        """Switch the noise off within the block."""
        before, self._noise_on = self._noise_on, False
        try:
            yield
        finally:
            self._noise_on = before

    @torch.no_grad()
    def draw(self, *, rng: Seed = None) -> nn.Module:
        """An ordinary copy of the network that holds one draw of the weights, and that draw's batch-norm statistics."""
        with exclusive(self.network):
            draws = self._draws(1, torch_generator(rng, self._like.device), "weights")
            network = copy.deepcopy(self.network)
            for index in range(len(self.posteriors)):
                for name, weight in draws.named_weights(index, 0).items():
                    network.get_parameter(name).copy_(weight)
        if self._reference is not None and self._reference.batches:
            calls = self._reference.calls(self._like)
            with evaluating(network):
                found = measured_statistics(
                    network, self._reference.layers(network), calls, lambda i: network(*calls[i][0], **calls[i][1])
                )
            for name, statistic in found.items():
                network.get_buffer(name).copy_(statistic)
        return network

    @torch.no_grad()
    def weights(self) -> dict[str, Weights]:
        """A copy of the posterior of every stochastic tensor, by its name in the network."""
        with exclusive(self.network):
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
        return pointwise_loss(self, data)

    def simulate(self, data: tuple[Any, Any], *, rng: Seed) -> tuple[Any, np.ndarray]:
        """The same inputs, with targets drawn from the mixture that `loss` scores."""
        return simulated(self, data, rng)

    def outcomes_of(self, data: tuple[Any, Any]) -> "list[Outcomes]":
        """What `misspec.check` examines, for each output."""
        return network_outcomes(self, data, pair(data)[0])

    def extra_repr(self) -> str:
        return f"posterior={self.posterior!r}, estimator={self.estimator!r}, deterministic={self.deterministic}"
