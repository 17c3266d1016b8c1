"""The settings that would mend a finding, the likeliest first."""

import keyword
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves._settings import Settings
from misspec.curves.formulas import symbol_of
from misspec.curves.remedies._changes import Change
from misspec.curves.remedies._toml import spelt
from misspec.data.tables import folded, match_column
from misspec.fitting import Estimate, Table, outcomes_of
from misspec.laws import LAWS
from misspec.selection import Finding, Outcomes
from misspec.selection.checks import Axis

# With more groups than this, their differences are better taken as draws from one law.
_MOST_SEPARATE = 5
_SYMMETRIC = tuple(name for name, law in LAWS.items() if law.symmetric)
_POSITIVE = ("log-normal", "gamma", "weibull", "log-logistic")


def advised_outcomes(curve: Settings, estimate: Estimate, data: Table | None, groups: str | None = None) -> Outcomes:
    outcomes = outcomes_of(estimate, data, groups)
    return replace(outcomes, advise=Adviser(curve, estimate, outcomes))


class Adviser:
    """Words a finding's remedies in the settings of one fitted curve."""

    def __init__(self, curve: Settings, estimate: Estimate, outcomes: Outcomes) -> None:
        self.curve, self.model, self.outcomes = curve, estimate.model, outcomes
        self.values = dict(zip(self.model.names, estimate.values.tolist(), strict=True))
        self.noise = self.curve.noise if isinstance(self.curve.noise, str) else None

    def __call__(self, finding: Finding) -> str | None:
        if not (changes := self.changes(finding)):
            return None
        if finding.kind == "outlier":
            return f"{finding._facts['lead']}, try {changes[0]}."
        return f"Try {changes[0]}."

    def changes(self, finding: Finding) -> list[Change]:
        """Those that the curve's other settings allow."""
        allowed = []
        for change in getattr(self, f"_{finding.kind}")(finding._facts):
            try:
                change.applied(self.curve, self.model)
            except InputError:
                continue
            allowed.append(change)
        return allowed

    def _shape(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        axis: Axis | None = facts.get("axis")
        if not isinstance(self.curve.formula, str) or not facts["form"]:
            return
        if axis and (axis.is_mean or not self._readable(axis)):
            return
        x, form = self._name(axis) if axis else "", facts["form"]
        start: dict[str, float] = {}
        if form == "polynomial":
            u = f"{facts['scale']}({x})" if facts.get("scale") else self._centred(axis) if axis else ""
            powers = [
                f"{x}**{d / 2:g}" if facts.get("scale") == "sqrt" and d > 1 else f"{u}**{d}" for d in facts["degrees"]
            ]
            terms = ["" if power.endswith("**0") else f" * {power.removesuffix('**1')}" for power in powers]
            form = "level" if axis is None else "bend" if axis.used else folded(axis.name)
        elif form == "wave":
            period = self._fresh("period")
            start[period] = _short(facts["period"], 4)
            terms = [f" * {wave}(2 * pi * {self._centred(axis)} / {period})" for wave in ("sin", "cos")]
        else:
            assert axis is not None
            at = self._fresh("at")
            start[at] = float(f"{facts['at']:.12g}") if form == "step" and axis.size < 20 else axis.round(facts["at"])
            terms = [f" * ({x} > {at})"]
            if form == "bump":
                start[width := self._fresh("width")] = _short(facts["width"])
                terms = [f" * exp(-(({x} - {at}) / {width})**2)"]
        names = [self._fresh("c" if len(terms) == 1 else f"c{number}") for number in range(1, len(terms) + 1)]
        added, old = " + ".join(name + term for name, term in zip(names, terms, strict=True)), self.curve.formula
        if self.noise == "binomial":
            odds = _argument_of("expit", old) or f"logit({old})"
            formula = f"expit({odds} + {added})"
        elif self.model.law.positive:
            formula = f"exp({inner} + {added})" if (inner := _argument_of("exp", old)) else f"({old}) * exp({added})"
        else:
            formula = f"{f'({old})' if set(old) & set('<>=') and not old.endswith(')') else old} + {added}"
        kept = max(old, old.partition("(")[2].rpartition(")")[0], key=lambda part: (part in formula, len(part)))
        yield Change(form, {"formula": formula}, dict.fromkeys(names, 0.0) | start, kept if len(kept) > 40 else "")

    def _spread(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        axis: Axis = facts["axis"]
        known = {argument.name for argument in self.model.law.arguments}
        setting = "sigma" if "sigma" in known else "shape"
        if setting not in known:
            yield from self._dispersion({"ratio": 2.0})
            return
        given, s = getattr(self.curve, setting), self._fresh("s")
        level = self._fitted(setting)
        if callable(given) or not self._readable(axis):
            return
        if axis.levels is not None:
            if level is None:
                yield Change("widths", {setting: f"{s} * ({given})", "per": {**self.curve.per, s: axis.name}}, {s: 1.0})
            elif self.model.fitted[setting] not in self.curve.per:
                yield Change("widths", {"per": {**self.curve.per, self.model.fitted[setting]: axis.name}})
            return
        x, power = self._name(axis), facts.get("power")
        if (
            power is not None
            and level is not None
            and setting == "sigma"
            and self.noise in _SYMMETRIC
            and 0.2 < abs(power) < 3
        ):
            x, size = x if axis.at[0] > 0 else f"abs({x})", np.abs(axis.at)
            p = self._fresh("p")
            typical = self.outcomes.width.mean()
            options = [
                Change("proportional", {"sigma": f"{s} * {x}"}, {s: _short(typical / np.sqrt(np.mean(size**2)))}),
                Change(
                    "power",
                    {"sigma": f"{s} * {x}**{p}"},
                    {s: _short(typical / np.sqrt(np.mean(size ** (2 * power)))), p: _short(power)},
                ),
            ]
            yield from options if 0.7 < power < 1.3 else options[1:]
            if axis.is_mean and power > 0.5:
                yield from self._laws("log-normal")
                return
        elif axis.is_mean and self.noise in _POSITIVE and not facts["rises"]:
            yield from self._laws("gaussian")
        u = self._scaled(axis)
        k, k2 = self._fresh("k"), self._fresh("k2")
        trend, start = (
            (f"{k} * {u}", {k: 0.0}) if facts["steady"] else (f"{k} * {u} + {k2} * {u}**2", {k: 0.0, k2: 0.0})
        )
        base = s if level is not None else f"{s} * ({given})"
        yield Change("spread", {setting: f"{base} * exp({trend})"}, {s: _short(level or 1.0)} | start)

    def _tails(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        if self.model.law.discrete:
            yield from self._dispersion({"ratio": 2.0 if facts["form"] != "light" else 0.5})
        elif self.noise in _SYMMETRIC and facts["form"] == "skew":
            yield from self._laws(*(("log-normal", "gamma", "gev") if facts["figure"] > 0 else ("gev", "weibull")))
        elif self.noise in _SYMMETRIC:
            if self.curve.df != "fitted" and (facts["form"] == "heavy" or self.noise == "student-t"):
                yield Change("t", {"noise": "student-t", "df": "fitted"})
            if facts["form"] == "heavy" and self.noise == "gaussian":
                yield from self._outlier(facts)
        elif self.noise == "gumbel":
            yield from self._laws("gev", "gaussian")
        elif self.noise in (*_POSITIVE, "exponential"):
            left = facts["form"] == "skew" and facts["figure"] < 0
            order = ("gamma", "weibull", "gaussian") if left else ("log-normal", "gamma", "weibull")
            yield from self._laws(*(("log-logistic", "log-normal") if facts["form"] == "heavy" else order))

    def _outlier(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        # A fit without the outlier would find no use for heavy tails, so they are not left to the fit.
        if self.noise == "gaussian":
            yield Change("t", {"noise": "student-t"})
        else:
            yield from self._tails({"form": "heavy"})

    def _dispersion(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        given, ratio, s = self.curve.sigma, facts["ratio"], self._fresh("s")
        if self.noise == "poisson" and ratio > 1:
            yield Change("negative_binomial", {"noise": "negative-binomial"})
        elif self.noise == "exponential":
            yield from self._laws("weibull", "gamma")
        elif "sigma" in self.model.arguments and not callable(given):
            if not self.model.arguments["sigma"].names:
                yield Change("fitted_sigma", {"sigma": "fitted"})
                return
            yield Change("rescaled", {"sigma": f"{s} * ({given})"}, {s: _short(ratio)})
            if ratio > 1:
                extra = np.median(self.outcomes.width) * np.sqrt(ratio**2 - 1)
                yield Change("extra_noise", {"sigma": f"hypot({given}, {s})"}, {s: _short(extra)})
        elif "shape" in self.model.arguments and not self.model.arguments["shape"].names:
            yield Change("fitted_shape", {"shape": "fitted"})

    def _zeros(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        if self.model.law.discrete and self.curve.zeros is None and self.curve.hurdle is None:
            if facts["extra"]:
                yield Change("zeros", {"zeros": "fitted"})
            yield Change("hurdle", {"hurdle": "fitted"})

    def _autocorrelation(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        order = max(int((self.curve.correlation or "ar0").removeprefix("ar")) + 1, facts["lag"])
        if facts["as_given"] and order <= 3:
            yield Change(f"ar{order}", {"correlation": f"ar{order}"})

    def _groups(self, facts: Mapping[str, Any]) -> Iterator[Change]:
        axis: Axis = facts["axis"]
        slopes: dict[str, Any] = {}
        for name, slope in self.outcomes.slopes.items():
            slopes[symbol_of(name)] = slopes.get(symbol_of(name), 0.0) + np.nan_to_num(slope)
        setting = "random" if axis.size > _MOST_SEPARATE or self.model.dependence.groups == axis.name else "per"
        given = getattr(self.curve, setting)
        free = [name for name in slopes if name not in given and (setting == "random" or name not in self.curve.random)]
        if not free or not self._readable(axis):
            return
        # The parameter that adds the same to every row, or multiplies all alike, stands for their level.
        widths = [self.outcomes.width, self.outcomes.width / (np.abs(self.outcomes.centre) + 1e-300)]
        level = max(slopes, key=lambda name: max(_cosine(slopes[name] * each, np.ones(len(each))) for each in widths))
        differing = [
            level if name is None or _cosine(slopes[name], slopes[level]) > 0.95 else name
            for name in facts["differing"]
        ]
        choices = [differing, *([name] for name in (*differing, *facts["ranked"][:1], level))]
        if axis.used and setting == "per" and axis.name not in given.values():
            # The formula already gives these groups a level of their own.
            free = [name for name in free if name != level]
        for names in dict.fromkeys(tuple(name for name in free if name in choice) for choice in choices):
            if names:
                tag = f"{'_'.join(names)}_{'by' if setting == 'random' else 'per'}_{folded(axis.name)}"
                yield Change(tag, {setting: {**given, **dict.fromkeys(names, axis.name)}})

    def _laws(self, *names: str) -> Iterator[Change]:
        """Other laws, each with its own width fitted."""
        positive = (self.outcomes.y > 0).all() and (self.outcomes.centre > 0).all()
        dropped = {setting: None for setting in ("sigma", "shape") if getattr(self.curve, setting) is not None}
        for name in names:
            if name != self.noise and (positive or name not in _POSITIVE):
                yield Change(name.replace("-", "_"), {"noise": name, **dropped})

    def _fitted(self, setting: str) -> float | None:
        """The value of one of the law's arguments, if it is a fitted constant."""
        values = [v for name, v in self.values.items() if symbol_of(name) == self.model.fitted.get(setting)]
        return float(np.mean(values)) if values else None

    def _fresh(self, name: str) -> str:
        columns = () if self.outcomes.columns is None else self.outcomes.columns.columns
        taken = {*self.model.symbol_of, *self.model.constants, *self.model.inputs, *self.curve.let, *self.curve.rates}
        taken |= {*map(folded, columns), self.model.y}
        return next(each for each in (name, *(f"{name}_{i}" for i in range(2, len(taken) + 3))) if each not in taken)

    def _readable(self, axis: Axis) -> bool:
        """Whether a formula could use the column as it stands."""
        columns = self.outcomes.columns
        if axis.is_mean:
            return True
        if columns is None or axis.name not in columns or "`" in axis.name:
            return False
        return (axis.values is None or columns[axis.name].dtype.kind in "iuf") and not columns[axis.name].isna().any()

    def _name(self, axis: Axis) -> str:
        """As the model spells it, since two spellings of one column are refused."""
        assert self.outcomes.columns is not None
        name = next((n for n in self.model.inputs if match_column(self.outcomes.columns, n) == axis.name), axis.name)
        return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"

    def _centred(self, axis: Any) -> str:
        middle = _short(axis.round((axis.at[0] + axis.at[-1]) / 2), 12)
        if abs(middle) <= axis.at[-1] - axis.at[0]:
            return self._name(axis)
        return f"({self._name(axis)} {'-' if middle > 0 else '+'} {spelt(abs(middle))})"

    def _scaled(self, axis: Axis) -> str:
        """The column on a scale along which its rows lie about evenly, near 0."""
        return f"log({self._name(axis)})" if axis.logarithmic else self._centred(axis)


def _cosine(first: Floats, second: Floats) -> float:
    return float(abs(first @ second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300))


def _short(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")


def _argument_of(function: str, formula: str) -> str | None:
    """What stands in the brackets, if the formula is one call of ``function``."""
    text = formula.strip()
    depths = np.cumsum([(char == "(") - (char == ")") for char in text[len(function) :]])
    whole = text.startswith(f"{function}(") and text.endswith(")") and depths[:-1].min() > 0
    return text[len(function) + 1 : -1] if whole else None
