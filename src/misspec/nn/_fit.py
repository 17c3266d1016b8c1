"""The training loop."""

import hashlib
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from misspec._checks import Seed, integer, one_of, positive
from misspec._errors import InputError
from misspec._files import PathLike
from misspec._progress import progress
from misspec.nn._batches import Batches, Examples, as_tensor
from misspec.nn._checkpoint import Checkpoint
from misspec.nn._likelihoods import Categorical, one_tensor
from misspec.nn._model import KL_REDUCTIONS, StochasticModule
from misspec.nn._objectives import OBJECTIVES, log_mean_exp
from misspec.nn._predict import check_model, evaluating, output_chunks
from misspec.nn._random import borrowed_global_generator, integer_seed, torch_generator

if TYPE_CHECKING:
    import pandas as pd
    from accelerate import Accelerator

Augment: TypeAlias = Callable[[Tensor, torch.Generator], Tensor]

_VALIDATION_DRAWS = 10


class DivergenceError(InputError, FloatingPointError):
    """The loss stopped being finite. The model, and its checkpoint if any, are those of the last good epoch."""


def fit(
    model: StochasticModule,
    data: Any,
    *,
    objective: str = "ml",
    samples: int = 5,
    kl_weight: float = 1.0,
    epochs: int = 20,
    batch_size: int = 128,
    learning_rate: float = 1e-3,
    weight_decay: float = 0.0,
    schedule: str | Callable[[int], float] = "constant",
    validation: Any = None,
    n_data: int | None = None,
    kl_reduction: str = "sum",
    augment: Augment | None = None,
    checkpoint: PathLike | None = None,
    accelerator: "Accelerator | None" = None,
    rng: Seed = None,
) -> "pd.DataFrame":
    """Train ``model`` in place with AdamW, by the objective of `loss`, and return the history.

    Parameters
    ----------
    data, validation
        A pair ``(x, y)`` of arrays or tensors, or a DataLoader of pairs, which keeps its own batch size.
        ``x`` may be a tuple or a dict of the network's several arguments.
    objective, samples, kl_weight
        ``"vi"`` or ``"ml"``; the draws of each step; and λ.
    schedule
        ``"constant"``, ``"cosine"`` (down to zero at the end), or a function from the epoch, counted from 0, to the
        learning rate's multiplier.
    n_data
        The size of the training set. Needed only for a DataLoader that cannot tell.
    kl_reduction
        ``"tensor-mean"`` weights the KL as bayesian-torch's examples do: each tensor's mean, over the batch size.
    augment
        ``augment(x, generator)`` alters each training batch of the network's first argument.
    checkpoint
        A safetensors file, written as epochs end. If it exists, training goes on from it, and ends as an unbroken
        run would have. With a schedule other than ``"cosine"``, more epochs may be asked for.
    accelerator
        Decides the device, the mixed precision and the processes; by default Accelerate's own choice. Each batch is
        shared out among the processes, so their number does not change the objective.

    Returns
    -------
    DataFrame
        By epoch, from 1. ``loss``, ``e_ln`` (the mean of ln p over draws) and ``ln_e`` (ln of the mean of p) are means
        over the epoch's examples in nats; ``kl`` is the summed KL at its end. With ``validation``, under 10 draws:
        ``validation_nll``, ``validation_e_ln``, and ``validation_accuracy`` or ``validation_rmse``.
    """
    import pandas as pd

    check_model(model)
    model = getattr(model, "_orig_mod", model)
    batches = Batches(data, "data", labelled=True)
    held_out = None if validation is None else Batches(validation, "validation", labelled=True)
    n_data = batches.size() if n_data is None else n_data
    if n_data is None:
        raise InputError("n_data is missing, and this DataLoader cannot tell the size of the training set. Give it.")
    if batches.loader is not None:
        batch_size = batches.loader.batch_size or batch_size
    factor = _schedule(schedule, integer(epochs, "epochs"))
    settings = model._options | {
        "objective": one_of(objective, "objective", OBJECTIVES),
        "samples": integer(samples, "samples"),
        "kl_weight": positive(kl_weight, "kl_weight", or_zero=True),
        "kl_reduction": one_of(kl_reduction, "kl_reduction", KL_REDUCTIONS),
        "n_data": integer(n_data, "n_data"),
        "batch_size": integer(batch_size, "batch_size"),
        "learning_rate": positive(learning_rate, "learning_rate"),
        "weight_decay": positive(weight_decay, "weight_decay", or_zero=True),
        "schedule": f"cosine over {epochs} epochs"
        if schedule == "cosine"
        else "custom"
        if callable(schedule)
        else schedule,
        "augment": augment is not None,
        "data": None if checkpoint is None else _fingerprint(batches),
        "rng": None if rng is None else integer_seed(rng),
    }
    accelerator = accelerator or default_accelerator()
    model.to(accelerator.device)
    for checked in (batches, held_out):
        _check_targets(model, checked)

    trainer = _Trainer(model, accelerator, settings, augment)
    state = Checkpoint(
        checkpoint, model, trainer.optimizer, batches.own_generators(), settings, writes=accelerator.is_main_process
    )
    state.remember()
    state.resume(epochs)
    if state.settings["rng"] is None:
        state.settings["rng"] = int(
            accelerator.gather(torch.tensor([integer_seed(None)], device=accelerator.device))[0]
        )

    steps, was_training = batches.count(batch_size), model.training
    model.train()
    try:
        with progress(f"Training, λ = {kl_weight:g}", steps and steps * epochs) as advance:
            advance((steps or 0) * len(state.history))
            for epoch in range(len(state.history), epochs):
                streams = np.random.default_rng([state.settings["rng"], epoch]).spawn(2)
                for group in trainer.optimizer.param_groups:
                    group["lr"] = learning_rate * factor(epoch)
                record = trainer.epoch(batches, streams[0], state.history, advance)
                if held_out is not None:
                    record |= _validated(model, held_out, streams[1])
                state.finish_epoch(record)
    except DivergenceError as error:
        state.restore_model()
        state.write()
        kept = f"epoch {len(state.history)}" if state.history else "its start"
        stored = f", which {checkpoint} holds" if checkpoint and state.history else ""
        raise DivergenceError(
            f"{error} The model is back at {kept}{stored}. Lower the learning rate, or scale the inputs and targets."
        ) from None
    except KeyboardInterrupt:
        state.write()
        raise
    finally:
        model.train(was_training)
        model.zero_grad()
    state.write()
    accelerator.wait_for_everyone()
    return pd.DataFrame(state.history).set_index("epoch")


def default_accelerator(mixed_precision: str | None = None, *, cpu: bool = False) -> "Accelerator":
    from accelerate import Accelerator

    # Accelerate joins the processes of torchrun on CPUs only when it is told to.
    joined = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not torch.accelerator.is_available()
    return Accelerator(cpu=cpu or joined, mixed_precision=mixed_precision)


class _Terms(nn.Module):
    """Both terms of the loss in one forward pass, which is what distributed training hooks into."""

    def __init__(self, model: StochasticModule, samples: int, reduction: str):
        super().__init__()
        self.model, self.samples, self.reduction = model, samples, reduction

    def forward(self, args: Any, kwargs: Any, targets: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        outputs = self.model(*args, samples=self.samples, rng=generator, **kwargs)
        with torch.autocast(targets.device.type, enabled=False):
            return self.model.likelihood(outputs, targets), self.model.kl(reduction=self.reduction)


class _Trainer:
    def __init__(
        self, model: StochasticModule, accelerator: "Accelerator", settings: dict[str, Any], augment: Augment | None
    ):
        self.model, self.accelerator, self.settings, self.augment = model, accelerator, settings, augment
        self.optimizer = torch.optim.AdamW(
            [parameter for parameter in model.parameters() if parameter.requires_grad],
            lr=settings["learning_rate"],
            weight_decay=settings["weight_decay"],
            fused=True,
        )
        terms = _Terms(model, settings["samples"], settings["kl_reduction"])
        self.terms, self.stepper = accelerator.prepare(terms, self.optimizer)
        self.kl_scale = (
            settings["kl_weight"] / settings["n_data" if settings["kl_reduction"] == "sum" else "batch_size"]
        )

    def epoch(
        self, batches: Batches, rng: np.random.Generator, history: list[dict[str, Any]], advance: Callable[..., None]
    ) -> dict[str, Any]:
        device = self.accelerator.device
        # All processes see the same batches and the same weights, as one process would.
        noise, altering = torch_generator(rng, device), torch_generator(rng, device)
        step, epoch = history[-1]["step"] if history else 0, len(history) + 1
        sums, seen = np.zeros(3), 0
        with borrowed_global_generator(rng, device):
            for batch in batches(self.settings["batch_size"], rng):
                step += 1
                means = self._step(batch, noise, altering, f"step {step:,} (epoch {epoch})")
                sums, seen = sums + len(batch) * np.array(means), seen + len(batch)
                advance(1, f"epoch {epoch}, loss {sums[0] / seen:.4g}")
        with torch.no_grad():
            kl = float(self.model.kl())
            if not (math.isfinite(kl) and all(weight.isfinite().all() for weight in self.model.parameters())):
                raise DivergenceError(f"The weights became NaN or infinite at step {step:,} (epoch {epoch}).")
        loss, e_ln, ln_e = (sums / seen).tolist()
        return {"epoch": epoch, "step": step, "loss": loss, "kl": kl, "e_ln": e_ln, "ln_e": ln_e}

    def _step(self, batch: Examples, noise: torch.Generator, altering: torch.Generator, place: str) -> list[float]:
        """One update. Returns the whole batch's loss, E ln and ln E."""
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        args, kwargs, targets = batch.for_model(self.model)
        if self.augment is not None:
            args = (self.augment(args[0], altering), *args[1:])
        # Gradients are averaged over processes, so each weights its rows by its share. One with none takes part idly.
        share = processes * len(range(rank, len(batch), processes)) / len(batch)
        if processes > 1:
            rows = slice(min(rank, len(batch) - 1), None, processes)
            args, kwargs = tuple(arg[rows] for arg in args), {name: arg[rows] for name, arg in kwargs.items()}
            targets = targets[rows]

        log_likelihood, kl = self.terms(args, kwargs, targets, noise)
        e_ln, ln_e = share * log_likelihood.mean(), share * log_mean_exp(log_likelihood).mean()
        loss = self.kl_scale * kl - (e_ln if self.settings["objective"] == "vi" else ln_e)
        self.stepper.zero_grad()
        self.accelerator.backward(loss)
        figures = torch.stack([loss, e_ln, ln_e]).detach()
        if processes > 1:
            figures = self.accelerator.reduce(figures, "sum") / processes
        means: list[float] = figures.tolist()
        if not math.isfinite(means[0]):
            raise DivergenceError(f"The loss became {'NaN' if math.isnan(means[0]) else 'infinite'} at {place}.")
        self.stepper.step()
        return means


def _schedule(schedule: str | Callable[[int], float], epochs: int) -> Callable[[int], float]:
    if callable(schedule):
        return lambda epoch: positive(schedule(epoch), f"The schedule's multiplier in epoch {epoch}", or_zero=True)
    if one_of(schedule, "schedule", ("constant", "cosine")) == "constant":
        return lambda epoch: 1.0
    return lambda epoch: (1 + math.cos(math.pi * epoch / epochs)) / 2


def _check_targets(model: StochasticModule, batches: Batches | None) -> None:
    """Find a bad label before training, and by its row in the whole data set."""
    if batches is None or batches.arrays is None:
        return
    args, kwargs, _ = batches.arrays[:2].for_model(model)
    with evaluating(model), borrowed_global_generator(0, model._like.device):
        try:
            outputs = model.network(*args, **kwargs)
        except RuntimeError as error:
            shapes = ", ".join(str(tuple(array.shape)) for array in batches.arrays.inputs.values())
            raise InputError(f"{batches.what}: the network cannot take inputs of shape {shapes}: {error}") from error
    shape = tuple(one_tensor(outputs).shape[1:])
    try:
        model.likelihood.checked(as_tensor(batches.arrays.targets), shape, len(batches.arrays))
    except InputError as error:
        raise InputError(f"{batches.what}: {error}") from None


def _fingerprint(batches: Batches) -> str | None:
    """Enough of the data to tell a checkpoint that was made on other data: the targets, and some rows of inputs."""
    if batches.arrays is None:
        return None
    some = batches.arrays[:: max(1, len(batches.arrays) // 64)]
    arrays = [*some.inputs.values(), batches.arrays.targets]
    return hashlib.sha256(b"".join(as_tensor(array).cpu().double().numpy().tobytes() for array in arrays)).hexdigest()


@torch.no_grad()
def _validated(model: StochasticModule, batches: Batches, rng: np.random.Generator) -> dict[str, float]:
    likelihood, sums, seen = model.likelihood, np.zeros(3), 0
    for outputs, targets in output_chunks(model, batches, samples=_VALIDATION_DRAWS, rng=rng):
        log_likelihood = likelihood(outputs, targets)
        if isinstance(likelihood, Categorical):
            labels = likelihood.log_probabilities(outputs).logsumexp(0).argmax(1)
            quality = (labels == targets.reshape(labels.shape)).double()
        else:
            mean = likelihood.moments(outputs)[0].mean(0)
            quality = (mean - targets.reshape(mean.shape)).square()
        means = [-log_mean_exp(log_likelihood).mean(), log_likelihood.mean(), quality.mean()]
        sums, seen = sums + len(targets) * torch.stack(means).numpy(), seen + len(targets)
    nll, e_ln, mean_quality = (sums / seen).tolist()
    figure = {"accuracy": mean_quality} if isinstance(likelihood, Categorical) else {"rmse": math.sqrt(mean_quality)}
    return {f"validation_{name}": value for name, value in ({"nll": nll, "e_ln": e_ln} | figure).items()}
