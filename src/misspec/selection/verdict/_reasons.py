"""Say in words why a model is kept or rejected."""

from collections.abc import Sequence

import numpy as np

from misspec._checks import Floats
from misspec.selection._words import listed
from misspec.selection.verdict._rule import PairedTests


def explain(
    model: int, names: Sequence[str], probability: Floats, tests: PairedTests, threshold: float, unit: str
) -> tuple[str, int | None]:
    """The reason for one model, and the rival that it rests on. ``unit`` is "observations" or "groups"."""
    wins, excess = probability[:, model], tests.difference[model]
    ahead = np.flatnonzero(excess > 0)
    if len(ahead) == 0:
        twins = [names[other] for other in np.flatnonzero(excess == 0).tolist() if other != model]
        return (f"tied with {listed(twins)} for the lowest mean loss." if twins else "lowest mean loss."), None

    beating = np.flatnonzero(tests.beats(probability, threshold)[:, model])
    rival = int(beating[excess[beating].argmax()] if len(beating) else ahead[wins[ahead].argmax()])
    share = f"{names[rival]} does better in {percent(wins[rival])} of replications"
    lead = f"its lead of {_rounded(excess[rival], 3)} ± {_rounded(tests.error[model, rival], 2)} per observation"
    p = _p_value(tests.p_value[model, rival])
    if len(beating):
        return f"{share}, and {lead} is not sampling error ({p}).", rival
    if wins[rival] > threshold:
        return f"too few {unit} to tell: {share}, but {lead} could be sampling error ({p}).", rival
    needed = f"too close to call: {share}, short of the {100 * threshold:g}% needed"
    if tests.significant(threshold)[rival, model]:
        return f"{needed}. On these data {lead} is real ({p}), but the models' misfit could overturn it.", rival
    return f"{needed}, and {lead} could be sampling error ({p}).", rival


def percent(share: float) -> str:
    return "over 99.9%" if share > 0.999 else f"{share:.1%}"


def _rounded(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def _p_value(p: float) -> str:
    return "p < 1e-12" if p < 1e-12 else f"p = {p:.2g}"
