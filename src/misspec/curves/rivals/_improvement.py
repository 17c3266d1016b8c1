"""Try a fitted curve's remedies, and keep those that predict held-out rows better."""

import math
import textwrap
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from misspec._checks import Seed
from misspec._errors import InputError
from misspec._progress import printable
from misspec.curves._curve import Fit
from misspec.curves.building import build
from misspec.curves.formulas import symbol_of
from misspec.curves.remedies import Adviser, Change, model_table
from misspec.curves.rivals._lineup import Lineup, LineupT
from misspec.fitting import outcomes_of
from misspec.selection import check, child_seed, draw_entropy

# A remedy helps if it makes the held-out rows at least e² times as likely.
LEAST_GAIN = 2.0
_ROUNDS, _TRIALS_A_ROUND, _TRIALS_A_FINDING, _ENTERED_A_ROUND = 3, 6, 3, 2
_MOST_LEVELS_SHOWN = 12
SAME_DATA = (
    "The improved rivals were chosen on the same data that score them, so their lead is somewhat flattered. "
    "Confirm it on new data."
)


@dataclass(frozen=True)
class RemedyTrial:
    """One remedy, applied to the model ``base``. ``gain`` is in held-out nats or, after a ``failure``, None."""

    name: str
    base: str
    kind: str
    change: str
    gain: float | None
    failure: str | None = None
    toml: str | None = None


@dataclass(frozen=True, repr=False)
class Improvement:
    """The remedies that were tried on ``model``, as ``trials``. Those with ``toml`` were entered as rivals."""

    model: str
    trials: tuple[RemedyTrial, ...]
    _found_fault: bool

    @property
    def entered(self) -> tuple[str, ...]:
        """The names of the new rivals."""
        return tuple(trial.name for trial in self.trials if trial.toml)

    @property
    def toml(self) -> str:
        """Their settings, to paste into a models file."""
        return "\n\n".join(trial.toml for trial in self.trials if trial.toml)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec compare --improve --json`` prints them under ``"improve"``."""
        return {
            "model": self.model,
            "entered": list(self.entered),
            "trials": list(map(asdict, self.trials)),
            "toml": self.toml,
            "note": SAME_DATA if self.entered else None,
        }

    def __str__(self) -> str:
        if not self.trials:
            reason = "no setting mends what its check found" if self._found_fault else "its check found nothing wrong"
            return printable(f"There is nothing to try on {self.model}: {reason}.")
        lines = [f"Remedies tried on {self.model}, with the held-out log likelihood that each gained:"]
        for trial in self.trials:
            outcome = f"failed: {trial.failure}" if trial.gain is None else f"{trial.gain:+,.1f} nats"
            outcome += f", entered as {trial.name}" if trial.toml else ""
            on = "" if trial.base == self.model else f" on {trial.base}"
            line = f"{trial.kind}{on}: {trial.change}: {outcome}"
            lines.append(
                textwrap.fill(line, 100, initial_indent="  ", subsequent_indent=" " * 6, break_on_hyphens=False)
            )
        if self.entered:
            lines += [
                "They were chosen on the same data. To keep them, paste this into the models file:",
                "",
                self.toml,
            ]
        else:
            lines.append("None helped enough to be entered as a rival.")
        return printable("\n".join(lines))

    __repr__ = __str__


def improve(fits: LineupT, name: str | None, rng: Seed) -> tuple[LineupT, Improvement]:
    """The best remedy of each round is checked in its turn, so that a model with two faults gets both mended."""
    entropy, first = draw_entropy(rng), fits._chosen(name)
    base, trials, found_fault = first, list[RemedyTrial](), False
    working = fits._only([first])
    for _ in range(_ROUNDS):
        fit = working.models[base]
        outcomes = outcomes_of(fit._estimate, working.data, working._design.groups)
        findings = check(outcomes, rng=child_seed(entropy, "check", base)).findings
        found_fault |= bool(findings)
        adviser, wanted = Adviser(fit.curve, fit._estimate, outcomes), dict[str, tuple[str, Change]]()
        for finding in findings:
            for change in adviser.changes(finding)[: 1 if finding.echo else _TRIALS_A_FINDING]:
                wanted.setdefault(str(change), (finding.kind, change))
        tried: list[RemedyTrial] = []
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
        return fits, improvement
    if working._design is not fits._design:
        fits = fits._regrouped(working._design.groups, entropy)
    new = {each: working.models[each] for each in improvement.entered}
    joined = fits._joined(working._only(new))
    return replace(joined, warnings=(*joined.warnings, SAME_DATA)), improvement


def _helpful(tried: list[RemedyTrial], causes: set[str]) -> list[RemedyTrial]:
    """The best remedy of each kind, those of causes first. An echo's must gain a fair part of what the best does."""
    gains = {trial: trial.gain or 0.0 for trial in tried}
    chosen: dict[str, RemedyTrial] = {}
    for trial, gain in gains.items():
        enough = LEAST_GAIN if trial.kind in causes else max(LEAST_GAIN, max(gains.values()) / 4)
        # The simpler remedies come first, and give way only to a clear gain.
        if gain >= (gains[chosen[trial.kind]] + LEAST_GAIN if trial.kind in chosen else enough):
            chosen[trial.kind] = trial
    return sorted(chosen.values(), key=lambda trial: (trial.kind not in causes, -gains[trial]))[:_ENTERED_A_ROUND]


def _tried(working: LineupT, base: str, name: str, kind: str, change: Change, seed: int) -> tuple[LineupT, RemedyTrial]:
    """The fits with one more, if it helps."""
    fit, trial = working.models[base], working
    curve = change.applied(fit.curve, fit._estimate.model)
    try:
        groups = curve._model.dependence.groups
        if groups is not None and working._design.groups is None:
            trial = working._regrouped(groups, seed)
        trial = trial._with_models(
            {name: curve}, {name: build(curve, trial.training)}, seed, trial.models[base].parameters
        )
    except InputError as error:
        return working, RemedyTrial(name, base, kind, str(change), None, str(error))
    gain = trial._total_loss(base) - trial._total_loss(name)
    if not math.isfinite(gain) or not trial.models[name].converged:
        reason = trial.failures.get(name, "the fit did not converge")
        return working, RemedyTrial(name, base, kind, str(change), None, reason)
    return trial if gain >= LEAST_GAIN else working, RemedyTrial(name, base, kind, str(change), gain)


def _unused(name: str, taken: set[str]) -> str:
    return next(each for each in (name, *(f"{name}_{i}" for i in range(2, len(taken) + 3))) if each not in taken)


def _toml(name: str, fits: Lineup, original: Fit) -> str:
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
