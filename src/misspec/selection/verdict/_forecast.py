"""Would it win again? The chance that one model has the lower mean loss in a new experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from misspec._checks import Floats
from misspec.selection.verdict._rule import PairedTests
from misspec.selection.verdict._scoring import Scored
from misspec.selection.verdict._signflip import sign_flip_p

# The paired t statistics of two real repeats differ by this width times Student's t with 2 degrees of freedom. Sampling
# error alone would give √2 and a normal law; the long tails stand for repeats that differ in more than their noise.
# `make bench-replications` fits the width, also without the study that it scores.
WIDTH = 2.25
_TAILS = 2
# How many replications the usual scatter is worth, beside that of those at hand. The score hardly depends on it.
_PRIOR_WEIGHT = 10
# A lead that is the same on every row has an infinite t.
_LARGEST_T = 1e3


@dataclass(frozen=True, eq=False)
class Replications:
    """How the models did in each replication.

    Attributes
    ----------
    difference
        By replication and model: its mean loss there, less that of the model that is best over all rows.
    winner, n_observations
        By replication: the model with the lowest mean loss, and the number of rows.
    table
        By model: its ``wins``; and the ``lowest``, ``mean``, ``highest`` and ``std`` of its differences.
    """

    difference: pd.DataFrame
    winner: pd.Series
    n_observations: pd.Series
    table: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        return {
            "labels": [str(label) for label in self.winner.index],
            "winner": self.winner.tolist(),
            "n_observations": self.n_observations.tolist(),
            "difference": self.difference.to_dict("list"),
            "models": self.table.to_dict("index"),
        }


@np.errstate(all="ignore")
def forecast(scored: Scored, tests: PairedTests) -> Floats:
    """The chance that the row's model beats the column's."""
    if scored.replications is None:
        return pooled(strength(-tests.difference / tests.error, tests.p_alone, scored.n_units)[..., None], np.ones(1))

    # A group that spans several replications counts once in each.
    rows = np.arange(scored.n_observations) if scored.groups is None else scored.groups
    unit, codes = pd.factorize(scored.replications * scored.n_units + rows)
    home = codes // scored.n_units
    sizes, share = np.bincount(home), np.bincount(unit) / np.bincount(scored.replications)[home]
    members = np.split(np.argsort(home, kind="stable"), np.cumsum(sizes)[:-1])
    chances = np.zeros((len(scored.names),) * 2)
    for first, second in zip(*np.triu_indices(len(chances), 1), strict=True):
        leads = np.asarray(np.bincount(unit, scored.observed[second] - scored.observed[first]), np.float64)
        leads /= np.abs(leads).max() or 1
        totals = np.bincount(home, leads)
        variance = np.bincount(home, (leads - totals[home] * share) ** 2) * sizes / (sizes - 1)
        # A replication of one unit has no scatter of its own, and gives its sign alone.
        t = np.where(sizes > 1, totals / np.sqrt(variance), np.sign(totals))
        p = np.array([sign_flip_p(leads[units]) for units in members])
        chances[first, second] = pooled(strength(t, p, sizes), sizes) - 0.5
    return 0.5 + chances - chances.T


def strength(t: ArrayLike, p_value: ArrayLike, n_units: ArrayLike) -> Floats:
    """The paired t statistic or, if that is larger, the one that has the p-value of the sign-flip test.

    A model that loses every row, and a few of them hugely, has a small t and no chance.
    """
    flipped = -special.stdtrit(np.maximum(np.asarray(n_units) - 1, 1), np.maximum(p_value, 1e-100) / 2)
    return np.asarray(np.sign(t) * np.maximum(np.abs(t), flipped))


def pooled(t: Floats, sizes: NDArray[Any], width: float = WIDTH) -> Floats:
    """The chance of a positive lead in one more experiment, of the median size.

    Along its last axis, ``t`` holds each replication's `strength`, which no unit and no shared term can change.
    Each gives a chance by itself, and that a score. The scores are taken as normal about one mean, with an unknown
    variance, and the result is their posterior predictive chance of being positive. One replication keeps its chance.
    """
    weights = sizes / np.median(sizes)
    size = np.minimum(np.abs(np.nan_to_num(t)), _LARGEST_T) / np.sqrt(weights)
    scores = -np.sign(np.nan_to_num(t)) * special.stdtrit(_PRIOR_WEIGHT, special.stdtr(_TAILS, -size / width))
    mean = scores @ weights / weights.sum()
    df = _PRIOR_WEIGHT + len(sizes) - 1
    variance = (_PRIOR_WEIGHT / 2 + (scores - mean[..., None]) ** 2 @ weights) / df
    return np.asarray(special.stdtr(df, mean / np.sqrt(variance * (1 + 1 / weights.sum()))))


def by_replication(scored: Scored, tests: PairedTests) -> Replications | None:
    if scored.replications is None or scored.replication_labels is None:
        return None
    index, order = scored.replication_labels.rename("replication"), tests.order
    counts = np.bincount(scored.replications)
    difference = pd.DataFrame(
        {
            scored.names[model]: np.bincount(scored.replications, scored.observed[model] - scored.observed[order[0]])
            / counts
            for model in order
        },
        index=index,
    )
    winner = difference.idxmin(axis=1).rename("winner")
    table = difference.agg(["min", "mean", "max", "std"]).T.rename(columns={"min": "lowest", "max": "highest"})
    table.insert(0, "wins", winner.value_counts().reindex(table.index, fill_value=0))
    return Replications(difference, winner, pd.Series(counts, index, name="n_observations"), table.rename_axis("model"))
