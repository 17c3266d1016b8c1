"""Which injected current would tell apart circuits that share a rhythm."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Seed, finite_array
from misspec._errors import InputError
from misspec.neuro.pyloric._circuit import Circuit
from misspec.neuro.pyloric.search._target import PROBE, Target
from misspec.neuro.pyloric.stepping import InputNoise, check_settings

if TYPE_CHECKING:
    import pandas as pd

_LOST = 1.0  # the difference between having a feature and lacking it


def conditions_table(
    circuits: Mapping[str, Circuit],
    aims: "pd.Series",
    currents: ArrayLike,
    within: float,
    noise: InputNoise | None,
    rng: Seed,
) -> "pd.DataFrame":
    import pandas as pd

    check_settings(noise, PROBE.tolerance)
    levels = finite_array(currents, "currents (nA)").ravel().tolist()
    if not levels:
        raise InputError("currents is empty. Give at least one, in nA.")
    if len(circuits) < 2:
        raise InputError("The fit found one circuit, so there is none to tell it from.")
    target, conditions = Target(dict(aims)), list(product(next(iter(circuits.values())).cells, levels))
    runs = [
        replace(each, current=dict[str, Any](each.current, **{cell: level}))
        for cell, level in conditions
        for each in circuits.values()
    ]
    features = np.array([score.features for score in target.scores(runs, PROBE, noise, rng)]) / target.values
    features = features.reshape(len(conditions), len(circuits), -1)
    first, second = (features[:, which] for which in np.triu_indices(len(circuits), 1))
    gaps = np.where(np.isnan(first) != np.isnan(second), _LOST, np.nan_to_num(np.abs(first - second))).max(axis=-1)
    table = pd.DataFrame(
        {
            "pairs": (gaps > 2 * within).sum(axis=1),
            "separation": gaps.min(axis=1),
            "rhythmic": np.isfinite(features).all(axis=-1).sum(axis=1),
        },
        index=pd.MultiIndex.from_tuples(conditions, names=["cell", "current"]),
    )
    return table.sort_values(["rhythmic", "pairs", "separation"], ascending=False, kind="stable")
