"""The training loop."""

import hashlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from misspec._checks import Seed, integer, one_of, positive
from misspec._errors import InputError
from misspec._files import PathLike
from misspec._progress import progress
from misspec.nn._processor import sized_threads
from misspec.nn._random import borrowed_global_generator, integer_seed
from misspec.nn.likelihoods import OBJECTIVES, one_tensor
from misspec.nn.model import KL_REDUCTIONS, StochasticModule
from misspec.nn.passes import check_model, copied, evaluating, exclusive
from misspec.nn.prediction import Batches, as_tensor
from misspec.nn.training._checkpoint import EpochCheckpoint
from misspec.nn.training._class_weights import ClassWeights
from misspec.nn.training._processes import agreed, default_accelerator
from misspec.nn.training._steps import Augment, DivergenceError, Trainer
from misspec.nn.training._validation import validation_figures

if TYPE_CHECKING:
    import pandas as pd
    from accelerate import Accelerator

_ROWS_HASHED_AT_ONCE = 256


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
    patience: int | None = None,
    class_weights: str | ArrayLike | None = None,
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
        A pair ``(x, y)`` of arrays or tensors, a dict of the network's arguments with the targets under
        ``"labels"``, or a DataLoader of either, which keeps its own batch size. ``x`` may be a tuple or a dict.
    objective, samples, kl_weight
        ``"vi"`` or ``"ml"``; the draws of each step; and λ.
    schedule
        ``"constant"``, ``"cosine"`` (down to zero at the end), or a function from the epoch, counted from 0, to the
        learning rate's multiplier.
    patience
        Stop once the validation NLL has not fallen for this many epochs, and end with the best epoch's weights.
    class_weights
        How many times a label of each class counts, or ``"balanced"``. For the ``"bernoulli"`` likelihood, the weights
        of no and yes, or such a pair for each output.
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
    if patience is not None:
        if held_out is None:
            raise InputError("patience needs validation data, by which it tells the best epoch.")
        settings["patience"] = integer(patience, "patience")
    accelerator = accelerator or default_accelerator()
    model.to(accelerator.device)
    targets, output_shape = _checked_targets(model, batches)
    _checked_targets(model, held_out)
    weighted = None
    if class_weights is not None:
        weighted = ClassWeights(class_weights, model.likelihood, targets, output_shape)
        settings["class_weights"] = weighted.table.tolist()

    trainer = Trainer(model, accelerator, settings, augment, weighted)
    digests = {} if checkpoint is None else _digests({"data": batches, "validation data": held_out})
    generators = batches.own_generators()
    state = EpochCheckpoint(
        checkpoint, model, trainer.optimizer, generators, settings, digests, writes=accelerator.is_main_process
    )
    state.remember()
    state.resume(epochs)
    if state.settings["rng"] is None:
        state.settings["rng"] = agreed(integer_seed(None), accelerator)

    steps, was_training = batches.count(batch_size), model.training
    model.train()
    try:
        with progress(f"Training, λ = {kl_weight:g}", steps and steps * epochs) as advance, sized_threads() as suit:
            advance((steps or 0) * len(state.history))
            for epoch in range(len(state.history), epochs):
                if patience is not None and state.epochs_since_best() >= patience:
                    break
                stream = np.random.default_rng([state.settings["rng"], epoch]).spawn(1)[0]
                trainer.optimizer.learning_rate = learning_rate * factor(epoch)
                record = trainer.epoch(batches, stream, state.history, advance, suit)
                if held_out is not None:
                    # The same noise in every epoch, so that they differ by what was learnt.
                    record |= agreed(validation_figures(model, held_out, weighted, state.settings["rng"]), accelerator)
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
    if patience is not None:
        state.restore_model("best")
    accelerator.wait_for_everyone()
    return pd.DataFrame(state.history).set_index("epoch")


def _schedule(schedule: str | Callable[[int], float], epochs: int) -> tuple[str, Callable[[int], float]]:
    """The name by which a checkpoint knows the schedule, and the learning rate's multiplier in each epoch."""
    if callable(schedule):
        return "custom", lambda epoch: positive(schedule(epoch), f"schedule({epoch})", or_zero=True)
    if one_of(schedule, "schedule", ("constant", "cosine")) == "constant":
        return "constant", lambda epoch: 1.0
    return f"cosine over {epochs} epochs", lambda epoch: (1 + math.cos(math.pi * epoch / epochs)) / 2


def _checked_targets(model: StochasticModule, batches: Batches | None) -> tuple[Tensor | None, tuple[int, ...] | None]:
    """Find a bad label before training, and by its row in the whole data set. Also gives an output's shape."""
    if batches is None or batches.arrays is None:
        return None, None
    args, kwargs, _ = batches.arrays[:2].for_model(model)
    with exclusive(model.network), evaluating(model), borrowed_global_generator(0, model._like.device):
        try:
            model._plan(args, kwargs)
            outputs = model.network(*copied(args), **copied(kwargs))
        except RuntimeError as error:
            shapes = ", ".join(str(tuple(array.shape)) for array in batches.arrays.inputs.values())
            raise InputError(f"{batches.what}: the network cannot take inputs of shape {shapes}: {error}") from error
    shape = tuple(one_tensor(outputs).shape[1:])
    try:
        return model.likelihood.checked(as_tensor(batches.arrays.targets), shape, len(batches.arrays)), shape
    except InputError as error:
        raise InputError(f"{batches.what}: {error}") from None


def _fingerprint(batches: Batches) -> str | None:
    """The targets and some rows of inputs, which is all that checkpoints of format 1 know of their data."""
    if batches.arrays is None:
        return None
    some = batches.arrays[:: max(1, len(batches.arrays) // 64)]
    arrays = [*some.inputs.values(), batches.arrays.targets]
    return hashlib.sha256(b"".join(as_tensor(array).cpu().double().numpy().tobytes() for array in arrays)).hexdigest()


def _digests(named: dict[str, Batches | None]) -> dict[str, str]:
    """Of every row, for the data that are arrays."""
    digests = {}
    for name, batches in named.items():
        if batches is not None and batches.arrays is not None:
            digest = hashlib.sha256()
            for part in batches(_ROWS_HASHED_AT_ONCE):
                for values in map(as_tensor, (*part.inputs.values(), part.targets)):
                    exact = values if values.dtype == torch.uint8 else values.double()
                    digest.update(exact.cpu().contiguous().numpy().data)
            digests[name] = digest.hexdigest()
    return digests
