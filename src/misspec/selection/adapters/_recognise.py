"""Turning other libraries' fitted models into candidates. None of those libraries is imported here."""

import os
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from misspec._errors import InputError
from misspec.selection._candidate import Candidate, Losses, NamedError
from misspec.selection._inputs import noting_failure
from misspec.selection._words import listed
from misspec.selection.adapters._lmfit import LeastSquaresFit, rescaled, shared_outcomes
from misspec.selection.adapters._posterior import Posterior, check_same_outcomes
from misspec.selection.adapters._predictive import posterior_losses, reliability_doubts
from misspec.selection.adapters._scipy import Distribution
from misspec.selection.adapters._sklearn import Classifier, from_estimator
from misspec.selection.adapters.regressions import on_one_table


def adapt_all(
    models: Mapping[str, object], data: Any, failures: dict[str, str] | None = None
) -> tuple[dict[str, Candidate | Losses], Any, list[str]]:
    """Adapt every model and check them against each other.

    Returns the models, the data (which lmfit results supply if there are none), and doubts to warn of. Given
    ``failures``, it leaves out the models whose fit failed, and notes the reasons there.
    """
    recognised, data, doubts = recognise_all(models, data, failures)
    adapted: dict[str, Candidate | Losses] = {}
    unreliable = {}
    for name, model in recognised.items():
        if isinstance(model, Posterior):
            adapted[name], unreliable[name] = posterior_losses(name, model)
        else:
            adapted[name] = model
    return adapted, data, doubts + reliability_doubts(list(unreliable.values()), ["elpd_waic"])


def recognise_all(
    models: Mapping[str, object], data: Any, failures: dict[str, str] | None = None
) -> tuple[dict[str, Candidate | Losses | Posterior], Any, list[str]]:
    """Like `adapt_all`, but posteriors keep their draws."""
    recognised = {}
    for name, model in on_one_table(models, data, failures=failures)[0].items():
        with noting_failure(name, failures):
            recognised[name] = recognise(name, model)
    doubts: list[str] = []
    check_same_outcomes({name: model for name, model in recognised.items() if isinstance(model, Posterior)})

    fits = [model for model in recognised.values() if isinstance(model, LeastSquaresFit)]
    if fits:
        outcomes = shared_outcomes(fits)
        data = outcomes if data is None else data
        relative, doubts = rescaled(fits)
        recognised |= {fit.name: fit for fit in relative}

    kinds = {name: getattr(model, "discrete", None) for name, model in recognised.items()}
    distributions = {kind: name for name, kind in kinds.items() if isinstance(kind, bool)}
    if len(distributions) == 2:
        doubts.append(
            f"{distributions[True]!r} gives probabilities and {distributions[False]!r} gives densities. Their losses "
            "are comparable only if the data are whole numbers and the density changes little from one to the next."
        )
    if data is not None:
        doubts += [
            doubt for model in recognised.values() if isinstance(model, Classifier) for doubt in model.doubts(data)
        ]
    return recognised, data, doubts + _own_warnings(recognised, data)


def _own_warnings(models: Mapping[str, Any], data: Any) -> list[str]:
    """What the models say of their losses on these data. Those that say the same share a warning."""
    names: dict[str, list[str]] = {}
    for name, model in models.items():
        # Data that a model cannot read are refused when it scores them, with its name.
        with suppress(InputError):
            for text in model._warnings_on(data) if _has(model, "_warnings_on") else ():
                names.setdefault(text, []).append(repr(name))
    return [f"Model{'s' * (len(each) > 1)} {listed(each)}: {text}" for text, each in names.items()]


def recognise(name: str, model: Any) -> Candidate | Losses | Posterior:
    if isinstance(model, type):
        raise NamedError(f"Model {name!r} is the class {model.__name__}. Pass a fitted instance of it.")
    if isinstance(model, Losses | Posterior) or _has(model, "loss", "simulate"):
        return model  # type: ignore[no-any-return]
    ancestors = {kind.__name__ for kind in type(model).__mro__}
    if ancestors & {"DataTree", "InferenceData"}:
        return Posterior.from_arviz(model)
    if "ModelResult" in ancestors:
        return LeastSquaresFit.from_result(name, model)
    if _has(model, "get_params", "fit") or _has(model, "predict_proba"):
        return from_estimator(name, model)
    if (_has(model, "logpdf") or _has(model, "logpmf")) and (_has(model, "rvs") or _has(model, "sample")):
        return Distribution(name, model)
    raise NamedError(f"Model {name!r} is a {type(model).__name__}, which cannot be compared. {_remedy(model)}")


def _has(model: object, *methods: str) -> bool:
    return all(callable(getattr(model, method, None)) for method in methods)


def _remedy(model: object) -> str:
    if type(model).__module__.startswith("lmfit"):
        return "Pass the result of lmfit.Model(...).fit(...), which holds both the model and its data."
    if isinstance(model, FunctionType):
        return "If it simulates rows of features from a random generator, pass misspec.Simulator(function)."
    if isinstance(model, str | os.PathLike):
        return "For posterior draws in a file, pass misspec.Posterior.from_arviz(path) or .from_cmdstan(paths)."
    if isinstance(model, list | tuple | np.ndarray) or hasattr(model, "__array__"):
        return (
            "Say what the numbers mean: misspec.Losses(observed, simulated) for losses, or "
            "misspec.Posterior(log_likelihood, replicated) for posterior draws."
        )
    lacking = " and ".join(
        signature for signature in ("loss(data)", "simulate(data, *, rng)") if not _has(model, signature.split("(")[0])
    )
    return (
        f"Give it {lacking}; or pass misspec.Losses, misspec.Posterior, a model of scikit-learn, statsmodels or "
        "lifelines, a frozen SciPy distribution or an lmfit result."
    )
