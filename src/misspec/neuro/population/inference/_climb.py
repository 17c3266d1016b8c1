"""Two ways up from one start: Fisher scoring, and L-BFGS on gradients by back-propagation."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from misspec._checks import Floats
from misspec._errors import require
from misspec.neuro.population.inference._objective import FisherTerms, LogPosterior, Point

# Nats that a full scoring step must still promise. At this, the optimum is within a tenth of an error bar.
_TOLERANCE = 0.005
_LARGEST_RADIUS = 2.0
_SMALLEST_RADIUS = 1e-7
# A precision that no real parameter notices, and that keeps the matrices of degenerate ones invertible.
_RIDGE = 1e-4
_EVALUATIONS_PER_ROUND = 8


class Summit(NamedTuple):
    point: Point
    curvature: FisherTerms
    n_passes: int

    @property
    def converged(self) -> bool:
        return _promise(self.curvature) < _TOLERANCE


def square_root_of_inverse(precision: Floats) -> Floats:
    """A matrix S with S Sᵀ the covariance."""
    values, vectors = np.linalg.eigh(precision)
    return np.asarray(vectors / np.sqrt(np.maximum(values, 0) + _RIDGE))


def fisher_scoring(posterior: LogPosterior, start: Floats, max_passes: int) -> Summit:
    """Newton's method with Fisher's information as the Hessian, within a trust region."""
    point, radius = posterior.at(start), 1.0
    curvature = posterior.curvature(point)
    while (
        _promise(curvature) >= _TOLERANCE
        and radius > _SMALLEST_RADIUS
        and posterior.n_passes + posterior.passes_per_curvature < max_passes
    ):
        step = _step_within(curvature, radius)
        trial = posterior.at(point.coordinates + step)
        promised = step @ curvature.gradient - step @ curvature.precision @ step / 2
        kept_share = (trial.log_posterior - point.log_posterior) / promised
        if not kept_share > 0.25:
            radius = float(np.linalg.norm(step)) / 2
        elif kept_share > 0.6:
            radius = min(2 * radius, _LARGEST_RADIUS)
        if kept_share > 0:
            point, curvature = trial, posterior.curvature(trial)
    return Summit(point, curvature, posterior.n_passes)


def back_propagation(posterior: LogPosterior, start: Floats, max_passes: int) -> Summit:
    """Rounds of L-BFGS, each in coordinates that Fisher's information has made round: the raw ones form ridges."""
    free = posterior.free

    def cost(whitened: Floats, origin: Floats, basis: Floats) -> tuple[float, Floats]:
        coordinates = origin + basis @ whitened
        posterior.n_passes += 2  # forward and backward
        value, by_value = _value_and_gradient(posterior, free.named_values(coordinates))
        gradient = by_value * free.slopes(coordinates) + free.prior_derivatives(coordinates)[0]
        return -value - free.log_priors(coordinates).sum(), -basis.T @ gradient

    point = posterior.at(start)
    curvature = posterior.curvature(point)
    while _promise(curvature) >= _TOLERANCE:
        evaluations = min(
            _EVALUATIONS_PER_ROUND, (max_passes - posterior.n_passes - posterior.passes_per_curvature) // 2
        )
        if evaluations < 2:
            break
        basis = square_root_of_inverse(curvature.precision + np.linalg.norm(curvature.gradient) * np.eye(len(start)))
        found = optimize.minimize(
            cost,
            np.zeros(len(start)),
            args=(point.coordinates, basis),
            jac=True,
            method="L-BFGS-B",
            options={"maxfun": evaluations - 1, "ftol": 0, "gtol": 0.01},
        )
        trial = posterior.at(point.coordinates + basis @ found.x)
        if not trial.log_posterior > point.log_posterior:
            break
        point, curvature = trial, posterior.curvature(trial)
    return Summit(point, curvature, posterior.n_passes)


def _value_and_gradient(posterior: LogPosterior, values: dict[str, float]) -> tuple[float, Floats]:
    """The summed log likelihood and its derivative by each value."""
    require("torch", "torch")
    import torch

    total, gradient = 0.0, np.zeros(len(values))
    with torch.enable_grad():
        vector = torch.tensor(list(values.values()), dtype=torch.float64, requires_grad=True)
        for data in posterior.recordings:
            part = posterior.model.torch_log_likelihood(data, dict(zip(values, vector, strict=True))).sum()
            total, gradient = total + part.item(), gradient + torch.autograd.grad(part, vector)[0].numpy()
    return total, gradient


def _promise(curvature: FisherTerms) -> float:
    return float(np.sum((curvature.gradient @ square_root_of_inverse(curvature.precision)) ** 2) / 2)


def _step_within(curvature: FisherTerms, radius: float) -> Floats:
    """The best step of the quadratic approximation that is no longer than ``radius``."""
    values, vectors = np.linalg.eigh(curvature.precision)
    values, pull = np.maximum(values, 0) + _RIDGE, curvature.gradient @ vectors

    def overshoot(damping: float) -> float:
        return float(1 / radius - 1 / np.linalg.norm(pull / (values + damping)))

    damping = optimize.brentq(overshoot, 0, 2 * np.linalg.norm(pull) / radius) if overshoot(0) > 0 else 0.0
    return np.asarray(vectors @ (pull / (values + damping)))
