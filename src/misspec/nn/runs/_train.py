"""From a data set and a recipe to a run folder."""

import hashlib
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from misspec._errors import InputError, warn
from misspec._files import PathLike, json_text
from misspec._store import holds_model
from misspec.data import Dataset, Split
from misspec.nn.model import restore_record, stochastic, write_model
from misspec.nn.presets import (
    LADDER,
    Scaling,
    augment,
    build,
    channels_first,
    default_epochs,
    learning_rate_factor,
    search_kl_weight,
)
from misspec.nn.runs._recipe import Recipe
from misspec.nn.runs._result import CHECKPOINTS, Run, prepared
from misspec.nn.training import agreed, default_accelerator, fit

if TYPE_CHECKING:
    from accelerate import Accelerator

_SPLITS = ("train", "validation", "test")
_FEWEST_STEPS = 1000
_IDENTITY_LENGTH = 16
_CHECKPOINT_FILES = "[0-9a-f]" * _IDENTITY_LENGTH + "-*.safetensors"


def train(
    dataset: Dataset,
    folder: PathLike,
    recipe: Recipe | None = None,
    *,
    overwrite: bool = False,
    accelerator: "Accelerator | None" = None,
) -> Run:
    """Train a built-in network on ``dataset``, score it on the test split, and store it in ``folder``.

    The same call again resumes an unfinished run, and only opens a finished one. A folder that holds a run of other
    data or another recipe is refused unless ``overwrite``; its network stays until the new one is finished.
    """
    folder, recipe = Path(folder), recipe or Recipe()
    check_trainable(dataset, recipe)
    digests = {name: getattr(dataset, name).digest() for name in _SPLITS}
    identity = hashlib.sha256(json_text([recipe.model_dump(), digests]).encode()).hexdigest()[:_IDENTITY_LENGTH]
    others = [path for path in (folder / CHECKPOINTS).glob(_CHECKPOINT_FILES) if not path.name.startswith(identity)]
    if holds_model(folder) and not overwrite:
        run = _finished(folder, recipe, digests)
        restore_record(folder)
        if not others:
            _clear(folder)
        return run
    if others and not overwrite:
        raise InputError(
            f"{folder} holds an unfinished run with other settings or data. Repeat its own command to resume it, "
            "choose another folder, or ask to overwrite it (--overwrite)."
        )
    (folder / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    accelerator = accelerator or default_accelerator()
    training = _Training(dataset, folder, recipe, digests, accelerator)
    runs: dict[float, Run] = {}

    def trained(kl_weight: float) -> Run:
        runs[kl_weight] = training.run(kl_weight, folder / CHECKPOINTS / f"{identity}-{kl_weight:g}.safetensors")
        return runs[kl_weight]

    def scored(run: Run, split: Split) -> dict[str, float]:
        return agreed(run.score(split.inputs, split.targets, samples=recipe.test_samples, rng=recipe.seed), accelerator)

    doubts = []
    if recipe.kl_weight is None:
        search = search_kl_weight(lambda kl_weight: scored(trained(kl_weight), dataset.validation)["nll"])
        run = replace(runs[min(search, key=search.__getitem__)], search=search)
        if run.kl_weight in (LADDER[0], LADDER[-1]):
            doubts.append(f"The best λ, {run.kl_weight:g}, is the last on the ladder; one beyond it may be better.")
    else:
        run = trained(recipe.kl_weight)
    scores = scored(run, dataset.test) if len(dataset.test) else {}
    run = replace(run, scores=scores, warnings=(*dataset.warnings, *warn(doubts)))
    if accelerator.is_main_process:
        write_model(run.model, folder, training.record(run), overwrite=overwrite)
        _clear(folder)
    accelerator.wait_for_everyone()
    return run


def check_trainable(dataset: Dataset, recipe: Recipe) -> None:
    if not isinstance(dataset, Dataset) or not isinstance(recipe, Recipe):
        raise InputError("train takes what misspec.data.load returns, a folder, and a misspec.nn.Recipe.")
    if not len(dataset.train) or dataset.train.targets is None:
        raise InputError(f"{dataset.name} has no labelled training examples. For a table, name its --target column.")
    if recipe.kl_weight is None and not len(dataset.validation):
        raise InputError(
            f"{dataset.name} has no validation examples to choose λ on. Set some aside, or give kl_weight."
        )
    if not dataset.has_images and (recipe.architecture != "mlp" or recipe.augment):
        needy = "Augmentation" if recipe.architecture == "mlp" else f"The architecture {recipe.architecture}"
        raise InputError(f"{needy} needs images, and {dataset.name} holds numbers of shape {dataset.input_shape}.")
    if recipe.augment and recipe.architecture == "dinov2":
        raise InputError("DINOv2 features are computed once, so the images cannot be augmented.")
    if recipe.noise != "constant" and dataset.classes is not None:
        raise InputError(f"Input-dependent noise is for regression, and {dataset.name} has classes. See --task.")


def _clear(folder: Path) -> None:
    """Remove checkpoints, and what a killed run left half written. The folder may hold other files of the user's."""
    own = [f"{CHECKPOINTS}/{_CHECKPOINT_FILES}", f"{CHECKPOINTS}/.*.partial.*", ".*.partial.*"]
    for path in [path for pattern in own for path in folder.glob(pattern)]:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        (folder / CHECKPOINTS).rmdir()


def _finished(folder: Path, recipe: Recipe, digests: dict[str, str]) -> Run:
    run = Run.load(folder)
    changes = [f"{name} {old!r}, not {new!r}" for name, (old, new) in run.recipe.differences(recipe).items()]
    if run.data["digests"] != digests:
        changes.append("other data")
    if changes:
        raise InputError(
            f"{folder} already holds a run, with {'; '.join(changes)}. "
            "Choose another folder, or ask to overwrite it (--overwrite)."
        )
    return run


class _Training:
    """What the runs at each λ share."""

    def __init__(
        self, dataset: Dataset, folder: Path, recipe: Recipe, digests: dict[str, str], accelerator: "Accelerator"
    ):
        self.dataset, self.folder, self.recipe, self.accelerator = dataset, folder, recipe, accelerator
        self.data = {
            "name": dataset.name,
            "layout": dataset.layout,
            "recipe": dataset.recipe,
            "sizes": {name: len(getattr(dataset, name)) for name in _SPLITS},
            "digests": digests,
        }
        targets = np.asarray(dataset.train.targets)
        self.input_scaling = None if dataset.has_images else Scaling.of(dataset.train.inputs)
        self.target_scaling = Scaling.of(targets) if dataset.classes is None else None
        if dataset.classes is not None:
            self.likelihood, outputs = "categorical", len(dataset.classes)
        elif recipe.noise == "constant":
            self.likelihood, outputs = "gaussian", math.prod(targets.shape[1:])
        else:
            self.likelihood, outputs = "heteroscedastic", 2 * math.prod(targets.shape[1:])

        self.pairs = {}
        for name in ("train", "validation"):
            split = getattr(dataset, name)
            if len(split):
                x = prepared(split.inputs, recipe, dataset.input_shape, self.input_scaling)
                y = (
                    split.targets
                    if self.target_scaling is None
                    else self.target_scaling.standardised(split.targets, name)
                )
                self.pairs[name] = x, y
        x = self.pairs["train"][0]
        self.network: dict[str, Any] = {
            "architecture": recipe.architecture,
            "input_shape": x.shape[1:],
            "hidden": recipe.hidden,
            "outputs": outputs,
            "pixels": bool(x.dtype == np.uint8),
        }
        if recipe.architecture == "resnet20":
            pixels = Scaling.of(x[:: max(1, len(x) // 1000)].reshape(-1, math.prod(x.shape[3:])))
            self.network |= {"mean": (pixels.mean / 255).tolist(), "std": (pixels.std / 255).tolist()}

    def run(self, kl_weight: float, checkpoint: Path) -> Run:
        recipe = self.recipe
        start, noise = np.random.default_rng(recipe.seed).spawn(2)
        model = stochastic(
            build(self.network, start, regression=self.dataset.classes is None),
            posterior=recipe.posterior,
            prior_std=recipe.prior_std,
            init_std=recipe.init_std,
            estimator=recipe.estimator,
            likelihood=self.likelihood,
        )
        model._reads_pixels = self.network["pixels"]
        history = fit(
            model,
            self.pairs["train"],
            validation=self.pairs.get("validation"),
            objective="vi" if recipe.objective == "baseline" else recipe.objective,
            samples=1 if recipe.objective == "baseline" else recipe.samples,
            kl_weight=kl_weight,
            kl_reduction=recipe.kl_reduction,
            epochs=recipe.epochs or default_epochs(len(self.dataset.train), recipe.batch_size, _FEWEST_STEPS),
            batch_size=recipe.batch_size,
            learning_rate=recipe.learning_rate or (1e-3 if self.dataset.has_images else 1e-2),
            weight_decay=recipe.weight_decay,
            schedule=learning_rate_factor if recipe.schedule == "steps" else recipe.schedule,
            augment=_augmented if recipe.augment else None,
            checkpoint=checkpoint,
            accelerator=self.accelerator,
            rng=noise,
        )
        scalings = self.input_scaling, self.target_scaling
        return Run(self.folder, model.eval(), recipe, kl_weight, {}, history, {}, self.data, (), *scalings)

    def record(self, run: Run) -> dict[str, Any]:
        summary = run.to_dict()
        return {name: summary[name] for name in ("recipe", "kl_weight", "search", "scores", "warnings")} | {
            "data": self.data,
            "network": self.network,
            "input_scaling": self.input_scaling and self.input_scaling.record(),
            "target_scaling": self.target_scaling and self.target_scaling.record(),
            "history": run.history.reset_index().to_dict("records"),
        }


def _augmented(images: Tensor, generator: torch.Generator) -> Tensor:
    return augment(channels_first(images), generator).permute(0, 2, 3, 1).reshape(images.shape)
