"""The settings that describe a curve's noise, as a law and its stated arguments."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from misspec._checks import positive
from misspec._errors import InputError
from misspec.fitting import Predictor
from misspec.laws import Law, law_of

if TYPE_CHECKING:
    from misspec.curves._curve import Curve


def noise_of(curve: "Curve", expression: Callable[[object, str], Predictor]) -> tuple[Law, dict[str, Predictor]]:
    """``expression`` turns a setting's text or function, and the setting's name, into a predictor."""
    law = law_of(curve.noise)
    known = {argument.name for argument in law.arguments}
    stated: dict[str, Any] = {"df": positive(curve.df, "df")}
    if curve.sigma is not None:
        if "sigma" not in known:
            raise InputError(f"{law.name.capitalize()} noise has no sigma. Leave sigma out.")
        stated["sigma"] = curve.sigma
    return law, {
        name: expression(given if isinstance(given, str) or callable(given) else repr(positive(given, name)), name)
        for name, given in stated.items()
        if name in known
    }
