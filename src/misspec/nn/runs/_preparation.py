"""A data set and a recipe, made ready to train one network after another."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from misspec.data import Dataset
from misspec.nn.model import StochasticModule, stochastic
from misspec.nn.prediction import Batches, output_chunks
from misspec.nn.presets import (
    ALTERNATIVES,
    Conformal,
    Member,
    PointNetworks,
    Scaling,
    augment,
    build,
    channels_first,
    converged,
    default_epochs,
    default_patience,
    learning_rate_factor,
    ramps_for,
)
from misspec.nn.runs._inputs import prepared
from misspec.nn.runs._recipe import Recipe
from misspec.nn.runs._run import Run
from misspec.nn.training import fit

if TYPE_CHECKING:
    import pandas as pd
    from accelerate import Accelerator

SPLITS = ("train", "validation", "test")
_FEWEST_STEPS, _FEWEST_STEPS_ON_PIXELS = 1000, 400
_SLOW_RATE, _FAST_RATE = 1e-3, 1e-2


class Preparation:
    """What the runs at each λ share."""

    def __init__(
        self, dataset: Dataset, folder: Path, recipe: Recipe, digests: dict[str, str], accelerator: "Accelerator"
    ):
        self.dataset, self.folder, self.recipe, self.accelerator = dataset, folder, recipe, accelerator
        self.data = {
            "name": dataset.name,
            "layout": dataset.layout,
            "recipe": dataset.recipe,
            "sizes": {name: len(getattr(dataset, name)) for name in SPLITS},
            "digests": digests,
        }
        # An mlp on pixels whose length is left open takes fewer and longer steps, and mostly wants a lighter KL.
        self.brisk = (
            recipe.epochs is None and recipe.edition > 1 and dataset.has_images and recipe.architecture == "mlp"
        )
        self.first_kl_weight = 0.03 if self.brisk else 0.1
        targets = np.asarray(dataset.train.targets)
        table = dataset.layout["kind"] == "table"
        self.input_scaling = None if dataset.has_images else Scaling.of(dataset.train.inputs, gaps=table)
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
        bins = recipe.bins if recipe.bins is not None or (table and recipe.edition > 1) else 0
        if bins != 0 and (ramps := ramps_for(x, bins)):
            self.network["ramps"] = ramps
        if recipe.objective in ALTERNATIVES:
            self.network |= {
                "likelihood": self.likelihood,
                "members": recipe.members if recipe.objective == "ensemble" else 1,
                "dropout": recipe.dropout if recipe.objective == "dropout" else 0,
            }

    def stochastic_run(self, kl_weight: float, checkpoint: Path, longer: int | None = None) -> Run:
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
        return self._run(model, kl_weight, self._fitted(model, kl_weight, checkpoint, noise, longer))

    def converged(self, run: Run, checkpoint: Path) -> Run:
        """Where the length of training is ours to decide, and validation data tell that it was too short."""
        settings = self._settings()
        if self.recipe.epochs is not None or self.recipe.edition == 1 or not settings["patience"]:
            return run
        again = partial(self.stochastic_run, run.kl_weight, checkpoint)
        return replace(converged(run, settings["epochs"], again, self._validation_chunks), search=run.search)

    def alternative_run(self, checkpoints: str) -> Run:
        """The first member starts from the weights that every objective has for this seed. The history is its own."""
        streams = np.random.default_rng(self.recipe.seed).spawn(2 * self.network["members"])
        members = [Member(self.network, start) for start in streams[::2]]
        histories = [
            self._fitted(PointNetworks([member], self.network), 0, Path(f"{checkpoints}-{number}.safetensors"), noise)
            for number, (member, noise) in enumerate(zip(members, streams[1::2], strict=True))
        ]
        model = PointNetworks(members, self.network)
        if self.recipe.objective == "temperature":
            model.fit_temperature(self._validation_chunks(model))
        return self._run(model, 0.0, histories[0])

    def conformal(self, model: StochasticModule) -> Conformal:
        if self.recipe.edition == 1 or "validation" not in self.pairs:
            return Conformal(np.empty(0))
        return Conformal.of(model.likelihood, self._validation_chunks(model))

    def record(self, run: Run) -> dict[str, Any]:
        summary = run.to_dict()
        return {
            name: summary[name] for name in ("recipe", "kl_weight", "kept_epoch", "search", "scores", "warnings")
        } | {
            "data": self.data,
            "network": self.network,
            "input_scaling": self.input_scaling and self.input_scaling.record(),
            "target_scaling": self.target_scaling and self.target_scaling.record(),
            "conformal": run._conformal.scores,
            "history": run.history.reset_index().to_dict("records"),
        }

    def _run(self, model: StochasticModule, kl_weight: float, history: "pd.DataFrame") -> Run:
        kept = int(history["validation_nll"].idxmin()) if self._settings()["patience"] else len(history)
        scalings, unscored = (self.input_scaling, self.target_scaling), Conformal(np.empty(0))
        return Run(
            self.folder, model.eval(), self.recipe, kl_weight, {}, history, {}, self.data, (), kept, *scalings, unscored
        )

    def _fitted(
        self, model: StochasticModule, kl_weight: float, checkpoint: Path, noise: Any, longer: int | None = None
    ) -> "pd.DataFrame":
        recipe, draws = self.recipe, self.recipe.objective in ("ml", "vi")
        return fit(
            model,
            self.pairs["train"],
            validation=self.pairs.get("validation"),
            objective=recipe.objective if draws else "vi",
            samples=recipe.samples if draws else 1,
            kl_weight=kl_weight,
            kl_reduction=recipe.kl_reduction,
            batch_size=recipe.batch_size,
            weight_decay=recipe.weight_decay,
            class_weights=recipe.class_weights,
            schedule=learning_rate_factor if recipe.schedule == "steps" else recipe.schedule,
            augment=_augmented if recipe.augment else None,
            checkpoint=checkpoint,
            accelerator=self.accelerator,
            rng=noise,
            **self._settings() | ({"epochs": longer, "patience": recipe.patience or longer} if longer else {}),
        )

    def _settings(self) -> dict[str, Any]:
        """The epochs, the learning rate and the patience, where the recipe leaves them open."""
        recipe, rows, images = self.recipe, len(self.dataset.train), self.dataset.has_images
        left_open = recipe.epochs is None and recipe.edition > 1
        steps = _FEWEST_STEPS_ON_PIXELS if self.brisk else _FEWEST_STEPS
        epochs = recipe.epochs or default_epochs(rows, recipe.batch_size, steps)
        rate = _SLOW_RATE if images else _FAST_RATE
        if self.brisk:
            rate = min(_FAST_RATE, max(rate, _FAST_RATE * steps / (epochs * math.ceil(rows / recipe.batch_size))))
        patience = recipe.patience
        # With no KL to hold them back, the alternatives would overfit, and be no fair rivals.
        wanted = (left_open and not images) or recipe.objective in ALTERNATIVES
        if patience is None and wanted and "validation" in self.pairs:
            patience = default_patience(epochs)
        return {"epochs": epochs, "learning_rate": recipe.learning_rate or rate, "patience": patience or None}

    def _validation_chunks(self, model: StochasticModule) -> Any:
        batches = Batches(self.pairs["validation"], "validation", labelled=True)
        return output_chunks(model, batches, samples=self.recipe.test_samples, rng=self.recipe.seed)


def _augmented(images: Tensor, generator: torch.Generator) -> Tensor:
    return augment(channels_first(images), generator).permute(0, 2, 3, 1).reshape(images.shape)
