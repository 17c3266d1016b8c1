"""Random effects, as the engine sees them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.fitting._rows import Inputs, Rows
from misspec.fitting.correlated import Series
from misspec.fitting.models import DependentRows, Model, Perturbation
from misspec.fitting.optimiser import Mask, Objective, Optima
from misspec.fitting.scoring import Folds
from misspec.fitting.subjects._cohort import Cohort
from misspec.fitting.subjects._refit import refit_nearby
from misspec.fitting.subjects._scores import NewSubjects, Part
from misspec.fitting.subjects._spread import Spread

# In nats, for the whole likelihood.
_ROUGH_INTEGRAL = 0.1
_FINEST_TOLERANCE = 1e-5


class Subjects(DependentRows):
    """Each of the ``effects``, a parameter and a column, is normal about the fitted value in that column's groups.

    The groups of every column lie within those of ``groups``. Errors may form a ``series`` within those.
    """

    groups: str

    def __init__(
        self, effects: tuple[tuple[str, str], ...], groups: str, series: Series | None, *, correlated: bool
    ) -> None:
        self.groups, self._spread = groups, Spread(effects, correlated=correlated)
        self._series = series
        self.labels = tuple(dict.fromkeys(column for _, column in effects))
        self.parameters = self._spread.parameters + (self._series.parameters if self._series else ())
        by_column = [f"{', '.join(s for s, c in effects if c == column)} by {column}" for column in self.labels]
        self.text = f"random {'; '.join(by_column)}" + (f", {self._series.text}" if self._series else "")

    def hidden(self, inputs: Inputs, n: int) -> dict[str, Any]:
        return {} if self._series is None else self._series.hidden(inputs, n)

    def units(self, rows: Rows) -> Any:
        return pd.factorize(rows.inputs[self.groups])[0]

    def starts(self, model: Model, rows: Rows, values: dict[str, float]) -> dict[str, Any]:
        """The effects start by sharing about half of the pooled fit's scatter."""
        symbols = model.symbols(rows.inputs, np.array([values[name] for name in model.names]))
        at = model.evaluate(symbols)
        scoring = model.law.scoring(rows.y, at, ("mean",), expected=True)
        share = 0.7 * np.sqrt(np.mean(scoring.target[0] ** 2) / len(self._spread.effects))
        starts = {parameter.name: 0.0 for parameter in self.parameters}
        for name, (symbol, _) in zip(self._spread.deviations, self._spread.effects, strict=True):
            size = float(np.abs(symbols[symbol]).mean()) or 1.0
            moved = model.evaluate({**symbols, symbol: symbols[symbol] + 1e-5 * size})["mean"] - at["mean"]
            deviation = share * 1e-5 * size / np.sqrt(np.mean(scoring.changes([moved])[0] ** 2))
            starts[name] = deviation if 0 < deviation < np.inf else 0.3 * size
        return starts

    def problem(self, model: Model, rows: Rows) -> Objective:
        if not model.row_wise(rows):
            raise InputError("random cannot be combined with a function whose value on one row depends on other rows.")
        cohort = self._cohort(model, rows)
        deviations = np.isin(model.names, self._spread.deviations)
        columns = model.likelihood(rows).columns
        return _Marginal(
            lambda points: cohort.subject_losses(points, rows.y), model.parameters, columns, True, deviations=deviations
        )

    def losses(self, model: Model, rows: Rows, values: Floats) -> Floats:
        return self._cohort(model, rows).row_losses(values, rows.y)

    def innovations(self, model: Model, rows: Rows, values: Floats) -> tuple[Floats, Floats]:
        low, high = self._cohort(model, rows).normal_scores(values, rows.y)
        return low, high

    def simulate(
        self, model: Model, rows: Rows, values: Floats, rng: np.random.Generator, size: tuple[int, ...]
    ) -> Floats:
        return self._cohort(model, rows).draw(values, rng, size)

    def perturbed(
        self, model: Model, rows: Rows, values: Floats, shift: Perturbation, rng: np.random.Generator
    ) -> Floats:
        return self._cohort(model, rows).perturbed(values, *shift, rng)

    def own_symbols(self, model: Model, rows: Rows, values: Floats) -> dict[str, Any]:
        """The model's symbols, with each subject's most likely values on its rows."""
        return self._cohort(model, rows).symbols(values, rows.y)

    @np.errstate(all="ignore")
    def table(self, model: Model, rows: Rows, values: Floats) -> pd.DataFrame:
        """Each subject's most likely value of each parameter that has random effects."""
        symbols = self.own_symbols(model, rows, values)
        own = pd.DataFrame({symbol: symbols[symbol] for symbol, _ in self._spread.effects})
        columns = sorted(self.labels, key=lambda column: np.unique(rows.inputs[column]).size)
        return own.groupby([pd.Series(rows.inputs[column], name=column) for column in columns], sort=False).first()

    def doubts(self, model: Model, rows: Rows, values: Floats) -> Iterator[str]:
        cohort = self._cohort(model, rows)
        if cohort.nodes > 1:
            used, finer = (cohort.subject_losses(values, rows.y, cohort.nodes + more).sum() for more in (0, 4))
            if abs(used - finer) > _ROUGH_INTEGRAL:
                yield (
                    "The integral over the random effects is rough: a finer one moves the log likelihood by "
                    f"{abs(used - finer):.2g}. Give the effects a scale on which the curve bends less, such as a log."
                )

    def refit(self, model: Model, rows: Rows, values: Floats, tolerance: float) -> tuple[Floats, Mask]:
        cohort = self._cohort(model, rows)
        return self._refit(model, cohort, rows.y, np.ones((len(rows.y), cohort.nesting.count), bool), values, tolerance)

    def hold_out(
        self, model: Model, rows: Rows, folds: Folds | None, values: Floats, *, test: Rows | None, tolerance: float
    ) -> NewSubjects:
        cohort, scored = self._cohort(model, rows), test or rows
        fold = np.zeros(scored.y.size, dtype=int) if folds is None else folds.fold
        training = np.ones((1, rows.y.size)) if folds is None else folds.training.astype(np.float64)
        used = cohort.nesting.totals(training) > 0
        fits, converged = self._refit(model, cohort, np.tile(rows.y, (len(used), 1)), used, values, tolerance)
        parts = []
        for index, (fit, count) in enumerate(zip(fits, used.sum(axis=1), strict=True)):
            # A new subject lies further from a mean of few subjects than they do, by this factor on average.
            wider = np.where(np.isin(model.names, self._spread.deviations), np.sqrt((count + 1) / max(count - 1, 1)), 1)
            positions = np.flatnonzero(fold == index)
            parts.append(Part(positions, self._cohort(model, scored.take(positions)), fit * wider))
        return NewSubjects(parts, scored.y, fits, converged)

    def _cohort(self, model: Model, rows: Rows) -> Cohort:
        return Cohort(model, rows, self._spread, self.groups, self._series)

    def _refit(
        self, model: Model, cohort: Cohort, outcomes: Floats, used: Mask, values: Floats, tolerance: float
    ) -> tuple[Floats, Mask]:
        """A fit to the ``used`` subjects of each of the ``outcomes``."""
        # The place of a maximum needs fewer nodes than its height.
        nodes = min(cohort.nodes, max(cohort.nodes // 2 | 1, 3))

        def totals(points: Floats, fits: Any) -> Floats:
            total = np.where(used[fits, None], cohort.subject_losses(points, outcomes[fits, None], nodes), 0.0).sum(
                axis=-1
            )
            return np.where(np.isfinite(total), total, np.inf)

        def alone(fit: int) -> Objective:
            return Objective(lambda points: totals(points[None], [fit]).T, model.parameters)

        tolerance, bounds = max(tolerance, _FINEST_TOLERANCE), (model.lower, model.upper)
        fits, converged = refit_nearby(totals, len(used), alone(0).totals, values, bounds, tolerance)
        for fit in np.flatnonzero(~converged).tolist():
            found = alone(fit).descend(fits[fit, None], tolerance=tolerance, max_steps=30)
            fits[fit], converged[fit] = found.values[0], found.converged[0]
        return fits, converged


@dataclass(frozen=True, eq=False, kw_only=True)
class _Marginal(Objective):
    """The likelihood is even in the ``deviations``, so it is flat where one is 0, whether or not that is its best."""

    deviations: Mask

    def descend(self, starts: Floats, *, tolerance: float, max_steps: int) -> Optima:
        found = super().descend(starts, tolerance=tolerance, max_steps=min(max_steps, 100))
        vanished = self.deviations & (found.values < 1e-2 * starts)
        for fit in np.flatnonzero(vanished.any(axis=1)):
            again = np.where(vanished[fit], 0.3 * starts[fit], found.values[fit])
            rival = super().descend(np.clip(again, self.lower, self.upper)[None], tolerance=tolerance, max_steps=50)
            if rival.total[0] < found.total[fit] - 1e-4:
                for old, new in zip(found, rival, strict=True):
                    old[fit] = new[0]
            # A deviation that the data do not need ends on its bound, and not a hair above it.
            least = np.where(self.deviations & (found.values[fit] < 1e-2 * starts[fit]), self.lower, found.values[fit])
            if (total := self.totals(least[None])[0]) < found.total[fit] + 1e-6:
                found.values[fit], found.total[fit] = least, total
        return found
