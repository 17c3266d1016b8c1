"""A curve that names its model, as one with the formula, starts and bounds that suit a table."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves._settings import Settings, SettingsT
from misspec.curves.formulas import Formula, symbol_of
from misspec.curves.named._catalogue import Entry, entry_of
from misspec.curves.named._starts import evaluated, origin, starts
from misspec.data.tables import find_column, holds_times, match_column, source_of
from misspec.fitting import Model, place, read_labels
from misspec.laws import law_of

_BY_PARAMETER = ("start", "bounds", "constants", "prior", "per", "random")
_WORD = re.compile(r"`[^`]*`|\[[^\]]*\]|[^\W\d]\w*")
# Responses that a chance or a count cannot take beyond its range.
_LEVELS = ("bottom", "top", "control", "plateau")


class UnsuitedError(InputError):
    """A named model cannot describe these data, though others of its set may."""


def written_out(curve: SettingsT, table: pd.DataFrame | None) -> SettingsT:
    """``curve`` itself, unless its formula is the name of a model. With no table, the parameters get no starts."""
    columns = [] if table is None else [name for name in table.columns if isinstance(name, str)]
    declared = [name for setting in (*_BY_PARAMETER, "let", "rates") for name in getattr(curve, setting, ())]
    entry = entry_of(curve.formula, [*columns, *declared])
    if entry is None:
        if curve.x is not None and entry_of(curve.formula) is None:
            raise InputError("x is the input of a named model. This formula names its own columns, so leave x out.")
        return curve
    if entry.noise is not None and curve.noise not in ("gaussian", entry.noise):
        raise InputError(f"The model {curve.formula} has {entry.noise} noise of its own. Leave noise out.")
    own = {key: value for key in ("noise", "df", "zeros") if (value := getattr(entry, key)) is not None}
    settings = own | {key: value for key, value in curve.settings.items() if key not in ("formula", "x")}
    x = _input(curve, table) if entry.has_input else "0"
    start, bounds, x0 = dict.fromkeys(entry.parameters, math.nan), dict[str, Any](), 0.0
    if table is not None:
        start, bounds, x0 = _from_data(entry, curve, settings, x, table)

    # A parameter gives way to a column of the same name.
    taken = {*columns, *Formula(x, "x").names}
    names = {name: f"{name}_" if name in taken else name for name in entry.parameters}
    shift = f"({x} {'-' if x0 > 0 else '+'} {abs(x0):.17g})" if x0 else x
    words = names | {"x": x, "dx": shift, "x0": f"{x0:.17g}"}
    if entry.zeros is not None and settings["zeros"] == entry.zeros:
        settings["zeros"] = _spelt(entry.zeros, words)
    free = {name for name in start if name not in curve.constants and symbol_of(name) not in curve.constants}
    given = {name: value for name, value in curve.start.items() if not math.isnan(value)}
    ordered = dict.fromkeys((name for name in entry.parameters if name in free), math.nan) | dict(curve.start)
    settings["start"] = ordered | {name: value for name, value in start.items() if name in free} | given
    settings["bounds"] = {name: limits for name, limits in bounds.items() if name in free} | dict(curve.bounds)
    for setting in settings.keys() & _BY_PARAMETER:
        settings[setting] = {_spelt(name, names): value for name, value in settings[setting].items()}
    derived = {name: _spelt(text, names) if isinstance(text, str) else text for name, text in curve.derived.items()}
    settings["derived"] = _derived(entry, words, settings.get("per", {}), table) | derived
    return replace(curve, formula=_spelt(entry.formula, words), x=None, **settings)


def _spelt(text: str, words: Mapping[str, str]) -> str:
    return " ".join(_WORD.sub(lambda word: words.get(word[0], word[0]), text).split())


def _input(curve: Settings, table: pd.DataFrame | None) -> str:
    """The input as it stands in a formula."""
    x = curve.x
    if x is not None and not isinstance(x, str):
        raise InputError(f"x must be the name of a column, or a formula of columns, not {x!r}.")
    if table is None:
        return "`the input`"
    if x is None:
        made = [table.attrs.get("stacked", {}).get(part) for part in ("label", "row")]
        others = [name for name in table.columns if name not in (find_column(table, str(curve.y)), *made)]
        others = [name for name in others if table[name].dtype.kind in "fiu" or holds_times(table[name])] or others
        if len(others) != 1:
            raise InputError(
                f'The model {curve.formula} needs its input. Name that column with --x, or x = "...". '
                f"{source_of(table)} has {', '.join(map(repr, others[:20])) or 'no other column'}."
            )
        x = str(others[0])
    if match_column(table, x) is None and re.search(r"[*/^+]| - |\w\(", x):
        return f"({Formula(x, 'x').text})"
    find_column(table, x)
    return x if x.isidentifier() and x != "pi" else f"`{x}`"


@np.errstate(all="ignore")
def _from_data(
    entry: Entry, curve: Settings, settings: Mapping[str, Any], x_text: str, table: pd.DataFrame
) -> tuple[dict[str, float], dict[str, Any], float]:
    """The starts, the bounds and the origin of x."""
    law, trials = law_of(settings.get("noise", "gaussian")), settings.get("trials")
    arguments = {"trials": Formula(str(trials), "trials")} if isinstance(trials, str | int | float) else {}
    reader = Model(str(curve.y), Formula(x_text, "x"), law, (), arguments, {"pi": np.float64(math.pi)})
    rows = reader.timed(table).read(table, with_y=True)
    at = reader.at(rows.inputs, np.empty(0))
    x, y = np.broadcast_to(at["mean"], rows.y.shape), law.as_curve(rows.y, at)
    if not np.isfinite(x).all():
        raise InputError(f"x is not a finite number on {place(table, int(np.isfinite(x).argmin()))}. Correct it.")
    _check_needs(entry, str(curve.formula), {"x": x, "dx": x - origin(x), "y": rows.y}, table)

    support = (1e-300 if law.positive else -math.inf), (1.0 if law.curve_is == "chance" else math.inf)
    held = {name: value for name, value in {**curve.start, **curve.constants}.items() if not math.isnan(value)}
    start, summary = starts(entry, x, y, held, support, origin(x))
    bounds: dict[str, Any] = {name: (0.0, support[1]) for name in _LEVELS if law.positive and name in start}
    bounds |= {name: tuple(float(evaluated(side, summary)) for side in sides) for name, sides in entry.bounds.items()}
    shared = {name: start[name] for name in entry.scan if name not in curve.per} | held
    for name in (name for name in curve.per if name in start and name not in held):
        labels = read_labels(table, curve.per[name])
        for label in pd.unique(labels)[:20]:
            if np.unique(x[mine := labels == label]).size > len(start):
                start[f"{name}[{label}]"] = starts(entry, x[mine], y[mine], shared, support, origin(x))[0][name]
    for name, value in start.items():
        low, high = curve.bounds.get(name, curve.bounds.get(symbol_of(name), bounds.get(symbol_of(name), (None, None))))
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        start[name] = float(np.clip(value, low, high)) if math.isfinite(value) else math.nan
    # A start that the user chose comes before the catalogue's bounds.
    return start, {k: v for k, v in bounds.items() if v[0] <= held.get(k, v[0]) <= v[1]}, origin(x)


def _check_needs(entry: Entry, name: str, values: Mapping[str, Floats], table: pd.DataFrame) -> None:
    if entry.needs is not None and not (met := evaluated(entry.needs, values)).all():
        advice = ' If x is the logarithm of a dose, write x = "10^NAME".' if entry.needs.startswith("x") else ""
        raise UnsuitedError(
            f"{name} needs {entry.needs.replace('dx', 'x')}, which fails on {place(table, int(met.argmin()))}.{advice}"
        )


def _derived(
    entry: Entry, words: Mapping[str, str], per: Mapping[str, str], table: pd.DataFrame | None
) -> dict[str, str]:
    """The entry's quantities. One whose parameters differ by a column has a value for each level."""
    derived = {}
    for name, text in entry.derived.items():
        text = _spelt(text, words)
        differing: Collection[str] = per.keys() & set(Formula(text, name).names)
        if not differing:
            derived[name] = text
        elif table is not None and len(columns := {per[symbol] for symbol in differing}) == 1:
            for label in pd.unique(read_labels(table, columns.pop())):
                if not set("[]") & set(label):
                    derived[f"{name}[{label}]"] = _spelt(text, {symbol: f"{symbol}[{label}]" for symbol in differing})
    return derived
