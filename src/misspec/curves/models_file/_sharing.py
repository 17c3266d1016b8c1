"""How the settings at the top of a models file reach each model that can use them."""

from collections.abc import Collection, Mapping
from typing import Any

from misspec._errors import InputError
from misspec.curves._curve import Curve
from misspec.curves.building import DECLARING, starts_of
from misspec.curves.formulas import Formula, defined_name, symbol_of
from misspec.curves.named import Named, entry_of
from misspec.fitting import about, suggestion
from misspec.laws import LAWS

Fields = Mapping[str, Any]

# Tables whose keys are names that a model uses. An entry at the top goes to the models that use its name.
_BY_NAME = (*DECLARING, "constants", "prior", "x_sigma")
_TABLES = (*_BY_NAME, "derived", "let", "rates", "initial")
_OF_LAWS = {argument.name for law in LAWS.values() for argument in law.arguments}
_WITHOUT_DEFAULT = {argument.name for law in LAWS.values() for argument in law.arguments if argument.default is None}


def curves_of(top: Fields, models: Mapping[str, Fields], y: str, columns: Collection[str]) -> dict[str, Curve]:
    """Each model's `Curve`. A setting of a model comes before the one at the top, and false turns that one off."""
    top = {**top, "start": starts_of(top.get("start", {}))}
    curves = {}
    for name, own in models.items():
        with about(f"Model {name!r}"):
            curves[name] = _curve(top, _with_formula(top, own, name), y, columns)
    parameters = {name for curve in curves.values() for name in curve._model.names}
    for setting in (*DECLARING, "prior"):
        for name in top.get(setting, ()):
            if name not in parameters and symbol_of(name) not in parameters:
                raise InputError(
                    f"{setting} names {name!r}, which is no model's parameter.{suggestion(name, parameters)}"
                )
    fixed = {name for curve in curves.values() for name in curve.constants}
    for name in top.get("constants", {}).keys() - fixed:
        advice = " Take it out of start, or give it as sigma if it is the noise's width." if name in parameters else ""
        raise InputError(f"constants names {name!r}, which no model holds fixed.{advice or suggestion(name, fixed)}")
    for setting, need in (("derived", "all the parameters in it"), ("x_sigma", "that input")):
        for name in (
            key for key in top.get(setting, ()) if not any(key in getattr(c, setting) for c in curves.values())
        ):
            raise InputError(f"{setting} names {name!r}, but no model has {need}. Check the spelling.")
    if "trials" in top and not any("trials" in curve.settings for curve in curves.values()):
        raise InputError('trials is set, but no model has noise = "binomial". Set that, or leave trials out.')
    return curves


def _with_formula(top: Fields, own: Fields, name: str) -> dict[str, Any]:
    formula = own.get("formula", top.get("formula", Named(name) if entry_of(name) else None))
    if formula is None:
        raise InputError(
            'formula is missing. Give one, as in formula = "a * x + b", or the name of one that `misspec models` lists.'
        )
    return {**own, "formula": formula, "start": starts_of(own.get("start", {}))}


def _curve(top: Fields, own: Fields, y: str, columns: Collection[str]) -> Curve:
    tables = {setting: _merged(setting, top, own) for setting in _TABLES}
    entry = entry_of(own["formula"], {*columns, *(name for table in tables.values() for name in table)})
    settings = _plain_settings(top, own, None if entry is None else entry.noise)
    if entry is None and entry_of(own["formula"]):
        settings["formula"] = f"({own['formula']})"
    settings |= _definitions("0" if entry else settings["formula"], tables, own)
    for setting, needed in (("x", entry is not None), ("time", settings["rates"])):
        if not needed and setting not in own:
            settings.pop(setting, None)

    def shared(setting: str, usable: Collection[str]) -> dict[str, Any]:
        wanted = {*usable, *_keys(own, setting)}
        return {name: value for name, value in tables[setting].items() if name in wanted or symbol_of(name) in usable}

    # A model with nothing declared shows which names it uses.
    bare = Curve(y=y, **settings)._model
    names = {*bare.names, *(name for part in bare.predictors for name in part.names if name != "mean")}
    names |= {"mean"}.intersection(bare.predictor.names)
    for name in _keys(own, "constants"):
        if name not in names and symbol_of(name) not in names:
            raise InputError(f"constants names {name!r}, which the model does not use.{suggestion(name, names)}")
    settings["constants"] = shared("constants", names - {*own["start"], *bare.fitted.values()})
    # A name in both start and constants at the top is left for Curve to refuse.
    fixed = settings["constants"].keys() - (tables["start"].keys() - _keys(own, "constants"))
    settings |= {key: shared(key, names - fixed) for key in (*DECLARING, "x_sigma")}
    curve = Curve(y=y, **settings)

    # Some parameters, such as the spread of a random effect, exist only now.
    model = curve._model
    known = {*model.names, *model.constants} - curve.per.keys() | {f"{name}[]" for name in curve.per}
    derivable = [name for name, text in tables["derived"].items() if _needs(name, text, curve.let) <= known]
    later = {setting: shared(setting, model.names) for setting in ("start", "bounds", "prior")}
    return curve.replace(**later, derived=shared("derived", derivable))


def _definitions(formula: str, tables: Fields, own: Fields) -> dict[str, Any]:
    """``let``, ``rates`` and ``initial``, without the names that the model gives another meaning, or never needs."""
    mine = {setting: _keys(own, setting) for setting in ("let", "rates", "start", "constants")}
    taken = {setting: set().union(*mine.values()) - mine[setting] for setting in mine}
    let = {head: text for head, text in tables["let"].items() if defined_name(head) not in taken["let"]}
    rates = {name: rate for name, rate in tables["rates"].items() if name not in taken["rates"]}
    waiting, states = {*mine["rates"], *(Formula(formula, "The formula", let).names if rates else ())}, set[str]()
    while waiting := waiting.intersection(rates) - states:
        states.add(state := waiting.pop())
        waiting.update(Formula(rates[state], f"rates, {state!r} =", let).names)
    initial = {name: value for name, value in tables["initial"].items() if name in {*states, *_keys(own, "initial")}}
    return {"let": let, "rates": {name: rates[name] for name in rates if name in states}, "initial": initial}


def _keys(settings: Fields, setting: str) -> set[str]:
    keys = settings.get(setting) or ()
    return set(map(defined_name, keys)) if setting == "let" else set(keys)


def _merged(setting: str, top: Fields, own: Fields) -> dict[str, Any]:
    if own.get(setting) is False:
        return {}
    above, mine = top.get(setting, {}), own.get(setting, {})
    for given in (above, mine):
        if not isinstance(given, Mapping):
            raise InputError(f"{setting} must be a table by name, as in {setting} = {{ a = ... }}, not {given!r}.")
    if setting == "let":
        above = {head: text for head, text in above.items() if defined_name(head) not in _keys(own, "let")}
    return {name: value for name, value in {**above, **mine}.items() if value is not False}


def _plain_settings(top: Fields, own: Fields, usual_noise: str | None) -> dict[str, Any]:
    """The settings that are no tables. An argument of a law passes only to a law in which it means the same."""
    common = top.get("noise", "gaussian")
    noise = own.get("noise", usual_noise or common)
    alike = noise == common or all(name in LAWS and LAWS[name].symmetric for name in (noise, common))
    arguments = LAWS[noise].arguments if noise in LAWS else ()
    passes = {argument.name for argument in arguments if argument.default is not None}
    if alike:
        passes |= _WITHOUT_DEFAULT
    merged = {key: value for key, value in top.items() if key in passes or key not in _OF_LAWS} | dict(own)
    if merged.get("sigma") == "fitted":
        del merged["sigma"]
    off = {key for key, value in merged.items() if value is False and getattr(Curve, key, None) is not True}
    return {key: value for key, value in merged.items() if key not in _TABLES and key not in off} | {"noise": noise}


def _needs(name: str, text: Any, let: Fields) -> set[str]:
    """The names in a derived quantity, with ``Vm[]`` for any level of Vm."""
    names = Formula(text, f"derived, {name!r} =", let, levels=True).names if isinstance(text, str) else ()
    return {used if used == symbol_of(used) else f"{symbol_of(used)}[]" for used in names}
