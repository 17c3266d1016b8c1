"""A run's predictions for a file, one row for each example."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._files import PathLike
from misspec.data import load
from misspec.nn.prediction import Classification, Regression
from misspec.nn.runs._run import Run


@dataclass(frozen=True, eq=False)
class Predictions:
    """``scores`` is empty unless the file has targets."""

    run: Run
    source: str
    table: pd.DataFrame
    scores: dict[str, float]
    level: float
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "classes": self.run.classes,
            "predictions": self.table.to_dict("records"),
            "scores": self.scores,
            "warnings": self.warnings,
        }


def predict_file(run: Run, source: PathLike, *, samples: int, level: float, seed: int, **options: Any) -> Predictions:
    """Every example of ``source`` in order, or its test split if it has one. ``options`` go to `misspec.data.load`."""
    dataset = load(source, like=run.data["layout"], **options)
    x, y = dataset.test.inputs, dataset.test.targets
    # Reading the file has told of its gaps.
    prediction = run._predicted(x, samples, run._conformal.tail(level, None), False, seed)
    columns: dict[str, Any] = {"id": dataset.test.ids}
    if isinstance(prediction, Classification):
        columns |= _class_columns(prediction, run.classes or ())
        if run._conformal.suffices(level):
            names, sets = np.array(run.classes), run._conformal.sets(prediction.probabilities, level)
            columns["set"] = [" | ".join(names[chosen]) for chosen in sets]
    else:
        columns |= _regression_columns(prediction, run.data["layout"].get("targets"))
    scores = {} if y is None else run.score(x, y, samples=samples, level=level, rng=seed)
    return Predictions(run, dataset.name, pd.DataFrame(columns), scores, level, dataset.warnings)


def _class_columns(prediction: Classification, classes: tuple[str, ...]) -> dict[str, Any]:
    return {
        "prediction": np.array(classes, dtype=object)[prediction.labels],
        "confidence": prediction.probabilities.max(axis=1),
        **{name: getattr(prediction, name) for name in ("entropy", "aleatoric", "epistemic", "error")},
        **{f"p_{name}": column for name, column in zip(classes, prediction.probabilities.T, strict=True)},
    }


def _regression_columns(prediction: Regression, targets: list[str] | None) -> dict[str, Any]:
    parts = {name: values.reshape(len(values), -1) for name, values in vars(prediction).items()}
    count = parts["mean"].shape[1]
    prefixes = [""] if count == 1 else [f"{name}_" for name in targets or range(count)]
    return {prefix + name: values[:, index] for index, prefix in enumerate(prefixes) for name, values in parts.items()}
