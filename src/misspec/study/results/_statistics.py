"""Do the objectives differ by more than their seeds do?"""

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from misspec._checks import Floats
from misspec._errors import MisspecWarning
from misspec.selection import Losses, compare
from misspec.study.results._advice import with_standings
from misspec.study.results._evaluation import Evaluation

LEVEL = 0.05
_TESTED = ("accuracy", "rmse", "nll", "variance", "ece")

BySeed = Mapping[int, Evaluation]


def p_value(first: Floats, second: Floats, test: str, alternative: str) -> float:
    """Wilcoxon's test. The signed-rank one pairs the values, which share their initial weights."""
    if test == "rank-sum":
        return float(stats.mannwhitneyu(first, second, alternative=alternative).pvalue)
    differences = (first - second)[first != second]
    if len(differences) < 2:
        # One difference is as likely to have either sign.
        return 0.5 if alternative == "greater" and differences.sum() > 0 else 1.0
    return float(stats.wilcoxon(differences, alternative=alternative).pvalue)


def seeds_needed(test: str, alternative: str) -> int:
    """The fewest seeds with which p can fall under `LEVEL`: 2^-n or 1 / C(2n, n) on one side, twice that on two."""
    return 4 if test == "rank-sum" else 5 if alternative == "greater" else 6


def score_tests(objectives: Mapping[str, BySeed], test: str) -> list[dict[str, Any]]:
    """Two-sided tests of each score between each two objectives, over the seeds that both have finished."""
    rows = []
    for first, second in itertools.combinations(objectives, 2):
        seeds = sorted(objectives[first].keys() & objectives[second].keys())
        for score in [name for name in _TESTED if seeds and name in objectives[first][seeds[0]].scores]:
            a, b = (np.array([objectives[name][seed].scores[score] for seed in seeds]) for name in (second, first))
            enough = len(seeds) >= seeds_needed(test, "two-sided")
            rows.append(
                {"objective": second, "against": first, "score": score, "seeds": len(seeds)}
                | {"difference": float((a - b).mean())}
                | {"p_value": p_value(a, b, test, "two-sided") if enough else np.nan}
            )
    return rows


def corruption_tests(objectives: Mapping[str, BySeed], test: str) -> list[dict[str, Any]]:
    """For each objective, its means over the corrupted sets, and on how many its AUROC beats each other's."""
    done = {name: {seed for seed, found in runs.items() if found.corruptions} for name, runs in objectives.items()}
    if not any(done.values()):
        return []
    seeds = sorted(set.intersection(*filter(None, done.values())))
    names = [name for name in objectives if done[name] and seeds]

    def table(name: str, column: str) -> Floats:
        return np.array([[row[column] for row in objectives[name][seed].corruptions] for seed in seeds]).T

    def wins(name: str, rival: str) -> float:
        if name == rival or len(seeds) < seeds_needed(test, "greater"):
            return np.nan
        pairs = zip(table(name, "entropy_auroc"), table(rival, "entropy_auroc"), strict=True)
        return sum(p_value(ours, theirs, test, "greater") < LEVEL for ours, theirs in pairs)

    return [
        {"objective": name, "seeds": len(seeds)}
        | {key: float(table(name, key).mean()) for key in ("accuracy", "entropy_auroc", "mutual_information_auroc")}
        | {f"beats_{rival}": wins(name, rival) for rival in names}
        for name in names
    ]


def verdicts(losses: Mapping[str, Mapping[int, Losses]], c: float) -> tuple[list[dict[str, Any]], list[str]]:
    """`misspec.compare` on the test losses of each seed that all objectives have finished, and its doubts."""
    seeds = sorted(set.intersection(*map(set, losses.values()))) if len(losses) > 1 else []
    with warnings.catch_warnings(action="ignore", category=MisspecWarning):
        results = [compare({name: runs[seed] for name, runs in losses.items()}, c=c, rng=seed) for seed in seeds]
    rows = [
        {
            "objective": name,
            "seeds": len(seeds),
            "rejected": sum(name in result.rejected for result in results),
            "behind": sum(name in result.behind for result in results),
            "best": sum(name == result.best for result in results),
            "nll": float(np.mean([result.table.loc[name, "risk"] for result in results])),
            "probability": float(np.mean([result.probability[name].drop(name).max() for result in results])),
        }
        for name in losses
        if seeds
    ]
    rows = with_standings(rows)
    doubted = [(seed, result.warnings) for seed, result in zip(seeds, results, strict=True) if result.warnings]
    if not doubted:
        return rows, []
    seed, doubts = doubted[0]
    return rows, [f"the verdict has doubts for {len(doubted)} of {len(seeds)} seeds. Seed {seed}: {' '.join(doubts)}"]
