"""The result of `calibrate`, and the rule that chooses c."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from misspec._progress import printable
from misspec.selection._words import c_text
from misspec.selection.calibration._experiment import Failure
from misspec.selection.calibration._reliability import LEVEL, upper_bound

MAX_EXPERIMENTS = 10**6
_FAILURES_SHOWN = 3


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """How far the verdict can be trusted at each c, and the c to use.

    Attributes
    ----------
    c
        The smallest value that qualifies under every distribution, or ``None``.
    reason
        Why, in words.
    table
        By distribution and c: the ``experiments`` that finished; the shares of pairwise comparisons ``decided`` and
        decided ``wrong``; the share ``wrong_experiments`` with any wrong rejection, and its upper 95% bound
        ``wrong_bound``; the number of ``overconfident_bins``; the ``brier`` score; and whether c ``qualifies``.
    curves
        By distribution, c and bin: the mean stated ``probability`` that the first model of a pair is better, the true
        ``frequency`` with its binomial bounds ``low`` and ``high``, the ``count``, and whether it is ``overconfident``.
    failures
        The experiments that raised, each with its ``distribution``, ``index``, ``seed`` and ``message``.
    n_experiments, threshold, process
        The settings of the calibration.
    warnings
        Doubts about the result.
    """

    c: float | None
    reason: str
    table: pd.DataFrame
    curves: pd.DataFrame
    failures: tuple[Failure, ...]
    warnings: tuple[str, ...]
    n_experiments: int
    threshold: float
    process: str

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec calibrate --json`` prints them."""
        return {
            **{key: getattr(self, key) for key in ("c", "reason", "n_experiments", "threshold", "process")},
            "table": self.table.reset_index().to_dict("records"),
            "curves": self.curves.reset_index().to_dict("records"),
            "failures": [asdict(failure) for failure in self.failures],
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        lines = [headline(self), textwrap.fill(self.reason, 100)]
        for name, table in readable_tables(self).items():
            lines += ["", f"{name}:", table.reset_index().to_string(index=False)]
        return printable("\n".join(lines))

    __repr__ = __str__


def headline(result: Calibration) -> str:
    return "No value of c qualifies." if result.c is None else f"Chosen c = {c_text(result.c)}."


def readable_tables(result: Calibration) -> dict[str, pd.DataFrame]:
    tables = {}
    for name in result.table.index.unique("distribution"):
        rows = result.table.loc[name].rename(index=c_text)
        shares = rows[["decided", "wrong", "wrong_bound"]].map("{:.1%}".format)
        tables[name] = shares.set_axis(["decided", "decided wrongly", "95% bound"], axis=1).assign(
            **{"overconfident bins": rows["overconfident_bins"]},
            qualifies=rows["qualifies"].map({True: "yes", False: "no"}),
        )
    return tables


def choose(table: pd.DataFrame, threshold: float) -> tuple[float | None, str]:
    """The smallest c that qualifies under every distribution, and the reason."""
    allowed = 1 - threshold
    worst = table.groupby("c").max()
    qualifying = worst.index[table["qualifies"].groupby("c").all()]
    if len(qualifying):
        c = float(qualifying[0])
        return c, (
            f"It is the smallest value tried at which no bin is significantly overconfident and at most "
            f"{worst.loc[c, 'wrong_bound']:.1%} of experiments reject wrongly (95% bound; {100 * allowed:g}% is "
            f"allowed). It decides {table['decided'].xs(c, level='c').mean():.0%} of comparisons."
            + (" No smaller value was tried; one might qualify too." if c == worst.index[0] else "")
        )

    # A share that is not significantly above the allowed one may be bad luck.
    right = (1 - table["wrong_experiments"]) * table["experiments"]
    plausible = 1 - upper_bound(right, table["experiments"], LEVEL) < allowed
    hopeful = worst[((table["overconfident_bins"] == 0) & plausible).groupby("c").all()]
    if hopeful.empty:
        return None, (
            "Every value tried is significantly overconfident or rejects wrongly too often, so more experiments are "
            "unlikely to help. Try a wider range of c, or give the models a noise model closer to the data."
        )
    c = float(hopeful["wrong_experiments"].idxmin())
    share, needed = hopeful.loc[c, "wrong_experiments"], 16
    while needed <= MAX_EXPERIMENTS and upper_bound(share * needed, needed, LEVEL) >= allowed:
        needed *= 2
    outlook = f"At this rate, {needed:,} would do." if needed <= MAX_EXPERIMENTS else "The rate would have to fall."
    return None, (
        f"More experiments could help: at c = {c_text(c)}, {share:.1%} of experiments reject wrongly, but there are "
        f"too few to bound that share below {100 * allowed:g}%. {outlook}"
    )


def doubts_about(table: pd.DataFrame, chosen: float | None, failures: Sequence[Failure]) -> Iterator[str]:
    if failures:
        shown = "; ".join(f"{f.distribution!r}, seed {f.seed}: {f.message}" for f in failures[:_FAILURES_SHOWN])
        yield (
            f"{len(failures):,} experiment{'s' * (len(failures) > 1)} failed and could not be counted, which may bias "
            f"the choice ({shown}). The result's failures list every seed."
        )
    if chosen is not None and not table["decided"].xs(chosen, level="c").any():
        yield "No comparison was decided at the chosen c, so these experiments do not test its rejections."
