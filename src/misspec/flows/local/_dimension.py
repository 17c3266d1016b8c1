"""The dimension of samples, read from the principal axes of their neighbourhoods at many sizes."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from misspec._checks import Floats
from misspec.flows.local._polynomials import monomials

_MOST_DIMENSIONS = 8
_ANCHORS = 64
_SMALLEST = 20
_MOST_MEMBERS = 160
# The narrowest tangent has this many times the variance of any direction off the manifold.
_GAP = 3.0
# With fewer than three directions left there is no noise floor, and a narrow axis of a full cloud passes for noise.
_FEWEST_FOR_FLOOR = 3
_GAP_WITHOUT_FLOOR = 10.0
# Below the flow's threshold of 3, so that a weak dimension which the flow counts is never taken for noise here.
_STANDS_OUT = 2.2
# From one size to the next, a curve's variance doubles. Far more is a leap to another cluster.
_LEAP = 4.0
_NO_FOLD = 3.5
_LONG_PATH = 1 / 16
_NO_VARIANCE = 1e-10


@dataclass(frozen=True)
class Scale:
    """What neighbourhoods of ``size`` samples show: a ``dimension`` or 0, and the variance along each of their axes.

    Beyond the dimension, ``variances`` are those around a quadratic in the tangents. ``passes`` counts the separate
    runs of consecutive rows in a neighbourhood.
    """

    size: int
    dimension: int
    passes: float
    variances: list[float]


def scan(points: Floats) -> list[Scale]:
    """Neighbourhoods of 20 samples up to a quarter of them all, growing by √2, or until they leap between clusters."""
    n, n_axes = points.shape
    steps = math.floor(2 * math.log2(n / 4 / _SMALLEST)) + 1 if n else 0
    if steps < 2 or n_axes < 2:
        return []
    sizes = [round(_SMALLEST * 2 ** (step / 2)) for step in range(steps)]
    anchors = np.random.default_rng(0).choice(n, _ANCHORS, replace=False)
    nearest = cdist(points[anchors], points, "sqeuclidean").argsort(axis=1)
    members = (np.linspace(0, size - 1, min(size, _MOST_MEMBERS)).astype(int) for size in sizes)
    left = np.array([_variances_left(points[nearest[:, ranks]]) for ranks in members])
    left += _NO_VARIANCE * points.var(axis=0).mean()
    leaps = np.r_[False, left[1:, 0, 0] > _LEAP * left[:-1, 0, 0]].cumsum()
    return [
        Scale(size, dimension, _passes(nearest[:, :size]), _variances(own, dimension))
        for size, dimension, own, leapt in zip(sizes, _dimensions(left), left, leaps, strict=True)
        if not leapt
    ]


def plateau(scales: list[Scale], n_samples: int) -> list[Scale]:
    """The smallest neighbourhoods that show one dimension at two sizes or more; empty if there are none.

    Larger ones reach round a tube or across a fold, and count the space that the manifold lies in.
    """
    chosen: list[Scale] = []
    for run in _runs(scales):
        if _follows_path(run, n_samples):
            continue
        if not chosen:
            chosen = run
        elif run[0].dimension > (d := chosen[0].dimension) and run[0].variances[d] < _NO_FOLD * chosen[0].variances[d]:
            # No fold: a weak dimension that was there all along has only now cleared the noise.
            chosen = run
    return chosen


def traces_path(scales: list[Scale], n_samples: int) -> bool:
    """Whether the rows lie on a curve in their order, as a smooth time series does whatever space it explores."""
    return any(run[0].dimension == 1 and _follows_path(run, n_samples) for run in _runs(scales))


def _runs(scales: list[Scale]) -> list[list[Scale]]:
    runs = [list(run) for dimension, run in itertools.groupby(scales, lambda scale: scale.dimension) if dimension]
    return [run for run in runs if len(run) > 1]


def _follows_path(run: list[Scale], n_samples: int) -> bool:
    """A few strands of a trajectory span as many dimensions as they number. A long strand alone is a curve."""
    dimension = run[0].dimension
    if dimension == 1 and run[-1].size >= _LONG_PATH * n_samples:
        return False
    return run[-1].passes < 2 * dimension + 2


def _variances(left: Floats, dimension: int) -> list[float]:
    return [float(value) for value in (*left.diagonal()[:dimension], *left[dimension, dimension:])]


def _passes(members: NDArray[np.intp]) -> float:
    # Noise frays a strand's ends, so a gap of a few rows does not part it.
    return 1 + float(np.median((np.diff(np.sort(members, axis=1), axis=1) > 3).sum(axis=1)))


def _variances_left(neighbourhoods: Floats) -> Floats:
    """[d, j]: the median variance along axis j around a quadratic in the first d axes; NaN where samples are too few.

    One half of each neighbourhood gives its axes and the other the variances, so that noise is level.
    """
    first, second = (half - half.mean(axis=1, keepdims=True) for half in (neighbourhoods[:, i::2] for i in (0, 1)))
    scores = second @ np.linalg.eigh(first.mT @ first)[1][..., ::-1]
    n, n_axes = scores.shape[1:]
    left = np.full((min(_MOST_DIMENSIONS + 1, n_axes), n_axes), np.nan)
    terms = np.array([size for d in range(len(left)) if (size := math.comb(d + 2, 2)) <= 0.65 * n])
    basis = np.linalg.qr(monomials(scores[..., : len(terms) - 1], 2))[0]
    residuals = (scores**2).sum(axis=1, keepdims=True) - ((basis.mT @ scores) ** 2).cumsum(axis=1)[:, terms - 1]
    # The median of χ² lies about ⅔ below its degrees of freedom.
    left[: len(terms)] = np.maximum(np.median(residuals, axis=0), 0) / (n - terms - 2 / 3)[:, None]
    return left


def _dimensions(left: Floats) -> list[int]:
    """For each size, the fewest tangents that stand clear of all that is left, if that is noise or a bend; else 0."""
    n_axes = left.shape[2]
    found = np.zeros(len(left), dtype=int)
    for d in range(left.shape[1] - 1, 0, -1):
        rest = np.sort(left[:, d, d:], axis=1)
        gap = left[:, range(d), range(d)].min(axis=1) / rest[:, -1]
        # Weighting by size sets the level by the louder directions, where noise differs from one to the next.
        levels = (rest**2).cumsum(axis=1) / rest.cumsum(axis=1)
        is_noise = (rest[:, 1:] <= _STANDS_OUT * levels[:, :-1]).all(axis=1)
        # What a quadratic leaves of a bend grows faster than the tangents do. A thin dimension does not.
        is_bend = np.gradient(np.log(gap)) < -0.1
        found[(gap > (_GAP if n_axes - d >= _FEWEST_FOR_FLOOR else _GAP_WITHOUT_FLOOR)) & (is_noise | is_bend)] = d
    return [int(d) for d in found]
