"""Quantities that are formulas of the parameters, such as a half life."""

from collections.abc import Collection, Mapping
from typing import Any

from misspec._errors import InputError
from misspec.curves.formulas import Formula, symbol_of
from misspec.fitting import Model, suggestion


def derived_formulas(given: Any, let: Mapping[str, Any], model: Model, unseen: Collection[str]) -> dict[str, Formula]:
    """Each may use parameters, constants and those before it. The ``unseen`` symbols have no levels yet."""
    if not isinstance(given, Mapping) or not all(isinstance(part, str) for pair in given.items() for part in pair):
        raise InputError(f"derived must map names to formulas, as in {{'half_life': 'log(2) / k'}}, not {given!r}.")
    formulas: dict[str, Formula] = {}
    for name, text in given.items():
        if name in model.names:
            raise InputError(f"derived names {name!r}, which is a parameter already. Give it another name.")
        formula, known = Formula(text, f"derived, {name!r} =", let, levels=True), [*model.names, *formulas]
        for used in formula.names:
            if used in known or used in model.constants or symbol_of(used) in unseen:
                continue
            levels = [other for other in model.names if symbol_of(other) == symbol_of(used) != other]
            advice = f" Write {' or '.join(levels[:10])}." if levels else suggestion(used, known)
            raise InputError(f"derived, {name!r} uses {used!r}, which is no parameter or constant.{advice}")
        formulas[name] = formula
    return formulas
