"""A finished training run: a network with its preprocessing, its history and its scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misspec import data as datasets
from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec._files import PathLike, validated
from misspec._store import holds_model
from misspec.diagnostics import classification_scores, regression_scores
from misspec.nn import _candidate, _saving
from misspec.nn._batches import Batches, Examples
from misspec.nn._likelihoods import Categorical
from misspec.nn._model import StochasticModule
from misspec.nn._predict import Classification, Regression, output_chunks, predict
from misspec.nn._recipe import Recipe
from misspec.nn._scaling import Scaling

if TYPE_CHECKING:
    import pandas as pd

    from misspec.data import Dataset, Split
    from misspec.selection import Comparison

CHECKPOINTS = "checkpoints"
_OUTCOME = ("task", "classes", "target_shape", "targets")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What `train` made. It takes raw inputs, as `misspec.data.load` gives them, and is a candidate on ``(x, y)``.

    Attributes
    ----------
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
    _input_scaling: Scaling | None
    _target_scaling: Scaling | None

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Open a run on the CPU; ``run.model.to(device)`` moves it. No code from the folder is run."""
        import pandas as pd

        folder = Path(folder)
        if not holds_model(folder) and (folder / CHECKPOINTS).is_dir():
            raise InputError(f"{folder} holds an unfinished run. Repeat the command that began it, and it will resume.")
        model, fields = _saving.read(folder)
        model._reads_pixels = fields["network"]["pixels"]
        return cls(
            folder,
            model,
            validated(Recipe, fields["recipe"], folder),
            fields["kl_weight"],
            {row["kl_weight"]: row["validation_nll"] for row in fields["search"]},
            pd.DataFrame(fields["history"]).set_index("epoch"),
            {name: np.inf if value is None else value for name, value in fields["scores"].items()},
            fields["data"],
            tuple(fields["warnings"]),
            Scaling.from_record(fields["input_scaling"]),
            Scaling.from_record(fields["target_scaling"]),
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
        self, x: Any, *, samples: int = 100, level: float = 0.95, held: bool = False, rng: Seed = None
    ) -> Classification | Regression:
        """As `misspec.nn.predict`, in the target's own units."""
        prediction = predict(self.model, self._prepared(x), samples=samples, level=level, held=held, rng=rng)
        if self._target_scaling is not None and isinstance(prediction, Regression):
            return self._target_scaling.restored_prediction(prediction)
        return prediction

    def chunks(
        self, x: Any, *, samples: int = 100, held: bool = False, rng: Seed = None
    ) -> Iterator[tuple[slice, Floats]]:
        """A classifier's log probabilities under each draw, as (draws, rows, classes), a few rows at a time."""
        if not isinstance(self.model.likelihood, Categorical):
            raise InputError(f"{self.folder} is a regression, and has no class probabilities.")
        start, batches = 0, Batches(self._prepared(x), "x", labelled=False)
        for outputs, _ in output_chunks(self.model, batches, samples=samples, held=held, rng=rng):
            yield slice(start, start + outputs.shape[1]), outputs.log_softmax(2).numpy()
            start += outputs.shape[1]

    def score(self, x: Any, y: Any, *, samples: int = 100, level: float = 0.95, rng: Seed = None) -> dict[str, float]:
        """The figures of ``scores`` on other data. Labels are positions in ``classes``, or the names themselves."""
        scaling, likelihood = self._target_scaling, self.model.likelihood
        if scaling is None or isinstance(likelihood, Categorical):
            prediction = self.predict(x, samples=samples, rng=rng)
            assert isinstance(prediction, Classification)
            return asdict(classification_scores(prediction, self._targets(y)))
        sums, batches = np.zeros(3), Batches((self._prepared(x), self._targets(y)), "data", labelled=True)
        for outputs, targets in output_chunks(self.model, batches, samples=samples, rng=rng):
            means, stds = (part.detach().numpy() for part in torch.broadcast_tensors(*likelihood.moments(outputs)))
            unit = scaling.std.reshape(-1)
            part = regression_scores(
                means * unit, stds * unit, targets.numpy().reshape(-1, unit.size) * unit, level=level
            )
            sums += len(targets) / len(y) * np.array([part.rmse**2, part.nll, part.coverage])
        return {"rmse": float(np.sqrt(sums[0])), "nll": float(sums[1]), "coverage": float(sums[2])}

    def loss(self, data: tuple[Any, Any]) -> Floats:
        """−ln p(y | x) for each example in nats, under the mixture of 100 draws that never change."""
        x, y = _candidate.pair(data)
        losses = _candidate.pointwise_loss(self.model, (self._prepared(x), self._targets(y)))
        return losses if self._target_scaling is None else losses + self._target_scaling.log_scale

    def simulate(self, data: tuple[Any, Any], *, rng: Seed) -> tuple[Any, NDArray[Any]]:
        """The same inputs, with targets drawn from the mixture that `loss` scores."""
        x, _ = _candidate.pair(data)
        y = _candidate.simulated(self.model, (self._prepared(x), None), rng)[1]
        return x, y if self._target_scaling is None else self._target_scaling.restored(y)

    def to_dict(self) -> dict[str, Any]:
        return {
            "run": self.folder,
            "data": self.data["name"],
            "recipe": self.recipe.model_dump(),
            "kl_weight": self.kl_weight,
            "search": [{"kl_weight": weight, "validation_nll": nll} for weight, nll in self.search.items()],
            "epochs": len(self.history),
            "classes": self.classes,
            "scores": dict(self.scores),
            "warnings": self.warnings,
        }

    def __str__(self) -> str:
        recipe, sizes = self.recipe, self.data["sizes"]
        tried = ", ".join(f"{weight:g}: {nll:.4g}" for weight, nll in self.search.items())
        lines = [
            f"{self.folder}: {recipe.architecture} with a {recipe.posterior} posterior, objective {recipe.objective}, "
            f"{len(self.history)} epochs on {sizes['train']:,} examples of {self.data['name']}.",
            f"λ = {self.kl_weight:g}, "
            + (f"chosen on {sizes['validation']:,} validation examples by NLL ({tried})." if tried else "as given."),
        ]
        if self.scores:
            lines.append(f"On {sizes['test']:,} test examples: {described(self.scores)}.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _prepared(self, x: Any) -> NDArray[Any]:
        return prepared(x, self.recipe, tuple(self.data["layout"]["input_shape"]), self._input_scaling)

    def _targets(self, y: Any) -> NDArray[Any]:
        if self._target_scaling is not None:
            return self._target_scaling.standardised(y, "y")
        labels = np.asarray(y)
        return labels if labels.dtype.kind in "biuf" else _candidate.positions(labels, self.classes or ())


def prepared(x: Any, recipe: Recipe, shape: tuple[int, ...], scaling: Scaling | None) -> NDArray[Any]:
    """Images stay 8-bit, since a batch at a time is converted."""
    if scaling is not None:
        return scaling.standardised(x, "x").astype(np.float32)
    images = np.asarray(x)
    if images.dtype != np.uint8 or images.shape[1:] != shape:
        raise InputError(
            f"x is {images.dtype} of shape {images.shape}, but this run takes uint8 images of shape {('N', *shape)}. "
            "misspec.data.load(path, like=run.data['layout']) reads them in that form."
        )
    if recipe.architecture != "dinov2":
        return images
    from misspec.data.datasets._features import image_features

    return image_features(images, model=recipe.backbone)


def described(scores: Mapping[str, float], level: float = 0.95) -> str:
    if "accuracy" in scores:
        return f"accuracy {scores['accuracy']:.2%}, NLL {scores['nll']:.4g}, ECE {scores['ece']:.3f}"
    covered = f"{scores['coverage']:.1%} inside their {100 * level:g}% intervals"
    return f"RMSE {scores['rmse']:.4g}, NLL {scores['nll']:.4g}, {covered}"


def compare_runs(folders: Sequence[PathLike], *, data: PathLike | None = None, **options: Any) -> "Comparison":
    """The verdict on runs, on their common test split or on ``data``. ``options`` go to `misspec.compare`."""
    from misspec.selection import compare

    runs = [Run.load(folder) for folder in folders]
    first, tests = runs[0], [_test_split(run, data) for run in runs]
    for run, test in zip(runs[1:], tests[1:], strict=True):
        both = f"{first.folder} and {run.folder}"
        if any(run.data["layout"].get(key) != first.data["layout"].get(key) for key in _OUTCOME):
            raise InputError(
                f"{both} were trained on different data and predict different things, so neither is better."
            )
        # Runs may read other columns or image sizes of the same examples.
        same_inputs = run.data["layout"] != first.data["layout"] or np.array_equal(test.inputs, tests[0].inputs)
        same_rows = all(np.array_equal(getattr(test, part), getattr(tests[0], part)) for part in ("ids", "targets"))
        if not (same_inputs and same_rows):
            raise InputError(
                f"{both} were trained on different data, so they share no test split. Give data that neither has seen."
            )
    candidates = [_OnInputs(run, test.inputs) for run, test in zip(runs, tests, strict=True)]
    return compare(dict(zip(_names(folders), candidates, strict=True)), tests[0].targets, **options)


@dataclass(frozen=True, eq=False)
class _OnInputs:
    """A run with its own inputs, as a candidate on the targets alone."""

    run: Run
    x: NDArray[Any]

    def loss(self, data: NDArray[Any]) -> Floats:
        return self.run.loss((self.x, data))

    def simulate(self, data: NDArray[Any], *, rng: np.random.Generator) -> NDArray[Any]:
        return self.run.simulate((self.x, data), rng=rng)[1]


def _test_split(run: Run, data: PathLike | None) -> "Split":
    test = (run.dataset() if data is None else datasets.load(data, like=run.data["layout"])).test
    if not len(test) or test.targets is None:
        raise InputError(f"{data or run.folder} has no labelled test examples to compare on. Give some with --data.")
    return test


def _names(folders: Sequence[PathLike]) -> list[str]:
    """As few of the paths' last parts as tell them apart."""
    paths = [Path(folder).resolve() for folder in folders]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"{max(paths, key=paths.count)} is given twice. Name each run once.")
