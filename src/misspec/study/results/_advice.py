"""Where each method stands over the seeds, what it costs, and which to use."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

# With what the sentences call them. The other objectives train a posterior.
ALTERNATIVES = {
    "plain": "the plain network",
    "temperature": "temperature scaling",
    "dropout": "MC dropout",
    "ensemble": "the deep ensemble",
}
_STANDINGS = {"best": "Best", "contender": "Also possible", "behind": "Behind", "rejected": "Ruled out"}
# Costs within this factor of each other are the same, for all that a timing can tell.
_SAME_COST = 1.25


def with_standings(verdicts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The lowest mean NLL is best. Another is ruled out, or behind, if it is so for more than half of the seeds."""
    best = min(verdicts, key=lambda row: row["nll"], default=None)

    def standing(row: dict[str, Any]) -> str:
        if row is best:
            return "best"
        if 2 * row["rejected"] > row["seeds"]:
            return "rejected"
        return "behind" if 2 * (row["rejected"] + row["behind"]) > row["seeds"] else "contender"

    return [row | {"standing": standing(row)} for row in verdicts]


def standing_sentence(verdicts: pd.DataFrame) -> str:
    rows = verdicts.sort_values("nll", kind="stable")
    groups = {word: rows["objective"][rows["standing"] == standing] for standing, word in _STANDINGS.items()}
    return " ".join(f"{word}: {', '.join(names)}." for word, names in groups.items() if len(names))


def recommendation(verdicts: pd.DataFrame, costs: pd.DataFrame) -> dict[str, Any]:
    """The cheapest of those that the test data cannot tell from the best. Without all their costs, the best."""
    rows = verdicts.sort_values("nll", kind="stable").set_index("objective")
    level = list(rows.index[rows["standing"].isin(["best", "contender"])])
    seconds: dict[str, float] = {}
    if len(costs):
        means = costs.groupby("objective")[["training", "prediction"]].mean()
        seconds = means.sum(axis="columns", skipna=False).dropna().to_dict()
    best = chosen = level[0]
    if seconds.keys() >= set(level):
        cheapest = min(seconds[name] for name in level)
        chosen = next(name for name in level if seconds[name] <= _SAME_COST * cheapest)
    if chosen != best:
        reason = (
            f"these test data cannot tell it from {_called([best])}, which has the lowest NLL and takes "
            f"{seconds[best] / seconds[chosen]:.1f} times as long"
        )
    elif len(level) == 1:
        runner_up = rows.index[1]
        lead = rows.loc[runner_up, "nll"] - rows.loc[best, "nll"]
        reason = f"it leads all others by more than sampling error, and {_called([runner_up])} by {lead:.2g} nats"
        if {best, runner_up} <= seconds.keys():
            reason += f", and takes {seconds[best] / seconds[runner_up]:.1f} times as long"
    else:
        reason = f"it has the lowest NLL, though these test data cannot tell it from {_called(level[1:])}"
    text = f"Use {_called([chosen])}: {reason}."
    return {"objective": chosen, "text": " ".join([text, *_worth(level, list(rows.index))])}


def _worth(level: list[str], tried: list[str]) -> list[str]:
    if len({name in ALTERNATIVES for name in tried}) == 1:
        return []
    if not any(name in ALTERNATIVES for name in level):
        return ["Here a stochastic network is worth it: every alternative is behind."]
    if all(name in ALTERNATIVES for name in level):
        return ["Here a stochastic network is not worth it: each is behind."]
    return ["Here a stochastic network brings no gain that these data can show."]


def _called(names: Iterable[str]) -> str:
    return " or ".join(ALTERNATIVES.get(name, name) for name in names)
