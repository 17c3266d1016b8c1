"""Check a fitted curve; and try its remedies, keeping those that predict held-out rows better."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from misspec._checks import Seed
from misspec._errors import InputError
from misspec.curves.formulas import symbol_of
from misspec.curves.remedies._adviser import Adviser
from misspec.curves.remedies._changes import Change
from misspec.curves.remedies._improvement import SAME_DATA, Improvement, Trial
from misspec.curves.remedies._toml import model_table
from misspec.fitting import Table, about, outcomes_of, suggestion
from misspec.selection import Check, Outcomes, check, child_seed, draw_entropy
from misspec.selection.checks import Columns

if TYPE_CHECKING:
    from misspec.curves._fit import Fit
    from misspec.curves._rivals import Fits

# A remedy helps if it makes the held-out rows at least e² times as likely.
LEAST_GAIN = 2.0
_ROUNDS, _TRIALS_A_ROUND, _TRIALS_A_FINDING, _ENTERED_A_ROUND = 3, 6, 3, 2
_MOST_LEVELS_SHOWN = 12


def advised_outcomes(fit: "Fit", data: Table | None, groups: str | None = None) -> Outcomes:
    outcomes = outcomes_of(fit._estimate, data, groups)
    return replace(outcomes, advise=Adviser(fit, outcomes))


def check_model(fits: "Fits", name: str | None, columns: Columns, rng: Seed) -> Check:
    name = _chosen(fits, name)
    with about(f"Model {name!r}"):
        outcomes = advised_outcomes(fits.models[name], fits.data, fits._design.groups)
        result = replace(check(outcomes, columns=columns, rng=rng), model=name)
    if not fits.models[name].converged:
        return replace(result, notes=("The fit did not converge, which may be all that is wrong.", *result.notes))
    return result


def _chosen(fits: "Fits", name: str | None) -> str:
    if name is None:
        return ranked(fits)[0]
    if name not in fits.models:
        known = ", ".join(map(repr, fits.models))
        raise InputError(f"No fitted model is named {name!r}.{suggestion(str(name), fits.models)} There are {known}.")
    return name


def ranked(fits: "Fits") -> list[str]:
    """The names, from the lowest held-out loss up."""
    return sorted(fits.models, key=lambda name: (_total_loss(fits, name), name))


def _total_loss(fits: "Fits", name: str) -> float:
    held = fits.held_out.get(name)
    return math.inf if held is None else float(np.sum(held.loss(held.rows.y)))


def improve(fits: "Fits", name: str | None, rng: Seed) -> "Fits":
    """The best remedy of each round is checked in its turn, so that a model with two faults gets both mended."""
    entropy, first = draw_entropy(rng), _chosen(fits, name)
    base, trials, found_fault = first, list[Trial](), False
    working = fits._only([first])
    for _ in range(_ROUNDS):
        fit = working.models[base]
        outcomes = outcomes_of(fit._estimate, working.data, working._design.groups)
        findings = check(outcomes, rng=child_seed(entropy, "check", base)).findings
        found_fault |= bool(findings)
        adviser, wanted = Adviser(fit, outcomes), dict[str, tuple[str, Change]]()
        for finding in findings:
            for change in adviser.changes(finding)[: 1 if finding.echo else _TRIALS_A_FINDING]:
                wanted.setdefault(str(change), (finding.kind, change))
        tried: list[Trial] = []
        # A change that regroups the folds goes first, so that the others are scored on the same ones.
        for kind, change in sorted(
            list(wanted.values())[:_TRIALS_A_ROUND], key=lambda pair: "random" not in pair[1].settings
        ):
            title = _unused(f"{base}_{change.tag}", {*fits.models, *(each.name for each in (*trials, *tried))})
            working, trial = _tried(working, base, title, kind, change, child_seed(entropy, title))
            tried.append(trial)
        entered = _helpful(tried, {finding.kind for finding in findings if not finding.echo})
        trials += [replace(each, toml=_toml(each.name, working, fit)) if each in entered else each for each in tried]
        if not entered:
            break
        base = entered[0].name
        working = working._only([first, *(each.name for each in trials if each.toml)])
    improvement = Improvement(first, tuple(trials), found_fault)
    if not improvement.entered:
        return replace(fits, improvement=improvement)
    if working._design is not fits._design:
        fits = fits._regrouped(working._design.groups, entropy)
    new = {each: working.models[each] for each in improvement.entered}
    joined = fits._joined(working._only(new))
    return replace(joined, warnings=(*joined.warnings, SAME_DATA), improvement=improvement)


def _helpful(tried: list[Trial], causes: set[str]) -> list[Trial]:
    """The best remedy of each kind, those of causes first. An echo's must gain a fair part of what the best does."""
    gains = {trial: trial.gain or 0.0 for trial in tried}
    chosen: dict[str, Trial] = {}
    for trial, gain in gains.items():
        enough = LEAST_GAIN if trial.kind in causes else max(LEAST_GAIN, max(gains.values()) / 4)
        # The simpler remedies come first, and give way only to a clear gain.
        if gain >= (gains[chosen[trial.kind]] + LEAST_GAIN if trial.kind in chosen else enough):
            chosen[trial.kind] = trial
    return sorted(chosen.values(), key=lambda trial: (trial.kind not in causes, -gains[trial]))[:_ENTERED_A_ROUND]


def _tried(working: "Fits", base: str, name: str, kind: str, change: Change, seed: int) -> tuple["Fits", Trial]:
    """The fits with one more, if it helps."""
    curve, trial = change.applied(working.models[base]), working
    try:
        groups = curve._model.dependence.groups
        if groups is not None and working._design.groups is None:
            trial = working._regrouped(groups, seed)
        trial = trial._with_models({name: curve}, seed, like=base)
    except InputError as error:
        return working, Trial(name, base, kind, str(change), None, str(error).removeprefix(f"Model {name!r}: "))
    gain = _total_loss(trial, base) - _total_loss(trial, name)
    if not math.isfinite(gain) or not trial.models[name].converged:
        reason = trial.failures.get(name, "the fit did not converge")
        return working, Trial(name, base, kind, str(change), None, reason)
    return trial if gain >= LEAST_GAIN else working, Trial(name, base, kind, str(change), gain)


def _unused(name: str, taken: set[str]) -> str:
    return next(each for each in (name, *(f"{name}_{i}" for i in range(2, len(taken) + 3))) if each not in taken)


def _toml(name: str, fits: "Fits", original: "Fit") -> str:
    """It starts from the fitted values, and turns off what the top of the original's file may still set."""
    fit = fits.models[name]
    curve, errors = fit.curve, fit.errors
    settings: dict[str, Any] = {"formula": curve.formula, "noise": curve.noise} | curve.settings
    del settings["y"]
    settings |= {
        setting: False for setting in ("sigma", "shape") if setting in original.curve.settings.keys() - settings.keys()
    }
    start: dict[str, float] = {}
    for parameter, value in fit.parameters.items():
        if symbol_of(parameter) in {*map(symbol_of, curve.start), *curve.bounds, *curve.per}:
            precision = abs(value) / errors[parameter] if errors[parameter] > 0 else 1e4
            low, high = fit.bounds[parameter]
            short = float(f"{value:.{int(np.clip(np.log10(max(precision, 1)) + 3, 4, 15))}g}")
            shown = parameter if len(fit.parameters) <= _MOST_LEVELS_SHOWN else symbol_of(parameter)
            start.setdefault(shown, min(max(short, low), high))
    settings["start"] = start
    if curve.bounds:
        settings["bounds"] = {
            key: [-math.inf if low is None else low, math.inf if high is None else high]
            for key, (low, high) in curve.bounds.items()
        }
    return model_table(
        name,
        {
            setting: value
            for setting, value in settings.items()
            if value is not None and (not isinstance(value, dict) or value)
        },
    )
