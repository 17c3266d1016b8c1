"""The settings that name parameters: where they start, their bounds and priors, and which differ by condition."""

import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import finite_array
from misspec._errors import InputError
from misspec.curves._settings import Settings
from misspec.curves.formulas import symbol_of
from misspec.data.tables import find_column
from misspec.fitting import Parameter, about, read_labels, suggestion
from misspec.laws import prior_of

MAX_PARAMETERS = 100
# The settings that make a name a parameter, each with an example.
DECLARING = {"start": "{'a': 1.0}", "bounds": "{'a': (0, 10)}", "per": "{'a': 'batch'}", "random": "{'a': 'subject'}"}
_OTHERS = {"constants": "{'a': 1.0}", "prior": "{'a': 'uniform(1, 5)'}", "let": "{'r': 'exp(lr)'}"}


def starts_of(given: Any) -> Any:
    """``start`` as a mapping, in which NaN stands for no start."""
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return dict.fromkeys(given, math.nan)
    if not isinstance(given, Mapping):
        return given
    return {name: math.nan if _is_absent(value) else value for name, value in given.items()}


def _is_absent(value: object) -> bool:
    return value is None or (isinstance(value, str | float) and str(value).lower() in ("auto", "nan"))


class Declared:
    """What a curve says of its parameters and constants. A name such as ``Vm[treated]`` speaks of one level alone."""

    def __init__(self, curve: Settings) -> None:
        given = {setting: getattr(curve, setting, {}) for setting in DECLARING | _OTHERS}
        self._given = given = given | {"start": starts_of(curve.start)}
        for setting, example in (DECLARING | _OTHERS).items():
            if not isinstance(given[setting], Mapping) or not all(isinstance(name, str) for name in given[setting]):
                raise InputError(f"{setting} must map names to values, as in {example}, not {given[setting]!r}.")
        self.constants = {name: _number(value, f"constants, {name!r}") for name, value in curve.constants.items()}
        self._start = {
            name: value if _is_absent(value) else _number(value, f"start, {name!r}")
            for name, value in given["start"].items()
        }
        self.names = tuple({self._symbol(name): 0 for setting in (*DECLARING, "constants") for name in given[setting]})
        for name, column in given["per"].items():
            if not isinstance(column, str):
                raise InputError(f"per, {name!r} must be the name of a column, as in 'batch', not {column!r}.")

    def parameters(
        self, used: Collection[str], of_law: Mapping[str, tuple[float, float]], table: pd.DataFrame | None
    ) -> tuple[Parameter, ...]:
        """Those among the ``used`` names, then the law's. With no table, a name in ``per`` counts as one."""
        for name in of_law.keys() & self.constants.keys():
            raise InputError(
                f"constants names {name!r}, which does not fix the width or shape of the noise. "
                f"Give that as the setting {name.removeprefix('noise_')}."
            )
        ranges = {}
        for setting in DECLARING:
            for name in map(self._symbol, self._given[setting]):
                if name in self.constants:
                    raise InputError(f"{name!r} stands in both {setting} and constants. Choose whether it is fitted.")
                if name not in used and name not in of_law:
                    advice = " Name it in per to give it levels." if symbol_of(name) in (*used, *of_law) else ""
                    advice = advice or suggestion(name, [*used, *of_law])
                    raise InputError(f"{setting} names {name!r}, which the model does not use.{advice}")
                ranges[name] = -math.inf, math.inf
        ranges = {name: limits for name, limits in ranges.items() if name not in of_law} | dict(of_law)
        for name in map(self._symbol, self._given["prior"]):
            if name not in ranges:
                raise InputError(f"prior names {name!r}, which is not among the parameters {tuple(ranges)}.")
        wanted = [(name, level) for name in ranges for level in self._levels(name, table)]
        if len(wanted) - len(of_law) > MAX_PARAMETERS:
            advice = " For many groups, use random in place of per." if self._given["per"] else ""
            raise InputError(f"There are {len(wanted):,} parameters, and the limit is {MAX_PARAMETERS}.{advice}")
        return tuple(self._parameter(name, level, *ranges[name]) for name, level in wanted)

    def _symbol(self, name: str) -> str:
        return symbol_of(name) if symbol_of(name) in self._given["per"] else name

    def _levels(self, symbol: str, table: pd.DataFrame | None) -> list[tuple[str, str] | None]:
        if table is None or symbol not in self._given["per"]:
            return [None]
        with about(f"per, {symbol!r}"):
            column = find_column(table, self._given["per"][symbol])
            labels = pd.unique(read_labels(table, column)).tolist()
        names = {f"{symbol}[{label}]": label for label in labels}
        for setting in ("start", "bounds", "prior", "constants"):
            for name in self._given[setting]:
                if name != symbol == symbol_of(name) and name not in names:
                    raise InputError(
                        f"{setting} names {name!r}, but no row has that {column}.{suggestion(name, names)}"
                    )
        free: list[tuple[str, str] | None] = [(column, names[name]) for name in names if name not in self.constants]
        if not free:
            raise InputError(f"constants fixes every level of {symbol!r}. Take it out of per.")
        return free

    def _parameter(self, symbol: str, level: tuple[str, str] | None, lowest: float, highest: float) -> Parameter:
        name = symbol if level is None else f"{symbol}[{level[1]}]"
        start = self._start.get(name, self._start.get(symbol, math.nan))
        bounds = self._given["bounds"].get(name, self._given["bounds"].get(symbol, (None, None)))
        prior = self._given["prior"].get(name, self._given["prior"].get(symbol))
        low, high = _interval(name, bounds)
        # A law's own constants need no start, so one that they cannot take is passed over.
        if math.isfinite(lowest) and not max(low, lowest) < start <= min(high, highest):
            start = math.nan
        if start < low or start > high:
            raise InputError(f"{name!r} starts at {start:g}, outside its bounds {(low, high)}.")
        prior = None if prior is None else prior_of(name, prior)
        return Parameter(name, float(start), max(low, lowest), min(high, highest), prior, level and symbol, level)


def _number(value: object, what: str) -> Any:
    return finite_array(value, what, ndim=0)[()]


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
