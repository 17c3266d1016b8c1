"""The classifier and the regressor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from misspec._checks import Floats, Seed, one_of
from misspec._errors import InputError
from misspec.nn.estimators._base import StochasticEstimator, as_input_errors
from misspec.nn.prediction import Classification, Regression, pair, positions
from misspec.nn.presets import Scaling
from misspec.selection import Outcomes

_NOISES = {"constant": "gaussian", "input-dependent": "heteroscedastic"}


class StochasticClassifier(ClassifierMixin, StochasticEstimator):  # type: ignore[misc]
    """A ReLU network with a posterior over its weights, on standardised inputs. A candidate for `misspec.compare`.

    It takes NaN for a gap, and DataFrames with text or dates. It predicts with ``test_samples`` weight draws that are
    fixed at ``fit``.

    Parameters
    ----------
    hidden
        The widths of the hidden layers.
    objective, samples, batch_size, learning_rate
        As in `fit`; the rate falls to zero along a cosine.
    kl_weight
        λ. Left out, it is chosen by the NLL of ``validation_fraction`` of the rows, in three fits or more. Without
        early stopping, the network is then trained on all rows.
    posterior, prior_std
        As in `stochastic`.
    epochs
        By default 20, or as many as give 500 steps. With early stopping, a network that is still improving at the end
        is trained again for three times as long, which counts if it does better on the held-out rows.
    early_stopping, patience
        Hold those rows out for good: stop after ``patience`` epochs without a lower NLL on them, keep the best epoch,
        and take conformal scores from them. By default on if ``epochs`` is left open and they are 200 or more.
    bins
        As in `Recipe`.
    class_weight
        ``"balanced"``, or a dict of how many times a row of each class counts.

    Attributes
    ----------
    classes_
        The labels, in the order of the columns of ``predict_proba``.
    kl_weight_, search_
        The λ that was used, and the validation NLL of each that was tried.
    model_, history_
        The `StochasticModule`, which reads standardised inputs, and what `fit` returned for it.
    n_gaps_
        How many inputs were missing in training.
    """

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (64, 64),
        objective: str = "ml",
        samples: int = 5,
        kl_weight: float | None = None,
        posterior: str = "mean-field",
        prior_std: float = 1.0,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.02,
        validation_fraction: float = 0.2,
        test_samples: int = 100,
        random_state: int | np.random.RandomState | None = None,
        early_stopping: bool | None = None,
        patience: int | None = None,
        bins: int | None = None,
        class_weight: str | dict[Any, float] | None = None,
    ):
        self.class_weight = class_weight
        super().__init__(**_others(locals(), "class_weight"))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the rows of ``X`` and their targets ``y``, choosing λ unless it was given."""
        inputs, labels = self._training_data(X, y)
        with as_input_errors():
            check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y holds only one class, {self.classes_.tolist()[0]!r}. A classifier needs two or more.")
        with as_input_errors():
            weights = self.class_weight and compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
        self._fit(inputs, indices, "categorical", len(self.classes_), indices, weights if self.class_weight else None)
        return self

    def predict_distribution(self, X: ArrayLike) -> Classification:
        """The probabilities with their uncertainty; its ``labels`` are positions in ``classes_``."""
        prediction: Classification = self._predict(X)
        return prediction

    def predict_set(self, X: ArrayLike, *, level: float = 0.95) -> NDArray[np.bool_]:
        """Split-conformal sets, (N, classes), which hold the true class with a probability of at least ``level``."""
        probabilities = self.predict_proba(X)
        return self._conformal.sets(probabilities, level)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The mean probabilities over the draws, as (rows, classes), in the order of ``classes_``."""
        return self.predict_distribution(X).probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row."""
        indices = self.predict_distribution(X).labels
        return self.classes_[indices]

    def loss(self, data: tuple[Any, Any]) -> Floats:
        """−ln p(y | x) for each row of ``(X, y)``, in nats."""
        X, y = pair(data)
        inputs = self._inputs(X)
        return self._loss(self.model_, inputs, positions(np.asarray(y), self.classes_.tolist()))

    def simulate(self, data: tuple[Any, Any], *, rng: Seed) -> tuple[Any, NDArray[Any]]:
        """The same inputs, with labels drawn from ``predict_proba``."""
        X, _ = pair(data)
        indices = self._simulated(X, rng)
        return X, self.classes_[indices]

    def outcomes_of(self, data: tuple[Any, Any]) -> list[Outcomes]:
        """What `misspec.check` examines, for each output."""
        X, y = pair(data)
        return self._outcomes(X, positions(np.asarray(y), self.classes_.tolist()), classes=self.classes_)


class StochasticRegressor(RegressorMixin, StochasticEstimator):  # type: ignore[misc]
    """As `StochasticClassifier`, for one or more numeric targets, which it standardises too.

    Parameters
    ----------
    noise
        The Gaussian noise, which is learnt: ``"constant"`` or ``"input-dependent"``.

    Attributes
    ----------
    kl_weight_, search_, model_, history_, n_gaps_
        As in `StochasticClassifier`.
    """

    def __init__(
        self,
        *,
        hidden: Sequence[int] = (64, 64),
        noise: str = "constant",
        objective: str = "ml",
        samples: int = 5,
        kl_weight: float | None = None,
        posterior: str = "mean-field",
        prior_std: float = 1.0,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.02,
        validation_fraction: float = 0.2,
        test_samples: int = 100,
        random_state: int | np.random.RandomState | None = None,
        early_stopping: bool | None = None,
        patience: int | None = None,
        bins: int | None = None,
    ):
        self.noise = noise
        super().__init__(**_others(locals(), "noise"))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the rows of ``X`` and their targets ``y``, choosing λ unless it was given."""
        likelihood = _NOISES[one_of(self.noise, "noise", _NOISES)]
        with as_input_errors():
            inputs, values = self._training_data(X, y, multi_output=True, y_numeric=True)
            values = np.asarray(values, dtype=np.float64)
        self._target_scaling = Scaling.of(values)
        targets = self._target_scaling.standardised(values, "y").reshape(len(values), -1)
        self._fit(inputs, targets, likelihood, targets.shape[1] * (1 if self.noise == "constant" else 2), targets[:, 0])
        self.search_ = {kl_weight: nll + self._target_scaling.log_scale for kl_weight, nll in self.search_.items()}
        return self

    def predict_distribution(self, X: ArrayLike, *, level: float = 0.95, conformal: bool | None = None) -> Regression:
        """The mean, the interval of probability ``level``, and the two kinds of variance, in the target's units.

        With ``conformal``, the intervals are widened or narrowed until they hold ``level`` of the rows that early
        stopping held out. That is the default if those were 200 or more.
        """
        prediction = self._predict(X, level, conformal)
        return self._target_scaling.restored_prediction(prediction)

    def predict(self, X: ArrayLike) -> Floats:
        """The mean prediction over the draws, in the targets' units."""
        return self.predict_distribution(X).mean

    def loss(self, data: tuple[Any, Any]) -> Floats:
        """−ln p(y | x) for each row of ``(X, y)`` in nats, the density being in the target's own units."""
        X, y = pair(data)
        inputs = self._inputs(X)
        losses = self._loss(self.model_, inputs, self._target_scaling.standardised(y, "y"))
        return losses + self._target_scaling.log_scale

    def simulate(self, data: tuple[Any, Any], *, rng: Seed) -> tuple[Any, Floats]:
        """The same inputs, with targets drawn from the mixture that `loss` scores."""
        X, _ = pair(data)
        targets = self._simulated(X, rng)
        return X, self._target_scaling.restored(targets)

    def outcomes_of(self, data: tuple[Any, Any]) -> list[Outcomes]:
        """What `misspec.check` examines, for each output."""
        X, y = pair(data)
        return self._outcomes(X, self._target_scaling.standardised(y, "y"), scaling=self._target_scaling)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _others(arguments: dict[str, Any], own: str) -> dict[str, Any]:
    """scikit-learn reads the parameters from each class's signature, so they are spelt out there, but only there."""
    return {name: value for name, value in arguments.items() if name not in ("self", "__class__", own)}
