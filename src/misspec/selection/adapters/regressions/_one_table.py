"""Which column the rivals predict, and each of them as a candidate for the same rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import finite_array, integer
from misspec._errors import InputError
from misspec._progress import progress
from misspec.data.tables import match_column
from misspec.selection._inputs import child_seed, naming, noting_failure, numbered
from misspec.selection.adapters._scipy import Distribution
from misspec.selection.adapters._sklearn import DENSITIES, from_estimator
from misspec.selection.adapters.regressions import _cross_validation as cv
from misspec.selection.adapters.regressions._own_form import OUTCOMES, PAIR, TABLE, InOwnForm
from misspec.selection.adapters.regressions._sample import Sample, ancestors, is_pair, is_table
from misspec.selection.adapters.regressions._sklearn import Regressor, estimator_type, is_fitted
from misspec.selection.adapters.regressions._state_space import StateSpace, own_series, starting_rows
from misspec.selection.adapters.regressions._statsmodels import Specification, StatsmodelsFit
from misspec.selection.adapters.regressions._survival import Durations, Survival

_MAX_FOLDS = 1000


@dataclass(frozen=True)
class _ModelKind:
    """``library`` is statsmodels, series, lifelines, estimator, density, network, curve or distribution."""

    library: str
    fitted: bool


def _kind(model: Any) -> _ModelKind | None:
    if isinstance(model, type):
        return None
    packages, names = {kind.__module__.split(".")[0] for kind in type(model).__mro__}, ancestors(model)
    if "statsmodels" in packages and (hasattr(model, "endog") or hasattr(model, "params")):
        fitted = hasattr(model, "params")
        series = "MLEModel" in ancestors(model.model if fitted else model)
        return _ModelKind("series" if series else "statsmodels", fitted)
    if "lifelines" in packages:
        return _ModelKind("lifelines", hasattr(model, "durations"))
    if "misspec" in packages and names & {"Curve", "Fit"} and hasattr(getattr(model, "curve", model), "formula"):
        return _ModelKind("curve", "Fit" in names)
    if "misspec" in packages and "Run" in names:
        return _ModelKind("network", True)
    if hasattr(model, "get_params") and estimator_type(model) in ("regressor", "classifier"):
        return _ModelKind("estimator", is_fitted(model))
    if hasattr(model, "get_params") and names & DENSITIES and not is_fitted(model):
        return _ModelKind("density", False)
    scores, draws = (any(hasattr(model, each) for each in pair) for pair in (("logpdf", "logpmf"), ("rvs", "sample")))
    return _ModelKind("distribution", True) if scores and draws and not hasattr(model, "loss") else None


def _statsmodel(model: Any) -> Any:
    return model.model if hasattr(model, "params") else model


def _named_outcomes(model: Any, kind: _ModelKind) -> Sequence[str | None]:
    """The column that a model says it predicts, and after it any that marks events."""
    if kind.library in ("statsmodels", "series"):
        names = _statsmodel(model).endog_names
        return [names if isinstance(names, str) else names[0]]
    if kind.library == "curve":
        return [y] if isinstance(y := getattr(model, "curve", model).y, str) else []
    if kind.library == "network":
        return list(model.data["layout"].get("targets", ()))[:1]
    return [model.duration_col, model.event_col] if getattr(model, "duration_col", None) else []


def _outcome_columns(
    models: Mapping[str, Any], kinds: Mapping[str, _ModelKind], data: Any, y: str | Sequence[str] | None
) -> tuple[str | None, str | None]:
    if y is not None and not (is_table(data) and 1 <= len(y := [y] if isinstance(y, str) else list(y)) <= 2):
        raise InputError("y names the measured column of a table, or its columns of durations and events.")
    stated = [names for name, kind in kinds.items() if (names := _named_outcomes(models[name], kind))]
    if not is_table(data):
        return None, None
    table = pd.DataFrame(columns=list(data))
    stated = [names for names in ([y] if y else []) + stated if y or match_column(table, str(names[0])) is not None]
    columns = {match_column(table, str(names[0])) for names in stated} - {None}
    if len(columns) > 1:
        raise InputError(f"Rival models must describe one column, not {' and '.join(sorted(map(repr, columns)))}.")
    events = (names[1] for names in stated if len(names) > 1)
    return stated[0][0] if stated else None, next(events, None)


def _own_outcomes(model: Any, kind: _ModelKind) -> Any:
    if kind.library == "series":
        return own_series(_statsmodel(model))
    return Specification(_statsmodel(model)).y if kind.library == "statsmodels" else None


def from_library(name: str, model: Any, data: Any = None, rng: np.random.Generator | None = None) -> Any:
    """One model as a candidate for ``data``, if it needs this package for that; or else as it is."""
    entropy = 0 if rng is None else int(rng.integers(2**53))
    return on_one_table({name: model}, data, entropy=entropy)[0][name]


def on_one_table(
    models: Mapping[str, Any],
    data: Any,
    *,
    y: str | Sequence[str] | None = None,
    folds: int = 10,
    groups: Any = None,
    entropy: int = 0,
    failures: dict[str, str] | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """The models, with those of other libraries and other forms of data as candidates for ``data``; and notes on how.

    Unfitted ones are cross-validated on the same folds. Given ``failures``, one whose fit fails is noted there.
    """
    kinds = {name: kind for name, model in models.items() if (kind := _kind(model))}
    outcome, event = _outcome_columns(models, kinds, data, y)
    integer(folds, "folds", minimum=2, maximum=_MAX_FOLDS)
    own = {}
    for name, kind in kinds.items():
        with naming(name):
            if (data is None or not kind.fitted) and (values := _own_outcomes(models[name], kind)) is not None:
                own[name] = values
    _check_same_outcomes(own, data, outcome)
    series = [_statsmodel(models[name]) for name, kind in kinds.items() if kind.library == "series"]
    skipped = max(map(starting_rows, series), default=0) if data is None and len(series) == len(models) else 0
    meeting = _Meeting(data, outcome, event, skipped)

    adapted, notes = (
        dict(models),
        [f"The first {skipped} values only start the series, and are not scored."] * bool(skipped),
    )
    for name, kind in kinds.items():
        with naming(name):
            adapted[name] = meeting.fitted(name, models[name], kind) if kind.fitted else None
    if unfitted := sorted(name for name, kind in kinds.items() if not kind.fitted):
        with naming(unfitted[0]):
            outcomes = meeting.outcomes(models[unfitted[0]], kinds[unfitted[0]], own.get(unfitted[0]))
        classifying = any(estimator_type(models[name]) == "classifier" for name in unfitted)
        units = np.arange(len(outcomes)) if groups is None else meeting.units(groups, len(outcomes))
        rng = np.random.default_rng(child_seed(entropy, "folds"))
        fold = cv.deal_folds(folds, units, outcomes if classifying else None, rng)
        with progress("Cross-validating", len(unfitted)) as advance:
            for name in unfitted:
                with noting_failure(name, failures), naming(name):
                    child = np.random.default_rng(child_seed(entropy, name))
                    learn = meeting.learner(name, models[name], kinds[name], child, grouped=groups is not None)
                    adapted[name] = cv.CrossValidated(learn, data, fold)
                advance()
        adapted = {name: model for name, model in adapted.items() if name not in (failures or {})}
        whole = " of whole groups" * (groups is not None)
        notes.append(f"Cross-validated on the same {fold.max() + 1} folds{whole}: {', '.join(unfitted)}.")
    return adapted, notes


def _check_same_outcomes(own: Mapping[str, Any], data: Any, outcome: str | None) -> None:
    """Models that bring their own rows must bring the same outcomes as each other and as the data."""
    if not own:
        return
    first, expected = next(iter(own.items()))
    with naming(first):
        if data is not None:
            first, expected = "", Sample.of(data, outcome).numbers
    for name, values in own.items():
        if values.shape != expected.shape or not np.allclose(values, expected, rtol=1e-12, atol=0):
            raise InputError(
                f"Model {name!r} holds other outcomes than {f'model {first!r}' if first else 'the data'}. All must "
                "describe the same values, in one order: not a transform of them, and with no row dropped for a gap."
            )


@dataclass(frozen=True, eq=False)
class _Meeting:
    data: Any
    outcome: str | None
    event: str | None
    skipped: int

    def fitted(self, name: str, model: Any, kind: _ModelKind) -> Any:
        table, pair = is_table(self.data), is_pair(self.data)
        if kind.library == "statsmodels":
            specification = Specification(model.model, model)
            # A formula's left side may be an expression, which a table has no column for.
            named = not hasattr(model.model, "formula") or not table or specification.outcome in self.data
            return StatsmodelsFit.of(specification, model, self.outcome if named else None)
        if kind.library == "series":
            return StateSpace.of(model, self.outcome, self.skipped)
        if kind.library == "lifelines":
            return Survival(model, self.outcome, self.event)
        if kind.library == "curve":
            return InOwnForm(model, TABLE, model.curve.y) if pair else model
        if kind.library == "distribution":
            has_inputs = (table and self.outcome) or (pair and isinstance(self.data, tuple) and np.ndim(self.data[0]))
            return InOwnForm(Distribution(name, model), OUTCOMES, self.outcome) if has_inputs else model
        own = callable(getattr(model, "loss", None)) and hasattr(model, "simulate")
        if not own and estimator_type(model) == "regressor":
            return Regressor(model, self.outcome)
        return InOwnForm(model if own else from_estimator(name, model), PAIR, self.outcome) if table else model

    def outcomes(self, model: Any, kind: _ModelKind, own: Any) -> Any:
        if kind.library == "lifelines":
            return Durations.of(self.data, self.outcome, self.event).times
        if kind.library == "density":
            return self.points()
        return Sample.of(self.data, self.outcome).y if own is None else own[self.skipped :]

    def points(self) -> Any:
        """The data as a density takes them."""
        if self.data is None or isinstance(self.data, tuple) or self.outcome is not None:
            raise InputError("it is a density, so data must be X alone, one row an observation, with no y.")
        values = finite_array(self.data, "data", ndim=2, item="(row, column)")
        return self.data if isinstance(self.data, pd.DataFrame) else values

    def units(self, groups: Any, count: int) -> Any:
        rows = self.data[0] if is_pair(self.data) else self.data
        if isinstance(groups, pd.Series) and hasattr(rows, "iloc") and not groups.index.equals(rows.index):
            raise InputError("groups and the data have different row labels. Give them in one order.")
        return numbered(groups, "groups", count)[0]

    def learner(
        self, name: str, model: Any, kind: _ModelKind, rng: np.random.Generator, *, grouped: bool
    ) -> cv.Learner:
        if kind.library == "statsmodels":
            return cv.regression_learner(Specification(model))
        if kind.library == "series":
            return cv.series_learner(model, self.skipped)
        if kind.library == "lifelines":
            return cv.survival_learner(model, Durations.of(self.data, self.outcome, self.event))
        if kind.library == "density":
            return cv.density_learner(name, model, self.points(), rng)
        sample = Sample.of(self.data, self.outcome)
        if kind.library == "curve":
            return cv.curve_learner(model, sample.table(model.y), rng, grouped=grouped)
        return cv.estimator_learner(name, model, sample)
