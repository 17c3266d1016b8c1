"""statsmodels' ARIMA and other state-space models of one series, by their predictions one step ahead."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.data.tables import find_column
from misspec.selection.adapters.regressions._rowwise import RowWise
from misspec.selection.adapters.regressions._sample import Sample


def starting_rows(model: Any) -> int:
    """How many first values a model takes as given, as one of differences does."""
    return int(model.loglikelihood_burn)


def own_series(model: Any) -> Floats:
    if model.k_endog != 1 or getattr(model, "simple_differencing", False):
        raise InputError("it must describe one series, as it was measured. Fit it without simple_differencing.")
    return finite_array(np.ravel(model.endog), "Its series", item="observation")


@dataclass(frozen=True, eq=False)
class StateSpace(RowWise):
    """``model`` at its fitted ``parameters``.

    Data follow the model's own series, unless they repeat its end. With no data, its own rows from ``skipped`` on are
    scored.
    """

    model: Any
    parameters: Mapping[str, float]
    outcome: str | None = None
    skipped: int = 0
    unconverged: bool = False

    @classmethod
    def of(cls, results: Any, outcome: str | None, skipped: int = 0) -> Self:
        own_series(results.model)
        values = dict(zip(results.model.param_names, np.asarray(results.params).tolist(), strict=True))
        failed = not (getattr(results, "mle_retvals", None) or {}).get("converged", True)
        return cls(results.model, values, outcome, skipped, failed)

    @property
    def n_parameters(self) -> int:
        return len(self.parameters)

    def sample(self, data: Any) -> Sample:
        return Sample(None, own_series(self.model)[self.skipped :]) if data is None else Sample.of(data, self.outcome)

    def law(self, sample: Sample) -> Any:
        from scipy import stats

        mean, variance = self.one_step(sample)
        return stats.norm(mean, np.sqrt(variance))

    def one_step(self, sample: Sample) -> tuple[Floats, Floats]:
        """The mean and the variance of each row, given all that came before it."""
        model, n = self._extended(sample), len(sample)
        if model.nobs - n < starting_rows(model):
            raise InputError(
                f"it takes its first {starting_rows(model)} values as given, so it cannot score them. Pass no data, "
                "to have them left out for all models; or pass only rows that follow its own."
            )
        filtered = model.filter(np.array(list(self.parameters.values())), return_ssm=True)
        return filtered.forecasts[0, -n:], filtered.forecasts_error_cov[0, 0, -n:]

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        sample = self.sample(data)
        model, values = self._extended(sample), np.array(list(self.parameters.values()))
        start = model.nobs - len(sample)
        filtered = model.filter(values, return_ssm=True)
        state = rng.multivariate_normal(filtered.predicted_state[:, start], filtered.predicted_state_cov[:, :, start])
        drawn = model.simulate(values, len(sample), initial_state=state, anchor=start, rng=rng)
        return sample.with_outcomes(drawn).as_given()

    def has_seen(self, data: Any) -> bool:
        return self._overlap(self.sample(data)) > 0

    def _maximises(self, data: Any) -> bool:
        """Whether these are the rows that it was fitted to, as AIC demands."""
        return self._overlap(sample := self.sample(data)) == len(sample)

    def _overlap(self, sample: Sample) -> int:
        """How many of the model's own rows the sample repeats: all, but perhaps the first few; or none."""
        own, y = own_series(self.model), sample.numbers
        starts = (start for start in np.flatnonzero(own == y[0]) if len(own) - start >= min(5, len(own)))
        return next((len(own) - int(i) for i in starts if np.array_equal(own[i:], y[: len(own) - i])), 0)

    def _extended(self, sample: Sample) -> Any:
        own, repeated = own_series(self.model), self._overlap(sample)
        if repeated == len(sample):
            return self.model
        exog = _own_inputs(self.model)
        if exog is not None:
            new = sample.inputs
            if hasattr(new, "columns") and (names := _input_names(self.model)):
                new = new[[find_column(new, name) for name in names]]
            if new is None or np.size(new) != len(sample) * exog.shape[1]:
                raise InputError(f"it needs its {exog.shape[1]} inputs for the new rows. Pass (X, y), or a table.")
            exog = np.vstack([exog, finite_array(np.reshape(new, (len(sample), -1)), "X")[repeated:]])
        return self.model.clone(np.concatenate([own, sample.numbers[repeated:]]), exog=exog)


def _own_inputs(model: Any) -> Floats | None:
    # ARIMA adds its trend to exog, and keeps apart what the user gave.
    given = model._input_exog if hasattr(model, "_input_exog") else model.data.orig_exog
    return None if given is None else np.asarray(given, dtype=np.float64).reshape(model.nobs, -1)


def _input_names(model: Any) -> list[str]:
    inputs = _own_inputs(model)
    names = list(getattr(model.data.orig_exog, "columns", ()))
    return [] if inputs is None else names[-inputs.shape[1] :]


def fitted_without(model: Any, rows: NDArray[np.intp], outcome: str | None) -> StateSpace:
    """The model with the parameters that it learns when these rows are missing."""
    masked = own_series(model).copy()
    masked[rows] = np.nan
    blind = model.clone(masked, exog=_own_inputs(model))
    results = blind.fit() if hasattr(model, "_input_exog") else blind.fit(disp=False)
    values = dict(zip(model.param_names, np.asarray(results.params).tolist(), strict=True))
    return StateSpace(model, values, outcome, unconverged=not results.mle_retvals.get("converged", True))
