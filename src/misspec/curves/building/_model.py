"""A curve's settings, checked and turned into a model for the engine."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from misspec._errors import InputError
from misspec.curves._settings import Settings
from misspec.curves.building._dependence import completed, dependence_of
from misspec.curves.building._derived import derived_formulas
from misspec.curves.building._noise import noise_of
from misspec.curves.building._parameters import Declared
from misspec.curves.equations import Equations
from misspec.curves.formulas import Formula, Function, defined_name
from misspec.curves.named import written_out
from misspec.data.tables import match_column
from misspec.fitting import Model, Predictor, place, read_labels, suggestion


def build(curve: Settings, table: pd.DataFrame | None) -> Model:
    """The model that ``curve`` states for ``table``. With no table, its settings are checked as far as they can be."""
    if not all(isinstance(name, str) for name in (curve.y if isinstance(curve.y, list | tuple) else [curve.y])):
        raise InputError(f"y must be the name of the measured column, or a list of names, not {curve.y!r:.60}.")
    declared = Declared(curve)
    if (full := written_out(curve, table)) is not curve:
        return build(full, table)

    def expression(given: object, what: str) -> Any:
        if isinstance(given, str):
            return Formula(given, what, curve.let)
        if callable(given) and hasattr(given, "names") and hasattr(given, "text"):
            return given
        if callable(given):
            return Function(given, what, [*declared.names, *(() if what == "The formula" else ("mean",))])
        raise InputError(f"{what} must be text or a function, not {given!r}.")

    if curve.rates or curve.initial or curve.time is not None:
        predictor: Predictor = _equations(curve, [*declared.names, *(() if table is None else table.columns)])
    else:
        predictor = expression(curve.formula, "The formula")
    law, arguments, unstated = noise_of(curve, expression)
    in_arguments = (name for stated in arguments.values() for name in stated.names if name != "mean")
    used = dict.fromkeys([*predictor.names, *in_arguments])
    for setting, names in (("let", map(defined_name, curve.let)), ("rates", curve.rates)):
        for name in set(names).intersection(declared.names):
            raise InputError(f"{name!r} is defined in {setting}, so it cannot be a parameter or a constant too.")

    dependence = dependence_of(curve, law, used, expression, table)
    fitted = {
        argument.name: f"noise_{argument.name}" if argument.name in used else argument.name for argument in unstated
    }
    of_law = {own.name: (own.lower, own.upper) for own in dependence.parameters}
    of_law |= {fitted[argument.name]: (argument.lower, argument.upper) for argument in unstated}
    parameters = declared.parameters(used, of_law, table)
    constants = {"pi": np.float64(math.pi)} | declared.constants
    model = Model(str(curve.y), predictor, law, parameters, arguments, constants, fitted=fitted, dependence=dependence)
    model = completed(model, curve)
    model = replace(
        model, derived=derived_formulas(curve.derived, curve.let, model, curve.per if table is None else ())
    )
    if table is not None:
        model = model.timed(table)
        _check_labels(model, table)
        if isinstance(predictor, Equations):
            _check_times(predictor, model, table)
    return model


def _equations(curve: Settings, taken: Collection[str]) -> Equations:
    if not isinstance(curve.formula, str):
        raise InputError("With rates, the formula must be text that names the measured state, as in formula = 'I'.")
    return Equations(curve.formula, curve.time, curve.rates, curve.initial, curve.let, taken)


def _check_labels(model: Model, table: pd.DataFrame) -> None:
    """A misspelt label would quietly match no row."""
    for name, label in dict.fromkeys(pair for part in model.predictors for pair in getattr(part, "comparisons", ())):
        if name not in model.inputs:
            raise InputError(f"{name!r} is compared with the label {label!r}, but it is a number and no column.")
        if match_column(table, name) is not None and label not in (labels := pd.unique(read_labels(table, name))):
            shown = ", ".join(map(repr, labels[:10].tolist())) + (" and more" if labels.size > 10 else "")
            raise InputError(
                f"No row has {name} == {label!r}.{suggestion(label, labels.tolist())} The column holds {shown}."
            )


def _check_times(equations: Equations, model: Model, table: pd.DataFrame) -> None:
    columns = equations.time_names.intersection(model.inputs)
    if not columns:
        raise InputError('time uses no column. Name the one that holds the times, as in time = "day".')
    if columns <= equations.condition_names:
        raise InputError(
            f"rates or initial use {min(columns)!r}, which time is made of, and would hold it fixed along each "
            "solution. In rates, write t for the time; or name the time with let, and use that name in both."
        )
    if equations.time_names.isdisjoint(model.symbol_of):
        model.columns(table)
        symbols: Mapping[str, Any] = {**model.constants, **model.read(table).inputs}
        with np.errstate(all="ignore"):
            times = equations.times(symbols)
        if not (valid := (times >= 0) & np.isfinite(times)).all():
            row = int(valid.argmin())
            raise InputError(
                f"time is {times[row]:g} on {place(table, row)}, and the equations start at 0. Shift it, as in "
                f'time = "{min(columns)} + 10"; or write max({min(columns)}, 0) if nothing changes before 0.'
            )
