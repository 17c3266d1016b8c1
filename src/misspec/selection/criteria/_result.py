"""The result of `criteria`."""

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from misspec._progress import printable
from misspec.selection._words import listed


class Criterion(NamedTuple):
    title: str
    better: str
    # The customary difference below which a criterion expresses no real preference.
    margin: float


CRITERIA = {
    "aic": Criterion("AIC", "lower", 2.0),
    "bic": Criterion("BIC", "lower", 2.0),
    "log_evidence": Criterion("log evidence", "higher", 1.0),
    "mdl": Criterion("MDL", "lower", 1.0),
    "elpd_held_out": Criterion("elpd held out", "higher", 4.0),
    "elpd_waic": Criterion("elpd WAIC", "higher", 4.0),
    "elpd_loo": Criterion("elpd LOO", "higher", 4.0),
}
DETAILS = ("parameters", "log_likelihood", "complexity", "effective_parameters", "pareto_k")


@dataclass(frozen=True, eq=False, repr=False)
class Criteria:
    """The classical criteria of rival models: totals over the observations, in natural logarithms, unrounded.

    Attributes
    ----------
    table
        By name: ``aic``, ``bic``, ``log_evidence``, ``mdl``, ``elpd_held_out``, ``elpd_waic`` and ``elpd_loo``;
        then ``parameters`` (k), the maximum ``log_likelihood``, MDL's ``complexity``, the posterior's
        ``effective_parameters`` and the largest ``pareto_k``. NaN stands for what could not be computed.
    better
        For each criterion, ``"lower"`` or ``"higher"``.
    differences
        How far each model is behind the best, so never negative. For ``log_evidence`` it is the log Bayes factor.
    errors
        The standard errors of those differences: paired over the observations for elpd, and those of the random
        estimate for nested sampling and MDL.
    contenders
        For each criterion that has at least two values, the best model and those within its margin or two standard
        errors of it.
    needs
        For each criterion and model without a value, what it lacks.
    evidence
        ``"laplace"`` or ``"nested"``.
    n_observations, n_held_out
        How many observations the totals cover, and how many ``elpd_held_out`` does.
    warnings
        Doubts about the result.
    """

    table: pd.DataFrame
    better: dict[str, str]
    differences: pd.DataFrame
    errors: pd.DataFrame
    contenders: dict[str, list[str]]
    needs: dict[str, dict[str, str]]
    warnings: tuple[str, ...]
    evidence: str
    n_observations: int
    n_held_out: int

    def to_dict(self) -> dict[str, Any]:
        """Plain values, with None for NaN. ``["models"][name]["aic"]`` is that model's AIC."""

        def rows(table: pd.DataFrame) -> Any:
            return table.astype(object).where(np.isfinite(table), None).to_dict("index")

        plain = ("better", "contenders", "needs", "evidence", "n_observations", "n_held_out")
        return {
            "models": rows(self.table),
            "differences": rows(self.differences),
            "errors": rows(self.errors),
            "warnings": list(self.warnings),
            **{key: getattr(self, key) for key in plain},
        }

    def __str__(self) -> str:
        def shown(table: pd.DataFrame) -> str:
            return str(table.rename(index=printable).rename_axis(None).to_string(sparsify=False, line_width=120))

        def wrapped(lines: list[str]) -> str:
            return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ") for line in lines)

        parts = [wrapped([headline(self)])]
        if available(self):
            parts.append(shown(readable_values(self, stacked=True)))
        if self.contenders:
            parts += [f"{DIFFERENCES_TITLE}\n{shown(readable_differences(self))}", wrapped(preference_lines(self))]
        return printable("\n\n".join([*parts, wrapped([*need_lines(self), settings_line(self)])]))

    __repr__ = __str__


DIFFERENCES_TITLE = "How far each model is behind the best (± standard error of that total):"


def available(result: Criteria) -> list[str]:
    return [key for key in result.better if result.table[key].notna().any()]


def headline(result: Criteria) -> str:
    choices = {tuple(sorted(names)) for names in result.contenders.values()}
    if not choices:
        return "No classical criterion has values for two models."
    favourites = {names[0] for names in choices if len(names) == 1}
    if len(favourites) == 1 and all(favourites <= set(names) for names in choices):
        qualifier = "" if len(choices) == 1 else ", though not all of them clearly"
        return f"The classical criteria prefer {listed(sorted(favourites))}{qualifier}."
    common = sorted(set.intersection(*map(set, choices)))
    if len(common) > 1:
        return f"The classical criteria cannot choose between {listed(common)}."
    return "The classical criteria do not agree on one model."


def preference_lines(result: Criteria) -> list[str]:
    grouped: dict[tuple[str, ...], list[str]] = {}
    for key, names in result.contenders.items():
        grouped.setdefault(tuple(sorted(names)), []).append(CRITERIA[key].title)
    return [
        f"By {_joined(titles)}: {listed(list(names))} {'is best' if len(names) == 1 else 'are too close to call'}."
        for names, titles in grouped.items()
    ]


def need_lines(result: Criteria) -> list[str]:
    grouped: dict[str, list[str]] = {}
    for key, lacking in result.needs.items():
        by_need: dict[str, list[str]] = {}
        for name, need in lacking.items():
            by_need.setdefault(need, []).append(name)
        whole = [len(names) == len(result.table) for names in by_need.values()]
        parts = [need if whole[0] else f"{need} ({listed(names)})" for need, names in by_need.items()]
        grouped.setdefault("; ".join(parts), []).append(CRITERIA[key].title)
    return [f"{_joined(titles)} need{'s' * (len(titles) == 1)} {what}." for what, titles in grouped.items()]


def settings_line(result: Criteria) -> str:
    method = "nested sampling" if result.evidence == "nested" else "Laplace's approximation"
    evidence = f" The evidence is by {method}; its differences are log Bayes factors."
    held_out = f", and {result.n_held_out:,} held out" * (result.n_held_out not in (0, result.n_observations))
    totals = f"Totals over {result.n_observations:,} observations{held_out}."
    return totals + evidence * ("log_evidence" in available(result))


def readable_values(result: Criteria, *, stacked: bool) -> pd.DataFrame:
    """The criteria as text, each heading saying which way is better: under the title if ``stacked``, or beside it."""
    columns = {
        (CRITERIA[key].title, f"{result.better[key]} wins"): result.table[key].map(_number) for key in available(result)
    }
    if result.table["parameters"].notna().any():
        columns = {("k", ""): result.table["parameters"].map(lambda k: "–" if np.isnan(k) else f"{k:.0f}")} | columns
    table = pd.DataFrame(columns)
    return (
        table if stacked else table.set_axis([f"{title} ({way})" if way else title for title, way in columns], axis=1)
    )


def readable_differences(result: Criteria) -> pd.DataFrame:
    def cells(key: str) -> list[str]:
        pairs = zip(result.differences[key], result.errors[key], strict=True)
        return [_number(gap) + (f" ± {_number(error)}" if error > gap / 1000 else "") for gap, error in pairs]

    return pd.DataFrame({CRITERIA[key].title: cells(key) for key in result.contenders}, index=result.table.index)


def _joined(titles: list[str]) -> str:
    return listed(titles, most=len(titles))


def _number(value: float) -> str:
    if np.isnan(value):
        return "–"
    if abs(value) >= 1e6:
        return f"{value:.2e}".replace("e+0", "e")
    return f"{value:.2f}" if abs(value) < 100 else f"{value:.1f}"
