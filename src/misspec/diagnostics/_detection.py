"""How well a score tells unfamiliar inputs from familiar ones."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import finite_array
from misspec._errors import InputError


@dataclass(frozen=True)
class Detection:
    """Out-of-distribution examples are the positives, and a higher score flags one.

    Attributes
    ----------
    auroc
        P(an unfamiliar example scores above a familiar one), a tie counting half. Chance is 0.5.
    fpr95
        The fraction of familiar examples flagged by the highest threshold that catches 95% of the unfamiliar ones.
    """

    auroc: float
    fpr95: float


def detection(familiar: ArrayLike, unfamiliar: ArrayLike) -> Detection:
    """Compare a score, such as the entropy of a `Summary`, on in-distribution and out-of-distribution examples."""
    inside = np.sort(finite_array(familiar, "familiar", ndim=1))
    outside = np.sort(finite_array(unfamiliar, "unfamiliar", ndim=1))
    if not (inside.size and outside.size):
        raise InputError(f"Got {inside.size} familiar and {outside.size} unfamiliar scores. Give at least one of each.")
    below, not_above = np.searchsorted(inside, outside, "left"), np.searchsorted(inside, outside, "right")
    threshold = outside[-math.ceil(19 * outside.size / 20)]
    return Detection(float((below + not_above).mean() / (2 * inside.size)), float((inside >= threshold).mean()))
