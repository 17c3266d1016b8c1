"""Where training begins: principal axes, states from k-means, and the places at which the couplings split."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import null_space, orthogonal_procrustes
from sklearn.cluster import KMeans

from misspec._checks import Floats
from misspec.flows.network import NARROWEST, Initialisation
from misspec.flows.surfaces import unexplained_variance

_FOLDS = 5
_MOST_ROWS = 20_000
_MOST_ROWS_FOR_BENDS = 2000
_MOST_TANGENTS = 12


@dataclass(frozen=True, eq=False)
class Principal:
    """PCA of the training rows. ``inflation`` is each axis's cross-validated width over its width in the sample."""

    mean: Floats
    axes: Floats
    variances: Floats
    inflation: Floats

    @property
    def scale(self) -> float:
        return float(np.sqrt(self.variances.mean()))

    @property
    def n_empty(self) -> int:
        """The number of directions without any variance."""
        return int((self.variances < (NARROWEST * self.scale) ** 2).sum())


def principal_axes(rows: Floats, steps: Floats) -> Principal:
    """PCA of ``rows`` with the variance of their dequantisation added."""
    mean = rows.mean(axis=0)
    folds = np.array_split(rows, _FOLDS)
    scatters = [(fold - mean).T @ (fold - mean) + len(fold) * np.diag(steps**2 / 12) for fold in folds]
    total = np.sum(scatters, axis=0)
    variances, axes = _eigen(total / len(rows))
    unseen = np.zeros_like(variances)
    for scatter in scatters:
        others = _eigen(total - scatter)[1]
        unseen += (scatter @ others * others).sum(axis=0) / len(rows)
    least = NARROWEST**2 * variances.mean()
    return Principal(mean, axes, variances, np.sqrt(np.maximum(unseen, least) / np.maximum(variances, least)))


def choose_start(
    rows: Floats, steps: Floats, principal: Principal, *, states: int, core: int, blocks: int, rng: np.random.Generator
) -> tuple[Initialisation, list[int]]:
    """The start of one fit, and the number of leading coordinates in each block's split."""
    rows = rows[rng.permutation(len(rows))[:_MOST_ROWS]]
    scores = (rows + steps * rng.uniform(-0.5, 0.5, rows.shape) - principal.mean) @ principal.axes / principal.scale
    labels = _cluster(scores[:, :core], states, rng)
    frame, tangents = _common_frame(scores[:, :core], labels)
    scores[:, :core] = scores[:, :core] @ frame
    axes = principal.axes.copy()
    axes[:, :core] = axes[:, :core] @ frame

    # Each state also gets one sample's worth of the average, so that none is empty or without width.
    members = np.eye(states)[labels].T
    counts = members.sum(axis=1, keepdims=True)
    means = members @ scores / np.maximum(counts, 1)
    squares = (scores - means[labels]) ** 2
    widths = np.sqrt((members @ squares + squares.mean(axis=0)) / (counts + 1))
    weights = (counts[:, 0] + 1) / (len(rows) + states)
    inflation = np.where(np.arange(len(axes)) < core, 1.0, principal.inflation)
    start = Initialisation(
        principal.mean, principal.scale, axes, weights, means, np.maximum(widths, NARROWEST), inflation
    )

    # A bend that no quadratic describes passes for a tangent, so other blocks split earlier.
    places = [tangents, 1, tangents - 1 if tangents > 2 else tangents, tangents + 1, (tangents + 1) // 2]
    return start, [min(place, core - 1) for place in itertools.islice(itertools.cycle(places), blocks)]


def _eigen(covariance: Floats) -> tuple[Floats, Floats]:
    """Falling eigenvalues, and eigenvectors with scikit-learn's signs: the largest entry is positive."""
    values, vectors = np.linalg.eigh(covariance)
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
    return np.maximum(values[::-1], 0.0), vectors[:, ::-1].copy()


def _cluster(scores: Floats, states: int, rng: np.random.Generator) -> NDArray[np.intp]:
    if states == 1:
        return np.zeros(len(scores), dtype=np.intp)
    return np.asarray(KMeans(states, n_init=3, random_state=int(rng.integers(2**32))).fit_predict(scores), np.intp)


def _common_frame(scores: Floats, labels: NDArray[np.intp]) -> tuple[Floats, int]:
    """Orthogonal axes whose leading ones span a plane over which every state is a graph, and that plane's dimension.

    A state whose tangents start among the trailing axes stays there: turning it passes through worse likelihoods.
    """
    groups = [scores[labels == state] for state in np.unique(labels)]
    if len(groups) == 1:
        order, tangents = _tangents_first(scores)
        return np.eye(scores.shape[1])[:, order], tangents

    centres = np.array([group.mean(axis=0) for group in groups])
    groups = [group - centre for group, centre in zip(groups, centres, strict=True)]
    frames, tangents = [], 1
    for group in sorted(groups, key=len, reverse=True):
        axes = _eigen(group.T @ group)[1]
        order, count = _tangents_first(group @ axes)
        frames.append(len(group) * axes[:, order])
        tangents = max(tangents, count)
    planes = [frame[:, :tangents] for frame in frames]
    plane = np.linalg.qr(sum(own @ orthogonal_procrustes(own, planes[0])[0] for own in planes))[0]

    # Tilt the plane towards the offsets between states, so that the leading coordinates tell the states apart.
    offsets = _eigen(np.cov(centres.T, fweights=[len(group) for group in groups]))[1][:, : len(groups) - 1]
    for index, offset in enumerate(offsets.T[:tangents]):
        inside = plane.T @ offset
        plane[:, index] += np.copysign(1.0, inside[index]) * (offset - plane @ inside)
        plane = np.linalg.qr(plane)[0]

    def by_variance(basis: Floats, rows: Floats) -> Floats:
        return basis @ _eigen((rows @ basis).T @ (rows @ basis))[1]

    return np.hstack([by_variance(plane, scores), by_variance(null_space(plane.T), np.vstack(groups))]), tangents


def _tangents_first(scores: Floats) -> tuple[list[int], int]:
    """The order of principal axes, with those that are a quadratic function of others moved behind them.

    Also returns how many axes lead as tangents. Each is chosen to leave the least variance in the axes not yet chosen.
    """
    scores = scores[:_MOST_ROWS_FOR_BENDS]
    chosen: list[int] = []
    gains = []
    left = scores.var(axis=0)
    # A quadratic in d axes has about (d + 2)² / 2 terms; keep several samples for each.
    for _ in range(min(scores.shape[1] - 1, _MOST_TANGENTS, int(np.sqrt(len(scores) / 2)) - 2)):
        widest = [int(axis) for axis in np.argsort(-left) if axis not in chosen][:3]
        trials = [unexplained_variance(scores[:, [*chosen, axis]], scores) for axis in widest]
        removed = np.array([left.sum() - trial.sum() for trial in trials])
        best = int(np.argmax(removed >= removed.max() - 0.1 * abs(removed.max())))
        chosen.append(widest[best])
        gains.append(removed[best])
        left = trials[best]
    noise = max(float(np.median(np.delete(left, chosen))), NARROWEST**2)
    tangents = chosen[: sum(1 for _ in itertools.takewhile(lambda gain: gain > 3 * noise, gains))]
    return tangents + [axis for axis in range(scores.shape[1]) if axis not in tangents], max(len(tangents), 1)
