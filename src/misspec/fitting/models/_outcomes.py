"""A fit's predictions beside the outcomes, in the form that `misspec.check` examines."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec.data.tables import match_column
from misspec.fitting._rows import Rows, Table, as_frame, read_labels
from misspec.fitting.models._dependent_rows import DependentRows
from misspec.fitting.models._estimate import Estimate
from misspec.fitting.models._model import Model
from misspec.fitting.optimiser import Arguments
from misspec.laws import Law
from misspec.selection import Outcomes, normal_scores

_WIDTHS = ("sigma", "shape")


@np.errstate(all="ignore")
def outcomes_of(found: Estimate, data: Table | None, groups: str | None = None) -> Outcomes:
    """On ``data``, or else on the rows that were fitted. The column ``groups`` labels separate series."""
    model = found.model
    rows = found.rows if data is None else model.rows(data)
    table = (
        pd.DataFrame({name: rows.inputs[name] for name in model.inputs} | {model.y: rows.y})
        if data is None
        else as_frame(data)
    )
    own = np.array_equal(rows.y, found.rows.y)
    at = {name: np.broadcast_to(value, rows.y.shape) for name, value in model.at(rows.inputs, found.values).items()}
    # Values that were set by hand owe nothing to any rows.
    estimated = found.converged or bool(np.isfinite(found.covariance).any())
    slopes = _slopes(found, rows) if estimated else {}
    options: dict[str, Any] = _about_columns(model, table, groups or model.dependence.groups) | {"slopes": slopes}
    if own and found.groups is not None:
        options["series"] = found.groups
    if slopes and not own:
        fitted = np.nan_to_num(list(_slopes(found, found.rows).values()), posinf=0, neginf=0)
        options["information"] = fitted @ fitted.T
    if estimated and _fits_width(model):
        options["width_rows"] = 0 if own else max(found.rows.y.size - len(slopes), 1)

    independent = not isinstance(model.dependence, DependentRows)
    if independent and model.law.curve_is == "chance" and not model.limits and (at["trials"] == 1).all():
        return Outcomes.from_chances(rows.y.astype(int), np.column_stack([1 - at["mean"], at["mean"]]), **options)
    law, censored = _uncensored(model), None
    if model.limits:
        censored = (rows.y >= at["upper_limit"]) | (rows.y <= at["lower_limit"])
    low, high = _scores(model, rows, found.values)
    centre, zero = at["mean"] if law.discrete else law.outcome(at, 0.0), None
    if independent and censored is None and (law.discrete or law.atoms(np.zeros(1), at).any()):
        zero = np.broadcast_to(law.cdf(np.zeros(()), at), rows.y.shape)
    if hasattr(law, "base"):
        plain = np.broadcast_to(law.base.cdf(np.zeros(()), at), rows.y.shape) if law.discrete else 0.0
        centre = at["mean"] * (1 - law.cdf(np.zeros(()), at)) / (1 - plain)
    # Given the rows before it, a row with correlated errors is predicted more sharply than its law alone says.
    width = np.broadcast_to(law.width(model.dependence.arguments(model, rows, found.values)), rows.y.shape)
    y = law.as_curve(rows.y, at)
    return Outcomes(y, low, high, centre, width, discrete=law.discrete, censored=censored, zero=zero, **options)


def _about_columns(model: Model, table: pd.DataFrame, groups: str | None) -> dict[str, Any]:
    y = match_column(table, model.y)
    names = {*model.inputs, *(column for column, _ in model.levels.values())}
    inputs = {match_column(table, name) for name in names}
    # Whether a row is censored follows from its outcome.
    flags = {match_column(table, name) for limit in model.limits for name in (*limit.flag.names, limit.column)}
    grouping = None if groups is None else match_column(table, groups)
    labels = {*model.dependence.labels, *(column for column, _ in model.levels.values())} - set(model.predictor.names)
    return {
        "name": str(y),
        "columns": table.drop(columns=[name for name in table.columns if name in {y, *(flags - inputs)}]),
        "inputs": inputs,
        "labels": {grouping, *(match_column(table, name) for name in labels)},
        "series": None if grouping is None else read_labels(table, grouping),
    }


def _fits_width(model: Model) -> bool:
    shaping = set(model.symbol_of) - set(model.predictor.names)
    return any(
        name in model.fitted or (name in model.arguments and shaping & set(model.arguments[name].names))
        for name in _WIDTHS
    )


def _uncensored(model: Model) -> Law:
    return model.law.base if model.limits else model.law  # type: ignore[attr-defined]


def _scores(model: Model, rows: Rows, values: Floats) -> tuple[Floats, Floats]:
    """The normal scores of P(Y < y) and P(Y ≤ y), given the rows before."""
    if isinstance(model.dependence, DependentRows):
        return model.dependence.innovations(model, rows, values)
    law, at, y = _uncensored(model), model.at(rows.inputs, values), rows.y
    high = _score(law, y, at)
    low = np.where(y > 0, _score(law, y - 1, at), -np.inf) if law.discrete and law.positive else high
    low = (
        _score(law, y - 1, at)
        if law.discrete and not law.positive
        else np.where(law.atoms(y, at) & (y == 0), -np.inf, low)
    )
    # Where a tail underflows, the loss still tells how far out the row lies.
    if (lost := np.isinf(high) & (low == high)).any():
        far = np.sign(high) * np.sqrt(2 * np.abs(law.loss(y, at)))
        low, high = (np.where(lost & np.isfinite(far), far, each) for each in (low, high))
    if model.limits:
        low, high = np.where(y <= at["lower_limit"], -np.inf, low), np.where(y >= at["upper_limit"], np.inf, high)
    return low, high


def _score(law: Law, y: Floats, at: Arguments) -> Floats:
    return normal_scores(law.log_cdf(y, at), law.log_survival(y, at))


def _slopes(found: Estimate, rows: Rows) -> dict[str, Floats]:
    """How far each of the curve's parameters moves each row's prediction, in widths of the noise."""
    model, shape = found.model, rows.y.shape
    at = model.at(rows.inputs, found.values)
    position: Callable[[Floats], Floats]
    if not isinstance(model.dependence, DependentRows):
        width = model.law.width(at)

        def position(values: Floats) -> Floats:
            return np.asarray(model.predictor(model.symbols(rows.inputs, values)) / width)
    else:
        # At the curve itself, so that the slopes do not depend on the outcomes.
        typical = np.broadcast_to(model.law.outcome(at, 0.0), shape)
        central = Rows(rows.inputs, np.round(typical) if model.law.discrete else typical)

        def position(values: Floats) -> Floats:
            low, high = _scores(model, central, values)
            return -np.where(np.isfinite(high), high, low)

    slopes, here = {}, position(found.values)
    precision = np.sqrt(getattr(model.predictor, "precision", np.finfo(float).eps))
    for j, (name, symbol) in enumerate(zip(model.names, model.symbol_of, strict=True)):
        if symbol in model.predictor.names:
            size = abs(found.values[j]) or 1.0
            step = max(np.fmin(0.01 * np.sqrt(found.covariance[j, j]), 1e-4 * size), precision**1.5 * size)
            moved = found.values.copy()
            moved[j] += step if moved[j] + step <= model.upper[j] else -step
            slopes[name] = np.broadcast_to((position(moved) - here) / (moved[j] - found.values[j]), shape)
    return slopes
