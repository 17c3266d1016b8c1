"""How the settings at the top of a models file reach each model that can use them."""

from collections.abc import Collection, Mapping
from typing import Any

from misspec._errors import InputError
from misspec.curves._curve import Curve
from misspec.curves._parameters import DECLARING, starts_of
from misspec.curves.formulas import Formula, defined_name, symbol_of
from misspec.curves.named import Named, entry_of
from misspec.fitting import about, suggestion
from misspec.laws import LAWS

Settings = Mapping[str, Any]

# Tables whose keys are names that a model uses. An entry at the top goes to the models that use its name.
_BY_NAME = (*DECLARING, "constants", "prior", "x_sigma")
_TABLES = (*_BY_NAME, "derived", "let", "rates", "initial")
_OF_LAWS = {argument.name for law in LAWS.values() for argument in law.arguments}


def curves_of(top: Settings, models: Mapping[str, Settings], y: str, columns: Collection[str]) -> dict[str, Curve]:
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
    return curves


def _with_formula(top: Settings, own: Settings, name: str) -> dict[str, Any]:
    formula = own.get("formula", top.get("formula", Named(name) if entry_of(name) else None))
    if formula is None:
        raise InputError(
            'formula is missing. Give one, as in formula = "a * x + b", or the name of one that `misspec models` lists.'
        )
    return {**own, "formula": formula, "start": starts_of(own.get("start", {}))}


def _curve(top: Settings, own: Settings, y: str, columns: Collection[str]) -> Curve:
    tables = {setting: _merged(setting, top, own) for setting in _TABLES if setting in top or setting in own}
    fitted, held, defined = own["start"], own.get("constants", {}), _keys(own, "let") | _keys(own, "rates")
    tables["let"] = {
        head: text
        for head, text in tables.get("let", {}).items()
        if head in (own.get("let") or ()) or defined_name(head) not in {*fitted, *held, *defined}
    }
    formula, taken = own["formula"], {*columns, *(name for setting in _TABLES for name in tables.get(setting, ()))}
    entry = entry_of(formula, taken)
    settings = _plain_settings(top, own, entry and entry.noise) | {"let": tables.pop("let")}
    if entry is None and entry_of(formula):
        settings["formula"] = f"({formula})"
    if entry is None and "x" not in own:
        settings.pop("x", None)
    rates = {
        name: rate for name, rate in tables.pop("rates", {}).items() if name in defined or name not in {*fitted, *held}
    }
    states = _reached(settings["formula"], rates, _keys(own, "rates"), settings["let"])
    settings["rates"] = {name: rate for name, rate in rates.items() if name in states}
    settings["initial"] = {
        k: v for k, v in tables.pop("initial", {}).items() if k in states or k in _keys(own, "initial")
    }
    if not states and "time" not in own:
        settings.pop("time", None)

    # With no parameters declared, a model's inputs are all the names that it uses.
    bare = Curve(y=y, **settings)._model
    names = {*bare.inputs, *bare.names, "pi"}.intersection(
        {*bare.names, *(n for part in bare.predictors for n in part.names)}
    )
    for name in held:
        if name not in names and symbol_of(name) not in names:
            raise InputError(f"constants names {name!r}, which the model does not use.{suggestion(name, names)}")

    def shared(setting: str, usable: Collection[str]) -> dict[str, Any]:
        mine = _keys(own, setting)
        return {k: v for k, v in tables[setting].items() if k in mine or k in usable or symbol_of(k) in usable}

    tables["constants"] = shared("constants", names - {*fitted, *bare.fitted.values()}) if "constants" in tables else {}
    fixed = tables["constants"].keys() - (tables["start"].keys() - held.keys())
    for setting in (*DECLARING, "constants", "x_sigma"):
        if setting in tables:
            settings[setting] = tables[setting] if setting == "constants" else shared(setting, names - fixed)
    curve = Curve(y=y, **settings)
    # Some parameters, such as the spread of a random effect, exist only now.
    later = {setting: shared(setting, curve._model.names) for setting in ("bounds", "prior") if setting in tables}
    if "derived" in tables:
        known = {*curve._model.names, *curve._model.constants}
        levels = known - curve.per.keys() | {f"{name}[]" for name in curve.per}
        usable = [name for name, text in tables["derived"].items() if _needs(name, text, curve.let) <= levels]
        later["derived"] = shared("derived", usable)
    return curve.replace(**later)


def _keys(settings: Settings, setting: str) -> set[str]:
    keys = settings.get(setting) or ()
    return set(map(defined_name, keys)) if setting == "let" else set(keys)


def _merged(setting: str, top: Settings, own: Settings) -> dict[str, Any]:
    if own.get(setting) is False:
        return {}
    above, mine = top.get(setting, {}), own.get(setting, {})
    for given in (above, mine):
        if not isinstance(given, Mapping):
            raise InputError(f"{setting} must be a table by name, as in {setting} = {{ a = ... }}, not {given!r}.")
    if setting == "let":
        above = {head: text for head, text in above.items() if defined_name(head) not in _keys(own, "let")}
    return {name: value for name, value in {**above, **mine}.items() if value is not False}


def _plain_settings(top: Settings, own: Settings, usual_noise: str | None) -> dict[str, Any]:
    """The settings that are no tables. An argument of a law passes only to a law in which it means the same."""
    common = top.get("noise", "gaussian")
    noise = own.get("noise", usual_noise or common)
    alike = noise == common or {noise, common} == {"gaussian", "student-t"}
    arguments = LAWS[noise].arguments if noise in LAWS else ()
    passes = {argument.name for argument in arguments if alike or argument.default is not None}
    # An argument that no model's law could take is left for the model to refuse.
    passes |= (
        _OF_LAWS - {"df"} - {argument.name for argument in arguments}
        if noise == common and "trials" not in top
        else set()
    )
    merged = {key: value for key, value in top.items() if key in passes or key not in _OF_LAWS} | dict(own)
    if merged.get("sigma") == "fitted":
        del merged["sigma"]
    off = {key for key, value in merged.items() if value is False and key != "random_correlated"}
    return {key: value for key, value in merged.items() if key not in _TABLES and key not in off} | {"noise": noise}


def _reached(formula: str, rates: Settings, own: Collection[str], let: Settings) -> set[str]:
    """The states that a model needs: its own, and those on which they and its formula depend."""
    if not rates:
        return set()
    waiting, states = {*own, *Formula(formula, "The formula", let).names}, set[str]()
    while waiting := waiting.intersection(rates) - states:
        states.add(state := waiting.pop())
        waiting.update(Formula(rates[state], f"rates, {state!r} =", let).names)
    return states


def _needs(name: str, text: Any, let: Settings) -> set[str]:
    """The names in a derived quantity, with ``Vm[]`` for any level of Vm."""
    names = Formula(text, f"derived, {name!r} =", let, levels=True).names if isinstance(text, str) else ()
    return {used if used == symbol_of(used) else f"{symbol_of(used)}[]" for used in names}
