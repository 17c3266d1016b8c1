"""Stochastic feed-forward networks as scikit-learn estimators."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from misspec._checks import Floats, Seed, integer, one_of, positive
from misspec._errors import InputError
from misspec.nn.model import StochasticModule, stochastic
from misspec.nn.prediction import (
    Classification,
    Regression,
    network_outcomes,
    pair,
    pointwise_loss,
    positions,
    predict,
    simulated,
)
from misspec.nn.presets import Scaling, build, default_epochs, search_kl_weight
from misspec.nn.training import fit
from misspec.selection import Outcomes

_FEWEST_STEPS = 500
_NOISES = {"constant": "gaussian", "input-dependent": "heteroscedastic"}


class _StochasticEstimator(BaseEstimator):  # type: ignore[misc]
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
    ):
        self.hidden = hidden
        self.objective = objective
        self.samples = samples
        self.kl_weight = kl_weight
        self.posterior = posterior
        self.prior_std = prior_std
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.test_samples = test_samples
        self.random_state = random_state

    def _fit(self, X: Floats, y: NDArray[Any], likelihood: str, outputs: int, strata: NDArray[Any]) -> None:
        hidden = [integer(width, "Each width in hidden") for width in np.ravel(self.hidden).tolist()]
        network = {"architecture": "mlp", "input_shape": X.shape[1:], "hidden": hidden, "outputs": outputs}
        seed = None if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        start, noise, split, self._draws_seed = np.random.default_rng(seed).integers(2**63, size=4).tolist()
        integer(self.test_samples, "test_samples")
        integer(self.batch_size, "batch_size")
        self._scaling = Scaling.of(X)
        inputs = self._scaling.standardised(X, "X")

        def trained(rows: Any, kl_weight: float) -> StochasticModule:
            data = inputs[rows].astype(np.float32), y[rows]
            model = stochastic(
                build(network, start, regression=likelihood != "categorical"),
                posterior=self.posterior,
                prior_std=self.prior_std,
                likelihood=likelihood,
            )
            epochs = default_epochs(len(data[0]), self.batch_size, _FEWEST_STEPS)
            self.history_ = fit(
                model,
                data,
                objective=self.objective,
                samples=self.samples,
                kl_weight=kl_weight,
                epochs=epochs if self.epochs is None else self.epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                schedule="cosine",
                rng=noise,
            )
            # In float64, a row's prediction does not depend on the rows beside it even in the last digits.
            return model.cpu().double().eval()

        self.search_: dict[float, float] = {}
        if self.kl_weight is None:
            held = self._held_out(strata, np.random.default_rng(split))
            self.search_ = search_kl_weight(
                lambda kl_weight: float(self._loss(trained(~held, kl_weight), inputs[held], y[held]).mean())
            )
        self.kl_weight_ = min(self.search_, key=self.search_.__getitem__) if self.kl_weight is None else self.kl_weight
        self.model_ = trained(slice(None), self.kl_weight_)

    def _held_out(self, strata: NDArray[Any], rng: np.random.Generator) -> NDArray[np.bool_]:
        """Evenly spaced rows in the order of the target, so that they cover its classes or its range."""
        if positive(self.validation_fraction, "validation_fraction") >= 1:
            raise InputError(f"validation_fraction must lie between 0 and 1, not {self.validation_fraction!r}.")
        rows = len(strata)
        if rows < 2:
            raise InputError("λ cannot be chosen with 1 sample. Give more data, or kl_weight.")
        count = min(math.ceil(self.validation_fraction * rows), rows - 1)
        order = np.lexsort((rng.random(rows), strata))
        return np.isin(np.arange(rows), order[((np.arange(count) + rng.random()) * rows / count).astype(int)])

    def _inputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "model_")
        with _as_input_errors():
            return self._scaling.standardised(validate_data(self, X, dtype=np.float64, reset=False), "X")

    def _predict(self, X: ArrayLike, level: float = 0.95) -> Any:
        inputs = self._inputs(X)
        return predict(self.model_, inputs, samples=self.test_samples, level=level, held=True, rng=self._draws_seed)

    def _loss(self, model: StochasticModule, inputs: Floats, y: NDArray[Any]) -> Floats:
        return pointwise_loss(model, (inputs, y), samples=self.test_samples, seed=self._draws_seed, held=True)

    def _outcomes(self, X: ArrayLike, y: NDArray[Any], **options: Any) -> list[Outcomes]:
        options |= {"samples": self.test_samples, "seed": self._draws_seed, "held": True}
        return network_outcomes(self.model_, (self._inputs(X), y), X, **options)

    def _simulated(self, X: ArrayLike, rng: Seed) -> NDArray[Any]:
        data = self._inputs(X), None
        return simulated(self.model_, data, rng, samples=self.test_samples, seed=self._draws_seed, held=True)[1]


class StochasticClassifier(ClassifierMixin, _StochasticEstimator):  # type: ignore[misc]
    """A ReLU network with a posterior over its weights, on standardised inputs. A candidate for `misspec.compare`.

    It predicts with ``test_samples`` weight draws that are fixed at ``fit``.

    Parameters
    ----------
    hidden
        The widths of the hidden layers.
    objective, samples, batch_size, learning_rate
        As in `fit`; the rate falls to zero along a cosine.
    kl_weight
        λ. Left out, it is chosen by the NLL of ``validation_fraction`` of the rows, in three fits or more, and the
        network is then trained on all rows.
    posterior, prior_std
        As in `stochastic`.
    epochs
        By default 20, or as many as give 500 steps.

    Attributes
    ----------
    kl_weight_, search_
        The λ that was used, and the validation NLL of each that was tried.
    model_, history_
        The `StochasticModule`, which reads standardised inputs, and what `fit` returned for it.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        with _as_input_errors():
            inputs, labels = validate_data(self, X, y, dtype=np.float64)
            check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y holds only one class, {self.classes_.tolist()[0]!r}. A classifier needs two or more.")
        self._fit(inputs, indices, "categorical", len(self.classes_), indices)
        return self

    def predict_distribution(self, X: ArrayLike) -> Classification:
        """The probabilities with their uncertainty; its ``labels`` are positions in ``classes_``."""
        prediction: Classification = self._predict(X)
        return prediction

    def predict_proba(self, X: ArrayLike) -> Floats:
        return self.predict_distribution(X).probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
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


class StochasticRegressor(RegressorMixin, _StochasticEstimator):  # type: ignore[misc]
    """As `StochasticClassifier`, for one or more numeric targets, which it standardises too.

    Parameters
    ----------
    noise
        The Gaussian noise, which is learnt: ``"constant"`` or ``"input-dependent"``.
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
    ):
        self.noise = noise
        super().__init__(
            hidden=hidden,
            objective=objective,
            samples=samples,
            kl_weight=kl_weight,
            posterior=posterior,
            prior_std=prior_std,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            validation_fraction=validation_fraction,
            test_samples=test_samples,
            random_state=random_state,
        )

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        likelihood = _NOISES[one_of(self.noise, "noise", _NOISES)]
        with _as_input_errors():
            inputs, values = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
            values = np.asarray(values, dtype=np.float64)
        self._target_scaling = Scaling.of(values)
        targets = self._target_scaling.standardised(values, "y").reshape(len(values), -1)
        self._fit(inputs, targets, likelihood, targets.shape[1] * (1 if self.noise == "constant" else 2), targets[:, 0])
        self.search_ = {kl_weight: nll + self._target_scaling.log_scale for kl_weight, nll in self.search_.items()}
        return self

    def predict_distribution(self, X: ArrayLike, *, level: float = 0.95) -> Regression:
        """The mean, the interval of probability ``level``, and the two kinds of variance, in the target's units."""
        prediction = self._predict(X, level)
        return self._target_scaling.restored_prediction(prediction)

    def predict(self, X: ArrayLike) -> Floats:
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


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
