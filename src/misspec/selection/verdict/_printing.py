"""A verdict as its reader meets it, in the terminal and in the report."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from misspec._progress import printable
from misspec.selection._words import c_text, listed
from misspec.selection.verdict._reasons import percent, rounded
from misspec.selection.verdict._widths import describe_widths, widths_line

TITLES = {
    "best": "best",
    "contender": "also possible",
    "behind": "behind",
    "rejected": "ruled out",
    "not judged": "not judged",
}
_WIDTH = 100
_MOST_REPLICATIONS = 12
# In nats, which is 10 units of AIC.
_LARGE_LAG = 5


@dataclass(frozen=True, eq=False)
class VerdictWords:
    """The sentences and tables of a `Comparison`."""

    result: Any

    @property
    def headline(self) -> str:
        standing = self.result.table["standing"]
        names = {title: list(standing.index[standing == kind]) for kind, title in TITLES.items()}
        return " ".join(f"{title.capitalize()}: {listed(found)}." for title, found in names.items() if found)

    @property
    def advice(self) -> list[str]:
        return [*self._despite_undetermined, *self._for_simplest]

    @property
    def _despite_undetermined(self) -> list[str]:
        """A model may predict best with values that mean nothing, as a sum of exponentials that imitates a line."""
        result = self.result
        if not (loose := result._undetermined.get(result.best)):
            return []
        text = f"The data do not determine {listed(loose)} in {result.best}, so use its curve but not its values."
        for name, row in result.table.iterrows():
            if row["kept"] and row["standing"] != "not judged" and not result._undetermined.get(name):
                lag = rounded(result.n_observations * row["difference"])
                return [f"{text} The best model that they do determine is {name}, which trails by {lag} nats."]
        return [text]

    @property
    def _for_simplest(self) -> list[str]:
        result = self.result
        if len(result.contenders) < 2:
            return []
        counts = result.table.loc[result.contenders, "n_parameters"]
        fewest = list(counts.index[counts == counts.min()])
        if result.simplest is None or len(fewest) == len(counts) or all(map(result._undetermined.get, fewest)):
            return []
        verb = "has" if len(fewest) == 1 else "have"
        text = (
            f"Of the models that are still possible, {listed(fewest)} {verb} the fewest parameters ({counts.min():g})."
        )
        lag = result.n_observations * result.table.loc[fewest, "difference"].min()
        if lag > _LARGE_LAG:
            text += f" That is no reason to choose {'it' if len(fewest) == 1 else 'one'}:"
            text += f" the lag of {rounded(lag)} nats is unsure, but it is not small."
        return [text]

    @property
    def reasons(self) -> list[str]:
        standing = self.result.table["standing"]
        return [f"{name} ({TITLES[standing[name]]}): {reason}" for name, reason in self.result.reasons.items()]

    @property
    def table(self) -> pd.DataFrame:
        result = self.result
        table, n = result.table, result.n_observations * result._bins_per_window
        rivals = table.index != result.best
        totals = [f"{rounded(n * row.difference)} ± {rounded(n * row.difference_se, 2)}" for row in table.itertuples()]
        scored = rivals & table["risk"].notna()
        # The figure that decides a rejection: the highest among the rivals that are ahead.
        criterion = result.probability.where(
            table["difference"].to_numpy()[:, None] < table["difference"].to_numpy()
        ).max()
        columns = {
            "standing": table["standing"].map(TITLES),
            "nats behind": pd.Series(totals, table.index).where(scored),
            "best wins again": result.forecast.loc[result.best].where(scored).map(percent, na_action="ignore"),
            "parameters": table["n_parameters"].map("{:g}".format, na_action="ignore"),
            "mean loss": table["risk"].map("{:.5g}".format, na_action="ignore"),
            "criterion": criterion.map("{:.3f}".format, na_action="ignore"),
        }
        return pd.DataFrame(columns).dropna(axis=1, how="all").fillna("–")

    @property
    def legend(self) -> list[str]:
        result = self.result
        lines = ["Loss is how badly a model predicts a row, in nats for a log loss; lower is better."]
        if result.behind:
            lines.append("Behind means clearly worse on these data, but not ruled out for good.")
        if result.behind or result.rejected:
            lines.append(
                "Ruled out means a lag too large for the models' own misfit to overturn: the EMD criterion's figure, "
                f"which is no frequency, is above {result.threshold:g}."
            )
        return [" ".join(lines), *result._notes]

    @property
    def settings(self) -> str:
        result = self.result
        groups = "" if result.n_groups is None else f" in {result.n_groups:,} groups"
        rule = f"c = {c_text(result.c)}; threshold {result.threshold:g}; {result.process} process"
        return f"{result.n_observations:,} observations{groups}{f'; {rule}' if result.risks else ''}."

    @property
    def window_lines(self) -> list[str]:
        found = self.result.windows
        ever = found.rejected.columns[found.rejected.any()]
        return [widths_line(found), *(f"{name} is {describe_widths(found, name)}." for name in ever if not found.holds)]

    @property
    def replication_lines(self) -> list[str]:
        found, best = self.result.replications, self.result.best
        count = len(found.winner)
        wins = found.table["wins"].sort_values(ascending=False, kind="stable")
        score = listed([f"{name} wins {n}" for name, n in wins.items() if n])
        lines = [f"Of {count} replication{'s' * (count > 1)}, {score}. The chances above pool them."]
        for name, row in found.table.drop(best).iloc[: _MOST_REPLICATIONS * (count > 1)].iterrows():
            lines.append(
                f"{best} beats {name} in {(found.difference[name] > 0).sum()} of {count}; its lead per row ranges from "
                f"{rounded(row['lowest'], 2)} to {rounded(row['highest'], 2)}."
            )
        return lines

    @property
    def replication_table(self) -> pd.DataFrame:
        """Each model's lag behind the winner of each replication, in total nats."""
        found = self.result.replications
        lags = found.difference.sub(found.difference.min(axis=1), axis=0).mul(found.n_observations, axis=0)
        lags *= self.result._bins_per_window
        return pd.concat([found.n_observations.rename("rows"), found.winner, lags.map(rounded)], axis=1)

    def __str__(self) -> str:
        parts = [
            [*_wrapped([self.headline], width=10**6), *_wrapped(self.advice)],
            _wrapped(self.reasons, indent=4),
            [_text(self.table.rename_axis(None))],
        ]
        if self.result.replications is not None:
            table = self.replication_table
            parts.append(_wrapped(self.replication_lines, indent=4))
            parts.append(
                ["Nats behind the winner of each replication:", _text(table.head(_MOST_REPLICATIONS).rename_axis(None))]
            )
            if len(table) > _MOST_REPLICATIONS:
                parts[-1].append(f"The report and the JSON also hold the other {len(table) - _MOST_REPLICATIONS}.")
        if self.result.windows is not None:
            parts.append(_wrapped(self.window_lines, indent=4))
        parts.append(_wrapped([*self.legend, self.settings]))
        return printable("\n\n".join("\n".join(lines) for lines in parts))


def _wrapped(lines: list[str], *, width: int = _WIDTH, indent: int = 0) -> list[str]:
    # No-break spaces keep a p-value on one line.
    glued = (line.replace("p = ", "p\xa0=\xa0").replace("p < ", "p\xa0<\xa0") for line in lines)
    wrapper = textwrap.TextWrapper(width, subsequent_indent=" " * indent, break_on_hyphens=False)
    return [wrapper.fill(line).replace("\xa0=\xa0", " = ").replace("\xa0<\xa0", " < ") for line in glued]


def _text(table: pd.DataFrame) -> str:
    def clean(value: object) -> str:
        return printable(str(value))

    table = table.map(clean).rename(index=clean, columns=clean)
    # Headings of several words would run into each other with only one space between them.
    return str(table.to_string(col_space=[len(name) + 1 for name in table.columns]))
