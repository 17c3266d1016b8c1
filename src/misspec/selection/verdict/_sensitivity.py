"""Over which values of c does each rejection hold?"""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._progress import printable
from misspec.emd import Grid, win_probabilities
from misspec.selection._words import c_text
from misspec.selection.verdict._rule import PairedTests, checked_c_values, draw_risks, over_all_models

_SCAN = tuple(2.0**power for power in range(-8, 9))
SCAN_PATHS = 2048
# A shallower dip under the threshold is Monte Carlo error.
_LEAST_DIP = 0.01


@dataclass(frozen=True, eq=False)
class KeptInput:
    """What a comparison keeps of its input, so that it can be redone at another c without the data.

    The ``unconverged`` models lag only where their fits failed, so no c rejects them.
    """

    names: Sequence[str]
    grids: Mapping[str, Grid]
    unconverged: Collection[str]
    tests: PairedTests
    threshold: float
    c: float
    probability: Floats
    entropy: int


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """A verdict at several values of c. Both tables have a row for each c and a column for each model.

    Attributes
    ----------
    rejected
        Whether the model is rejected.
    probability
        The highest P(R_rival < R_model) among rivals whose lead is not sampling error; NaN where there is none.
    ranges
        For each model, the (lowest, highest) c of each unbroken run of rejections among the values tried.
    warnings
        Where a rejection that more doubt had lifted comes back, which is no evidence.
    """

    rejected: pd.DataFrame
    probability: pd.DataFrame
    ranges: dict[str, list[tuple[float, float]]]
    warnings: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "c": self.rejected.index.tolist(),
            "ranges": self.ranges,
            "rejected": self.rejected.to_dict("list"),
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        tried = self.rejected.index
        lines = [f"  {name}: {describe_ranges(self, name)}" for name in self.ranges]
        return printable(
            "\n".join([f"Sensitivity to c, tried from {c_text(tried[0])} to {c_text(tried[-1])}:", *lines])
        )


def scan(evidence: KeptInput, order: Sequence[str], values: Iterable[float] | None) -> Sensitivity:
    tried = sorted({evidence.c, *checked_c_values(_SCAN if values is None else values)})
    names, tests, threshold = evidence.names, evidence.tests, evidence.threshold
    significant, grids = tests.significant(threshold), list(evidence.grids.values())
    simulated = [names.index(name) for name in evidence.grids]
    varies = significant[np.ix_(simulated, simulated)].any()
    risks = draw_risks(list(evidence.grids), grids, tried, SCAN_PATHS, evidence.entropy) if varies else []
    strongest, beaten = np.empty((len(tried), len(names))), np.empty((len(tried), len(names)), dtype=bool)
    for row, c in enumerate(tried):
        probability = evidence.probability
        if varies and c != evidence.c:
            wins, _ = win_probabilities([draws[row] for draws in risks], grids)
            probability = over_all_models(wins, simulated, len(names))
        strongest[row] = np.fmax.reduce(np.where(significant, probability, np.nan), axis=0)
        beaten[row] = tests.rejected(probability, threshold)

    index, judged = pd.Index(tried, name="c"), [name for name in names if name not in evidence.unconverged]
    table = pd.DataFrame(strongest, index, names)[judged].reindex(columns=order)
    rejected = pd.DataFrame(beaten, index, names)[judged].reindex(columns=order, fill_value=False)
    ranges = {}
    for name in order:
        runs = (list(run) for holds, run in itertools.groupby(tried, key=rejected[name].to_dict().get) if holds)
        ranges[name] = [(run[0], run[-1]) for run in runs]
    lifted = (~rejected & (table < threshold - _LEAST_DIP)).cummax()
    doubts = [
        f"The rejection of {name!r} comes back from c = {c_text(back.idxmax())}, after a smaller c had lifted it. That "
        "is no evidence: at so large a c the risk distributions are all but degenerate. Go by the lowest range alone."
        for name, back in (rejected & lifted).items()
        if back.any()
    ]
    return Sensitivity(rejected, table, ranges, tuple(doubts))


def describe_ranges(sensitivity: Sensitivity, name: str) -> str:
    if sensitivity.rejected[name].all():
        return "rejected at every c tried"
    spans = [
        f"c = {c_text(low)}" if low == high else f"c from {c_text(low)} to {c_text(high)}"
        for low, high in sensitivity.ranges[name]
    ]
    if not spans:
        return "kept at every c tried"
    if not sensitivity.rejected[name].iloc[0]:
        return f"rejected only for {' and for '.join(spans)}, which is no evidence, since less doubt keeps it"
    return f"rejected for {spans[0]}" + (
        f" (and again for {' and for '.join(spans[1:])}, which is no evidence)" if spans[1:] else ""
    )
