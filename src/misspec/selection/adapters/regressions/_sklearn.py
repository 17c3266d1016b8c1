"""scikit-learn's regressors, with Gaussian noise."""

import inspect
from typing import Any

import numpy as np

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.selection._candidate import UnscorableError
from misspec.selection.adapters._traces import fitted_to
from misspec.selection.adapters.regressions._rowwise import RowWise
from misspec.selection.adapters.regressions._sample import Sample

_FEWEST_RESIDUALS = 3


def last_step(model: Any) -> Any:
    inner = getattr(model, "best_estimator_", model)
    return last_step(inner.steps[-1][1]) if hasattr(inner, "steps") else inner


def is_fitted(model: Any) -> bool:
    return hasattr(model, "classes_") or any(key.endswith("_") and key[0] != "_" for key in vars(last_step(model)))


def estimator_type(model: Any) -> str | None:
    tags = model.__sklearn_tags__() if hasattr(model, "__sklearn_tags__") else None
    return getattr(tags, "estimator_type", None) or getattr(model, "_estimator_type", None)


class Regressor(RowWise):
    """The width is the regressor's own; or else ``sigma``; or else that of the other rows' residuals."""

    def __init__(self, model: Any, outcome: str | None, sigma: float | None = None) -> None:
        self.model, self.outcome, self.sigma = model, outcome, sigma

    def predict(self, sample: Sample) -> tuple[Floats, Floats | None]:
        model = getattr(self.model, "best_estimator_", self.model)
        inputs, _ = sample.pair(model)
        try:
            if "return_std" in inspect.signature(last_step(model).predict).parameters:
                mean, std = model.predict(inputs, return_std=True)
            else:
                mean, std = model.predict(inputs), 0.0
        except (TypeError, ValueError, KeyError) as error:
            raise InputError(f"it cannot predict from X: {error}") from error
        if np.size(mean) != len(sample):
            raise InputError("it predicts several outcomes at once. Compare the models one outcome at a time.")
        mean = finite_array(np.ravel(mean), "Its predictions", item="observation")
        # DummyRegressor offers a width, and it is 0.
        return mean, np.ravel(std).astype(np.float64) if np.any(std) else None

    def law(self, sample: Sample) -> Any:
        from scipy import stats

        mean, std = self.predict(sample)
        if std is not None or self.sigma is not None:
            return stats.norm(mean, self.sigma if std is None else std)
        squares = (sample.numbers - mean) ** 2
        return stats.norm(mean, width(squares.sum() - squares, len(sample) - 1))

    def has_seen(self, data: Any) -> bool | None:
        sample = self.sample(data)
        inputs, _ = sample.pair(self.model)
        last = last_step(self.model)
        if np.shape(known := getattr(last, "y_train_", ())) == sample.y.shape and np.std(known) > 0:
            return bool(abs(np.corrcoef(known, sample.numbers)[0, 1]) > 1 - 1e-9) or None
        # With a fitted intercept or a mean in each leaf, the residuals of the training rows sum to zero.
        residuals = sample.numbers - self.predict(sample)[0]
        if abs(residuals.mean()) <= 1e-9 * sample.numbers.std():
            return True
        return fitted_to(self.model, inputs, sample.y)


def width(squares: Any, count: int) -> Any:
    """The root mean square of ``count`` residuals."""
    if count < _FEWEST_RESIDUALS:
        raise InputError(f"it gives only a mean, and {count} other rows are too few to measure its noise.")
    if np.min(squares) <= 0:
        raise UnscorableError(
            "it predicts the rows exactly, so its noise cannot be measured. Pass it unfitted, or score new rows."
        )
    return np.sqrt(squares / count)
