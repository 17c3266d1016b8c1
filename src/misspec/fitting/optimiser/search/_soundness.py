"""Whether a fit leaves room for a better optimum, so that an easy problem does not pay for the search."""

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._problem import Mask
from misspec.fitting.optimiser.local import Inspection

# With fewer rows, residuals cannot show that a fit is sound.
FEW_ROWS = 15
_LINKS = (np.log, np.reciprocal, special.logit, special.ndtri, lambda chance: np.log(-np.log1p(-chance)))


def is_plain(problem: Likelihood, values: Floats, seen: Inspection) -> bool:
    """Whether a search could gain nothing on a fit that has converged."""
    if (problem.n_rows >= FEW_ROWS or problem.costly) and is_sound(problem, seen):
        return problem.costly or not may_alias(problem, values, seen).any()
    if (model := problem.separable()) is None:
        return False
    if model.linear.all():
        return problem.law.least_squares and problem.varying == ("mean",)
    # A wrong model leaves a pattern at its best optimum too. If it is simple, smooth and close, that is all it is.
    reach, size = seen.reach[~model.linear], np.abs(values[~model.linear])
    smooth = reach.size <= 3 and ((0.1 * size < reach) & (reach < np.inf)).all()
    return bool(smooth and _is_pinned(seen) and _explained(problem, values, seen) > 0.9)


def is_sound(problem: Likelihood, seen: Inspection) -> bool:
    """Whether the parameters are pinned, and no pattern is left along any input."""
    if not _is_pinned(seen):
        return False
    for axis in problem.axes:
        ordered = seen.residuals[np.argsort(axis.rows, kind="stable")]
        # A missed wave of any frequency shows at one of these lags.
        first, second = (ordered[lag:] @ ordered[:-lag] * np.sqrt(ordered.size) / (ordered @ ordered) for lag in (1, 2))
        if first > 2 or min(first, second) < -3:
            return False
    return True


def may_alias(problem: Likelihood, values: Floats, seen: Inspection) -> Mask:
    """The parameters that may have a better optimum however sound the fit looks, as frequencies on uneven times do."""
    return (seen.reach < 0.1 * np.abs(values)) & (not all(axis.regular for axis in problem.axes))


def is_linear_under_a_link(problem: Likelihood, values: Floats, seen: Inspection) -> bool:
    """Whether this is a generalised linear model, whose curve has no second optimum however badly it fits."""
    loose = seen.idle | seen.jumps | ~np.isfinite(seen.root).all(axis=1)
    # A chance of zero that the data do not need leaves its parameters loose, which says nothing against the curve.
    if not problem.law.positive or (loose.any() and not {"zeros", "hurdle"} & {*problem.varying}):
        return False
    step = np.where(loose, 1 + np.abs(values), seen.root @ np.cos(np.arange(seen.root.shape[1]) + 0.5))
    curves = problem.curve(np.clip(values + np.outer([-1, 0, 1], step), problem.lower, problem.upper))
    for low, middle, high in (link(curves) for link in _LINKS):
        # Chances near 0 or 1 have lost their digits.
        kept = np.isfinite(low + middle + high) & (np.abs(curves - 1) > 1e-6).all(axis=0) & (curves > 1e-9).all(axis=0)
        if kept.mean() > 0.5 and np.abs(low + high - 2 * middle)[kept].max() < 1e-7 * np.abs(high - low)[kept].max():
            return True
    return False


def _is_pinned(seen: Inspection) -> bool:
    """Whether each standard error lies well within the range over which its parameter acts smoothly."""
    return bool((np.sqrt(np.vecdot(seen.root, seen.root)) <= 0.3 * seen.reach).all())


def _explained(problem: Likelihood, values: Floats, seen: Inspection) -> float:
    at = problem.evaluate(values[None, None])[1]
    mean = at["mean"].ravel()
    weight = np.broadcast_to(problem.law.width(at), at["mean"].shape).ravel() ** -2.0
    variation = weight @ (mean - weight @ mean / weight.sum()) ** 2
    return float(variation / (variation + seen.residuals @ seen.residuals))
