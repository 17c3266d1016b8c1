"""What rival models share: the rows that they learn from, and those on which they are scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, integer, one_of
from misspec._errors import InputError
from misspec.data.tables import (
    TimeAxis,
    column_doubts,
    find_column,
    finite_column,
    label_column,
    match_column,
    midnight_doubts,
    plain_number_doubts,
    stacking_note,
    time_axes,
    with_times,
)
from misspec.fitting._words import FitError, about, place
from misspec.fitting.models import Model, estimate
from misspec.fitting.rivals._comparable import check_measures, shared_groups
from misspec.fitting.rivals._held_out import HeldOut, hold_out
from misspec.fitting.scoring import SPLITS, Folds, make_folds

MAX_FOLDS = 1_000


@dataclass(frozen=True, eq=False)
class Design:
    """The rows of ``training`` are scored in ``folds``; or, if that is None, ``scored`` is a test table.

    Attributes
    ----------
    x, y
        The column along which rows are interleaved and drawn (None for the row number), and the measured column.
    groups, labels
        The column that marks rows which depend on each other, and its values in ``scored``.
    scoring
        How rows are scored, in words.
    times
        The axis of each column of dates or times that is used. Unless it also labels rows, the tables hold numbers.
    column_doubts
        Warnings about the numbers in the columns that are used.
    options
        The arguments of `design_for` that give the like for another table.
    """

    training: pd.DataFrame
    scored: pd.DataFrame
    folds: Folds | None
    x: str | None
    y: str
    groups: str | None
    labels: NDArray[Any] | None
    scoring: str
    options: Mapping[str, Any]
    times: Mapping[str, TimeAxis] = field(default_factory=dict, kw_only=True)
    column_doubts: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def readings(self) -> list[str]:
        """How the table's columns became the models' numbers, where that is not plain."""
        return [*map(str, self.times.values()), *stacking_note(self.training)]

    @property
    def warnings(self) -> tuple[str, ...]:
        """The reader's doubts about the tables."""
        return tuple(dict.fromkeys([*self.training.attrs.get("warnings", ()), *self.scored.attrs.get("warnings", ())]))

    def along(self, table: pd.DataFrame) -> Floats:
        return _along(with_times(table, self.times), self.x)

    def fit_and_score(self, model: Model, rng: np.random.Generator, warm: Mapping[str, float] | None = None) -> HeldOut:
        n = len(self.training)
        fewest = n if self.folds is None else n - int(np.bincount(self.folds.fold).max())
        if fewest < len(model.names):
            raise FitError(
                f"A fit sees only {fewest} of the {n} rows, too few for {len(model.names)} "
                f"parameters {model.names}. Add rows or folds, or simplify the model."
            )
        # A test table may have groups where the training table has none.
        grouped = self.groups is not None and match_column(self.training, self.groups) is not None
        groups = label_column(self.training, self.groups) if self.groups and grouped else None
        if self.groups and grouped:
            model = replace(model, dependence=model.dependence.within(self.groups))
        found = estimate(model, self.training, restarts=self.options["restarts"], rng=rng, warm=warm, groups=groups)
        held = hold_out(found, self.folds, test=model.rows(self.scored) if self.folds is None else None)
        possible = np.isfinite(held.loss(held.rows.y))
        if not possible.all():
            row = int(possible.argmin())
            raise FitError(
                f"Fitted without {place(self.scored, row)}, it cannot score that row: the curve is {held.mean[row]:g} "
                f"there, and the noise model needs {model.law.needs}. "
                "Set bounds that rule this out, or choose another formula or noise model."
            )
        return held


def design_for(
    models: Mapping[str, Model],
    table: pd.DataFrame,
    test: pd.DataFrame | None,
    *,
    folds: int,
    split: str,
    groups: str | None,
    x: str | None,
    restarts: int,
) -> Design:
    """Check that every model can read the tables, and deal out the folds."""
    n_folds, split = integer(folds, "folds", minimum=2, maximum=MAX_FOLDS), one_of(split, "split", SPLITS)
    scored = table if test is None else test
    outcomes = {find_column(table, model.y) for model in models.values()}
    if len(outcomes) > 1:
        raise InputError(
            f"Rival models must describe the same column, but y is {' and '.join(map(repr, sorted(outcomes)))}."
        )
    inputs = set[str]()
    for name, model in models.items():
        with about(f"Model {name!r}"):
            inputs.update(model.columns(table).values())
            model.rows(table)
            if test is not None:
                model.rows(test)
    # The models' names ignore units, so they alone would take a test table in mV for one in V.
    for column in sorted(inputs | outcomes, key=str):
        find_column(scored, column)

    x = _main_input(models, table) if x is None else find_column(table, x)
    if groups is not None and not isinstance(groups, str):
        raise InputError(f"groups must be the name of a column, not a {type(groups).__name__}.")
    times = time_axes(table, [x] if x else []) | {
        a.column: a for model in models.values() for a in model.times.values()
    }
    doubts = [*column_doubts(table, sorted(inputs | outcomes, key=str)), *midnight_doubts(table, times)]
    doubts += (
        []
        if test is None
        else column_doubts(test, [find_column(test, name) for name in sorted(inputs | outcomes, key=str)])
    )
    doubts += [] if test is None else plain_number_doubts(test, times)
    texts = {name for model in models.values() for name in (*model.text_inputs, *(c for c, _ in model.levels.values()))}
    plain = {c: axis for c, axis in times.items() if c not in {find_column(table, name) for name in texts}}
    table = with_times(table, plain)
    scored = table if test is None else with_times(test, plain)
    check_measures(models, scored)
    groups = shared_groups(models, scored, groups)
    labels = None if groups is None else label_column(scored, groups)
    if test is None:
        plan = make_folds(_along(with_times(table, times), x), labels, n_folds, split)
        manner = "interleaved folds" if split == "interleaved" else "blocks"
        whole = "" if groups is None else f" of whole {find_column(table, groups)} groups"
        scoring = f"Each row is scored by a fit that did not see it ({plan.fold.max() + 1} {manner}{whole})."
    else:
        plan = None
        scoring = f"These fits score the {len(test):,} rows of {test.attrs.get('source', 'the test table')}."
    options = {"folds": folds, "split": split, "groups": groups, "x": x, "restarts": restarts}
    return Design(
        table,
        scored,
        plan,
        x,
        outcomes.pop(),
        groups,
        labels,
        scoring,
        options,
        times=times,
        column_doubts=tuple(doubts),
    )


def _main_input(models: Mapping[str, Model], table: pd.DataFrame) -> str | None:
    """The column of numbers with the most distinct values, of those that shape a curve if there are any."""
    numbers = [(model, name) for model in models.values() for name in model.inputs if name not in model.text_inputs]
    shaping = {find_column(table, name) for model, name in numbers if name in model.predictor.names}
    chosen = shaping or {find_column(table, name) for _, name in numbers}
    return max((column for column in table.columns if column in chosen), key=lambda c: table[c].nunique(), default=None)


def _along(table: pd.DataFrame, x: str | None) -> Floats:
    return np.arange(1.0, len(table) + 1) if x is None else finite_column(table, x)
