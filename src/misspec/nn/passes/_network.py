"""A user's network under draws of its weights: all of a stochastic module that prediction and training rest on."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from misspec._checks import Seed, integer
from misspec._errors import InputError
from misspec.nn._random import torch_generator
from misspec.nn.likelihoods import OutputLikelihood
from misspec.nn.passes._draws import NetworkDraws, repeated
from misspec.nn.passes._overrides import exclusive
from misspec.nn.passes._reference import DEFAULT_ROWS, Reference, norm_layers
from misspec.nn.passes._shortcuts import Parts, Shortcuts
from misspec.nn.passes._trial_pass import make_plan
from misspec.nn.weights import WeightPosterior, member

_MOST_PLANS = 64


class DrawnNetwork(nn.Module):
    posteriors: Sequence[WeightPosterior]
    _reference: Reference | None

    def __init__(
        self,
        network: nn.Module,
        posteriors: Sequence[WeightPosterior],
        likelihood: OutputLikelihood,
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
        self._reference = Reference(options.get("reference_rows", DEFAULT_ROWS)) if norm_layers(network) else None
        self._noise_on = True
        self._reads_pixels = False  # if so, `fit` and `predict` bring 8-bit inputs to [0, 1]
        self._plans: dict[tuple[Any, ...], Shortcuts] = {}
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
        with exclusive(self.network):
            plan = self._plan(args, kwargs)
            if not self._noise_on:
                return repeated(self.network(*args, **kwargs), samples)
            if self._reference is not None and torch.is_grad_enabled() and not torch.compiler.is_compiling():
                self._reference.note(self.network, plan.noisy_norms, (args, kwargs))
            generator = None if rng is None else torch_generator(rng, self._like.device)
            return self._draws(samples, generator, self.estimator)(plan, args, kwargs)

    @property
    def _like(self) -> Tensor:
        """A tensor with the network's dtype and device."""
        return self.posteriors[0].means(self.network)[0]

    def _distinct(self, samples: int) -> int:
        """How many draws make the mixture, when ``samples`` are asked for."""
        return samples

    def _parts(self) -> Parts:
        linears: Any = {index: member(self.network, path) for index, path in self._linear_paths.items()}
        return Parts(self.network, list(self.posteriors), linears, self._padding_rows)

    def _draws(
        self, samples: int, generator: torch.Generator | None, estimator: str, examples: int | None = None
    ) -> NetworkDraws:
        return NetworkDraws(self._parts(), samples, generator, estimator, examples, self._reference)

    def _plan(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Shortcuts:
        """The plan for inputs like these, made once for each shape of an example and each mode of the layers, and
        for each batch size if the network looks at it. The likelihood is told what the outputs are."""
        leaves = tree_leaves((args, kwargs))
        if not all(isinstance(leaf, Tensor | int | float | str | None) for leaf in leaves):
            return Shortcuts()
        batch = next((len(leaf) for leaf in leaves if isinstance(leaf, Tensor) and leaf.ndim), 0)
        key: tuple[Any, ...] = (
            tuple(tuple(leaf.shape[1:]) if isinstance(leaf, Tensor) else leaf for leaf in leaves),
            tuple(kwargs),
            tuple(layer.training for layer in self.network.modules()),
            batch == 1,
        )
        plan = self._plans.get(key)
        if plan is not None and plan.reads_size:
            plan = self._plans.get((*key, batch))
        if plan is None:
            if torch.compiler.is_compiling():
                return Shortcuts()
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            plan = make_plan(self._parts(), args, kwargs)
            self._plans.setdefault(key, plan)
            self._plans[*key, batch] = plan
        if (self.likelihood.ending, self.likelihood.features_last) != (plan.ending, plan.features_last):
            self.likelihood.ending, self.likelihood.features_last = plan.ending, plan.features_last
        return plan


def check_model(model: object) -> None:
    # A compiled model forwards its attributes.
    if not isinstance(getattr(model, "_orig_mod", model), DrawnNetwork):
        raise InputError(
            f"Expected a stochastic network, not {type(model).__name__}. Call misspec.nn.stochastic on it."
        )
