"""Weights for rival models by stacking their held-out densities (Yao and others 2018), and intervals over them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from misspec._checks import Floats

_RESAMPLES, _RESAMPLED_ROWS, _STEPS = 100, 2_000, 200


def stacking_weights(losses: Floats) -> Floats:
    """The mixture of the models with the least held-out loss; ``losses`` is (rows, models)."""
    densities, count = _densities(losses), losses.shape[1]

    def objective(weights: Floats) -> tuple[float, Floats]:
        # With the sum of the weights added, the minimum needs no constraint but that they be positive.
        mixed = np.maximum(densities @ weights, 1e-300)
        return weights.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ densities / len(mixed)

    options = {"ftol": 1e-15, "gtol": 1e-10}
    start, bounds = np.full(count, 1 / count), [(1e-12, 1)] * count
    weights = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    weights[weights < 1e-9] = 0.0
    return np.asarray(weights / weights.sum())


def resampled_weights(losses: Floats, groups: Any, rng: np.random.Generator) -> Floats:
    """The mean of the stacking weights over Bayesian bootstraps of the rows, or of their groups.

    Stacking often gives one model everything where other data would have chosen another, and this keeps that doubt.
    """
    units = np.arange(len(losses)) if groups is None else pd.factorize(groups)[0]
    if len(losses) > _RESAMPLED_ROWS:
        return _around(stacking_weights(losses), _densities(losses), units, rng)
    shares = rng.standard_exponential((_RESAMPLES, units.max() + 1))[:, units]
    shares /= shares.sum(axis=1, keepdims=True)
    densities, weights = _densities(losses), np.full((_RESAMPLES, losses.shape[1]), 1 / losses.shape[1])
    for _ in range(_STEPS):
        weights *= (shares / (weights @ densities.T)) @ densities
    return np.asarray(weights.mean(axis=0))


def _around(best: Floats, densities: Floats, units: Any, rng: np.random.Generator) -> Floats:
    """With many rows, each bootstrap's objective is a parabola about the ``best`` weights, with a random slope."""
    ratios = densities / (densities @ best)[:, None]
    pulls = pd.DataFrame(ratios - 1).groupby(units).sum().to_numpy()
    root = np.linalg.cholesky(ratios.T @ ratios + 1e-9 * len(ratios) * np.eye(best.size)).T
    slopes = rng.multivariate_normal(
        pulls.sum(axis=0), pulls.T @ pulls, _RESAMPLES, method="eigh", check_valid="ignore"
    )
    weights = np.array([optimize.nnls(root, root @ best + np.linalg.solve(root.T, slope))[0] for slope in slopes])
    return np.asarray((weights / weights.sum(axis=1, keepdims=True)).mean(axis=0))


def _densities(losses: Floats) -> Floats:
    return np.asarray(np.exp(losses.min(axis=1, keepdims=True) - losses))


@np.errstate(all="ignore")
def mixed_interval(values: Floats, lows: Floats, highs: Floats, weights: Floats, level: float) -> Floats:
    """The ends (2, n) beyond which the models, each by its weight, together leave the tails of one interval.

    Each model's ``values`` and ends (models, n) stand for a normal law with a width of its own on each side (Fletcher
    and Turek 2011). An end that is not known is taken as infinite.
    """
    tail, weights = (1 - level) / 2, weights[:, None]
    ends = []
    for side, own in ((-1, lows), (1, highs)):
        centre, other = side * values, highs if side < 0 else lows
        outward, inward = (
            np.maximum(np.nan_to_num(np.abs(end - values), nan=np.inf, posinf=np.inf), 1e-300) / -special.ndtri(tail)
            for end in (own, other)
        )
        unbounded = (weights * np.isinf(outward)).sum(axis=0) / 2 >= tail
        low = centre.min(axis=0)
        high = (centre + 8 * np.where(np.isfinite(outward), outward, 0)).max(axis=0)
        for _ in range(70):
            middle = (low + high) / 2
            scores = (centre - middle) / np.where(middle > centre, outward, inward)
            short = (weights * special.ndtr(scores)).sum(axis=0) > tail
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        ends.append(side * np.where(unbounded, np.inf, high))
    return np.array(ends)
