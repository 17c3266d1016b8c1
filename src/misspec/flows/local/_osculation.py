"""The curvature of samples at one place: a quadric, fitted over the widest window that it still describes."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.spatial.distance import cdist

from misspec._checks import Floats
from misspec.flows.local._conic import fit_conic
from misspec.flows.local._polynomials import differentiation, monomials

_SAMPLES_A_TERM = 8
_CLEAR_PLANE = 20.0
_MOST_FOR_HIGH_DEGREES = 3
_MISFIT_LEVEL = 1e-3
_MOST_MISSES = 2
_MOST_TILT = 0.2
_BUMPS = 12
_FOLDS = 10
# Without noise, every misfit is significant. One of this variance, as a share of the tangents', is let pass.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class Osculation:
    """A chart of the manifold at ``point``: its first and second derivatives, (D, d) and (D, d, d).

    ``window`` holds the rows that it was fitted to, and ``scatter`` their mean squared distance along its main bend.
    ``bend`` is that normal times the conic's c, and ``fits`` says that the residuals show no pattern. It is
    ``settled`` if the fit has hardly turned the tangent plane.
    """

    point: Floats
    tangents: Floats
    second_derivatives: Floats
    window: NDArray[np.intp]
    scatter: float
    bend: Floats
    degree: int
    circular: bool
    fits: bool
    settled: bool


def osculate(points: Floats, near: Floats, dimension: int, widest_start: int) -> Osculation | None:
    """The fit in the widest window, about the samples nearest to the place ``near``, that leaves no pattern.

    If all do, it is the narrowest whose tangent plane has settled; if none has, or the samples are too few, None.
    The search starts from at most ``widest_start`` samples, since wider windows may reach across a fold.
    """
    low = dimension <= _MOST_FOR_HIGH_DEGREES
    found = _widest(points, near, dimension, widest_start, 3 if low else 2)
    if low and found and not found.fits:
        # The noise is weak beside the change in curvature, so more terms cost little and take out much of the bias.
        return _widest(points, near, dimension, widest_start, 4) or found
    return found


def _widest(points: Floats, near: Floats, dimension: int, widest_start: int, degree: int) -> Osculation | None:
    sizes = [len(points)]
    while sizes[0] // 2 >= _SAMPLES_A_TERM * math.comb(dimension + min(degree, 3), dimension):
        sizes.insert(0, sizes[0] // 2)
    if sizes[0] < _SAMPLES_A_TERM * math.comb(dimension + 2, 2):
        return None
    seed = points[cdist(near[None], points).argmin()]
    ranked = points[cdist(seed[None], points)[0].argsort()]
    planes = [_rough_plane(ranked[:size], near, dimension) for size in sizes]
    # Narrower windows are mostly noise, which a flexible surface would follow.
    gaps = np.array([gap for _, _, gap in planes[: max(1, bisect.bisect(sizes, widest_start))]])
    first = int((gaps >= min(_CLEAR_PLANE, gaps.max())).argmax())
    kept, last, least, misses = None, None, math.inf, 0
    for size, (point, tangents, _) in zip(sizes[first:], planes[first:], strict=True):
        if last and last.settled:
            last = _settle(points, last.point, last.tangents, size, degree, last.bend)
        else:
            last = _settle(points, point, tangents, size, degree)
        # Another sheet of the manifold shows as scatter, with no pattern along the tangents.
        if last.settled and last.scatter <= 2 * least and (last.fits or not kept):
            kept, least, misses = last, min(least, last.scatter), 0
        elif kept and (misses := misses + 1) == _MOST_MISSES:
            break
    return kept


def jackknife(points: Floats, whole: Osculation) -> list[Osculation]:
    """The same fit, with each tenth of its window left out. Rows stay in runs, since neighbours in time are alike."""
    folds = np.array_split(np.sort(whole.window), _FOLDS)
    windows = (np.setdiff1d(whole.window, fold) for fold in folds)
    return [
        _fit(points, window, whole.point, whole.tangents, whole.degree, whole.bend, circular=whole.circular)
        for window in windows
    ]


def _rough_plane(members: Floats, near: Floats, dimension: int) -> tuple[Floats, Floats, float]:
    """A point towards ``near`` and tangents, from principal axes; and the gap in variance to the next axis."""
    mean = members.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(members.T))
    tangents, gap = axes[:, -dimension:], variances[-dimension] / max(variances[-dimension - 1], 1e-12 * variances[-1])
    # The centre of a closed manifold lies in a void, so the point may not stray to the samples' edge.
    offset, reach = (near - mean) @ tangents, np.linalg.norm((members - mean) @ tangents, axis=1).mean() / 3
    return mean + tangents @ offset * reach / max(np.linalg.norm(offset), reach), tangents, float(gap)


def _settle(
    points: Floats, point: Floats, tangents: Floats, size: int, degree: int, bend: Floats | None = None
) -> Osculation:
    """Fit twice: the first time puts the point on the manifold and corrects the tangent plane."""
    for _ in range(2):
        fit = _fit(points, cdist(point[None], points)[0].argsort()[:size], point, tangents, degree, bend)
        point, tangents, bend = fit.point, fit.tangents, fit.bend
    return fit


def _fit(
    points: Floats,
    window: NDArray[np.intp],
    point: Floats,
    tangents: Floats,
    degree: int,
    bend: Floats | None,
    *,
    circular: bool | None = None,
) -> Osculation:
    d = tangents.shape[1]
    frame = np.linalg.qr(tangents, mode="complete")[0]
    coordinates = (points[window] - point) @ frame
    unit = math.sqrt((coordinates[:, :d] ** 2).mean())
    x, heights = coordinates[:, :d] / unit, coordinates[:, d:] / unit
    terms = monomials(x, degree)
    smooth = terms @ np.linalg.lstsq(terms, heights)[0]
    turn = np.linalg.eigh(smooth.T @ smooth)[1][:, ::-1]
    normals, heights = frame[:, d:] @ turn, heights @ turn

    guess = 0.0 if bend is None else unit * float(bend @ normals[:, 0])
    conic = fit_conic(x, heights[:, 0], degree, guess, circular=circular)
    main, distances = conic.height, conic.distances
    # The lesser bends get terms of the fourth degree, which take them to a window of no width.
    higher = 4 if degree > 2 else 2
    more_terms = monomials(x, higher)
    others = np.linalg.lstsq(more_terms, heights[:, 1:])[0]
    offsets, slopes, bends = (
        np.concatenate([first, rest], axis=-1)
        for first, rest in zip(
            _at_origin(main[:, None], differentiation(d, degree)),
            _at_origin(others, differentiation(d, higher)),
            strict=True,
        )
    )
    chances = np.r_[_pattern(distances[:, None], conic.feet, degree), _pattern(heights[:, 1:], x, higher)]
    return Osculation(
        point + unit * normals @ offsets,
        frame[:, :d] + normals @ slopes.T,
        np.einsum("an,ijn->aij", normals, bends) / unit,
        window,
        unit**2 * (float(distances @ distances) / (len(x) - terms.shape[1]) + _NEGLIGIBLE),
        conic.c / conic.steepness / unit * normals[:, 0],
        degree,
        conic.circular,
        fits=bool(chances.min() > _MISFIT_LEVEL / len(chances)),
        settled=bool(np.linalg.norm(slopes) < _MOST_TILT),
    )


def _at_origin(coefficients: Floats, derive: Floats) -> tuple[Floats, Floats, Floats]:
    """The value, gradient and Hessian at 0 of each column's polynomial."""
    return coefficients[0], derive[:, 0] @ coefficients, (derive[:, 0] @ derive) @ coefficients


def _pattern(values: Floats, x: Floats, degree: int) -> Floats:
    """For each column, the p-value of the F test that Gaussian bumps in ``x`` add nothing to a polynomial."""
    terms = monomials(x, degree)
    bumps = np.exp(-cdist(x, x[np.linspace(0, len(x) - 1, _BUMPS).astype(int)], "sqeuclidean") / x.shape[1])
    basis = np.linalg.qr(np.hstack([terms, bumps]))[0]
    parts = basis.T @ values
    spare = len(values) - basis.shape[1]
    noise = ((values - basis @ parts) ** 2).sum(axis=0) / spare + _NEGLIGIBLE
    return np.asarray(stats.f.sf((parts[terms.shape[1] :] ** 2).mean(axis=0) / noise, _BUMPS, spare))
