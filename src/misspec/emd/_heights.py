"""W, a path's mean height over an interval as a fraction of its rise there: its moments, and which shares move it.

A cell has W = its weight, and an interval with share x has W = (x (1 + W_left) + (1 - x) W_right) / 2.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.emd._shares import Shares, levels

# Up to the metric variance of a uniform share, a share has one mode, and so blurs the risk as noise would.
_UNIMODAL_VARIANCE = np.pi**2 / 3


def join(share: Floats, left: Floats, right: Floats) -> Floats:
    """Turn ``share``, in place, into the height of its interval."""
    lever = left - right
    lever += 1
    share *= lever
    share += right
    share *= 0.5
    return share


def fold(shares: Floats, weights: Floats) -> Floats:
    """Turn ``shares``, (intervals, values of c, paths), in place, into the heights of their intervals."""
    below = weights[:, None, None]
    for level in reversed(levels(len(weights))):
        below = join(shares[level], below[0::2], below[1::2])
    return shares


def height_moments(share_mean: Floats, share_variance: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each interval's height. All shares are independent, so they follow the same fold."""
    means, variances = share_mean.copy(), np.empty_like(share_mean)
    mean, variance = weights[:, None], np.zeros((len(weights), 1))
    for level in reversed(levels(len(weights))):
        x, left, right = share_mean[level], variance[0::2], variance[1::2]
        lever = 1 + mean[0::2] - mean[1::2]
        variance = (share_variance[level] * (lever**2 + left + right) + x**2 * left + (1 - x) ** 2 * right) / 4
        variances[level] = variance
        mean = join(means[level], mean[0::2], mean[1::2])
    return means, variances


def influential(shares: Shares, weights: Floats, starts: Floats, rises: Floats, allowance: float) -> NDArray[np.intp]:
    """The intervals without which the others explain at most ``allowance`` of the risk's variance, at every c.

    They come in rising order, and include each one's parent. Only the smooth part of the variance is counted: that of
    the drawn end points, and of unimodal shares below unimodal shares. All-or-nothing shares can split the law into
    narrow peaks, whose shapes would then hang on intervals that look negligible beside the distance between them.
    """
    share_mean, share_variance = shares.moments()
    means, variances = height_moments(share_mean, share_variance, weights)
    # How far the whole height moves, on average, with that of each interval.
    reach, smooth = np.ones_like(share_mean), shares.metric_variance <= _UNIMODAL_VARIANCE
    rows = levels(len(weights))
    for above, level in pairwise(rows):
        reach[level][0::2] = reach[above] * share_mean[above] / 2
        reach[level][1::2] = reach[above] * (1 - share_mean[above]) / 2
        smooth[level] &= smooth[above].repeat(2, axis=0)
    subtree = reach**2 * variances
    own = subtree.copy()
    own[: len(own) // 2] -= subtree[1::2] + subtree[2::2]

    # Rare paths can lift the mean height far above the usual one, and the far end's noise with it.
    height = np.minimum(means[0], fold(shares.centre[..., None].copy(), weights)[0, :, 0])[:, None]
    unit = rises.mean(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        blur = np.nan_to_num(((starts - starts[:, :1] + rises * height) / unit).var(axis=1))
    blur += own.sum(axis=0, where=smooth)

    order = np.argsort(subtree, axis=0)
    left_out = np.take_along_axis(own, order, axis=0).cumsum(axis=0)
    chosen = np.zeros(len(own), bool)
    chosen[order[left_out > allowance * blur]] = True
    chosen[0] = True
    for level, above in pairwise(reversed(rows)):
        chosen[above] |= chosen[level][0::2] | chosen[level][1::2]
    return chosen.nonzero()[0]
