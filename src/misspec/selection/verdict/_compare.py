"""The main job: which model is better on these data, would it win again, and can any be ruled out?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, one_of
from misspec._errors import InputError, warn
from misspec.emd import PROCESSES, checked_c, checked_paths, win_probabilities
from misspec.selection._inputs import all_failures, by_name, draw_entropy
from misspec.selection._windows import bins_per_window
from misspec.selection.adapters import on_one_table
from misspec.selection.verdict._doubts import doubts_about, seen_rows
from misspec.selection.verdict._forecast import by_replication, forecast
from misspec.selection.verdict._reasons import Grounds, explain
from misspec.selection.verdict._result import Comparison
from misspec.selection.verdict._rule import (
    checked_threshold,
    draw_risks,
    over_all_models,
    paired_tests,
    root_mean_square,
)
from misspec.selection.verdict._scoring import score
from misspec.selection.verdict._sensitivity import KeptInput
from misspec.selection.verdict._standing import Fitted, standings
from misspec.selection.verdict._widths import scan_widths, width_doubts

_MAX_DRAWS = 10**8
_COLUMNS = (
    *("kept", "risk", "difference", "difference_se", "risk_mean", "risk_std", "risk_low", "risk_high", "discrepancy"),
    *("standing", "n_parameters"),
)


def compare(
    models: Mapping[Any, Any],
    data: Any = None,
    *,
    c: float = 0.5,
    threshold: float = 0.95,
    process: str = "cell-mean",
    n_paths: int = 4096,
    groups: ArrayLike | None = None,
    replications: ArrayLike | None = None,
    y: str | Sequence[str] | None = None,
    folds: int = 10,
    rng: Seed = None,
    _fitted: Fitted | None = None,
) -> Comparison:
    """Say which model is best on these data, whether it would win again, and which models can be ruled out.

    A model is *behind* when it is worse on these data by more than sampling error. The chance that this befalls a model
    that is truly the best is at most 1 - ``threshold``, over all models together.

    Model B is *rejected* when some model A meets two conditions: P(R_A < R_B) > ``threshold`` for their EMD risk
    distributions, and A's mean loss is lower by a paired sign-flip test at level 1 - ``threshold``, after Holm's
    correction over all pairs. So is a model that trails a rejected one by that test.

    A model that cannot be scored is *not judged*, as long as two others can be.

    Parameters
    ----------
    models
        By name: `Candidate`, `Losses` or `Posterior` objects, curves, frozen SciPy distributions, lmfit results, or
        models of scikit-learn, statsmodels or lifelines. Those that are not fitted yet are cross-validated.
    data
        What the models score, best not the data they were fitted to. Not needed for `Losses` and `Posterior`.
        If its observations are windows of finer bins, the rejections are also tried at other widths.
    c
        How much uncertainty a model's misfit stands for; `calibrate` chooses it. It suits log losses in nats.
    process
        ``"cell-mean"``, or ``"published"`` for the process of René and Longtin (2025).
    n_paths
        Draws of each model's risk.
    groups
        One label per observation. Observations that depend on each other (a subject, a block of time) share one.
    replications
        One label per observation: the run, year or site, where the experiment was repeated. The forecast pools them.
    y
        If ``data`` is a table and no model names its measured column: that column, or those of durations and events.
    folds
        The parts that unfitted models hold out in turn. All share them, and ``groups`` stay whole.

    Returns
    -------
    A `Comparison`. Print it for the verdict in words.
    """
    c, threshold, n_paths = checked_c(c), checked_threshold(threshold), checked_paths(n_paths)
    one_of(process, "process", PROCESSES)
    entropy = draw_entropy(rng)
    fitted = _fitted or Fitted()
    named = by_name({**fitted.failures, **models} if fitted.failures else models)
    if len(named) * n_paths > _MAX_DRAWS:
        raise InputError(f"{len(named)} models × {n_paths:,} paths is beyond the limit of {_MAX_DRAWS:,} draws.")
    failures = dict(fitted.failures)
    present = {name: model for name, model in named.items() if name not in failures}
    present, how = on_one_table(present, data, y=y, folds=folds, groups=groups, entropy=entropy, failures=failures)
    scored = score(present, data, groups, process, entropy, replications=replications, failures=failures)
    names = scored.names
    if len(names) < 2 and _fitted is None:
        raise InputError(all_failures(failures))

    grids = {names[model]: grid for model, grid in zip(scored.simulated, scored.grids, strict=True)}
    risks = draw_risks(list(grids), scored.grids, c, n_paths, entropy)
    wins = win_probabilities(risks, scored.grids) if risks else np.empty((2, 0, 0))
    probability, error = (over_all_models(matrix, scored.simulated, len(names)) for matrix in wins)
    tests = paired_tests(scored)
    found = standings(scored, tests, probability, threshold, fitted, entropy)
    case = Grounds(scored, tests, found, forecast(scored, tests), probability, threshold, fitted.aic)

    ranked = [names[model] for model in tests.order]
    index = pd.Index([*ranked, *sorted(failures)], name="model")

    def matrix(values: Floats) -> pd.DataFrame:
        whole = over_all_models(values[np.ix_(tests.order, tests.order)], range(len(names)), len(index))
        return pd.DataFrame(whole, index=index, columns=index.rename(None))

    table = _table(case, risks, index)
    standing = table["standing"]
    contenders = list(index[standing.isin(["best", "contender"])])
    counts = table.loc[contenders, "n_parameters"]
    reasons = {names[model]: explain(case, model) for model in tests.order}
    reasons |= {name: _as_clause(failures[name]) for name in sorted(failures)}
    unjudged = list(index[standing == "not judged"])
    seen, unsure = seen_rows(scored)
    evidence = KeptInput(names, grids, unjudged, tests, threshold, c, probability, entropy)
    windows = scan_widths(scored, evidence, list(index), process)
    doubts = [
        *seen,
        *doubts_about(case, error, c),
        *(width_doubts(windows) if windows else ()),
        *(f"Model {name!r} is not judged: {reasons[name]}" for name in unjudged),
    ]
    draws = dict(zip(grids, risks, strict=True))
    return Comparison(
        kept=list(index[table["kept"]]),
        rejected=list(index[~table["kept"]]),
        reasons=reasons,
        table=table,
        probability=matrix(probability),
        probability_error=matrix(error),
        p_value=matrix(tests.p_value),
        risks={name: draws[name] for name in ranked if name in draws},
        warnings=warn(doubts),
        c=c,
        threshold=threshold,
        process=process,
        n_observations=scored.n_observations,
        n_groups=None if groups is None else scored.n_units,
        best=ranked[0],
        contenders=contenders,
        behind=list(index[standing == "behind"]),
        simplest=None if counts.isna().any() else counts.idxmin(),
        forecast=matrix(case.forecast),
        replications=by_replication(scored, tests),
        windows=windows,
        _evidence=evidence,
        _bins_per_window=bins_per_window(scored.data),
        _n_experiments=fitted.n_experiments,
        _undetermined=fitted.undetermined,
        _notes=(*fitted.notes, *how, *unsure),
    )


def _table(case: Grounds, risks: list[Floats], index: pd.Index) -> pd.DataFrame:
    scored, best = case.scored, case.tests.order[0]
    rows: dict[str, dict[str, Any]] = {name: {"standing": "not judged"} for name in index}
    for model, (name, risk, count) in enumerate(
        zip(scored.names, scored.mean_losses, scored.n_parameters, strict=True)
    ):
        rows[name] = {
            "standing": case.standings[model].kind,
            "n_parameters": count,
            "risk": risk,
            "difference": case.tests.difference[model, best],
            "difference_se": case.tests.error[model, best],
        }
    for model, draws, grid in zip(scored.simulated, risks, scored.grids, strict=True):
        low, high = np.quantile(draws, [0.025, 0.975])
        rows[scored.names[model]] |= {
            "risk_mean": draws.mean(),
            "risk_std": root_mean_square(draws - draws.mean()),
            "risk_low": low,
            "risk_high": high,
            "discrepancy": np.trapezoid(np.abs(grid.observed - grid.simulated), grid.levels),
        }
    return pd.DataFrame([row | {"kept": row["standing"] != "rejected"} for row in rows.values()], index, _COLUMNS)


def _as_clause(reason: str) -> str:
    """Without its capital, unless it opens with an acronym."""
    return reason if reason[1:2].isupper() else reason[:1].lower() + reason[1:]
