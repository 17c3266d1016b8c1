"""statsmodels' regressions: least squares, generalised linear models and counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.data.tables import find_column
from misspec.selection._overlap import shares_rows
from misspec.selection.adapters.regressions._families import Family, family_of
from misspec.selection.adapters.regressions._rowwise import RowWise
from misspec.selection.adapters.regressions._sample import Sample, is_table

# What a model may hold for each row, beside its design matrix, and the value that changes nothing.
_PER_ROW = {"offset": 0, "exposure": 1, "weights": 1, "var_weights": 1, "exog_infl": 1}
_SETTINGS = ("family", "loglike_method", "inflation", "p")


@dataclass(frozen=True, eq=False)
class Matrices:
    """What a model knows of some rows, but for their outcomes."""

    exog: Floats
    extras: Mapping[str, Floats]
    trials: Floats | None = None

    def take(self, rows: NDArray[Any]) -> Self:
        extras = {key: values[rows] for key, values in self.extras.items()}
        return type(self)(self.exog[rows], extras, None if self.trials is None else self.trials[rows])


class Specification:
    """A statsmodels model, which holds its own rows. The ``results`` that came with it evaluate its formula."""

    def __init__(self, model: Any, results: Any = None) -> None:
        self.model, self.results, self.family = model, results, family_of(model)
        # statsmodels rebuilds its own models from these, as for the null model of a fit.
        given = model._get_init_kwds()
        self.settings = {key: given[key] for key in _SETTINGS if key in given}
        if np.any(given.get("freq_weights", 1) != 1):
            raise InputError("with freq_weights, a row stands for several observations. Repeat the rows instead.")
        extras = {key: np.asarray(given[key], dtype=np.float64) for key in _PER_ROW if given.get(key) is not None}
        extras = {key: values for key, values in extras.items() if np.any(values != _PER_ROW[key])}
        self.y, trials = np.asarray(model.endog, dtype=np.float64), None
        if self.family.name == "Binomial":
            trials = np.asarray(model.n_trials, dtype=np.float64) * extras.pop("var_weights", np.ones(len(self.y)))
            self.y = np.round(self.y * trials, 6)
        self.own = Matrices(np.asarray(model.exog, dtype=np.float64), extras, trials)
        names = model.endog_names
        self.outcome = str(names if isinstance(names, str) else names[0])

    def fit(self, rows: Matrices, y: Floats) -> Any:
        endog = y if rows.trials is None else np.column_stack([y, rows.trials - y])
        model = type(self.model)(endog, rows.exog, **self.settings, **rows.extras)
        return model.fit(**self.family.fitting)


@dataclass(frozen=True, eq=False)
class StatsmodelsFit(RowWise):
    """A fit. It is a `misspec.Fittable`. Outcomes alone belong to ``rows``; with no data, they are its own."""

    specification: Specification
    results: Any
    parameters: Mapping[str, float]
    rows: Matrices
    outcome: str | None = None
    unconverged: bool = False

    @classmethod
    def of(cls, specification: Specification, results: Any, outcome: str | None, rows: Matrices | None = None) -> Self:
        names = list(specification.model.data.param_names)
        names += results.model.data.param_names[len(names) :]
        values = dict(zip(map(str, names), np.asarray(results.params).tolist(), strict=False))
        values |= specification.family.fitted_noise(results)
        converged = getattr(results, "mle_retvals", None) or {"converged": getattr(results, "converged", True)}
        return cls(
            specification, results, values, rows or specification.own, outcome, not converged.get("converged", True)
        )

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self._family.discrete

    @property
    def prior(self) -> Mapping[str, Any]:
        return {}

    @property
    def _family(self) -> Family:
        return self.specification.family

    def sample(self, data: Any) -> Sample:
        if data is None:
            return Sample(None, self.specification.y)
        if is_table(data) and self.outcome is None:
            raise InputError(
                f"it predicts {self.specification.outcome!r}, which is no column of the table. Models of a transformed "
                "outcome cannot be compared with others: use a GLM with that link, or make it a column for all."
            )
        return Sample.of(data, self.outcome)

    def law(self, sample: Sample) -> Any:
        values = np.array(list(self.parameters.values()))
        return self._family.law(self.results.model, values, self._matrices(sample))

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        return replace(self, parameters={name: values.get(name, value) for name, value in self.parameters.items()})

    def refit(self, data: Any, *, rng: np.random.Generator) -> Self:
        sample = self.sample(data)
        results = self.specification.fit(self._matrices(sample), sample.numbers)
        return self.of(self.specification, results, self.outcome, self.rows)

    def has_seen(self, data: Any) -> bool:
        sample, model = self.sample(data), self.results.model
        if self.rows is not self.specification.own:
            return False
        if np.array_equal(sample.numbers, self.specification.y):
            return True
        return shares_rows([self.specification.y, *model.exog.T], [sample.numbers, *self._matrices(sample).exog.T])

    def _to_check(self, sample: Sample) -> dict[str, Any]:
        rows, names = self._matrices(sample), list(self.parameters)
        design = Sample(dict(zip(names, rows.exog.T, strict=False)), sample.y).columns()
        options: dict[str, Any] = {"columns": design} if sample.inputs is None else {}
        if self.rows is self.specification.own and np.array_equal(sample.numbers, self.specification.y):
            law, slopes = self.law(sample), dict[str, Any]()
            for name, error in zip(names, np.asarray(self.results.bse), strict=False):
                moved = self.with_parameters({name: self.parameters[name] + 1e-4 * error}).law(sample)
                slope = (moved.mean() - law.mean()) / (1e-4 * error) / law.std()
                slopes |= {name: slope} if np.isfinite(slope).all() and slope.any() else {}
            options |= {"slopes": slopes, "width_rows": 0 if self._family.noise else np.inf}
        return options

    def _matrices(self, sample: Sample) -> Matrices:
        rows, own = self.rows, self.specification
        if sample.inputs is None and len(sample) != len(rows.exog):
            raise InputError(f"it has {len(rows.exog)} rows, and y has {len(sample)}. For new rows, pass (X, y).")
        if sample.inputs is None or np.array_equal(sample.numbers, own.y):
            return rows
        exog = self._design(sample)
        if exog.shape == rows.exog.shape and np.allclose(exog, rows.exog):
            return rows
        if lacking := [*rows.extras, *["trials"] * bool(rows.trials is not None and np.any(rows.trials != 1))]:
            raise InputError(
                f"it was fitted with {lacking[0]}, which new rows do not come with. Pass the model unfitted, with all "
                "rows, to have it cross-validated."
            )
        return Matrices(exog, {}, None if rows.trials is None else np.ones(len(exog)))

    def _design(self, sample: Sample) -> Floats:
        model, columns = self.specification.model, sample.columns()
        width = self.rows.exog.shape[1]
        constant = np.flatnonzero(np.all(self.rows.exog == 1, axis=0))[:1]
        if hasattr(model, "formula"):
            try:
                exog = self.specification.results._transform_predict_exog(columns)[0]
            except Exception as error:  # Each library of formulas has errors of its own.
                raise InputError(f"its formula cannot be evaluated on these rows: {error}") from error
        elif hasattr(sample.inputs, "columns") and hasattr(model.data.orig_exog, "columns"):
            names = [name for j, name in enumerate(model.data.orig_exog.columns) if j not in constant]
            exog = sample.inputs[[find_column(sample.inputs, name) for name in names]]
        else:
            exog = sample.inputs
        exog = finite_array(np.reshape(exog, (len(exog), -1)), "X", ndim=2, item="(row, column)")
        if constant.size and exog.shape[1] == width - 1:
            exog = np.insert(exog, constant[0], 1.0, axis=1)
        if exog.shape != (len(sample), width):
            raise InputError(f"it takes {width} columns for each of {len(sample)} rows, but X has shape {exog.shape}.")
        return exog
