"""How often one model's risk lies below another's."""

from collections.abc import Sequence

import numpy as np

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

    kinds: dict[bytes, int] = {}
    kind = np.array([kinds.setdefault(grid.fingerprint, len(kinds)) for grid in grids])
    same = kind[:, None] == kind
    probability[same], error[same] = 0.5, 0.0
    return probability, error
