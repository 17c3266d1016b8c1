"""lifelines' parametric models of durations that may be censored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.data.tables import find_column, finite_column
from misspec.selection._outcomes import Outcomes
from misspec.selection._overlap import shares_rows
from misspec.selection.adapters.regressions._sample import ancestors, is_pair, is_table

# lifelines predicts every row at every time, so rows are paired with their own times in blocks.
_BLOCK = 256
_GRID = 600


def has_inputs(model: Any) -> bool:
    """Whether it is a regression. Refuses a model that gives no density."""
    kinds = ancestors(model)
    if not kinds & {"ParametricUnivariateFitter", "ParametricRegressionFitter"}:
        raise InputError(
            f"lifelines' {type(model).__name__} has no density, so it has no log loss. Use a parametric model, such as "
            "WeibullFitter or WeibullAFTFitter."
        )
    return "ParametricRegressionFitter" in kinds


@dataclass(frozen=True, eq=False)
class Durations:
    """Each row's time, and whether its event was seen then. ``table`` is None for the pair of the two alone."""

    times: Floats
    events: NDArray[np.bool_]
    table: pd.DataFrame | None
    columns: tuple[str, str | None]

    @classmethod
    def of(cls, data: Any, duration: str | None, event: str | None) -> "Durations":
        table = None
        if is_table(data):
            if duration is None:
                raise InputError("name the table's columns of durations and events, as in y=['week', 'arrest'].")
            table = pd.DataFrame(data)
            duration, event = find_column(table, duration), event and find_column(table, event)
            data = finite_column(table, duration), finite_column(table, event) if event else np.ones(len(table))
        if data is None:
            raise InputError("it needs data to score: pass a table, or the pair (durations, events).")
        times, events = data if is_pair(data) else (data, np.ones(len(data)))
        times, events = finite_array(times, "The durations", ndim=1), finite_array(events, "The events", ndim=1)
        if times.shape != events.shape or np.any(times <= 0) or not np.isin(events, (0, 1)).all():
            raise InputError("each row needs a duration above 0, and an event of 1 if it was seen or 0 if censored.")
        return cls(times, events == 1, table, (duration or "duration", event))

    def as_given(self) -> Any:
        if self.table is None:
            return self.times, self.events
        duration, event = self.columns
        return self.table.assign(**{duration: self.times}, **({event: self.events.astype(int)} if event else {}))

    def take(self, rows: NDArray[np.intp]) -> "Durations":
        table = None if self.table is None else self.table.iloc[rows]
        return Durations(self.times[rows], self.events[rows], table, self.columns)

    def follow_up(self, rng: np.random.Generator) -> Floats:
        """When each row would be censored. After an event, that is drawn from Kaplan and Meier's curve."""
        ends, counts = np.unique(self.times[~self.events], return_counts=True)
        at_risk = counts + len(self.times) - np.searchsorted(np.sort(self.times), ends, side="right")
        followed = np.append(1.0, np.cumprod(1 - counts / at_risk))
        levels = followed[np.searchsorted(ends, self.times)] * (1 - rng.random(len(self.times)))
        drawn = np.append(ends, np.inf)[np.searchsorted(-followed[1:], -levels, side="right")]
        return np.where(self.events, drawn, self.times)


class Survival:
    """A row's loss is minus the log density of its event, or of the chance to outlast its censoring."""

    def __init__(self, model: Any, duration: str | None, event: str | None) -> None:
        self.model, self.regression = model, has_inputs(model)
        entry, weights = getattr(model, "entry", None), getattr(model, "weights", 1)
        late = getattr(model, "entry_col", None) or (entry is not None and np.any(entry))
        if model._censoring_type.name != "RIGHT" or late or np.any(np.asarray(weights) != 1):
            raise InputError(
                "only censoring from above is supported, without weights or late entry. A Curve takes censored_below."
            )
        self.columns = (model.duration_col, model.event_col) if self.regression else (duration, event)
        self.n_parameters = int(np.size(model.params_))

    def durations(self, data: Any) -> Durations:
        if data is None and not self.regression:
            data = self.model.durations, self.model.event_observed
        rows = Durations.of(data, *self.columns)
        if self.regression and rows.table is None:
            raise InputError(f"it needs a table, with its inputs and the column {self.columns[0]!r}.")
        return rows

    def loss(self, data: Any) -> Floats:
        rows = self.durations(data)
        with np.errstate(divide="ignore"):
            gain = np.log(self._at("hazard", rows.table, rows.times))
        return self._at("cumulative_hazard", rows.table, rows.times) - np.where(rows.events, gain, 0)

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        return self._draws(self.durations(data), 1, rng).as_given()

    def _simulated_losses(self, data: Any, repeats: int, rng: np.random.Generator) -> Floats:
        return self.loss(self._draws(self.durations(data), repeats, rng).as_given())

    def has_seen(self, data: Any) -> bool:
        known = np.asarray(self.model.durations, dtype=np.float64)
        return self._maximises(data) or shares_rows([known], [self.durations(data).times])

    def _maximises(self, data: Any) -> bool:
        """Whether these are the rows that it was fitted to, as AIC demands."""
        return np.array_equal(np.sort(self.model.durations), np.sort(self.durations(data).times))

    def outcomes_of(self, data: Any) -> Outcomes:
        rows = self.durations(data)
        columns = None if rows.table is None else rows.table.drop(columns=[name for name in rows.columns if name])
        law = _DurationLaw(self, rows)
        return Outcomes.from_distribution(rows.times, law, censored=~rows.events, name=rows.columns[0], columns=columns)

    def _draws(self, rows: Durations, repeats: int, rng: np.random.Generator) -> Durations:
        times = self.when(rows, rng.exponential(size=(repeats, len(rows.times)))).ravel()
        ends = np.concatenate([rows.follow_up(rng) for _ in range(repeats)])
        table = rows.take(np.tile(np.arange(len(rows.times)), repeats)).table
        return Durations(np.minimum(times, ends), times <= ends, table, rows.columns)

    def _over(self, quantity: str, table: pd.DataFrame | None, times: Floats) -> Floats:
        """A hazard or a cumulative one at each time, (times, rows); one column if it has no inputs."""
        with np.errstate(all="ignore"):
            if not self.regression or table is None:
                return np.asarray(getattr(self.model, f"{quantity}_at_times")(times), dtype=np.float64)[:, None]
            try:
                values = getattr(self.model, f"predict_{quantity}")(table.reset_index(drop=True), times=times)
            except Exception as error:  # lifelines passes on the errors of its library of formulas.
                raise InputError(f"it cannot predict from this table: {error}") from error
        return np.asarray(values, dtype=np.float64)

    def _at(self, quantity: str, table: pd.DataFrame | None, times: Floats) -> Floats:
        if not self.regression or table is None:
            return self._over(quantity, None, times)[:, 0]
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(times), _BLOCK))
        return np.concatenate([np.diag(self._over(quantity, table.iloc[block], times[block])) for block in blocks])

    def when(self, rows: Durations, hazards: Floats) -> Floats:
        """The times at which each row's cumulative hazard reaches ``hazards``, (draws, rows)."""
        seen = np.log(rows.times)
        # Fine where the data lie, and wide enough for heavy tails. Between the nodes, a Weibull law is exact.
        grid = np.median(seen) + max(seen.std(), 0.05) * np.sinh(np.linspace(-5, 5, _GRID))
        grid, found = np.clip(grid, -300, 300), np.empty(hazards.shape)
        for start in range(0, len(seen), _BLOCK):
            table = None if rows.table is None else rows.table.iloc[start : start + _BLOCK]
            curves = np.log(np.clip(self._over("cumulative_hazard", table, np.exp(grid)), 1e-300, 1e300))
            curves = np.fmax.accumulate(np.nan_to_num(curves, nan=-700))
            for i in range(start, min(start + _BLOCK, len(seen))):
                found[:, i] = np.interp(np.log(hazards[:, i]), curves[:, (i - start) % curves.shape[1]], grid)
        return np.exp(found)


@dataclass(frozen=True, eq=False)
class _DurationLaw:
    survival: Survival
    rows: Durations

    def cdf(self, times: Floats) -> Floats:
        return -np.expm1(-self.survival._at("cumulative_hazard", self.rows.table, times))

    def ppf(self, level: float) -> Floats:
        return np.asarray(self.survival.when(self.rows, np.full((1, len(self.rows.times)), -np.log1p(-level)))[0])
