"""Every classical criterion of one model, and what the others lack."""

import importlib.util
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.selection._candidate import Candidate, Fittable, Losses
from misspec.selection._inputs import child_seed, observed_losses
from misspec.selection.adapters import MIN_LOO_DRAWS, Posterior, labelled, predictive, unreliable
from misspec.selection.criteria._complexity import complexity
from misspec.selection.criteria._evidence import LikelihoodWithPriors, laplace, nested, prior_doubts

_OF_FITS = ("aic", "bic", "log_evidence", "mdl")
_OF_DRAWS = ("elpd_waic", "elpd_loo")
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_VALUES = 1000, 100, 2**25


@dataclass(frozen=True)
class Request:
    wanted: Collection[str]
    evidence: str
    mdl_samples: int
    entropy: int


@dataclass(eq=False)
class Assessment:
    """``pointwise`` holds the terms of each sum over observations, with their labels, for paired differences.

    ``errors`` are those of a random estimate. ``needs`` says what each missing criterion lacks.
    """

    name: str
    values: dict[str, float] = field(default_factory=dict)
    pointwise: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    needs: dict[str, str] = field(default_factory=dict)
    unreliable: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)

    def add_sum(self, criterion: str, terms: Any) -> None:
        self.pointwise[criterion] = terms
        self.values[criterion] = float(np.sum(np.asarray(terms)))

    def lack(self, criteria: Collection[str], what: str) -> None:
        self.needs |= dict.fromkeys(criteria, what)


def assess(
    name: str,
    model: Candidate | Losses | Posterior | None,
    data: Any,
    plan: Request,
    *,
    held_out: Any,
    n_parameters: int | None,
    priors: Mapping[str, Any],
) -> Assessment:
    result = Assessment(name)
    result.lack(["elpd_held_out"], "the losses of observations that the fit did not see (held_out)")
    if isinstance(model, Fittable):
        _assess_fit(result, model, data, plan, priors)
    else:
        result.lack(_OF_FITS, "a model that can be refitted")
        result.lack(["aic", "bic"], "a maximum-likelihood fit")
        result.lack(_OF_DRAWS, "posterior draws")
    if isinstance(model, Posterior) and model.held_out:
        result.add_sum("elpd_held_out", labelled(predictive(name, model).log_density, model))
        result.lack(_OF_DRAWS, "draws for the observations that were fitted")
    elif isinstance(model, Posterior):
        _assess_draws(result, model, plan)
    elif model is not None and getattr(model, "cross_validated", False):
        result.add_sum("elpd_held_out", _negated(observed_losses(name, model, data), f"Model {name!r}"))
    elif model is not None and not isinstance(model, Fittable):
        result.add_sum("log_likelihood", _negated(observed_losses(name, model, data), f"Model {name!r}"))
        result.lack(["aic", "bic"], "the number of fitted parameters, with those of the noise (n_parameters)")

    if n_parameters is None and hasattr(model, "_maximises") and model._maximises(data):  # type: ignore[union-attr]
        n_parameters = model.n_parameters  # type: ignore[union-attr]
    elif getattr(model, "n_parameters", None) is not None and hasattr(model, "_maximises"):
        result.lack(["aic", "bic"], "the very data that the model was fitted to")
    if n_parameters is not None:
        result.values["parameters"] = n_parameters
    if {"parameters", "log_likelihood"} <= result.values.keys():
        k, deviance = result.values["parameters"], -2 * result.values["log_likelihood"]
        result.values |= {
            "aic": deviance + 2 * k,
            "bic": deviance + k * np.log(len(result.pointwise["log_likelihood"])),
        }
    if held_out is not None:
        result.add_sum("elpd_held_out", _negated(held_out, f"Held-out losses of model {name!r}"))
    return result


def _negated(losses: Any, what: str) -> Any:
    values = finite_array(losses, what, item="the loss of observation")
    if values.ndim != 1 or not values.size:
        raise InputError(
            f"{what}: expected one value for each observation, not a sum or a mean, but the shape is {values.shape}."
        )
    if hasattr(losses, "iloc") or hasattr(losses, "dims"):
        return -losses.astype(np.float64)
    return -values


def _assess_fit(result: Assessment, model: Fittable, data: Any, plan: Request, given_priors: Mapping[str, Any]) -> None:
    name = result.name

    def stream(purpose: str) -> np.random.Generator:
        return np.random.default_rng(child_seed(plan.entropy, purpose))

    terms = _negated(observed_losses(name, model, data), f"Model {name!r}")
    if model.parameters:
        refitted = model.refit(data, rng=stream("refit"))
        better = -np.asarray(refitted.loss(data), dtype=np.float64)
        gain = float(np.sum(better - np.asarray(terms)))
        if gain > 0.5:
            result.doubts.append(
                f"Model {name!r} was not at its maximum likelihood on these data, so the criteria use a refit, "
                f"which gains {gain:.3g} nats."
            )
        if gain > 0:
            model, terms = refitted, _negated(refitted.loss(data), f"Model {name!r}")
    result.add_sum("log_likelihood", terms)
    result.values["parameters"] = len(model.parameters)
    maximum = result.values["log_likelihood"]
    if not model.parameters:
        result.values |= {"log_evidence": maximum, "mdl": -maximum, "complexity": 0.0}
        result.errors |= {"log_evidence": 0.0, "mdl": 0.0}
        for criterion in _OF_DRAWS:
            result.add_sum(criterion, terms)
        return

    if unknown := [key for key in given_priors if key not in model.parameters]:
        raise InputError(f"priors: model {name!r} has no parameter {unknown[0]!r}, only {', '.join(model.parameters)}.")
    priors = {**model.prior, **given_priors}
    if lacking := [key for key in model.parameters if key not in priors]:
        result.lack(["log_evidence", "mdl", *_OF_DRAWS], f"a prior for {', '.join(lacking)}")
        return
    likelihood = LikelihoodWithPriors(name, model, data, priors)
    if {"log_evidence", "mdl", *_OF_DRAWS} & set(plan.wanted):
        result.doubts += prior_doubts(likelihood)
    if "mdl" in plan.wanted:
        penalty = complexity(likelihood, plan.mdl_samples, stream("mdl"))
        result.values |= {"mdl": penalty.nats - maximum, "complexity": penalty.nats}
        result.errors["mdl"] = penalty.error
        result.doubts += penalty.doubts
        result.lack(["mdl"], "parameters that the data determine, in a range where the model can simulate")
    if {"log_evidence", *_OF_DRAWS} & set(plan.wanted):
        n_draws = int(np.clip(_MOST_VALUES // len(terms), _FEWEST_DRAWS, _MOST_DRAWS))
        evidence = (nested if plan.evidence == "nested" else laplace)(likelihood, n_draws, stream("evidence"))
        result.values["log_evidence"], result.errors["log_evidence"] = evidence.log_evidence, evidence.error
        result.doubts += evidence.doubts
        result.lack(["log_evidence", *_OF_DRAWS], "nested sampling" if plan.evidence == "laplace" else "other priors")
        if evidence.draws is not None and set(_OF_DRAWS) & set(plan.wanted):
            _assess_draws(result, Posterior(_log_likelihoods(likelihood, evidence.draws, len(terms))), plan)


def _log_likelihoods(likelihood: LikelihoodWithPriors, draws: Floats, n_observations: int) -> Floats:
    table = np.empty((len(draws), n_observations))
    for i, values in enumerate(draws):
        table[i] = table[i - 1] if i and np.array_equal(values, draws[i - 1]) else likelihood.pointwise(values)
    return table


def _assess_draws(result: Assessment, posterior: Posterior, plan: Request) -> None:
    loo = "elpd_loo" in plan.wanted
    if posterior._draws.n_draws < MIN_LOO_DRAWS:
        result.lack(["elpd_loo"], f"at least {MIN_LOO_DRAWS} draws")
        loo = False
    elif importlib.util.find_spec("arviz_stats") is None:
        result.lack(["elpd_loo"], "arviz-stats (pip install arviz-stats)")
        loo = False
    scores = predictive(result.name, posterior, loo=loo)
    if posterior._draws.n_draws == 1:
        result.lack(["elpd_waic"], "more than one draw")
    elif "elpd_waic" in plan.wanted:
        result.add_sum("elpd_waic", labelled(scores.waic, posterior))
        result.values["effective_parameters"] = float(scores.variance.sum())
    if scores.loo is not None and scores.pareto_k is not None:
        result.add_sum("elpd_loo", labelled(scores.loo, posterior))
        result.values["effective_parameters"] = float(np.sum(scores.log_density - scores.loo))
        result.values["pareto_k"] = float(scores.pareto_k.max())
    result.unreliable = unreliable(result.name, scores, posterior)
