"""scikit-learn's classifiers and Gaussian density models as candidates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.selection._candidate import NamedError
from misspec.selection._outcomes import Outcomes, input_table, normal_outcomes
from misspec.selection.adapters._traces import fitted_to, same_figures

# As in scikit-learn's log_loss. One such observation costs 36 nats.
PROBABILITY_FLOOR = float(np.finfo(np.float64).eps)
DENSITIES = frozenset({"PCA", "FactorAnalysis", "GaussianMixture", "BayesianGaussianMixture"})


def from_estimator(name: str, model: Any) -> "Classifier | Gaussians":
    inner = getattr(model, "best_estimator_", model)
    kind = type(inner).__name__
    ancestors = {ancestor.__name__ for ancestor in type(inner).__mro__}
    last = inner.steps[-1][1] if "Pipeline" in ancestors else inner
    if not hasattr(model, "classes_") and not any(key.endswith("_") and key[0] != "_" for key in vars(last)):
        raise NamedError(f"Model {name!r} is a {kind} that has not been fitted. Call its fit method first.")
    if ancestors & DENSITIES:
        return Gaussians(name, inner)
    if hasattr(model, "classes_"):
        if not hasattr(model, "predict_proba"):
            raise NamedError(
                f"Model {name!r} is a {kind} with no predict_proba, so it has no log loss and cannot simulate labels. "
                "Fit it inside sklearn.calibration.CalibratedClassifierCV, which adds probabilities."
            )
        if np.ndim(model.classes_[0]):
            raise NamedError(f"Model {name!r} predicts several labels at once. Compare the models one label at a time.")
        return Classifier(name, model)
    if last is not inner and hasattr(last, "score_samples"):
        raise NamedError(
            f"Model {name!r} is a pipeline, whose densities are those of transformed data. "
            "Transform the data once for all the models, and pass the last step alone."
        )
    raise NamedError(
        f"Model {name!r} is a {kind}, which is neither a classifier, a regressor, nor a PCA, FactorAnalysis or "
        "GaussianMixture. Give it loss(data) and simulate(data, *, rng)."
    )


class Classifier:
    """Data are ``(X, y)``. The loss is minus the log probability of the label, and labels are simulated for X."""

    def __init__(self, name: str, model: Any) -> None:
        self.name, self.model = name, model
        self.classes = np.asarray(model.classes_)
        self._last: tuple[Any, Floats] | None = None

    def loss(self, data: Any) -> Floats:
        return -np.log(np.maximum(self._label_probabilities(data), PROBABILITY_FLOOR))

    def simulate(self, data: Any, *, rng: np.random.Generator) -> tuple[Any, NDArray[Any]]:
        inputs, _ = self._unpack(data)
        cumulative = self._probabilities(inputs).cumsum(axis=1)
        drawn = (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)
        return inputs, self.classes[drawn]

    def has_seen(self, data: Any) -> bool | None:
        return fitted_to(self.model, *self._unpack(data))

    def doubts(self, data: Any) -> list[str]:
        impossible = np.flatnonzero(self._label_probabilities(data) < PROBABILITY_FLOOR)
        if not impossible.size:
            return []
        return [
            f"Model {self.name!r} gives zero probability to the label of {impossible.size} observation"
            f"{'s' * (impossible.size > 1)} (the first is {impossible[0]}). Each counts as "
            f"{-np.log(PROBABILITY_FLOOR):.0f} nats, an arbitrary figure that can decide the verdict. "
            "Smooth its probabilities, as with sklearn.calibration.CalibratedClassifierCV."
        ]

    def outcomes_of(self, data: Any) -> Outcomes:
        inputs, labels = self._unpack(data)
        chances = self._probabilities(inputs)
        positions = self._positions(labels, len(chances))
        return Outcomes.from_chances(positions, chances, classes=self.classes, columns=input_table(inputs, len(labels)))

    def _unpack(self, data: Any) -> tuple[Any, NDArray[Any]]:
        if not (isinstance(data, tuple | list) and len(data) == 2):
            raise NamedError(f"Model {self.name!r} is a classifier, so data must be the pair (X, y).")
        inputs, labels = data
        if hasattr(inputs, "iloc") and hasattr(labels, "iloc") and not inputs.index.equals(labels.index):
            if not (labels.index.is_unique and len(labels) == len(inputs) and inputs.index.isin(labels.index).all()):
                raise InputError("X and y have different row labels. To pair them by position, pass y.to_numpy().")
            labels = labels.loc[inputs.index]
        labels = np.asarray(labels)
        if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
            raise InputError(f"y must hold one label an observation, but its shape is {labels.shape}.")
        return inputs, labels.reshape(-1)

    def _probabilities(self, inputs: Any) -> Floats:
        # Simulated data share their inputs with the real ones, so one prediction serves them all.
        if self._last is None or self._last[0] is not inputs:
            try:
                predicted = self.model.predict_proba(inputs)
            except (TypeError, ValueError, KeyError) as error:
                raise NamedError(f"Model {self.name!r} cannot predict from X: {error}") from error
            self._last = inputs, finite_array(predicted, f"The probabilities of model {self.name!r}", ndim=2)
        return self._last[1]

    def _label_probabilities(self, data: Any) -> Floats:
        inputs, labels = self._unpack(data)
        probabilities = self._probabilities(inputs)
        return probabilities[np.arange(len(labels)), self._positions(labels, len(probabilities))]

    def _positions(self, labels: NDArray[Any], n_rows: int) -> NDArray[np.intp]:
        if n_rows != len(labels):
            raise InputError(f"X has {n_rows} rows, but y has {len(labels)} labels.")
        positions = {label: j for j, label in enumerate(self.classes.tolist())}
        columns = np.array([positions.get(label, -1) for label in labels.tolist()], dtype=np.intp)
        if (columns < 0).any():
            first = int(np.argmin(columns))
            raise NamedError(
                f"Observation {first} has the label {labels.tolist()[first]!r}, which model {self.name!r} never saw. "
                f"Its classes are {self.classes[:12].tolist()}. Fit it on every class, spelt as in y."
            )
        return columns


class Gaussians:
    """The Gaussian, or mixture of them, that a density model stands for. Data are X, one row an observation."""

    def __init__(self, name: str, model: Any) -> None:
        self.model = model
        self.name, self.features = name, getattr(model, "feature_names_in_", None)
        self.weights = np.asarray(getattr(model, "weights_", [1.0]), dtype=np.float64)
        self.means = np.atleast_2d(np.asarray(model.means_ if hasattr(model, "means_") else model.mean_, np.float64))
        try:
            self.factors = [np.linalg.cholesky(covariance) for covariance in _covariances(model, self.means.shape)]
        except np.linalg.LinAlgError:
            raise NamedError(
                f"Model {name!r} has no variance in some direction, so it has no density. "
                "Keep fewer components than the rank of the data, and drop constant columns."
            ) from None

    def loss(self, data: Any) -> Floats:
        from scipy.linalg import solve_triangular

        values = self._rows(data)
        total = np.full(len(values), -np.inf)
        for weight, mean, factor in zip(self.weights, self.means, self.factors, strict=True):
            white = solve_triangular(factor, (values - mean).T, lower=True, check_finite=False)
            constant = np.log(weight) - np.log(np.diag(factor)).sum() - len(mean) / 2 * np.log(2 * np.pi)
            total = np.logaddexp(total, constant - np.einsum("ij,ij->j", white, white) / 2)
        return -total

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Floats:
        draws = rng.standard_normal(self._rows(data).shape)
        components = rng.choice(len(self.weights), len(draws), p=self.weights / self.weights.sum())
        for j, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            draws[components == j] = mean + draws[components == j] @ factor.T
        return draws

    def _simulated_losses(self, data: Any, repeats: int, rng: np.random.Generator) -> Floats:
        return self.loss(self.simulate(np.tile(self._rows(data), (repeats, 1)), rng=rng))

    def has_seen(self, data: Any) -> bool | None:
        rows = self._rows(data)
        if hasattr(self.model, "explained_variance_"):
            variance = np.var(rows @ self.model.components_[0], ddof=1)
            return same_figures(variance, self.model.explained_variance_[0]) or None
        centre = self.weights @ self.means
        # Any two centred tables share their mean, so it proves nothing there.
        centred = np.all(np.abs(centre) < 1e-3 * rows.std(axis=0))
        return (not centred and same_figures(centre, rows.mean(axis=0))) or None

    def outcomes_of(self, data: Any) -> list[Outcomes]:
        names = getattr(data, "columns", None) if self.features is None else self.features
        return normal_outcomes(self._rows(data), names, self.weights, self.means, self.factors)

    def _rows(self, data: Any) -> Floats:
        if data is None or isinstance(data, tuple):
            raise NamedError(f"Model {self.name!r} is a density, so data must be X alone, one row an observation.")
        if self.features is not None and hasattr(data, "columns"):
            if set(data.columns) != set(self.features):
                raise NamedError(
                    f"Model {self.name!r} was fitted to the columns {list(self.features)}, not {list(data.columns)}."
                )
            data = data[list(self.features)]
        values = finite_array(data, "data", ndim=2, item="(row, column)")
        if values.shape[1] != self.means.shape[1]:
            raise NamedError(
                f"Model {self.name!r} was fitted to {self.means.shape[1]} columns, but the data have {values.shape[1]}."
            )
        return values


def _covariances(model: Any, shape: tuple[int, ...]) -> list[Floats]:
    count, dimensions = shape
    if hasattr(model, "covariances_"):
        given = np.asarray(model.covariances_, dtype=np.float64)
        if model.covariance_type == "tied":
            return [given] * count
        return [each if each.ndim == 2 else each * np.eye(dimensions) for each in given]
    loadings = np.asarray(model.components_, dtype=np.float64)
    # Not get_covariance, which rescales a PCA that whitens; whitening changes its transform, not its density.
    if hasattr(model, "explained_variance_"):
        loadings = loadings * np.sqrt(np.maximum(model.explained_variance_ - model.noise_variance_, 0))[:, None]
    covariance = loadings.T @ loadings + model.noise_variance_ * np.eye(dimensions)
    scale = np.sqrt(np.diag(covariance))
    if scale.min() == 0 or np.linalg.eigvalsh(covariance / np.outer(scale, scale))[0] < 1e-13:
        raise np.linalg.LinAlgError
    return [covariance]
