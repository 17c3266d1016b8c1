"""From a data set and a recipe to a run folder."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from misspec._errors import InputError, warn
from misspec._files import PathLike, json_text
from misspec._store import holds_model
from misspec.data import Dataset, Split
from misspec.nn.model import restore_record, write_model
from misspec.nn.presets import (
    ALTERNATIVES,
    LADDER,
    search_kl_weight,
)
from misspec.nn.runs._preparation import SPLITS, Preparation
from misspec.nn.runs._recipe import Recipe, identifying
from misspec.nn.runs._run import CHECKPOINTS, Run
from misspec.nn.training import agreed, default_accelerator

if TYPE_CHECKING:
    from accelerate import Accelerator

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
    digests = {name: getattr(dataset, name).digest() for name in SPLITS}
    if "edition" not in recipe.model_fields_set:
        recipe = _as_begun(folder, recipe, digests, overwrite)
    identity = _identity(recipe, digests)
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
    training = Preparation(dataset, folder, recipe, digests, accelerator)
    runs: dict[float, Run] = {}

    def trained(kl_weight: float) -> Run:
        runs[kl_weight] = training.stochastic_run(
            kl_weight, folder / CHECKPOINTS / f"{identity}-{kl_weight:g}.safetensors"
        )
        return runs[kl_weight]

    def scored(run: Run, split: Split) -> dict[str, float]:
        return agreed(run.score(split.inputs, split.targets, samples=recipe.test_samples, rng=recipe.seed), accelerator)

    doubts = []
    if recipe.objective in ALTERNATIVES:
        run = training.alternative_run(str(folder / CHECKPOINTS / identity))
    elif recipe.kl_weight is None:
        search = search_kl_weight(
            lambda kl_weight: scored(trained(kl_weight), dataset.validation)["nll"], training.first_kl_weight
        )
        run = replace(runs[min(search, key=search.__getitem__)], search=search)
        if run.kl_weight in (LADDER[0], LADDER[-1]):
            doubts.append(f"The best λ, {run.kl_weight:g}, is the last on the ladder; one beyond it may be better.")
    else:
        run = trained(recipe.kl_weight)
    if recipe.objective not in ALTERNATIVES:
        run = training.converged(run, folder / CHECKPOINTS / f"{identity}-longer.safetensors")
    run = replace(run, _conformal=training.conformal(run.model))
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
    if (recipe.objective == "temperature" or recipe.patience) and not len(dataset.validation):
        purpose = "stop by" if recipe.patience else "tune the temperature on"
        raise InputError(f"{dataset.name} has no validation examples to {purpose}. Set some aside.")
    if recipe.bins and (dataset.has_images or len(dataset.input_shape) > 1):
        raise InputError(f"bins are for columns of numbers, and {dataset.name} has inputs of {dataset.input_shape}.")
    if recipe.class_weights and dataset.classes is None:
        raise InputError(f"Class weights need classes, and {dataset.name} is a regression. See --task.")
    if recipe.kl_weight is None and recipe.objective not in ALTERNATIVES and not len(dataset.validation):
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


def _identity(recipe: Recipe, digests: dict[str, str]) -> str:
    return hashlib.sha256(json_text([identifying(recipe), digests]).encode()).hexdigest()[:_IDENTITY_LENGTH]


def _as_begun(folder: Path, recipe: Recipe, digests: dict[str, str], overwrite: bool) -> Recipe:
    """The recipe in the edition of the run that the folder holds, finished or not."""
    first = recipe.model_copy(update={"edition": 1})
    if holds_model(folder) and not overwrite:
        return first if Run.load(folder).recipe.edition == 1 else recipe
    return first if any((folder / CHECKPOINTS).glob(f"{_identity(first, digests)}-*")) else recipe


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
