"""The classical criteria, to set beside the verdict."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, finite_array, integer, one_of
from misspec._errors import InputError, warn
from misspec._progress import progress
from misspec.selection._candidate import Losses
from misspec.selection._inputs import by_name, draw_entropy, labels_of, pair_by_label
from misspec.selection._windows import in_bins
from misspec.selection.adapters import Posterior, read_posteriors, recognise_all, reliability_doubts
from misspec.selection.criteria._assessment import Assessment, Request, assess
from misspec.selection.criteria._result import CRITERIA, DETAILS, Criteria

__all__ = ["Criteria", "criteria"]

# Below this, the normal approximation to a difference of elpd is poor (Sivula et al. 2025).
_FEW_OBSERVATIONS = 100
_MANY_CONTENDERS = 10


def criteria(
    models: Mapping[Any, Any] | None = None,
    data: Any = None,
    *,
    held_out: Mapping[Any, ArrayLike] | None = None,
    n_parameters: Mapping[Any, int] | None = None,
    priors: Mapping[Any, Mapping[str, Any]] | None = None,
    evidence: str = "laplace",
    include: Sequence[str] | None = None,
    mdl_samples: int = 128,
    rng: Seed = None,
) -> Criteria:
    """Compute AIC, BIC, the evidence, MDL and elpd, and say what each one that is missing needs.

    With ℓ the maximum of the normalised log likelihood, k the number of parameters (those of the noise included) and
    n that of the observations: AIC = 2k - 2ℓ, BIC = k ln n - 2ℓ and MDL = COMP - ℓ, for which lower is better. For
    the log evidence and the expected log predictive density (elpd), higher is better.

    Parameters
    ----------
    models
        By name. A `Fittable` or an lmfit result gives AIC and BIC and, with priors, the evidence, MDL, WAIC and LOO.
        A `Posterior`, an ArviZ object or file, or a list of CmdStan files gives WAIC and LOO. A bare array holds
        **log likelihoods**: (draws, observations) of a posterior, or one for each observation at a best fit.
        A population fit gives AIC and BIC. `Losses`, and all else that `compare` takes, give them with
        ``n_parameters``.
    data
        What the models were fitted to.
    held_out
        By name, the **loss** of each observation under a fit that did not see it.
    n_parameters
        By name, k for the models that cannot tell it.
    priors
        By name and then by parameter, frozen SciPy distributions that add to or replace the model's own. MDL uses only
        their range, which is the central 99% of an unbounded one.
    evidence
        ``"laplace"``, or ``"nested"`` for nested sampling through dynesty, which is slower and allows several peaks.
    include
        The criteria to compute, by their columns in the result; by default all.
    mdl_samples
        The number of parameter values over which MDL's complexity is integrated.
    """
    wanted = list(CRITERIA) if include is None else [include] if isinstance(include, str) else list(include)
    plan = Request(
        [one_of(key, "Each name in include", CRITERIA) for key in wanted],
        one_of(evidence, "evidence", ("laplace", "nested")),
        integer(mdl_samples, "mdl_samples", minimum=8, maximum=100_000),
        draw_entropy(rng),
    )
    if models is None and held_out is None:
        raise InputError("Give models, or their held_out losses, as a dict by name.")
    given = {} if models is None else {name: _from_array_or_file(name, m) for name, m in _named(models).items()}
    names = sorted(given or _named(held_out))
    losses = _option(held_out, "held_out", names)
    counts = _option(n_parameters, "n_parameters", names)
    beliefs = _option(priors, "priors", names)
    counts = {name: integer(k, f"n_parameters of model {name!r}", minimum=0) for name, k in counts.items()}

    # Losses that are means over windows do not add up to a likelihood.
    recognised, data, doubts = recognise_all(given, in_bins(data))
    _same_counts({name: m._draws.n_observations for name, m in recognised.items() if isinstance(m, Posterior)})
    assessed = []
    with progress("Classical criteria", len(names)) as advance:
        for name in names:
            advance(0, name)
            options = {"held_out": losses.get(name), "n_parameters": counts.get(name), "priors": beliefs.get(name, {})}
            assessed.append(assess(name, recognised.get(name), data, plan, **options))
            doubts += assessed[-1].doubts
            advance()
    doubts += reliability_doubts([a.unreliable for a in assessed], plan.wanted)
    fitted = {a.name: len(terms) for a in assessed for key, terms in a.pointwise.items() if key != "elpd_held_out"}
    _same_counts(fitted)
    n_held_out = max(len(a.pointwise.get("elpd_held_out", ())) for a in assessed)

    keys = [key for key in CRITERIA if key in plan.wanted]
    index = pd.Index(names, name="model")
    table = pd.DataFrame([a.values for a in assessed], index=index, columns=[*keys, *DETAILS], dtype=np.float64)
    differences, errors = (pd.DataFrame(np.nan, index=index, columns=keys) for _ in range(2))
    contenders = {}
    for key in keys:
        rivals = [a for a in assessed if np.isfinite(table.loc[a.name, key])]
        if rivals:
            rows = [a.name for a in rivals]
            differences.loc[rows, key], errors.loc[rows, key] = _behind_the_best(key, rivals, doubts)
        if len(rivals) > 1:
            close = differences[key] <= np.fmax(CRITERIA[key].margin, 2 * errors[key])
            contenders[key] = differences[key][close].sort_values(kind="stable").index.tolist()
    if (most := max(map(len, contenders.values()), default=0)) >= _MANY_CONTENDERS:
        doubts.append(
            f"{most} models are about equally good. The best of so many leads partly by chance, and its score is "
            "too favourable: check it on new data."
        )

    order = differences.rank().mean(axis=1).sort_values(kind="stable").index
    needs = {key: {a.name: a.needs[key] for a in assessed if np.isnan(table.loc[a.name, key])} for key in keys}
    return Criteria(
        table=table.loc[order],
        better={key: CRITERIA[key].better for key in keys},
        differences=differences.loc[order],
        errors=errors.loc[order],
        contenders=contenders,
        needs={key: lacking for key, lacking in needs.items() if lacking},
        warnings=warn(dict.fromkeys(doubts)),
        evidence=evidence,
        n_observations=max(fitted.values(), default=n_held_out),
        n_held_out=n_held_out,
    )


def _named(models: Any) -> dict[str, Any]:
    """Unlike a comparison, the criteria make sense for one model."""
    alone = isinstance(models, Mapping) and len(models) == 1
    return {str(name): model for name, model in models.items()} if alone else by_name(models)


def _option(values: Any, option: str, names: Sequence[str]) -> dict[str, Any]:
    if values is not None and not hasattr(values, "items"):
        raise InputError(f"{option} must be a dict by model name, not a {type(values).__name__}.")
    named = {} if values is None else {str(name): value for name, value in values.items()}
    for name in named.keys() - names:
        raise InputError(f"{option} names {name!r}, which is not among the models: {', '.join(map(repr, names))}.")
    return named


def _from_array_or_file(name: str, model: Any) -> Any:
    paths = model if isinstance(model, list | tuple) else [model]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        found = list(read_posteriors(paths).values())
        return found[0] if len(found) == 1 else Posterior.from_cmdstan(paths)
    is_tree = hasattr(model, "children")
    if is_tree or not (isinstance(model, list | tuple | float | int) or hasattr(model, "__array__")):
        return model
    what = f"Log likelihoods of model {name!r}"
    values = model if hasattr(model, "ndim") else finite_array(model, what, item="observation")
    if values.ndim > 1:
        try:
            return Posterior(values)
        except InputError as error:
            raise InputError(f"Model {name!r}, as a misspec.Posterior: {error}") from None
    checked = finite_array(values, what, item="observation")
    labels = labels_of(values)
    return Losses(-checked if labels is None else pd.Series(-checked, labels), ())


def _same_counts(counts: Mapping[str, int]) -> None:
    if len(set(counts.values())) > 1:
        each = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
        raise InputError(f"All models must score the same observations, but {each}.")


def _paired(key: str, rivals: Sequence[Assessment]) -> list[Floats]:
    _same_counts({a.name: len(a.pointwise[key]) for a in rivals})
    arrays = {f"model {a.name!r}": np.asarray(a.pointwise[key]) for a in rivals}
    pair_by_label(arrays, {f"model {a.name!r}": labels_of(a.pointwise[key]) for a in rivals})
    return list(arrays.values())


def _behind_the_best(key: str, rivals: Sequence[Assessment], doubts: list[str]) -> tuple[Floats, Floats]:
    """Each model's distance from the best by one criterion, and its standard error."""
    if key not in rivals[0].pointwise:
        _paired("log_likelihood", rivals)
        values = np.array([a.values[key] for a in rivals]) * (1 if CRITERIA[key].better == "lower" else -1)
        best = int(values.argmin())
        spreads = np.array([a.errors.get(key, np.nan) for a in rivals])
        errors = np.hypot(spreads, spreads[best])
        errors[best] *= 0
        return values - values[best], errors

    # Subtracting before summing keeps a small difference between large totals.
    terms = _paired(key, rivals)
    best = int(np.argmax([np.sum(each - terms[0]) for each in terms]))
    n = len(terms[0])
    totals, errors = np.zeros((2, len(rivals)))
    for i, rival in enumerate(rivals):
        gaps = terms[best] - terms[i]
        totals[i], errors[i] = max(gaps.sum(), 0), np.sqrt(n) * gaps.std(ddof=1) if n > 1 else np.nan
        largest = int(gaps.argmax())
        if totals[i] > CRITERIA[key].margin and gaps[largest] > totals[i] / 2:
            doubts.append(
                f"Most of the lead in elpd of {rivals[best].name!r} over {rival.name!r} rests on one observation, "
                f"number {largest}. Check it."
            )
    if n < _FEW_OBSERVATIONS and len(rivals) > 1:
        doubts.append(f"With only {n} observations, the standard errors of differences in elpd are unreliable.")
    return totals, errors
