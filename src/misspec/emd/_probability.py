"""How often one model's risk lies below another's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.emd._grid import Grid


def win_probabilities(risks: Sequence[Floats], grids: Sequence[Grid]) -> tuple[Floats, Floats]:
    """P(R_row < R_column) over all pairs of draws, ties counting ½, and its Monte Carlo standard error.

    Models with the same grid have the same distribution, so they get exactly ½.
    """
    n_models, n_paths = len(risks), len(risks[0])
    values, ranks = np.unique(np.sort(np.stack(risks), axis=1).ravel(), return_inverse=True)
    ranks = ranks.reshape(n_models, n_paths)
    probability, variance = np.empty((n_models, n_models)), np.empty((n_models, n_models))
    for model, own in enumerate(ranks):
        counts = np.bincount(own, minlength=len(values))
        twice_below = (2 * np.cumsum(counts) - counts)[ranks].astype(np.float64)
        probability[model] = twice_below.mean(axis=1) / (2 * n_paths)
        variance[model] = twice_below.var(axis=1) / (2 * n_paths) ** 2
    # The variance of a two-sample U-statistic has one term for the draws of each model.
    error = np.sqrt((variance + variance.T) / n_paths)

    same = _alike(grids)
    probability[same], error[same] = 0.5, 0.0
    return probability, error


def win_probabilities_by_c(risks: Floats, grids: Sequence[Grid]) -> Floats:
    """The same chances, (values of c, models, models), from risks (models, values of c, paths); quicker for few."""
    ordered = np.sort(risks, axis=2)
    n_models, n_values, n_paths = ordered.shape
    probability = np.full((n_values, n_models, n_models), 0.5)
    starts = np.arange(n_values)[:, None] * n_paths
    for a, b in zip(*np.triu(~_alike(grids)).nonzero(), strict=True):
        first, second = ordered[a], ordered[b]
        below = np.array([own.searchsorted(other) for own, other in zip(first, second, strict=True)])
        twice_below = 2 * below.sum(axis=1)
        for row in (first.take(below + starts, mode="clip") == second).any(axis=1).nonzero()[0]:
            twice_below[row] += (first[row].searchsorted(second[row], "right") - below[row]).sum()
        probability[:, a, b] = twice_below / (2 * n_paths**2)
        probability[:, b, a] = 1 - probability[:, a, b]
    return probability


def _alike(grids: Sequence[Grid]) -> NDArray[np.bool_]:
    kinds: dict[bytes, int] = {}
    kind = np.array([kinds.setdefault(grid.fingerprint, len(kinds)) for grid in grids])
    return np.asarray(kind[:, None] == kind)
