"""The training loop."""

import hashlib
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from misspec._checks import Seed, integer, one_of, positive
from misspec._errors import InputError
from misspec._files import PathLike
from misspec._progress import progress
from misspec.nn._batches import Batches, as_tensor
from misspec.nn._checkpoint import Checkpoint
from misspec.nn._likelihoods import Categorical, one_tensor
from misspec.nn._model import KL_REDUCTIONS, StochasticModule
from misspec.nn._objectives import OBJECTIVES, log_mean_exp
from misspec.nn._predict import check_model, evaluating, output_chunks
from misspec.nn._random import borrowed_global_generator, integer_seed
from misspec.nn._trainer import Augment, DivergenceError, Trainer

if TYPE_CHECKING:
    import pandas as pd
    from accelerate import Accelerator

_VALIDATION_DRAWS = 10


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
        over the epoch's examples in nats; ``kl`` is the summed KL at its end, which ``loss`` includes. With
        ``validation``, under 10 draws: ``validation_nll``, ``validation_e_ln``, and ``validation_accuracy`` or
        ``validation_rmse``.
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
    schedule_name, factor = _schedule(schedule, integer(epochs, "epochs"))
    settings = model._options | {
        "objective": one_of(objective, "objective", OBJECTIVES),
        "samples": integer(samples, "samples"),
        "kl_weight": positive(kl_weight, "kl_weight", or_zero=True),
        "kl_reduction": one_of(kl_reduction, "kl_reduction", KL_REDUCTIONS),
        "n_data": integer(n_data, "n_data"),
        "batch_size": integer(batch_size, "batch_size"),
        "learning_rate": positive(learning_rate, "learning_rate"),
        "weight_decay": positive(weight_decay, "weight_decay", or_zero=True),
        "schedule": schedule_name,
        "augment": augment is not None,
        "data": None if checkpoint is None else _fingerprint(batches),
        "rng": None if rng is None else integer_seed(rng),
    }
    accelerator = accelerator or default_accelerator()
    model.to(accelerator.device)
    for checked in (batches, held_out):
        _check_targets(model, checked)

    trainer = Trainer(model, accelerator, settings, augment)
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


def _schedule(schedule: str | Callable[[int], float], epochs: int) -> tuple[str, Callable[[int], float]]:
    """The name by which a checkpoint knows the schedule, and the learning rate's multiplier in each epoch."""
    if callable(schedule):
        return "custom", lambda epoch: positive(schedule(epoch), f"schedule({epoch})", or_zero=True)
    if one_of(schedule, "schedule", ("constant", "cosine")) == "constant":
        return "constant", lambda epoch: 1.0
    return f"cosine over {epochs} epochs", lambda epoch: (1 + math.cos(math.pi * epoch / epochs)) / 2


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
