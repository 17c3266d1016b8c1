"""A mixture of normal laws, grown one component at a time, on features that may first be warped toward normality."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats
from misspec.selection.adapters.simulators._rows import resolution

_MOST_COMPONENTS = 16
_PATIENCE = 3
_ITERATIONS, _CONVERGED = 40, 2e-4
_PENALTY = 1.5  # nats a parameter; AIC's 1 lets noise in, as the components are placed by a search
_LEAST_VARIANCE = 1e-12
_LATTICE_BLUR = 0.15  # in steps: 99.9% of a constant count's chance stays on its value


@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing map of the whole line, straight between its knots.

    With inner knots it is logarithmic beyond the outer ones, so that one far row cannot widen a component.
    """

    knots: Floats
    scores: Floats

    def __call__(self, x: Floats) -> Floats:
        piece = np.searchsorted(self.knots[1:-1], x)
        slopes = np.diff(self.scores) / np.diff(self.knots)
        z = self.scores[piece] + (x - self.knots[piece]) * slopes[piece]
        inside = z.clip(self.scores[0], self.scores[-1])
        return np.asarray(inside + np.arcsinh(2 * (z - inside)) / 2 if len(self.knots) > 2 else z)

    @classmethod
    def standardising(cls, x: Floats, step: float) -> "Warp":
        return cls(x.mean() + np.array([0, max(x.std(), step)]), np.array([0.0, 1.0]))

    @classmethod
    def normalising(cls, x: Floats, step: float) -> "Warp":
        """From quantiles to normal scores, unless the values are too few or too often tied for that."""
        reach = -special.ndtri(min(4 / len(x), 0.2))
        scores = np.linspace(-reach, reach, int(np.clip(1.2 * np.cbrt(len(x)), 3, 40)))
        knots = np.quantile(x, special.ndtr(scores))
        return cls(knots, scores) if np.diff(knots).min() > 2 * step else cls.standardising(x, step)


@dataclass(frozen=True, eq=False)
class NormalMixture:
    """``weights`` (components,), ``means`` and ``covariances`` describe the warped features."""

    warps: list[Warp]
    weights: Floats
    means: Floats
    covariances: Floats

    @property
    def n_parameters(self) -> int:
        count, d = self.means.shape
        return int(count * (d + 1) * (d + 2) // 2 - 1 + sum(len(warp.knots) - 2 for warp in self.warps))

    def log_chance(self, x: Floats, steps: Floats, features: NDArray[np.intp]) -> Floats:
        """Of the cell of size ``steps`` about each row of ``x``, which holds only these ``features``.

        Each feature's interval is taken given the values before it, so the chances of a lattice's cells sum to 1.
        """
        centre, low, high = (
            np.column_stack([self.warps[j](column) for j, column in zip(features, (x + side * steps).T, strict=True)])
            for side in (0, -0.5, 0.5)
        )
        terms = []
        for weight, mean, covariance in zip(self.weights, self.means, self.covariances, strict=True):
            root = np.linalg.cholesky(covariance[np.ix_(features, features)])
            z, widths = (centre - mean[features]) @ np.linalg.inv(root).T, root.diagonal()
            between = _log_between(z + (low - centre) / widths, z + (high - centre) / widths)
            terms.append(np.log(weight) + between.sum(axis=1))
        return np.asarray(np.logaddexp.reduce(terms))


def _log_between(low: Floats, high: Floats) -> Floats:
    """ln(Φ(high) − Φ(low)), exact far into both tails."""
    flipped = low + high > 0
    lower, upper = special.log_ndtr(np.where(flipped, -high, low)), special.log_ndtr(np.where(flipped, -low, high))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.where(lower < upper, upper + np.log(-np.expm1(lower - upper)), -np.inf))


def fit_mixture(x: Floats) -> NormalMixture:
    """The mixture for complete rows ``x`` with the best penalised likelihood, warped or not."""
    steps, on_lattice = map(np.array, zip(*map(resolution, x.T), strict=True))
    plain, warped = (list(map(kind, x.T, steps)) for kind in (Warp.standardising, Warp.normalising))
    options = [plain, warped] if any(len(warp.knots) > 2 for warp in warped) else [plain]
    found = []
    for warps in options:
        merits: list[float] = []
        for mixture in _growing(x, warps, steps * on_lattice):
            likelihood = mixture.log_chance(x, steps, np.arange(x.shape[1])).sum()
            merits.append(likelihood - _PENALTY * mixture.n_parameters)
            found.append((merits[-1], mixture))
            if len(merits) - np.argmax(merits) > _PATIENCE:
                break
    return max(found, key=lambda pair: pair[0])[1]


def _growing(x: Floats, warps: list[Warp], lattice: Floats) -> Iterator[NormalMixture]:
    """Mixtures of one component, two, and so on: each splits the least normal component of the one before."""
    z = np.column_stack([warp(column) for warp, column in zip(warps, x.T, strict=True)])
    cells = np.array([np.median(w(c + h / 2) - w(c - h / 2)) for w, c, h in zip(warps, x.T, lattice, strict=True)])
    blur = np.diag((_LATTICE_BLUR * cells) ** 2 + _LEAST_VARIANCE)
    shares: Floats | None = np.ones((1, len(x)))
    for _ in range(_MOST_COMPONENTS):
        if shares is None:
            return
        shares, weights, means, covariances = _maximised(z, shares, blur)
        yield NormalMixture(warps, weights, means, covariances + blur)
        shares = _split(z, shares, means, covariances)


def _maximised(z: Floats, shares: Floats, blur: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Expectation-maximisation from each component's ``shares`` of the rows, (components, rows)."""
    d, before = z.shape[1], -np.inf
    for _ in range(_ITERATIONS):
        sizes = shares.sum(axis=1)
        viable = (sizes >= d + 4) | (sizes == sizes.max())
        shares, sizes = shares[viable], sizes[viable]
        means = shares @ z / sizes[:, None]
        offsets = z.T - means[:, :, None]
        covariances = (offsets * shares[:, None]) @ offsets.transpose(0, 2, 1) / sizes[:, None, None]
        # Few rows show correlations that are not there.
        covariances *= np.maximum(np.eye(d), np.minimum(sizes / (4 * d), 1)[:, None, None])
        roots = np.linalg.cholesky(covariances + blur)
        logs = (np.log(sizes) - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1))[:, None]
        logs = logs - ((np.linalg.inv(roots) @ offsets) ** 2).sum(axis=1) / 2
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        totals = shares.sum(axis=0)
        shares /= totals
        now = np.mean(top + np.log(totals))
        if abs(now - before) < _CONVERGED:
            break
        before = now
    return shares, sizes / sizes.sum(), means, covariances


def _split(z: Floats, shares: Floats, means: Floats, covariances: Floats) -> Floats | None:
    """Part one component along the feature or principal axis on which it is least normal, by Hyvärinen's measure."""
    best, found = 0.0, None
    for k, (share, mean, covariance) in enumerate(zip(shares, means, covariances, strict=True)):
        axes = np.hstack([np.eye(len(mean)), np.linalg.eigh(covariance)[1]])
        variances = (axes * (covariance @ axes)).sum(axis=0)
        varies = variances > 1e3 * _LEAST_VARIANCE
        if share.sum() < 4 * (len(mean) + 4) or not varies.any():
            continue
        along = (z - mean) @ axes[:, varies] / np.sqrt(variances[varies])
        bell = np.exp(-(along**2) / 2)
        skewed = 7.41 * (share @ (along * bell) / share.sum()) ** 2
        peaked = share @ bell / share.sum() - np.sqrt(0.5)
        gains = share.sum() * (skewed + 33.7 * peaked**2)
        if gains[j := gains.argmax()] > best:
            heavy_tails = peaked[j] > 0 and 33.7 * peaked[j] ** 2 > skewed[j]
            side = np.abs(along[:, j]) > 1 if heavy_tails else along[:, j] > 0
            best, found = gains[j], np.vstack([np.delete(shares, k, axis=0), share * side, share * ~side])
    return found
