"""A fitted curve as a line along x, for each of the conditions that the models tell apart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.curves import Fit, Fits
from misspec.data.tables import find_column, match_column
from misspec.fitting import Independent, Model, Rows, confidence_band, prediction_band, read_labels

MOST_CONDITIONS = 9
_MOST_CODES = 4
_MOST_SIMULATED_ROWS = 2_000


class Condition(NamedTuple):
    """Its rows in the training table, and in the one that is scored."""

    title: str
    training: NDArray[np.bool_]
    scored: NDArray[np.bool_]


class CurveLine(NamedTuple):
    """The ``rows`` at which a fit is drawn along ``x``, and the places of the table's own rows that they stand for."""

    x: Floats
    rows: Rows
    places: NDArray[np.intp]


def conditions(result: Fits, names: Sequence[str]) -> list[Condition]:
    """By the labels and the few numeric codes that the curves read; all rows as one if those are too many."""
    table, columns = result.training, dict[str, None]()
    for model in (result.models[name]._estimate.model for name in names):
        columns |= {find_column(table, column): None for column, _ in model.levels.values()}
        for name in set(model.inputs).intersection(model.predictor.names):
            column = find_column(table, name)
            if name in model.text_inputs or table[column].nunique() <= _MOST_CODES:
                columns[column] = None
    # A panel for each value of x would hold one column of dots.
    ordered = [column for column in table.columns if column in columns and column != result.x]
    if ordered and table.groupby(ordered).ngroups <= MOST_CONDITIONS:
        own, scored = (_titles(part, ordered) for part in (table, result.data))
        if set(scored) <= set(own):
            return [Condition(title, own == title, scored == title) for title in pd.unique(own)]
    return [Condition("", np.ones(len(table), dtype=bool), np.ones(len(result.data), dtype=bool))]


def _titles(table: pd.DataFrame, columns: Sequence[str]) -> Any:
    parts = [pd.Series(read_labels(table, column)) for column in columns]
    named = [
        part if table[column].dtype.kind not in "biuf" else f"{column} = " + part
        for column, part in zip(columns, parts, strict=True)
    ]
    return (named[0].str.cat(named[1:], sep=", ") if len(named) > 1 else named[0]).to_numpy()


def levels_along_x(result: Fits, model: Model) -> list[str]:
    """The curve's parameters that have a value for each x, so that it is known only where there are rows."""
    return [
        symbol
        for symbol, (column, _) in model.levels.items()
        if symbol in model.predictor.names and find_column(result.training, column) == result.x
    ]


@np.errstate(all="ignore")
def trace(result: Fits, fit: Fit, chosen: NDArray[np.bool_], grid: Floats) -> CurveLine | None:
    """None if, on the ``chosen`` rows, the curve depends on more than x."""
    found, x = fit._estimate, result._design.along(result.training)
    model, places = found.model, np.flatnonzero(chosen)
    along = [name for name in model.inputs if result.x is not None and match_column(result.training, name) == result.x]
    stepped = levels_along_x(result, model)
    levelled = set(model.levels).intersection(model.predictor.names).difference(stepped)
    shaping = {*model.predictor.names, *(f"`{symbol}" for symbol in levelled)}
    others = [found.rows.inputs[name][places] for name in shaping.intersection(found.rows.inputs).difference(along)]
    if any((column != column[0]).any() for column in others):
        return None
    if stepped or not model.row_wise(found.rows, found.values):
        return CurveLine(x, found.rows, places[np.argsort(x[places], kind="stable")])
    # What only the noise reads, such as a column of errors, is taken from the nearest row.
    places = places[np.argsort(x[places], kind="stable")]
    nearest = found.rows.take(places[np.interp(grid, x[places], np.arange(places.size)).round().astype(np.intp)])
    return CurveLine(grid, Rows({**nearest.inputs, **dict.fromkeys(along, grid)}, nearest.y), np.arange(grid.size))


@np.errstate(all="ignore")
def curve(fit: Fit, line: CurveLine) -> tuple[Floats, Floats]:
    found = fit._estimate
    mean = np.broadcast_to(found.model.predictor(found.model.symbols(line.rows.inputs, found.values)), line.x.shape)
    return line.x[line.places], mean[line.places]


def confidence(fit: Fit, line: CurveLine) -> tuple[Floats, Floats, Floats]:
    low, high = confidence_band(fit._inference, line.rows, 0.95)
    return line.x[line.places], low[line.places], high[line.places]


@np.errstate(all="ignore")
def prediction(
    result: Fits, fit: Fit, line: CurveLine, chosen: NDArray[np.bool_]
) -> tuple[Floats, Floats, Floats] | None:
    """Where 95% of new rows should lie, on the curve's scale; None for censored rows."""
    found, model = fit._estimate, fit._estimate.model
    if type(model.dependence) is not Independent:
        # Dependent rows are known only as the table has them.
        if found.rows.y.size > _MOST_SIMULATED_ROWS:
            return None
        x, places = result._design.along(result.training), np.flatnonzero(chosen)
        line = CurveLine(x, found.rows, places[np.unique(x[places], return_index=True)[1]])
    given = model.given(line.rows.inputs)
    if model.limits or np.all(given.get("trials", 0) == 1):
        return None
    low, high = (model.law.as_curve(side, given) for side in prediction_band(fit._inference, line.rows, 0.95))
    return line.x[line.places], low[line.places], high[line.places]
