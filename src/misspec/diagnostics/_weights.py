"""What a Gaussian posterior has learnt, weight by weight."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, finite_array, positive
from misspec._errors import InputError


@dataclass(frozen=True, eq=False)
class Weights:
    """Independent Gaussian weights beside their prior. The arrays have the shape of the weights.

    Attributes
    ----------
    kl
        KL[N(mean, std²) ‖ N(prior_mean, prior_std²)] of each weight, in nats.
    variance
        std² of each weight.
    collapsed
        The fraction of weights that have gone back to the prior, and so carry nothing of the data.
    """

    kl: Floats
    variance: Floats
    collapsed: float


def weights(
    mean: ArrayLike,
    std: ArrayLike,
    *,
    prior_mean: ArrayLike = 0.0,
    prior_std: ArrayLike = 1.0,
    collapsed_below: float = 0.01,
) -> Weights:
    """Each weight's KL to its prior, and the share with a KL under ``collapsed_below`` nats.

    ``std`` and the prior's values are single numbers or have the shape of ``mean``.
    """
    limit = positive(collapsed_below, "collapsed_below")
    centre = finite_array(mean, "mean")
    if centre.size == 0:
        raise InputError("mean is empty. Give at least one weight.")

    def like_mean(values: ArrayLike, name: str) -> Floats:
        array = finite_array(values, name)
        if array.ndim and array.shape != centre.shape:
            raise InputError(f"{name} has shape {array.shape}. Give one number, or the shape of mean, {centre.shape}.")
        if name.endswith("std") and array.min() <= 0:
            raise InputError(f"{name} must be above 0, but the smallest is {array.min():g}.")
        return np.broadcast_to(array, centre.shape)

    spread, prior_spread = like_mean(std, "std"), like_mean(prior_std, "prior_std")
    log_ratio = np.log(spread) - np.log(prior_spread)
    shift = (centre - like_mean(prior_mean, "prior_mean")) / prior_spread
    kl = (np.expm1(2 * log_ratio) + shift**2) / 2 - log_ratio
    return Weights(kl, spread**2, float((kl < limit).mean()))
