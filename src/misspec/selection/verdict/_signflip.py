"""The paired sign-flip test, and Holm's correction."""

import math

import numpy as np

from misspec._checks import Floats

_MOST_TO_ENUMERATE = 24
_MAX_NEWTON_STEPS = 200
_LATTICE_PROBE = 64


def sign_flip_p(differences: Floats) -> float:
    """The two-sided chance that random signs make the sum of ``differences`` at least this far from zero.

    Let T be the total size of those that fall negative, and t the smaller of the two totals observed. Then
    p = 2 P(T ≤ t): counted exactly for few differences, and by a saddlepoint approximation, in O(n), for many.
    """
    if not differences.all():
        differences = differences[differences != 0]
    if len(differences) == 0:
        return 1.0
    sizes = np.abs(differences)
    largest = float(sizes.max())
    sizes /= largest
    minority = min(float(np.maximum(differences, 0).sum()), -float(np.minimum(differences, 0).sum())) / largest
    least_p = 2.0 ** (1 - len(sizes))
    if minority == 0:
        return least_p
    tail = _counted_tail if len(sizes) <= _MOST_TO_ENUMERATE else _saddlepoint_tail
    return min(max(2 * tail(sizes, minority), least_p), 1.0)


def holm(p_values: Floats) -> Floats:
    """Adjust p-values so that comparing them with a level bounds the chance of any false rejection."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def _counted_tail(sizes: Floats, total: float) -> float:
    def subset_sums(part: Floats) -> Floats:
        sums = np.zeros(1)
        for size in part:
            sums = np.concatenate([sums, sums + size])
        return np.sort(sums)

    first, second = subset_sums(sizes[0::2]), subset_sums(sizes[1::2])
    # The margin keeps sums that tie with the observed one but were rounded differently.
    return float(np.searchsorted(second, total * (1 + 1e-9) - first, side="right").sum() / 2.0 ** len(sizes))


def _saddlepoint_tail(sizes: Floats, total: float) -> float:
    """P(T ≤ total) by Barndorff-Nielsen's r*, with Daniels's correction where T lies on a lattice."""
    step = _lattice_step(sizes)
    total += step / 2
    shortfall, variance = float(sizes.sum()) / 2 - total, _dot(sizes, sizes) / 4
    if shortfall < 0.05 * math.sqrt(variance):
        return math.erfc(shortfall / math.sqrt(2 * variance)) / 2

    # Tilt each sign until T has the observed mean. Newton's method on the logarithm is kept inside a bracket.
    low = tilt = shortfall / variance
    high = math.inf
    for _ in range(_MAX_NEWTON_STEPS):
        odds = np.exp(sizes * -tilt)
        expected = sizes * odds
        odds += 1
        expected /= odds
        mean = float(expected.sum())
        expected /= odds
        variance = _dot(expected, sizes)
        if abs(mean - total) <= 1e-3 * math.sqrt(variance) * min(1, tilt * math.sqrt(variance)):
            break
        low, high = (tilt, high) if mean > total else (low, tilt)
        tilt = tilt + math.log(mean / total) * mean / variance if variance > 0 else math.inf
        if not low < tilt < high:
            tilt = math.sqrt(low) * math.sqrt(high) if high < math.inf else 1e3 * low

    odds *= 0.5
    exponent = max(-tilt * total - float(np.log(odds, out=odds).sum()), 0.0)
    chernoff_bound = math.exp(-exponent)
    root = math.sqrt(2 * exponent)
    wald = (2 * math.sinh(tilt * step / 2) / step if step else tilt) * math.sqrt(variance)
    if root == 0 or wald == 0:
        return chernoff_bound
    return min(math.erfc((root + math.log(wald / root) / root) / math.sqrt(2)) / 2, chernoff_bound)


def _lattice_step(sizes: Floats) -> float:
    """The unit of which all ``sizes`` (at most 1) are multiples, as with 0-1 or integer losses; otherwise 0."""
    gaps = np.diff(np.sort(sizes[:_LATTICE_PROBE]), prepend=0)
    step = float(gaps.min(where=gaps > 1e-9, initial=1))
    for part in (sizes[:_LATTICE_PROBE], sizes):
        multiples = part / step
        if np.abs(multiples - np.maximum(np.rint(multiples), 1)).max() > 1e-6:
            return 0.0
    return step


def _dot(a: Floats, b: Floats) -> float:
    # Not BLAS, whose rounding depends on the number of threads.
    return float(np.einsum("i,i", a, b))
