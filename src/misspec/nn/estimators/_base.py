"""What the classifier and the regressor share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from misspec._checks import Floats, Seed, integer, positive
from misspec._errors import InputError, warn
from misspec.data.datasets import describe_inputs, encode_inputs, gap_doubts
from misspec.nn.model import StochasticModule, stochastic
from misspec.nn.prediction import (
    Batches,
    network_outcomes,
    output_chunks,
    pointwise_loss,
    simulated,
    summarised,
)
from misspec.nn.presets import (
    FEWEST_ROWS,
    Conformal,
    Scaling,
    build,
    converged,
    default_epochs,
    default_patience,
    ramps_for,
    search_kl_weight,
)
from misspec.nn.training import fit
from misspec.selection import Outcomes

_FEWEST_STEPS = 500


class _Trained(NamedTuple):
    model: StochasticModule
    history: pd.DataFrame


class StochasticEstimator(BaseEstimator):  # type: ignore[misc]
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
        self.early_stopping = early_stopping
        self.patience = patience
        self.bins = bins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _training_data(self, X: Any, y: ArrayLike, **checks: Any) -> tuple[Floats, NDArray[Any]]:
        """A DataFrame with text or dates is encoded as `misspec.data.load` encodes a file."""
        self._columns, self.n_gaps_ = None, 0
        checks |= {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
        with as_input_errors():
            if not isinstance(X, pd.DataFrame) or all(dtype.kind in "biuf" for dtype in X.dtypes):
                inputs, targets = validate_data(self, X, y, **checks)
                self.n_gaps_ = int(np.isnan(inputs).sum())
                return inputs, targets
            table = self._table(X, reset=True)
            self._columns, doubts = describe_inputs(table, list(table.columns))
            inputs, gaps, _ = encode_inputs(table, self._columns)
            self.n_gaps_, self._gapped = sum(gaps.values()), set(gaps)
            warn(doubts)
            return check_X_y(inputs, y, estimator=self, **checks)  # type: ignore[no-any-return]

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        validate_data(self, X, skip_check_array=True, reset=reset)
        table = pd.DataFrame(X).reset_index(drop=True)
        table.attrs = {"source": "X"}
        names = table.columns if self._columns is None else [column["name"] for column in self._columns]
        return table.set_axis([str(name) for name in names], axis="columns")

    def _fit(
        self, X: Floats, y: NDArray[Any], likelihood: str, outputs: int, strata: NDArray[Any], class_weights: Any = None
    ) -> None:
        seed = None if self.random_state is None else check_random_state(self.random_state).randint(2**31)
        start, noise, split, self._draws_seed = np.random.default_rng(seed).integers(2**63, size=4).tolist()
        integer(self.test_samples, "test_samples")
        integer(self.batch_size, "batch_size")
        self._scaling = Scaling.of(X, gaps=True)
        inputs = self._scaling.standardised(X, "X")
        network = {
            "architecture": "mlp",
            "input_shape": inputs.shape[1:],
            "hidden": [integer(width, "Each width in hidden") for width in np.ravel(self.hidden).tolist()],
            "outputs": outputs,
            "ramps": ramps_for(inputs, None if self.bins is None else integer(self.bins, "bins", minimum=0)),
        }
        stops = self._stops_early(len(X))
        held = self._held_out(strata, np.random.default_rng(split)) if stops or self.kl_weight is None else None
        fitted: dict[float, _Trained] = {}

        def train(rows: Any, kl_weight: float, longer: int | None = None) -> _Trained:
            data = inputs[rows].astype(np.float32), y[rows]
            model = stochastic(
                build(network, start, regression=likelihood != "categorical"),
                posterior=self.posterior,
                prior_std=self.prior_std,
                likelihood=likelihood,
            )
            epochs = longer or self._epochs(len(data[0]))
            patience = longer or default_patience(epochs)
            patience = patience if self.patience is None else self.patience
            history = fit(
                model,
                data,
                objective=self.objective,
                samples=self.samples,
                kl_weight=kl_weight,
                epochs=epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                schedule="cosine",
                validation=(inputs[held], y[held]) if stops else None,
                patience=patience if stops else None,
                class_weights=class_weights,
                rng=noise,
            )
            # In float64, a row's prediction does not depend on the rows beside it even in the last digits.
            fitted[kl_weight] = _Trained(model.cpu().double().eval(), history)
            return fitted[kl_weight]

        def validation(model: StochasticModule) -> Any:
            return self._chunks(model, Batches((inputs[held], y[held]), "X", labelled=True))

        self.search_: dict[float, float] = {}
        if self.kl_weight is None and held is not None:
            counts = None if class_weights is None else class_weights[y[held]]
            self.search_ = search_kl_weight(
                lambda weight: float(
                    np.average(self._loss(train(~held, weight).model, inputs[held], y[held]), weights=counts)
                )
            )
        self.kl_weight_ = min(self.search_, key=self.search_.__getitem__) if self.kl_weight is None else self.kl_weight
        if not (stops and self.search_):
            train(~held if stops and held is not None else slice(None), self.kl_weight_)
        self.model_, self.history_ = fitted[self.kl_weight_]
        if stops and held is not None and self.epochs is None:
            again, epochs = partial(train, ~held, self.kl_weight_), self._epochs(int((~held).sum()))
            self.model_, self.history_ = converged(fitted[self.kl_weight_], epochs, again, validation)
        self._conformal = Conformal(np.empty(0))
        if stops:
            self._conformal = Conformal.of(self.model_.likelihood, validation(self.model_))

    def _epochs(self, rows: int) -> int:
        if self.epochs is None:
            return default_epochs(rows, self.batch_size, _FEWEST_STEPS)
        return integer(self.epochs, "epochs")

    def _stops_early(self, rows: int) -> bool:
        if positive(self.validation_fraction, "validation_fraction") >= 1:
            raise InputError(f"validation_fraction must lie between 0 and 1, not {self.validation_fraction!r}.")
        if self.early_stopping not in (None, True, False):
            raise InputError(f"early_stopping must be True, False or None, not {self.early_stopping!r}.")
        if self.early_stopping is not None:
            return bool(self.early_stopping)
        return self.patience is not None or (self.epochs is None and self.validation_fraction * rows >= FEWEST_ROWS)

    def _held_out(self, strata: NDArray[Any], rng: np.random.Generator) -> NDArray[np.bool_]:
        """Evenly spaced rows in the order of the target, so that they cover its classes or its range."""
        rows = len(strata)
        if rows < 2:
            raise InputError("Nothing can be held out of 1 sample. Give more data, or kl_weight and no early stopping.")
        count = min(math.ceil(self.validation_fraction * rows), rows - 1)
        order = np.lexsort((rng.random(rows), strata))
        return np.isin(np.arange(rows), order[((np.arange(count) + rng.random()) * rows / count).astype(int)])

    def _inputs(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "model_")
        with as_input_errors():
            if self._columns is None:
                values = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
                count = self._scaling.new_gaps(values)
                doubts = [
                    f"X has {count:,} NaN in columns that had no gaps in training. The training means take their place."
                ] * bool(count)
            else:
                table = self._table(X, reset=False)
                values, gaps, doubts = encode_inputs(table, self._columns)
                doubts += gap_doubts(table, {name: count for name, count in gaps.items() if name not in self._gapped})
        warn(doubts)
        return self._scaling.standardised(values, "X")

    def _predict(self, X: ArrayLike, level: float = 0.95, conformal: bool | None = None) -> Any:
        batches = Batches(self._inputs(X), "X", labelled=False)
        chunks = self._chunks(self.model_, batches)
        return summarised(self.model_.likelihood, chunks, self._conformal.tail(level, conformal))

    def _chunks(self, model: StochasticModule, batches: Batches) -> Any:
        return output_chunks(model, batches, samples=self.test_samples, held=True, rng=self._draws_seed)

    def _loss(self, model: StochasticModule, inputs: Floats, y: NDArray[Any]) -> Floats:
        return pointwise_loss(model, (inputs, y), samples=self.test_samples, seed=self._draws_seed, held=True)

    def _outcomes(self, X: ArrayLike, y: NDArray[Any], **options: Any) -> list[Outcomes]:
        options |= {"samples": self.test_samples, "seed": self._draws_seed, "held": True}
        return network_outcomes(self.model_, (self._inputs(X), y), X, **options)

    def _simulated(self, X: ArrayLike, rng: Seed) -> NDArray[Any]:
        data = self._inputs(X), None
        return simulated(self.model_, data, rng, samples=self.test_samples, seed=self._draws_seed, held=True)[1]


@contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
