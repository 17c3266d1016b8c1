"""The settings that describe a curve's noise, as a law and its stated arguments."""

import math
import numbers
from collections.abc import Callable
from typing import TypeAlias

from misspec._checks import positive
from misspec._errors import InputError
from misspec.curves._settings import Settings
from misspec.fitting import Limit, Predictor
from misspec.laws import LAWS, Argument, Law, law_of

# Turns a setting's text or function, and the setting's name, into a predictor.
Reader: TypeAlias = Callable[[object, str], Predictor]
FITTED = "fitted"
_ARGUMENTS = ("sigma", "shape", "df", "trials", "zeros", "hurdle")
_CENSORING = {"censored": (1, "upper_limit"), "censored_below": (-1, "lower_limit")}


def noise_of(curve: Settings, expression: Reader) -> tuple[Law, dict[str, Predictor], list[Argument]]:
    """The law, the arguments that are stated, and those that are fitted constants."""
    flags = {setting: getattr(curve, setting) for setting in _CENSORING if getattr(curve, setting) is not None}
    law = law_of(curve.noise, zeros=curve.zeros is not None, hurdle=curve.hurdle is not None, censored=bool(flags))
    known = {argument.name: argument for argument in law.arguments}
    given = {name: getattr(curve, name) for name in _ARGUMENTS if getattr(curve, name) is not None}
    if "df" not in known and not isinstance(given.pop("df", FITTED), str):
        # It always has a value, so it cannot be an error where it is not used.
        positive(curve.df, "df")
    for name in given.keys() - known.keys():
        owners = [key for key, entry in LAWS.items() if any(argument.name == name for argument in entry.arguments)]
        raise InputError(
            f"{law.name.capitalize()} noise has no {name}. "
            f"Leave {name} out, or set noise to one of {', '.join(owners)}."
        )
    stated = {
        name: _argument(known[name], value, expression)
        for name, value in given.items()
        if known[name].given or not (isinstance(value, str) and value == FITTED)
    }
    for setting, flag in flags.items():
        if not isinstance(flag, str):
            raise InputError(f'{setting} must be a condition on columns, as in "status == 0", not {flag!r}.')
        side, name = _CENSORING[setting]
        stated[name] = Limit(expression(flag, setting), side, str(curve.y))
    unstated = [known[name] for name in known if name not in stated and (name in given or known[name].default is None)]
    # A known covariance needs no width beside it.
    return law, stated, [] if curve.covariance is not None and not given else unstated


def _argument(argument: Argument, given: object, expression: Reader) -> Predictor:
    if isinstance(given, str) or callable(given):
        return expression(given, argument.name)
    if argument.upper == 1 or argument.lower < 0:
        low, high = (0, 1) if argument.upper == 1 else (-math.inf, math.inf)
        if isinstance(given, bool) or not isinstance(given, numbers.Real) or not low < float(given) < high:
            kind = "a chance between 0 and 1" if high == 1 else "a finite number"
            raise InputError(f'{argument.name} must be {kind}, a formula or "{FITTED}", not {given!r}.')
        return expression(repr(float(given)), argument.name)
    return expression(repr(positive(given, argument.name)), argument.name)
