"""Epochs of gradient steps, on one process or several."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from misspec._errors import InputError
from misspec.nn._processor import flushed_subnormals
from misspec.nn._random import borrowed_global_generator, torch_generator
from misspec.nn.likelihoods import data_term
from misspec.nn.model import StochasticModule
from misspec.nn.passes import exclusive
from misspec.nn.prediction import Batches, Examples
from misspec.nn.training._adamw import AdamW
from misspec.nn.training._class_weights import ClassWeights
from misspec.nn.training._processes import share_statistics

if TYPE_CHECKING:
    from accelerate import Accelerator

Augment: TypeAlias = Callable[[Tensor, torch.Generator], Tensor]


class DivergenceError(InputError, FloatingPointError):
    """The loss stopped being finite. The model, and its checkpoint if any, are those of the last good epoch."""


class _LogLikelihood(nn.Module):
    """One forward pass that reaches every parameter, which is what distributed training hooks into."""

    def __init__(self, model: StochasticModule, samples: int, weighted: ClassWeights | None, shared: bool):
        super().__init__()
        self.model, self.samples, self.weighted, self.shared = model, samples, weighted, shared

    def forward(self, args: Any, kwargs: Any, targets: Tensor, noise: torch.Generator) -> tuple[Tensor, Tensor | None]:
        """Also the examples' weights, if they have any."""
        outputs = self.model(*args, samples=self.samples, rng=noise, **kwargs)
        values, weights = (
            self.weighted(outputs, targets) if self.weighted else (self.model.likelihood(outputs, targets), None)
        )
        if self.shared:  # processes wait for the gradient of every parameter, even one that this batch did not use
            values = values + 0 * sum(weight.sum() for weight in self.parameters() if weight.requires_grad)
        return values, weights


class Trainer:
    """Minimises `loss`. The KL's gradient is added in closed form, after that of the data has been averaged."""

    def __init__(
        self,
        model: StochasticModule,
        accelerator: "Accelerator",
        settings: dict[str, Any],
        augment: Augment | None,
        weighted: ClassWeights | None,
    ):
        self.model, self.accelerator, self.settings, self.augment = model, accelerator, settings, augment
        self.rank, self.processes, self.device = (
            accelerator.process_index,
            accelerator.num_processes,
            accelerator.device,
        )
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = AdamW(self.parameters, settings["learning_rate"], settings["weight_decay"])
        self.log_likelihood = _LogLikelihood(model, settings["samples"], weighted, self.processes > 1)
        # With nothing to wrap, `prepare` would only import the compiler.
        compiles = accelerator.state.dynamo_plugin.backend != "NO"
        if accelerator.distributed_type != "NO" or accelerator.mixed_precision != "no" or compiles:
            self.log_likelihood = accelerator.prepare(self.log_likelihood)
        self.per_tensor = settings["kl_reduction"] == "tensor-mean"
        self.kl_factor = settings["kl_weight"] / settings["batch_size" if self.per_tensor else "n_data"]

    def epoch(
        self,
        batches: Batches,
        rng: np.random.Generator,
        history: list[dict[str, Any]],
        advance: Callable[..., None],
        suit: Callable[[float], None],
    ) -> dict[str, Any]:
        """``suit`` is told the work of the first step."""
        # All processes see the same batches and the same weights, as one process would.
        noise, altering = torch_generator(rng, self.device), torch_generator(rng, self.device)
        step, epoch = history[-1]["step"] if history else 0, len(history) + 1
        sums, seen = dict.fromkeys(("vi", "ml"), 0.0), 0
        with (
            exclusive(self.model.network),
            borrowed_global_generator(rng, self.device),
            flushed_subnormals(),
        ):
            for batch in batches(self.settings["batch_size"], rng):
                step += 1
                terms = self._gradient(batch, noise, altering, None if seen else suit)
                if not math.isfinite(term := terms[self.settings["objective"]]):
                    state = "NaN" if math.isnan(term) else "infinite"
                    raise DivergenceError(f"The loss became {state} at step {step:,} (epoch {epoch}).")
                self._update()
                sums, seen = {name: sums[name] + len(batch) * terms[name] for name in sums}, seen + len(batch)
                advance(1, f"epoch {epoch}, NLL {-sums['ml'] / seen:.4g}")
            kl, penalty = self._checked_kl(f"step {step:,} (epoch {epoch})")
        share_statistics(self.model, self.accelerator)
        loss = self.kl_factor * penalty - sums[self.settings["objective"]] / seen
        return {
            "epoch": epoch,
            "step": step,
            "loss": loss,
            "kl": kl,
            "e_ln": sums["vi"] / seen,
            "ln_e": sums["ml"] / seen,
        }

    @torch.no_grad()
    def _checked_kl(self, when: str) -> tuple[float, float]:
        """The KL, and what the loss holds of it."""
        kl = float(self.model.kl())
        if not math.isfinite(kl + sum(float(weight.float().sum()) for weight in self.parameters)):
            raise DivergenceError(f"The loss became NaN or infinite at {when}.")
        return kl, float(self.model.kl(reduction="tensor-mean")) if self.per_tensor else kl

    def _gradient(
        self, batch: Examples, noise: torch.Generator, altering: torch.Generator, suit: Callable[[float], None] | None
    ) -> dict[str, float]:
        """Back-propagate the data term, and return the whole batch's under each objective."""
        args, kwargs, targets = batch.for_model(self.model)
        if self.augment is not None:
            args = (self.augment(args[0], altering), *args[1:])
        # Gradients are averaged over processes, so each weights its rows by its share. One with none takes part idly.
        share = len(range(self.rank, len(batch), self.processes)) / len(batch)
        if self.processes > 1:
            rows = slice(min(self.rank, len(batch) - 1), None, self.processes)
            args, kwargs = tuple(arg[rows] for arg in args), {name: arg[rows] for name, arg in kwargs.items()}
            targets = targets[rows]
        for parameter in self.parameters:
            parameter.grad = None
        if suit is not None:
            with self.accelerator.autocast():
                suit(self.model._plan(args, kwargs).work * self.settings["samples"] * len(targets))

        log_likelihood, weights = self.log_likelihood(args, kwargs, targets, noise)
        objective, scaler = self.settings["objective"], self.accelerator.scaler
        terms = {
            name: data_term(log_likelihood if name == objective else log_likelihood.detach(), name, weights)
            for name in ("vi", "ml")
        }
        loss = -share * self.processes * terms[objective]
        (loss if scaler is None else scaler.scale(loss)).backward()
        if self.processes > 1:
            terms = {name: self.accelerator.reduce(share * term.detach(), "sum") for name, term in terms.items()}
        return {name: term.item() for name, term in terms.items()}

    def _update(self) -> None:
        scaler = self.accelerator.scaler
        if scaler is not None:
            scaler.unscale_(self.optimizer)
        for posterior in self.model.posteriors:
            posterior.add_kl_gradient(self.model.network, self.kl_factor, self.per_tensor)
        if scaler is None:
            self.optimizer.step()
        else:
            scaler.step(self.optimizer)
            scaler.update()
