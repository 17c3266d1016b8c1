"""The main job: which models can be ruled out?"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, one_of
from misspec._errors import InputError, warn
from misspec.emd._grid import PROCESSES
from misspec.emd._probability import win_probabilities
from misspec.emd._process import checked_c, checked_paths
from misspec.selection._inputs import by_name, draw_entropy
from misspec.selection.verdict._doubts import doubts_about
from misspec.selection.verdict._reasons import explain
from misspec.selection.verdict._result import Comparison
from misspec.selection.verdict._rule import checked_threshold, draw_risks, paired_tests, root_mean_square
from misspec.selection.verdict._scoring import score
from misspec.selection.verdict._sensitivity import Evidence

_MAX_DRAWS = 10**8


def compare(
    models: Mapping[Any, Any],
    data: Any = None,
    *,
    c: float = 0.5,
    threshold: float = 0.95,
    process: str = "cell-mean",
    n_paths: int = 4096,
    groups: ArrayLike | None = None,
    rng: Seed = None,
) -> Comparison:
    """Rule out the models that would also lose on replications of the experiment, and keep the others.

    Model B is rejected when some model A meets two conditions: P(R_A < R_B) > ``threshold`` for their EMD risk
    distributions, and A's mean loss is lower by a paired sign-flip test at level 1 - ``threshold``, after Holm's
    correction over all pairs. So the model with the lowest mean loss is always kept.

    Parameters
    ----------
    models
        By name: `Candidate`, `Losses` or `Posterior` objects, fitted scikit-learn models, frozen SciPy distributions
        or lmfit results.
    data
        What the models score, best not the data they were fitted to. Not needed for `Losses` and `Posterior`.
    c
        How much uncertainty a model's misfit stands for; `calibrate` chooses it. It suits log losses in nats.
    process
        ``"cell-mean"``, or ``"published"`` for the process of René and Longtin (2025).
    n_paths
        Draws of each model's risk.
    groups
        One label per observation. Observations that depend on each other (a subject, a block of time) share one.

    Returns
    -------
    A `Comparison`. Print it for the verdict in words.
    """
    c, threshold, n_paths = checked_c(c), checked_threshold(threshold), checked_paths(n_paths)
    one_of(process, "process", PROCESSES)
    entropy = draw_entropy(rng)
    if len(by_name(models)) * n_paths > _MAX_DRAWS:
        raise InputError(f"{len(models)} models × {n_paths:,} paths is beyond the limit of {_MAX_DRAWS:,} draws.")
    scored = score(models, data, groups, process, entropy)
    names = scored.names
    risks = draw_risks(names, scored.grids, c, n_paths, entropy)
    probability, error = win_probabilities(risks, scored.grids)
    tests = paired_tests(scored)

    unit = "observations" if groups is None else "groups"
    explained = [explain(model, names, probability, tests, threshold, unit) for model in range(len(names))]
    rivals = {model: rival for model, (_, rival) in enumerate(explained) if rival is not None}
    rejected = np.asarray(tests.beats(probability, threshold).any(axis=0))
    # Paired differences rank the models more finely than their mean losses, which may share a large offset.
    order = np.argsort((tests.difference > 0).sum(axis=1), kind="stable")
    index = pd.Index(names, name="model")

    def matrix(values: Floats) -> pd.DataFrame:
        return pd.DataFrame(values[np.ix_(order, order)], index=index[order], columns=index[order].rename(None))

    low, high = np.quantile(risks, [0.025, 0.975], axis=1)
    table = pd.DataFrame(
        {
            "kept": ~rejected,
            "risk": scored.mean_losses,
            "difference": tests.difference[:, order[0]],
            "difference_se": tests.error[:, order[0]],
            "risk_mean": [draws.mean() for draws in risks],
            "risk_std": [root_mean_square(draws - draws.mean()) for draws in risks],
            "risk_low": low,
            "risk_high": high,
            "discrepancy": [np.trapezoid(np.abs(g.observed - g.simulated), g.levels) for g in scored.grids],
        },
        index=index,
    )
    return Comparison(
        kept=[names[model] for model in order if not rejected[model]],
        rejected=[names[model] for model in order if rejected[model]],
        reasons={names[model]: explained[model][0] for model in order},
        table=table.iloc[order],
        probability=matrix(probability),
        probability_error=matrix(error),
        p_value=matrix(tests.p_value),
        risks={names[model]: risks[model] for model in order},
        warnings=warn(doubts_about(scored, tests, rivals, probability, error, c=c, threshold=threshold)),
        c=c,
        threshold=threshold,
        process=process,
        n_observations=len(scored.observed[0]),
        n_groups=None if groups is None else scored.n_units,
        _evidence=Evidence(names, scored.grids, tests, threshold, c, probability, entropy),
    )
