"""The evidence of a fitted model, ln ∫ p(data | θ) π(θ) dθ, by Laplace's approximation or nested sampling."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec._errors import InputError, require
from misspec._progress import progress
from misspec.laws import cut_prior, prior_of
from misspec.selection._candidate import Fittable

LIVE_POINTS = 500
# Finite differences span this share of a posterior standard deviation.
_STEP = 0.05
# Half-width, in prior standard deviations, beyond which the normal law's tail underflows.
_REACH = 37.0
_PROPOSAL_DEGREES = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """``error`` is nested sampling's own. ``draws`` of the posterior, (draws, parameters), are None if unreliable."""

    log_evidence: float
    error: float
    draws: Floats | None
    doubts: list[str]


class LikelihoodWithPriors:
    """A model's likelihood of fixed data, as a function of its parameters, with their priors."""

    def __init__(self, name: str, model: Fittable, data: Any, priors: Mapping[str, Any]) -> None:
        self.name, self.model, self.data = name, model, data
        self.keys = list(model.parameters)
        self.fitted = np.array([model.parameters[key] for key in self.keys], dtype=np.float64)
        bounds = getattr(model, "bounds", {})
        try:
            self.priors = [
                cut_prior(key, prior_of(key, priors[key]), *bounds.get(key, (-np.inf, np.inf))) for key in self.keys
            ]
        except InputError as error:
            raise InputError(f"Model {name!r}: {error}") from None

    def at(self, values: Floats) -> Fittable:
        return self.model.with_parameters(dict(zip(self.keys, values.tolist(), strict=True)))

    def pointwise(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return -np.asarray(self.at(values).loss(self.data), dtype=np.float64)

    def total(self, values: Floats) -> float:
        with np.errstate(all="ignore"):
            total = float(self.pointwise(values).sum())
        return total if np.isfinite(total) else -np.inf

    def from_quantiles(self, levels: Floats) -> Floats:
        """Parameters at the given quantiles of their priors, along the last axis."""
        return np.stack([self._quantile(prior, levels[..., j]) for j, prior in enumerate(self.priors)], axis=-1)

    def from_normal(self, scores: Floats) -> Floats:
        """Parameters from coordinates in which every prior is standard normal, keeping the digits of both tails."""
        tails = special.ndtr(-np.minimum(np.abs(scores), _REACH))
        upper = [(getattr(prior, "isf", None) or prior.iccdf)(tails[..., j]) for j, prior in enumerate(self.priors)]
        return np.where(scores > 0, np.stack(upper, axis=-1), self.from_quantiles(tails))

    def fitted_quantiles(self) -> Floats:
        return np.array([float(prior.cdf(value)) for prior, value in zip(self.priors, self.fitted, strict=True)])

    @staticmethod
    def _quantile(prior: Any, levels: Any) -> Any:
        return (getattr(prior, "ppf", None) or prior.icdf)(levels)


def prior_doubts(likelihood: LikelihoodWithPriors) -> list[str]:
    return [
        f"Model {likelihood.name!r}: the fitted {key} = {value:.6g} lies outside its prior, or far in its tail, so "
        "the evidence and MDL judge the prior more than the model."
        for key, value, level in zip(likelihood.keys, likelihood.fitted, likelihood.fitted_quantiles(), strict=True)
        if not 1e-6 < level < 1 - 1e-6
    ]


def laplace(likelihood: LikelihoodWithPriors, n_draws: int, rng: np.random.Generator) -> Evidence:
    """Expand about the posterior's mode, and check the result by importance sampling.

    The expansion is made where the priors are standard normal. Bounds then lie at infinity, and the result is exact
    for a linear Gaussian model with Gaussian priors.
    """

    def energies(points: Floats) -> Floats:
        totals = np.array([likelihood.total(values) for values in likelihood.from_normal(points)])
        result: Floats = (points**2).sum(axis=1) / 2 - totals
        return result

    start = special.ndtri(np.clip(likelihood.fitted_quantiles(), 1e-15, 1 - 1e-15))
    found = _find_mode(energies, np.where(np.abs(start) > 7.9, 3 * np.sign(start), start))
    advice = 'Set the option evidence to "nested".'
    if found is None:
        doubt = f"Model {likelihood.name!r}: its posterior has no clear peak for Laplace's approximation. {advice}"
        return Evidence(np.nan, np.nan, None, [doubt])
    mode, lowest, axes = found
    log_evidence = float(np.linalg.slogdet(axes)[1] - lowest)

    k, degrees = len(mode), _PROPOSAL_DEGREES
    offsets = rng.standard_normal((n_draws, k)) / np.sqrt(rng.chisquare(degrees, (n_draws, 1)) / degrees)
    constant = special.gammaln((degrees + k) / 2) - special.gammaln(degrees / 2) - k / 2 * np.log(degrees / 2)
    log_proposal = constant - (degrees + k) / 2 * np.log1p((offsets**2).sum(axis=1) / degrees)
    points = mode + offsets @ axes.T
    log_weights = lowest - energies(points) - log_proposal
    correction = special.logsumexp(log_weights) - np.log(n_draws)
    weights = special.softmax(log_weights)
    effective_share = 1 / (weights @ weights * n_draws)
    if abs(correction) > 0.5 or effective_share < 0.1:
        doubt = (
            f"Model {likelihood.name!r}: its posterior is far from Gaussian, so Laplace's approximation is rough "
            f"(importance sampling moves the log evidence by {correction:+.2g}). {advice}"
        )
        return Evidence(log_evidence, np.nan, None, [doubt])
    return Evidence(log_evidence, np.nan, _resample(likelihood.from_normal(points), weights, n_draws, rng), [])


def nested(likelihood: LikelihoodWithPriors, n_draws: int, rng: np.random.Generator) -> Evidence:
    require("bayes", "dynesty")
    import dynesty

    try:
        sampler = dynesty.NestedSampler(
            likelihood.total,
            likelihood.from_quantiles,
            len(likelihood.keys),
            nlive=LIVE_POINTS,
            # By default dynesty draws from the whole prior until 9 draws in 10 fail, and bootstraps every bound.
            first_update={"min_eff": 50},
            bootstrap=0,
            enlarge=1.5,
            rstate=rng,
        )
        with progress(f"Nested sampling of {likelihood.name}") as advance:
            sampler.run_nested(dlogz=0.1, print_func=lambda *_, **__: advance())
    except RuntimeError as error:
        return Evidence(np.nan, np.nan, None, [f"Model {likelihood.name!r}: nested sampling failed: {error}"])
    results = sampler.results
    draws = _resample(results.samples, special.softmax(results.logwt), n_draws, rng)
    return Evidence(float(results.logz[-1]), float(results.logzerr[-1]), draws, [])


def _resample(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Systematic resampling, which repeats each point as nearly as can be in proportion to its weight."""
    cumulative = np.cumsum(weights)
    chosen: Floats = points[np.searchsorted(cumulative, (np.arange(count) + rng.random()) / count * cumulative[-1])]
    return chosen


def _find_mode(energies: Callable[[Floats], Floats], point: Floats) -> tuple[Floats, float, Floats] | None:
    """Newton's method: the lowest point, its energy, and axes along which the curvature is 1.

    Each round takes differences along the last round's axes, so that neither a parameter known to six digits nor
    a strong correlation spoils them.
    """
    k = len(point)
    axes = np.eye(k)
    first, second = np.triu_indices(k, 1)
    lowest = float(energies(point[None])[0])
    for _ in range(100):
        if not np.isfinite(lowest):
            return None
        for _ in range(40):
            ahead, behind = energies(point + _STEP * np.vstack([axes.T, -axes.T])).reshape(2, k)
            diagonal = (ahead + behind - 2 * lowest) / _STEP**2
            too_long = ~(np.abs(diagonal) < 16)
            if not too_long.any():
                break
            axes[:, too_long] /= np.sqrt(np.minimum(np.abs(diagonal[too_long]), 1e4))
        hessian = np.diag(diagonal)
        if k > 1:
            slants = _STEP * (axes.T[first] + axes.T[second])
            slanted = (
                energies(point + np.vstack([slants, -slants])).reshape(2, -1).sum(axis=0) - 2 * lowest
            ) / _STEP**2
            hessian[first, second] = hessian[second, first] = (slanted - diagonal[first] - diagonal[second]) / 2
        if not np.isfinite(hessian).all():
            axes /= 4
            continue
        curvatures, directions = np.linalg.eigh(hessian)
        whitening = directions / np.sqrt(np.maximum(np.abs(curvatures), 1e-4))
        gradient = whitening.T @ (ahead - behind) / (2 * _STEP)
        axes = axes @ whitening
        lengths = 0.5 ** np.arange(12)
        trials = point - lengths[:, None] * (axes @ gradient)
        values = energies(trials)
        gain = lowest - values.min()
        if gain > 0:
            point, lowest = trials[values.argmin()], float(values.min())
        if gain < 1e-6 and np.all(np.abs(curvatures - 1) < 0.1) and gradient @ gradient < 1e-2:
            return point, lowest, axes
    return None
