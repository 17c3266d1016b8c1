"""Would it win again? The chance that one model has the lower mean loss in a new experiment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from misspec._checks import Floats
from misspec.selection.verdict._rule import PairedTests
from misspec.selection.verdict._scoring import Scored


@dataclass(frozen=True)
class Scatter:
    """How a lead's z varies between real repeats of an experiment, before any are seen.

    Two repeats differ by ``width`` times Student's t with ``df`` degrees of freedom. Sampling error alone would give
    √2 and a normal law. The long tails stand for experiments that differ in more than their noise.
    """

    width: float
    df: float


# `make bench-replications` fits the width again, also without the study that it scores.
SCATTER = Scatter(width=1.95, df=2)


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


def forecast(scored: Scored, tests: PairedTests) -> Floats:
    """The chance that the row's model beats the column's."""
    n_models = len(scored.names)
    if scored.replications is None:
        with np.errstate(all="ignore"):
            t = -tests.difference / tests.error
            z = np.sign(t) / np.sqrt((1 - 1 / scored.n_units) / t**2 + 1 / scored.n_units)
        return pooled(np.nan_to_num(z)[..., None], np.ones(1))

    # A group that spans several replications counts once in each.
    rows = np.arange(scored.n_observations) if scored.groups is None else scored.groups
    unit, codes = pd.factorize(scored.replications * scored.n_units + rows)
    home = codes // scored.n_units
    sizes = np.bincount(home).astype(np.float64)
    chances = np.zeros((n_models, n_models))
    for first, second in zip(*np.triu_indices(n_models, 1), strict=True):
        leads = np.bincount(unit, scored.observed[second] - scored.observed[first])
        leads /= np.abs(leads).max() or 1
        length = np.sqrt(np.bincount(home, leads**2))
        chances[first, second] = pooled(np.bincount(home, leads) / np.where(length > 0, length, 1), sizes) - 0.5
    return 0.5 + chances - chances.T


def pooled(z: Floats, sizes: Floats, scatter: Scatter = SCATTER) -> Floats:
    """The chance of a positive lead in one more experiment of the median size.

    Along its last axis, ``z`` holds each replication's total lead over the root of its sum of squares, which no unit
    and no shared term can change. They are taken as normal about one mean, with a variance that ``scatter`` suggests
    and the replications correct. The chance is that of the predictive t distribution.
    """
    weights = sizes / np.median(sizes)
    z = z / np.sqrt(weights)
    mean = z @ weights / weights.sum()
    df = scatter.df + len(sizes) - 1
    variance = (scatter.df * scatter.width**2 / 2 + (z - mean[..., None]) ** 2 @ weights) / df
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
