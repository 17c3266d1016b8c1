"""The complexity of a model under normalised maximum likelihood: how many different data sets it can fit."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.stats import qmc

from misspec._checks import Floats
from misspec._progress import progress
from misspec.selection.criteria._evidence import LikelihoodWithPriors

# The share of an unbounded prior that lies beyond the parameter's range, on each side.
TAIL = 0.005
_SIMULATED_OBSERVATIONS = 512


@dataclass(frozen=True)
class Complexity:
    nats: float
    error: float
    doubts: list[str]


def complexity(likelihood: LikelihoodWithPriors, n_samples: int, rng: np.random.Generator) -> Complexity:
    """COMP = ln ∫ max_θ p(D | θ) dD, with θ confined to the range of its prior.

    Rissanen's (1996) expansion is V = ∫ √det(I(θ) / 2π) dθ, with I the Fisher information of the whole data set.
    This returns ln(1 + V): the 1 stands for the data sets whose best fit lies at the edge of the range, and makes
    the result exact for the mean of a Gaussian. V is integrated over quantiles of the priors, which changes nothing,
    since it does not depend on the parametrisation.
    """
    k = len(likelihood.keys)
    bounded = np.isfinite([prior.support() for prior in likelihood.priors])
    low, high = np.where(bounded[:, 0], 0, TAIL), np.where(bounded[:, 1], 1, 1 - TAIL)
    # Points crowd toward the edges, where the information often diverges, as it does for a probability near 0.
    angles = np.pi * np.clip(qmc.Halton(k, rng=rng).random(n_samples), 1e-4, 1 - 1e-4)
    levels = low + (high - low) * (1 - np.cos(angles)) / 2
    spacing = (high - low) * np.pi / 2 * np.sin(angles)
    # Steps in proportion to the spacing stay inside the range, and make the differences those of the angles.
    steps = 1e-6 * spacing[:, None, :] * np.eye(k)
    centres, above, below = map(likelihood.from_quantiles, (levels, levels[:, None] + steps, levels[:, None] - steps))

    logs = np.empty(n_samples)
    with progress(f"Complexity of {likelihood.name}", n_samples) as advance:
        for i in range(n_samples):
            logs[i] = _log_volume(likelihood, centres[i], above[i], below[i], rng) - k * np.log(2e-6)
            advance()
    failed = np.isnan(logs)
    doubts = []
    if failed.any():
        doubts.append(
            f"Model {likelihood.name!r} cannot simulate data at {failed.mean():.0%} of the parameter values that its "
            "priors allow, so MDL leaves those out. Narrow the priors."
        )
    if failed.all():
        return Complexity(np.nan, np.nan, doubts)
    logs[failed] = -np.inf
    if np.isneginf(logs).all():
        doubts.append(
            f"Model {likelihood.name!r}: the data cannot tell some of its parameters apart, so it has no MDL."
        )
        return Complexity(np.nan, np.nan, doubts)
    log_volume = special.logsumexp(logs) - np.log(n_samples) - k / 2 * np.log(2 * np.pi)
    shares = special.softmax(logs)
    if shares.max() > 0.5:
        doubts.append(
            f"Model {likelihood.name!r}: one corner of its priors decides its complexity, so its MDL is rough. "
            "Keep any noise scale's prior away from 0, or raise mdl_samples."
        )
    error = np.sqrt(n_samples) * shares.std(ddof=1) * special.expit(log_volume)
    return Complexity(float(np.logaddexp(0, log_volume)), float(error), doubts)


def _log_volume(
    likelihood: LikelihoodWithPriors, centre: Floats, above: Floats, below: Floats, rng: np.random.Generator
) -> float:
    """½ ln det of the summed outer products of the scores on simulated data, in units of the steps taken."""
    model = likelihood.at(centre)
    pairs = [(likelihood.at(up), likelihood.at(down)) for up, down in zip(above, below, strict=True)]
    scores: list[Floats] = []
    with np.errstate(all="ignore"):
        while len(scores) < 2 or len(scores) * scores[0].shape[1] < max(_SIMULATED_OBSERVATIONS, 50 * len(pairs)):
            try:
                data = model.simulate(likelihood.data, rng=rng)
                scores.append(np.array([np.subtract(up.loss(data), down.loss(data)) for up, down in pairs]))
            except (ValueError, ArithmeticError):
                return np.nan
        stacked = np.concatenate(scores, axis=1).T
        if not np.isfinite(stacked).all():
            return np.nan
        lengths = np.abs(np.diag(np.linalg.qr(stacked, mode="r")))
        # What is left of a redundant parameter's score is rounding error.
        if np.any(lengths <= 1e-8 * np.linalg.norm(stacked, axis=0)):
            return -np.inf
        return float(np.log(lengths).sum() - len(pairs) / 2 * np.log(len(scores)))
