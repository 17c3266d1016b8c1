"""A model's counts as `misspec.check` reads them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from misspec._checks import Floats
from misspec.neuro.population.recordings import Recording, first_scored, sizes_of
from misspec.selection import Outcomes

_MORE_SHARED = (
    "The neurons share input that the model lacks. Check that current holds every stimulus, and free the weights and "
    "the time constants, or add a population of which no neuron is seen."
)
_REMEDIES = {
    "shape": (
        "Check that the recording's sizes count the neurons that were seen. Then free more parameters: c sets the "
        "rate, delta_u and resistance its rise with the input, and j_theta and tau_theta its drift."
    ),
    "outlier": "Look in those bins for an artefact, or for a stimulus that current lacks.",
    "groups": "The trials differ by more than chance. Fit them one by one, and compare their parameters.",
}


def binomial_outcomes(
    trials: Sequence[Recording], probability: Floats, slopes: Sequence[Mapping[str, Floats]] | None = None
) -> list[Outcomes]:
    """One for each population that was seen, with a row for each scored bin."""
    tables, counts, sizes = [], [], []
    for number, data in enumerate(trials):
        first, names = first_scored(data), list(data.sizes)
        inputs = {f"current to {name}": data.current[first:, column] for column, name in enumerate(names)}
        times = (np.arange(first, len(data.counts)) + 0.5) * data.dt
        tables.append(pd.DataFrame({"time": times, **inputs, "trial": number}, np.arange(first, len(data.counts))))
        counts.append(data.counts[first:])
        sizes.append(np.broadcast_to(sizes_of(data), counts[-1].shape))
    table, y, size = pd.concat(tables, ignore_index=len(trials) > 1), np.concatenate(counts), np.concatenate(sizes)
    found = []
    for column, name in enumerate(trials[0].sizes):
        if (rows := size[:, column] > 0).any():
            columns = table[rows].loc[:, table[rows].nunique() > 1]
            found.append(
                Outcomes.from_distribution(
                    y[rows, column],
                    stats.binom(size[rows, column], probability[rows, column]),
                    discrete=True,
                    name=f"the spikes of {name}",
                    columns=columns,
                    labels=["trial"] if "trial" in columns else [],
                    series=table["trial"].to_numpy()[rows],
                    slopes={key: slope[rows] for key, slope in (slopes[column] if slopes else {}).items()},
                    advise=_remedy,
                )
            )
    return found


def _remedy(finding: Any) -> str:
    return _REMEDIES.get(finding.kind, _MORE_SHARED)
