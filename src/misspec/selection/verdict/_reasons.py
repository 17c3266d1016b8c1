"""Say in words why a model stands where it does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from misspec._checks import Floats
from misspec.selection._windows import bins_per_window
from misspec.selection._words import listed
from misspec.selection.verdict._rule import PairedTests
from misspec.selection.verdict._scoring import Scored
from misspec.selection.verdict._standing import Standing

_CLEAR_AIC = 10


@dataclass(frozen=True, eq=False)
class Grounds:
    """What the reasons draw on."""

    scored: Scored
    tests: PairedTests
    standings: Sequence[Standing]
    forecast: Floats
    probability: Floats
    threshold: float
    aic: Mapping[str, float]


def explain(case: Grounds, model: int) -> str:
    standing, names = case.standings[model], case.scored.names
    if standing.kind == "best":
        return _best(case, model)
    if standing.kind == "not judged":
        return "its fit did not converge, so it may look worse than it is. Try other starting values, or bounds."
    rival, excess = names[standing.rival], case.tests.difference[model, standing.rival]
    if excess == 0:
        return f"tied with {rival} for the lowest mean loss."
    step = bins_per_window(case.scored.data)
    total = excess * case.scored.n_observations * step
    lag = f"trails {rival} by {rounded(total)} nats in total ({rounded(excess)} per {'bin' if step > 1 else 'row'})"
    chance = percent(case.forecast[standing.rival, model])
    again = f"Chance that {rival} wins a repeat of the experiment: {chance}."
    if standing.kind == "contender":
        return f"{lag}, {_why_undecided(case, model)}. {again}{_despite_aic(case, names[model], rival)}"
    if standing.follows:
        return f"{lag}, which is more than chance ({_p(standing.p_value)}), and {rival} itself is ruled out."
    if standing.ratio:
        return f"{lag}, and fits worse than chance explains (likelihood ratio test, {_p(standing.p_value)}). {again}"
    return f"{lag}, which is more than chance ({_p(standing.p_value)}). {again}"


def _best(case: Grounds, model: int) -> str:
    names, order = case.scored.names, case.tests.order
    if len(names) == 1:
        return "the only model that could be judged."
    if twins := [names[other] for other in order[1:] if case.tests.difference[other, model] == 0]:
        return f"tied with {listed(twins)} for the lowest mean loss."
    return "predicts these data best: it has the lowest mean loss."


def _why_undecided(case: Grounds, model: int) -> str:
    scored = case.scored
    leads = scored.differences(model, case.standings[model].rival)
    unit = "rows" if scored.groups is None else "groups"
    if leads.min() > 0 and case.tests.p_value[model, case.standings[model].rival] >= 1 - case.threshold:
        return f"but {scored.n_units} {unit} are too few to be sure"
    # A large total is no less a matter of chance if a row or two make most of it, but the reader will ask why.
    if leads.sum() > 10 and np.sort(leads)[-2:].sum() > leads.sum() / 2 > leads[leads > 0].sum() / 4:
        return f"but one or two {unit} make most of that, so it could be chance"
    return "which could be chance"


def _despite_aic(case: Grounds, name: str, rival: str) -> str:
    """A reader who has an AIC table will ask why its clear answer is not the verdict's."""
    gap = case.aic.get(name, np.nan) - case.aic.get(rival, np.nan)
    if not gap > _CLEAR_AIC:
        return ""
    return (
        f" AIC puts it {gap:,.0f} units behind, but AIC has no margin of error, and that lead varies too much among "
        f"these {case.scored.n_units:,} {'rows' if case.scored.groups is None else 'groups'} to be sure of."
    )


def percent(share: float) -> str:
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def rounded(value: float, digits: int = 3) -> str:
    short = float(f"{value:.{digits}g}")
    return f"{short:,.0f}" if 1e6 <= abs(short) < 1e10 else f"{short:,g}"


def _p(p: float) -> str:
    return "p < 1e-12" if p < 1e-12 else f"p = {p:.2g}"
