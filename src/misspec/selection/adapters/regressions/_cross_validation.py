"""An unfitted model, with each row scored by a fit that did not see it."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError, MisspecWarning
from misspec.selection._candidate import UnscorableError
from misspec.selection._outcomes import Outcomes
from misspec.selection.adapters._sklearn import Classifier, Gaussians
from misspec.selection.adapters.regressions._own_form import PAIR, TABLE, InOwnForm
from misspec.selection.adapters.regressions._rowwise import RowWise
from misspec.selection.adapters.regressions._sample import Sample, rows_of
from misspec.selection.adapters.regressions._sklearn import Regressor, estimator_type, width
from misspec.selection.adapters.regressions._state_space import fitted_without, own_series
from misspec.selection.adapters.regressions._statsmodels import Specification, StatsmodelsFit
from misspec.selection.adapters.regressions._survival import Durations, Survival, has_inputs

Rows = NDArray[np.intp]
# The rows to learn from and those to score give a candidate, and the data on which it scores those.
Learner = Callable[[Rows, Rows], tuple[Any, Any]]


def deal_folds(n_folds: int, units: NDArray[Any], strata: NDArray[Any] | None, rng: np.random.Generator) -> Rows:
    """Each row's fold. Rows of one unit stay together, and each stratum is spread over the folds."""
    order = rng.permutation(len(units))
    order = order if strata is None else order[np.argsort(pd.factorize(strata)[0][order], kind="stable")]
    turn = np.empty(len(units), dtype=np.intp)
    turn[order] = pd.factorize(units[order])[0]
    if turn.max() < 1:
        raise InputError("There is only one row or group, so nothing can be held out.")
    return turn % n_folds


@dataclass(frozen=True, eq=False)
class _FoldFit:
    rows: Rows
    model: Any
    data: Any


class CrossValidated:
    """A candidate for the rows of ``data`` alone, which are in the folds ``fold``."""

    cross_validated = True

    def __init__(self, learn: Learner, data: Any, fold: Rows) -> None:
        self.data, self.parts = data, []
        for k in np.unique(fold):
            scored = np.flatnonzero(fold == k)
            with warnings.catch_warnings():
                # A fold's doubts would come ten times over. One that failed is marked as unconverged.
                warnings.simplefilter("ignore", MisspecWarning)
                try:
                    self.parts.append(_FoldFit(scored, *learn(np.flatnonzero(fold != k), scored)))
                except InputError:
                    raise
                except (ValueError, ArithmeticError, np.linalg.LinAlgError) as error:
                    raise UnscorableError(f"it cannot be fitted without fold {k + 1}: {error}") from error
        self._share_residuals()
        first = self.parts[0].model
        self.discrete = getattr(first, "discrete", None)
        self.n_parameters = getattr(first, "n_parameters", None) or len(getattr(first, "parameters", ())) or None
        self.unconverged = self._gathered(lambda part: getattr(part.model, "unconverged", False)) > 0

    def _share_residuals(self) -> None:
        """A regressor that gives only a mean takes, in each fold, the width of its residuals in the others."""
        if not isinstance(self.parts[0].model, Regressor):
            return
        samples = [part.model.sample(part.data) for part in self.parts]
        squares = [np.sum((s.numbers - p.model.predict(s)[0]) ** 2) for p, s in zip(self.parts, samples, strict=True)]
        for part, own in zip(self.parts, squares, strict=True):
            part.model.sigma = width(sum(squares) - own, sum(map(len, samples)) - len(part.rows))

    def _gathered(self, values: Callable[[_FoldFit], Any]) -> Floats:
        gathered = np.empty(sum(len(part.rows) for part in self.parts))
        for part in self.parts:
            gathered[part.rows] = values(part)
        return gathered

    def _demand_own(self, data: Any) -> None:
        if data is not self.data:
            raise InputError("it is cross-validated, and scores only those rows. For other data, fit it first.")

    def loss(self, data: Any) -> Floats:
        self._demand_own(data)
        return self._gathered(lambda part: np.asarray(part.model.loss(part.data)))

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        raise InputError("An unfitted model simulates only its losses. To simulate data, fit it first.")

    def _simulated_losses(self, data: Any, repeats: int, rng: np.random.Generator) -> Floats:
        self._demand_own(data)
        return np.concatenate([part.model._simulated_losses(part.data, repeats, rng) for part in self.parts])

    def outcomes_of(self, data: Any) -> Outcomes | list[Outcomes]:
        self._demand_own(data)
        found = [part.model.outcomes_of(part.data) for part in self.parts]
        by_output = zip(*(each if isinstance(each, list) else [each] for each in found), strict=True)
        outputs = [self._joined(folds) for folds in by_output]
        return outputs[0] if len(outputs) == 1 else outputs

    def _joined(self, found: Sequence[Outcomes]) -> Outcomes:
        order = np.argsort(np.concatenate([part.rows for part in self.parts]))
        joined: dict[str, Any] = {
            key: np.concatenate([getattr(each, key) for each in found])[order]
            for key in ("y", "low", "high", "centre", "width", "censored", "zero", "chances", "series")
            if all(getattr(each, key) is not None for each in found)
        }
        if found[0].columns is not None:
            columns = pd.concat([each.columns for each in found]).iloc[order]
            joined["columns"] = columns if columns.index.is_unique else columns.reset_index(drop=True)
        return replace(found[0], **joined, slopes={}, information=None, width_rows=np.inf, advise=None)


def estimator_learner(name: str, model: Any, sample: Sample) -> Learner:
    from sklearn.base import clone

    sample.pair()
    if estimator_type(model) == "classifier" and not hasattr(model, "predict_proba"):
        raise InputError("it has no predict_proba. Put it inside sklearn.calibration.CalibratedClassifierCV.")

    def learn(training: Rows, scored: Rows) -> tuple[Any, Any]:
        fitted, data = clone(model).fit(*sample.take(training).pair()), sample.take(scored).pair()
        if hasattr(fitted, "loss") and callable(fitted.loss) and hasattr(fitted, "simulate"):
            return InOwnForm(fitted, PAIR, None), data
        return InOwnForm(Classifier(name, fitted), PAIR, None) if hasattr(fitted, "classes_") else Regressor(
            fitted, None
        ), data

    return learn


def density_learner(name: str, model: Any, points: Any, rng: np.random.Generator) -> Learner:
    from sklearn.base import clone

    model = clone(model)
    if model.random_state is None:
        # A mixture starts at random, and the verdict must follow from rng.
        model.set_params(random_state=int(rng.integers(2**31)))

    def learn(training: Rows, scored: Rows) -> tuple[Any, Any]:
        return Gaussians(name, clone(model).fit(rows_of(points, training))), rows_of(points, scored)

    return learn


def curve_learner(curve: Any, table: pd.DataFrame, rng: np.random.Generator, *, grouped: bool) -> Learner:
    if dependent := sorted(curve.settings.keys() & {"correlation", "covariance"}):
        raise InputError(f"with {dependent[0]}, its rows cannot be dealt into folds here. Use misspec.curves.fit.")
    if "random" in curve.settings and not grouped:
        raise InputError("with random, whole subjects must be held out. Pass their labels as groups.")
    whole = curve.fit(table, rng=rng)

    def learn(training: Rows, scored: Rows) -> tuple[Any, Any]:
        fitted = whole.refit(table.iloc[training], rng=rng)
        return InOwnForm(fitted, TABLE, curve.y), table.iloc[scored]

    return learn


def regression_learner(specification: Specification) -> Learner:
    def learn(training: Rows, scored: Rows) -> tuple[Any, Any]:
        results = specification.fit(specification.own.take(training), specification.y[training])
        return StatsmodelsFit.of(specification, results, None, specification.own.take(scored)), specification.y[scored]

    return learn


def series_learner(model: Any, skipped: int) -> Learner:
    def learn(training: Rows, scored: Rows) -> tuple[Any, Any]:
        series = fitted_without(model, scored + skipped, None)
        y = own_series(model)[skipped:]
        mean, variance = series.one_step(Sample(None, y))
        return _GaussianRows(mean[scored], variance[scored], series.n_parameters, series.unconverged), y[scored]

    return learn


@dataclass(frozen=True, eq=False)
class _GaussianRows(RowWise):
    mean: Floats
    variance: Floats
    n_parameters: int
    unconverged: bool

    def law(self, sample: Sample) -> Any:
        from scipy import stats

        return stats.norm(self.mean, np.sqrt(self.variance))


def survival_learner(model: Any, rows: Durations) -> Learner:
    if has_inputs(model) and rows.table is None:
        raise InputError("it needs a table, and y to name its columns of durations and events.")

    def learn(training: Rows, scored: Rows) -> tuple[Any, Any]:
        known, fitter = rows.take(training), copy.deepcopy(model)
        fitted = fitter.fit(known.table, *rows.columns) if has_inputs(model) else fitter.fit(known.times, known.events)
        return Survival(fitted, *rows.columns), rows.take(scored).as_given()

    return learn
