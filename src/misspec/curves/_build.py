"""A curve's settings, checked and turned into a model for the engine."""

import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from misspec._checks import finite_array, positive
from misspec._errors import InputError
from misspec.curves.formulas import Formula, Function
from misspec.fitting import Model, Parameter, Predictor, suggestion
from misspec.laws import Law, law_of, prior_of

if TYPE_CHECKING:
    from misspec.curves._curve import Curve

MAX_PARAMETERS = 100


def build(curve: "Curve", table: pd.DataFrame | None) -> Model:
    """The model that ``curve`` states for ``table``. With no table, its settings are checked as far as they can be."""
    if not isinstance(curve.y, str):
        raise InputError(f"y must be the name of the measured column, not a {type(curve.y).__name__}.")
    start, constants = _numbers(curve.start, "start"), _numbers(curve.constants, "constants")
    law = law_of(curve.noise)
    predictor = _expression(curve.formula, "The formula", [*start, *constants])
    arguments = _stated_arguments(curve, law, [*start, *constants, "mean"])
    in_arguments = (name for stated in arguments.values() for name in stated.names if name != "mean")
    used = dict.fromkeys([*predictor.names, *in_arguments])

    unstated = [argument for argument in law.arguments if argument.name not in arguments and argument.default is None]
    fitted = {
        argument.name: f"noise_{argument.name}" if argument.name in used else argument.name for argument in unstated
    }
    for name in fitted.values():
        if name in constants:
            raise InputError(
                f"constants names {name!r}, which does not fix the width of the noise. "
                f"Give that as the setting {name.removeprefix('noise_')}."
            )
    ranges = {name: (-math.inf, math.inf) for name in start if name not in fitted.values()}
    if len(ranges) > MAX_PARAMETERS:
        raise InputError(f"There are {len(ranges):,} parameters, and the limit is {MAX_PARAMETERS}.")
    for name in ranges:
        if name not in used:
            raise InputError(f"start names {name!r}, which the model does not use.{suggestion(name, used)}")
        if name in constants:
            raise InputError(f"{name!r} stands in both start and constants. Choose whether it is fitted.")
    ranges |= {fitted[argument.name]: (argument.lower, argument.upper) for argument in unstated}
    for setting, given_names in (("bounds", curve.bounds), ("prior", curve.prior)):
        for name in given_names:
            if name not in ranges:
                raise InputError(f"{setting} names {name!r}, which is not among the parameters {tuple(ranges)}.")
    parameters = tuple(_parameter(curve, name, start.get(name, math.nan), *ranges[name]) for name in ranges)
    return Model(curve.y, predictor, law, parameters, arguments, {"pi": np.float64(math.pi)} | constants, fitted=fitted)


def _stated_arguments(curve: "Curve", law: Law, declared: list[str]) -> dict[str, Predictor]:
    known = {argument.name for argument in law.arguments}
    stated: dict[str, Any] = {"df": positive(curve.df, "df")}
    if curve.sigma is not None:
        if "sigma" not in known:
            raise InputError(f"{law.name.capitalize()} noise has no sigma. Leave sigma out.")
        stated["sigma"] = curve.sigma
    return {
        name: _expression(
            given if isinstance(given, str) or callable(given) else repr(positive(given, name)), name, declared
        )
        for name, given in stated.items()
        if name in known
    }


def _parameter(curve: "Curve", name: str, start: float, lowest: float, highest: float) -> Parameter:
    low, high = _interval(name, curve.bounds.get(name, (None, None)))
    # A law's own constants need no start, so one that they cannot take is passed over.
    if math.isfinite(lowest) and not max(low, lowest) < start <= min(high, highest):
        start = math.nan
    if start < low or start > high:
        raise InputError(f"{name!r} starts at {start:g}, outside its bounds {(low, high)}.")
    prior = prior_of(name, curve.prior[name]) if name in curve.prior else None
    return Parameter(name, float(start), max(low, lowest), min(high, highest), prior)


def _expression(given: object, what: str, declared: list[str]) -> Formula | Function:
    if isinstance(given, str):
        return Formula(given, what)
    if callable(given):
        return Function(given, what, declared)
    raise InputError(f"{what} must be text or a function, not {given!r}.")


def _numbers(given: object, what: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must map names to numbers, as in {{'a': 1.0}}, not {given!r}.")
    return {name: finite_array(value, f"{what}, {name!r}", ndim=0)[()] for name, value in given.items()}


def _interval(name: str, given: Any) -> tuple[float, float]:
    if np.shape(given) == (2,) and all(side is None or isinstance(side, numbers.Real) for side in given):
        low, high = (
            float(default if side is None else side) for side, default in zip(given, (-math.inf, math.inf), strict=True)
        )
        if low < high:
            return low, high
    raise InputError(
        f"The bounds of {name!r} must be a low and a higher number, as in [0, inf], not {given!r}. "
        "To hold a value fixed, put it in constants; or in sigma, if it is the width of the noise."
    )
