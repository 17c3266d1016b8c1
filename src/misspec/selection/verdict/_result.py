"""The result of `compare`."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from misspec._checks import Floats
from misspec._progress import printable
from misspec.selection._words import c_text, listed
from misspec.selection.verdict._sensitivity import Evidence, Sensitivity, scan


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The verdict on rival models. Everything is ordered by mean loss, best first, and nothing is rounded.

    Attributes
    ----------
    kept, rejected
        Names.
    reasons
        For each name, why it is kept or rejected.
    table
        By name: ``kept``; ``risk``, the mean observed loss (lower is better); ``difference`` from the best model's,
        with its paired standard error ``difference_se``, both per observation; the risk distribution's ``risk_mean``,
        ``risk_std`` and central 95% interval ``risk_low`` to ``risk_high``; and ``discrepancy``, the mean distance
        between the quantiles of the observed and the simulated losses.
    probability, probability_error
        ``.loc[a, b]`` is P(R_a < R_b), and its Monte Carlo standard error.
    p_value
        The sign-flip test of equal mean losses for each pair, after Holm's correction.
    risks
        For each name, the draws of its risk.
    """

    kept: list[str]
    rejected: list[str]
    reasons: dict[str, str]
    table: pd.DataFrame
    probability: pd.DataFrame
    probability_error: pd.DataFrame
    p_value: pd.DataFrame
    risks: dict[str, Floats]
    warnings: tuple[str, ...]
    c: float
    threshold: float
    process: str
    n_observations: int
    n_groups: int | None
    _evidence: Evidence = field(kw_only=True)

    def sensitivity(self, c: Iterable[float] | None = None) -> Sensitivity:
        """Redo the verdict at other values of c: by default, the powers of 2 from 1/256 to 256."""
        return scan(self._evidence, list(self.reasons), c)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec compare --json`` prints them. ``["probability"][a][b]`` is P(R_a < R_b)."""
        rows = self.table.to_dict("index")
        return {
            "kept": self.kept,
            "rejected": self.rejected,
            "models": {name: row | {"reason": self.reasons[name]} for name, row in rows.items()},
            "probability": self.probability.to_dict("index"),
            "probability_error": self.probability_error.to_dict("index"),
            "p_value": self.p_value.to_dict("index"),
            "warnings": list(self.warnings),
            **{key: getattr(self, key) for key in ("c", "threshold", "process", "n_observations", "n_groups")},
        }

    def __str__(self) -> str:
        reasons = [textwrap.fill(line, 100, subsequent_indent="    ") for line in reason_lines(self)]
        table = readable_table(self).rename(index=printable).rename_axis(None)
        numbers = table.to_string(float_format="{:.5g}".format)
        return printable("\n".join([headline(self), "", *reasons, "", numbers, "", settings_line(self)]))

    __repr__ = __str__


def headline(result: Comparison) -> str:
    if not result.rejected:
        return f"No model can be ruled out: keep {listed(result.kept)}."
    return f"Keep {listed(result.kept)}. Reject {listed(result.rejected)}."


def reason_lines(result: Comparison) -> list[str]:
    return [
        f"{name} is {'kept' if name in result.kept else 'rejected'} — {reason}"
        for name, reason in result.reasons.items()
    ]


def readable_table(result: Comparison) -> pd.DataFrame:
    table = result.table
    return pd.DataFrame(
        {
            "verdict": table["kept"].map({True: "kept", False: "rejected"}),
            "mean loss": table["risk"],
            "risk: mean": table["risk_mean"],
            "2.5%": table["risk_low"],
            "97.5%": table["risk_high"],
            "discrepancy": table["discrepancy"],
        }
    )


def settings_line(result: Comparison) -> str:
    groups = "" if result.n_groups is None else f" in {result.n_groups:,} groups"
    return (
        f"Lower is better. {result.n_observations:,} observations{groups}; c = {c_text(result.c)}; "
        f"threshold {result.threshold:g}; {result.process} process."
    )
