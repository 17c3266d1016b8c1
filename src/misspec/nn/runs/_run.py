"""A finished training run: a network with its preprocessing, its history and its scores."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misspec import data as datasets
from misspec._checks import Floats, Seed, integer
from misspec._errors import InputError, warn
from misspec._files import PathLike, validated
from misspec._store import holds_model
from misspec.diagnostics import classification_scores
from misspec.nn.likelihoods import Categorical, Normal
from misspec.nn.model import StochasticModule, read_model
from misspec.nn.prediction import (
    Batches,
    Classification,
    Examples,
    Regression,
    network_outcomes,
    output_chunks,
    pair,
    pointwise_loss,
    positions,
    simulated,
    summarised,
)
from misspec.nn.presets import ALTERNATIVES, Conformal, Member, PointNetworks, Scaling, build
from misspec.nn.runs._inputs import decoded, prepared
from misspec.nn.runs._recipe import Recipe
from misspec.nn.runs._scores import described, regression_scores

if TYPE_CHECKING:
    import pandas as pd

    from misspec.data import Dataset
    from misspec.selection import Outcomes

CHECKPOINTS = "checkpoints"
_LOGS_AT_ONCE = 1 << 17


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `train` made. It takes raw inputs, as `misspec.data.load` gives them, and is a candidate on ``(x, y)``.

    Attributes
    ----------
    folder
        Where it is stored.
    model
        The network, which reads what `inputs` returns.
    recipe
        The settings, as they were given.
    kl_weight
        The λ that was used.
    search
        The validation NLL of each λ that was tried; empty if λ was given.
    history
        As `fit` returns it. For regression its figures are those of the standardised target.
    scores
        On the test split: the fields of `misspec.diagnostics.ClassificationScores` or
        `RegressionScores`.
    data
        Of the data set: its ``name``, ``layout``, ``recipe``, and the ``sizes`` and ``digests`` of its splits.
    warnings
        Doubts about the data and the training.
    kept_epoch
        The epoch whose weights it has: the last, or with a patience the best.
    """

    folder: Path
    model: StochasticModule
    recipe: Recipe
    kl_weight: float
    search: Mapping[float, float]
    history: "pd.DataFrame"
    scores: Mapping[str, float]
    data: Mapping[str, Any]
    warnings: tuple[str, ...]
    kept_epoch: int
    _input_scaling: Scaling | None
    _target_scaling: Scaling | None
    _conformal: Conformal

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Open a run on the CPU; ``run.model.to(device)`` moves it. No code from the folder is run."""
        import pandas as pd

        folder = Path(folder)
        if not holds_model(folder) and (folder / CHECKPOINTS).is_dir():
            raise InputError(f"{folder} holds an unfinished run. Repeat the command that began it, and it will resume.")
        model, fields = read_model(folder, partial(_stored_network, folder))
        model._reads_pixels = fields["network"]["pixels"]
        return cls(
            folder,
            model,
            validated(Recipe, {"edition": 1} | fields["recipe"], folder),
            fields["kl_weight"],
            {row["kl_weight"]: row["validation_nll"] for row in fields["search"]},
            pd.DataFrame(fields["history"]).set_index("epoch"),
            {name: np.inf if value is None else value for name, value in fields["scores"].items()},
            fields["data"],
            tuple(fields["warnings"]),
            fields.get("kept_epoch", len(fields["history"])),
            Scaling.from_record(fields["input_scaling"], gaps=fields["data"]["layout"]["kind"] == "table"),
            Scaling.from_record(fields["target_scaling"]),
            Conformal(np.array(fields.get("conformal", ()))),
        )

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The class names, in the order of the probabilities; None for regression."""
        names = self.data["layout"]["classes"]
        return None if names is None else tuple(names)

    def dataset(self) -> "Dataset":
        """Read the run's own data again from where they were, and check that the test split is the same."""
        dataset: Dataset = datasets.load(**self.data["recipe"])
        if dataset.test.digest() != self.data["digests"]["test"]:
            raise InputError(
                f"{self.data['recipe']['source']} has changed since {self.folder} was trained on it, so its test "
                "split may hold training examples. Give other data explicitly."
            )
        return dataset

    def inputs(self, x: Any) -> Tensor:
        """What ``model`` reads: pixels in [0, 1] in the layout of ``x``, DINOv2 features, or standardised columns."""
        return Examples.of(self._prepared(x), None, "x").for_model(self.model)[0][0]

    def predict(
        self,
        x: Any,
        *,
        samples: int = 100,
        level: float = 0.95,
        held: bool = False,
        conformal: bool | None = None,
        rng: Seed = None,
    ) -> Classification | Regression:
        """As `misspec.nn.predict`, in the target's own units.

        With ``conformal``, intervals are widened or narrowed until they hold ``level`` of the validation split. That
        is the default if it had 200 rows or more.
        """
        prediction = self._predicted(x, samples, self._conformal.tail(level, conformal), held, rng)
        if self._input_scaling is not None and (gaps := self._input_scaling.new_gaps(x)):
            warn([f"x has {gaps:,} NaN in columns that had no gaps in training. The training means take their place."])
        return prediction

    def predict_set(self, x: Any, *, level: float = 0.95, samples: int = 100, rng: Seed = None) -> NDArray[np.bool_]:
        """Split-conformal sets, (N, classes), which hold the true class with a probability of at least ``level``."""
        prediction = self.predict(x, samples=samples, rng=rng)
        if not isinstance(prediction, Classification):
            raise InputError(f"{self.folder} is a regression, and has no classes. Its intervals come from predict.")
        return self._conformal.sets(prediction.probabilities, level)

    def chunks(
        self, x: Any, *, samples: int = 100, held: bool = False, rng: Seed = None
    ) -> Iterator[tuple[slice, Floats]]:
        """A classifier's log probabilities under each draw, as (draws, rows, classes), a few rows at a time."""
        if not isinstance(likelihood := self.model.likelihood, Categorical):
            raise InputError(f"{self.folder} is a regression, and has no class probabilities.")
        start, batches = 0, Batches(self._prepared(x), "x", labelled=False)
        rows = min(max(_LOGS_AT_ONCE // (integer(samples, "samples") * len(self.classes or ())), 64), 1024)
        for outputs, _ in output_chunks(self.model, batches, samples=samples, held=held, batch_size=rows, rng=rng):
            yield slice(start, start + outputs.shape[1]), likelihood.log_probabilities(outputs).contiguous().numpy()
            start += outputs.shape[1]

    def score(self, x: Any, y: Any, *, samples: int = 100, level: float = 0.95, rng: Seed = None) -> dict[str, float]:
        """The figures of ``scores`` on other data. Labels are positions in ``classes``, or the names themselves."""
        scaling, tail = self._target_scaling, self._conformal.tail(level, None)
        if scaling is None or not isinstance(self.model.likelihood, Normal):
            prediction = self._predicted(x, samples, tail, False, rng)
            assert isinstance(prediction, Classification)
            return asdict(classification_scores(prediction, self._targets(y)))
        return regression_scores(self.model, (self._prepared(x), self._targets(y)), scaling, samples, tail, rng)

    def loss(self, data: tuple[Any, Any]) -> Floats:
        """−ln p(y | x) for each example in nats, under the mixture of 100 draws that never change."""
        x, y = pair(data)
        losses = pointwise_loss(self.model, (self._prepared(x), self._targets(y)))
        return losses if self._target_scaling is None else losses + self._target_scaling.log_scale

    def simulate(self, data: tuple[Any, Any], *, rng: Seed) -> tuple[Any, NDArray[Any]]:
        """The same inputs, with targets drawn from the mixture that `loss` scores."""
        x, _ = pair(data)
        y = simulated(self.model, (self._prepared(x), None), rng)[1]
        return x, y if self._target_scaling is None else self._target_scaling.restored(y)

    def outcomes_of(self, data: tuple[Any, Any]) -> "list[Outcomes]":
        """What `misspec.check` examines, for each output."""
        (x, y), layout = pair(data), self.data["layout"]
        prepared, inputs = (self._prepared(x), self._targets(y)), decoded(x, layout.get("inputs"))
        options = {"names": layout.get("targets", ()), "classes": self.classes, "scaling": self._target_scaling}
        return network_outcomes(self.model, prepared, inputs, **options)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec train --json`` prints them."""
        return {
            "run": self.folder,
            "data": self.data["name"],
            "recipe": self.recipe.model_dump(),
            "kl_weight": self.kl_weight,
            "search": [{"kl_weight": weight, "validation_nll": nll} for weight, nll in self.search.items()],
            "epochs": len(self.history),
            "kept_epoch": self.kept_epoch,
            "classes": self.classes,
            "scores": dict(self.scores),
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        recipe, sizes = self.recipe, self.data["sizes"]
        tried = ", ".join(f"{weight:g}: {nll:.4g}" for weight, nll in self.search.items())
        stochastic, epochs = recipe.objective not in ALTERNATIVES, len(self.history)
        kind = f"a {recipe.posterior} posterior" if stochastic else "no posterior"
        lines = [
            f"{self.folder}: {recipe.architecture} with {kind}, objective {recipe.objective}, "
            f"{epochs} epochs on {sizes['train']:,} examples of {self.data['name']}"
            + f"; epoch {self.kept_epoch} was the best, and is kept" * (self.kept_epoch < epochs)
            + "."
        ]
        if stochastic:
            chosen = f"chosen on {sizes['validation']:,} validation examples by NLL ({tried})."
            lines.append(f"λ = {self.kl_weight:g}, {chosen if tried else 'as given.'}")
        if self.classes is None and self._conformal.suffices(0.95):
            lines.append(f"The intervals are conformal, from {sizes['validation']:,} validation examples.")
        if self.scores:
            lines.append(f"On {sizes['test']:,} test examples: {described(self.scores)}.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _predicted(self, x: Any, samples: int, tail: Any, held: bool, rng: Seed) -> Classification | Regression:
        batches = Batches(self._prepared(x), "data", labelled=False)
        chunks = output_chunks(self.model, batches, samples=samples, held=held, rng=rng)
        prediction = summarised(self.model.likelihood, chunks, tail)
        if self._target_scaling is not None and isinstance(prediction, Regression):
            return self._target_scaling.restored_prediction(prediction)
        return prediction

    def _prepared(self, x: Any) -> NDArray[Any]:
        return prepared(x, self.recipe, tuple(self.data["layout"]["input_shape"]), self._input_scaling)

    def _targets(self, y: Any) -> NDArray[Any]:
        if self._target_scaling is not None:
            return self._target_scaling.standardised(y, "y")
        labels = np.asarray(y)
        return labels if labels.dtype.kind in "biuf" else positions(labels, self.classes or ())


def _stored_network(folder: Path, fields: Mapping[str, Any]) -> torch.nn.Module:
    if "network" not in fields:
        raise InputError(f"{folder} holds the weights of your own network, but not its code: use load(folder, module).")
    description = fields["network"]
    if "members" in description:
        return PointNetworks([Member(description, 0) for _ in range(description["members"])], description)
    return build(description, 0)
