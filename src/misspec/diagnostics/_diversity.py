"""How much the members of an ensemble differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, finite_array, positive
from misspec._errors import InputError


@dataclass(frozen=True, eq=False)
class JensenGap:
    """ln E[X] - E[ln X] for each example, and its bounds; all of shape (examples,), in nats.

    X is the example's likelihood under a draw. Over the draws, it has the least value a, the greatest b,
    the variance σ² (divisor S) and the mean absolute deviation m. An upper bound beyond float64 is ``inf``.

    Attributes
    ----------
    gap
        What the ``ml`` objective's data term exceeds that of ``vi`` by.
    variance_lower, variance_upper
        σ² / 2b² and σ² / 2a².
    deviation_upper
        m / 2a.
    spread_lower
        By p, the p-compressed spread ln E[X] - p ln E[X^(1/p)], which rises to the gap as p grows.
    """

    gap: Floats
    variance_lower: Floats
    variance_upper: Floats
    deviation_upper: Floats
    spread_lower: dict[float, Floats]

    @property
    def lower(self) -> Floats:
        """The greatest lower bound of each example."""
        return np.asarray(np.max([self.variance_lower, *self.spread_lower.values()], axis=0))

    @property
    def upper(self) -> Floats:
        """The least upper bound of each example."""
        return np.minimum(self.variance_upper, self.deviation_upper)


def jensen_gap(log_likelihood: ArrayLike, *, p: Sequence[float] = (2, 5, 10)) -> JensenGap:
    """The Jensen gap between the two objectives, with its bounds, for log likelihoods of shape (draws, examples).

    The bounds are those of the draws in hand. They do not change when a likelihood is scaled, so they also hold for
    densities above 1, and for likelihoods that would underflow. Each ``p`` is above 1.
    """
    logs = finite_array(log_likelihood, "log_likelihood", ndim=2)
    if logs.size == 0:
        raise InputError(f"log_likelihood has shape {logs.shape}. Give at least one draw and one example.")
    powers = [positive(power, "p") for power in np.atleast_1d(p).tolist()]
    if any(power <= 1 for power in powers):
        raise InputError(f"Each p must be above 1, not {min(powers):g}.")
    logs = logs - logs.max(axis=0)
    log_least = logs.min(axis=0)
    # X / b - 1, which keeps its digits when the draws nearly agree.
    excess = np.expm1(logs)
    log_mean = np.log1p(excess.mean(axis=0))
    variance = excess.var(axis=0)
    deviation = np.abs(excess - excess.mean(axis=0)).mean(axis=0)
    with np.errstate(over="ignore", divide="ignore"):
        return JensenGap(
            gap=np.maximum(log_mean - logs.mean(axis=0), 0.0),
            variance_lower=variance / 2,
            variance_upper=np.exp(np.log(variance / 2) - 2 * log_least),
            deviation_upper=np.exp(np.log(deviation / 2) - log_least),
            spread_lower={
                power: np.maximum(log_mean - power * np.log1p(np.expm1(logs / power).mean(axis=0)), 0.0)
                for power in powers
            },
        )


def disagreement(predicted: ArrayLike) -> Floats:
    """The fraction of examples on which each two networks predict different classes: (networks, networks).

    ``predicted`` holds class numbers of shape (networks, examples), or probabilities or logits of shape
    (networks, examples, classes). Each row must come from one draw of the weights, held over all the examples.
    """
    values = finite_array(predicted, "predicted")
    if values.ndim not in (2, 3) or values.size == 0 or (values.ndim == 2 and (values != np.round(values)).any()):
        raise InputError(
            f"predicted has shape {values.shape}. Give whole class numbers as (networks, examples), "
            "or probabilities as (networks, examples, classes)."
        )
    classes = values.argmax(axis=-1) if values.ndim == 3 else values
    return np.array([(classes != row).mean(axis=1) for row in classes])
