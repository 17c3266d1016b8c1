"""Over which values of c does each rejection hold?"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._progress import printable, progress
from misspec.emd._grid import Grid
from misspec.emd._probability import win_probabilities
from misspec.selection._words import c_text
from misspec.selection.verdict._rule import PairedTests, checked_c_values, draw_risks

_SCAN = tuple(2.0**power for power in range(-8, 9))
_SCAN_PATHS = 2048


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a comparison keeps of its input, so that it can be redone at another c without the data."""

    names: Sequence[str]
    grids: Sequence[Grid]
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
    """

    rejected: pd.DataFrame
    probability: pd.DataFrame
    ranges: dict[str, list[tuple[float, float]]]

    def to_dict(self) -> dict[str, Any]:
        return {"c": self.rejected.index.tolist(), "ranges": self.ranges, "rejected": self.rejected.to_dict("list")}

    def __str__(self) -> str:
        tried = self.rejected.index
        lines = [f"  {name}: {describe_ranges(self, name)}" for name in self.ranges]
        return printable(
            "\n".join([f"Sensitivity to c, tried from {c_text(tried[0])} to {c_text(tried[-1])}:", *lines])
        )


def scan(evidence: Evidence, order: Sequence[str], values: Iterable[float] | None) -> Sensitivity:
    tried = sorted({evidence.c, *checked_c_values(_SCAN if values is None else values)})
    significant = evidence.tests.significant(evidence.threshold)
    strongest = np.full((len(tried), len(order)), np.nan)
    with progress("Varying c", len(tried)) as advance:
        for row, c in zip(strongest, tried, strict=True):
            probability = evidence.probability
            if c != evidence.c and significant.any():
                risks = draw_risks(evidence.names, evidence.grids, c, _SCAN_PATHS, evidence.entropy)
                probability, _ = win_probabilities(risks, evidence.grids)
            row[:] = np.fmax.reduce(np.where(significant, probability, np.nan), axis=0)
            advance()

    table = pd.DataFrame(strongest, index=pd.Index(tried, name="c"), columns=evidence.names)[list(order)]
    rejected = table > evidence.threshold
    ranges = {}
    for name in order:
        runs = (list(run) for holds, run in itertools.groupby(tried, key=rejected[name].to_dict().get) if holds)
        ranges[name] = [(run[0], run[-1]) for run in runs]
    return Sensitivity(rejected, table, ranges)


def describe_ranges(sensitivity: Sensitivity, name: str) -> str:
    if sensitivity.rejected[name].all():
        return "rejected at every c tried"
    spans = [
        f"c = {c_text(low)}" if low == high else f"c from {c_text(low)} to {c_text(high)}"
        for low, high in sensitivity.ranges[name]
    ]
    return f"rejected for {' and for '.join(spans)}" if spans else "kept at every c tried"
