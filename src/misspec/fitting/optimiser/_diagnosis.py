"""What is reported of the best fit: its covariance, its steps, and why it is no optimum if it is none."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting.optimiser._guesses import InputAxis
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._problem import Mask, Optima, Problem
from misspec.fitting.optimiser.local import Inspection, best_plateaus


class BestFit(NamedTuple):
    """The best fit that was found.

    Attributes
    ----------
    total
        The summed loss; infinite if no start was possible.
    restarted
        Whether it beat the fit from the problem's own start.
    covariance
        NaN for the parameters that lie on a bound, or that are not determined.
    others
        Distinct optima that fit about as well, each with its total.
    spans
        For a parameter that moves the curve in steps, the ends of the stretch on which the curve is this one.
    reason
        What kept the fit from converging, where that is known: a sentence with the remedy.
    """

    values: Floats
    total: float
    converged: bool
    restarted: bool
    covariance: Floats
    others: tuple[tuple[Floats, float], ...] = ()
    spans: Mapping[int, tuple[float, float]] = MappingProxyType({})
    reason: str | None = None


def _free(problem: Problem, values: Floats) -> Mask:
    return (problem.lower < values) & (values < problem.upper)


def inspected(problem: Problem, found: Optima) -> Inspection | None:
    if isinstance(problem, Likelihood) and found.values.size and np.isfinite(found.total[0]):
        return problem.inspect(found.values[0], _free(problem, found.values[0]))
    return None


def diagnosed(problem: Problem, found: Optima, seen: Inspection | None, *, stalled: bool = False) -> BestFit:
    values, total, converged = found.values[0], float(found.total[0]), bool(found.converged[0])
    if not (seen and isinstance(problem, Likelihood)):
        possible = np.isfinite(total)
        spread = problem.covariance(values, _free(problem, values)) if possible else np.full((values.size,) * 2, np.nan)
        return BestFit(values, total, converged, False, spread)
    spans = {}
    for index in np.flatnonzero(seen.jumps).tolist():
        low, high, _ = (float(part[0]) for part in best_plateaus(problem, found.values, index))
        beyond = np.where(
            np.arange(values.size) == index, [[low - (high - low) / 100], [high + (high - low) / 100]], values
        )
        # A very steep curve has a level stretch too, but no step at its ends.
        if (
            0 < high - low < np.inf
            and (problem.totals(np.clip(beyond, problem.lower, problem.upper)) > total + 1e-4).any()
        ):
            spans[index] = low, high
    reason = None
    if stalled:
        converged, reason = False, "It stopped where a parameter has no effect. Allow restarts, or start elsewhere."
    elif (seen.lost or _at_the_limit(values) or not converged) and (axis := _remote_axis(problem)):
        share = axis.span / axis.size
        # Each power of a remote input is weaker than the last by that share, so the next may be there but unseen.
        hidden = seen.weakest < 10 * share and seen.weakest * share < 10 * seen.lost
        if hidden or _at_the_limit(values) or (not converged and seen.weakest < 10 * share):
            converged = False
            reason = (
                f"{axis.name} lies far from zero beside its range, where float64 cannot hold this curve. "
                f"Count it from a nearer origin, as in ({axis.name} - {_origin(axis):.15g})."
            )
    return BestFit(values, total, converged, False, seen.root @ seen.root.T, (), spans, reason)


def _remote_axis(problem: Likelihood) -> InputAxis | None:
    return min(
        (axis for axis in problem.axes if axis.span < 0.05 * axis.size), key=lambda a: a.span / a.size, default=None
    )


def _at_the_limit(values: Floats) -> bool:
    return bool(((np.abs(values) > 1e290) | ((np.abs(values) < 1e-290) & (values != 0))).any())


def _origin(axis: InputAxis) -> float:
    return round(float(axis.values[0]), -int(np.floor(np.log10(axis.span))))
