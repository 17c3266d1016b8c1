"""Which rows to hold out, when neighbouring rows depend on each other."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misspec._errors import InputError

_BLOCKS = 10
_FEW_HELD_OUT = 20


def hold_out(n_rows: int, fraction: float, groups: ArrayLike | None, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Mark about ``fraction`` of the rows: whole groups, or else one run of neighbours in each tenth of the rows."""
    held = np.zeros(n_rows, dtype=bool)
    if groups is None:
        wanted = round(fraction * n_rows)
        for stretch in np.array_split(held, min(_BLOCKS, max(wanted // 2, 1))):
            length = min(max(round(fraction * len(stretch)), 1), len(stretch))
            first = rng.integers(len(stretch) - length + 1)
            stretch[first : first + length] = True
        return held
    labels = np.asarray(groups)
    if labels.shape != (n_rows,):
        raise InputError(f"groups must hold one label for each of the {n_rows} rows, but its shape is {labels.shape}.")
    codes, distinct = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(f"groups: the label of row {np.argmin(codes)} is missing. Give every row a group.")
    if len(distinct) < 2:
        raise InputError("groups: all rows are in one group, so none can be held out. Leave groups out.")
    order = rng.permutation(len(distinct))
    sizes = np.bincount(codes)[order].cumsum()[:-1]
    return np.isin(codes, order[: np.abs(sizes - fraction * n_rows).argmin() + 1])


def check_enough(held: NDArray[np.bool_], n_channels: int, n_states: int) -> list[str]:
    """Refuse too few samples; returns a doubt if there are only just enough."""
    n_held, n_training = int(held.sum()), int((~held).sum())
    needed = max(int(np.ceil(1.5 * n_channels)), 8 * n_states)
    if n_training < needed or n_held < 2:
        raise InputError(
            f"X: too few samples. Of {len(held)} sample(s), {n_training} are left for training and {n_held} held out, "
            f"but {n_channels} channels and {n_states} state(s) need at least {needed} and 2, and far more for a good "
            "fit. Check that rows are samples, or use fewer channels, such as the leading principal components."
        )
    if n_held < _FEW_HELD_OUT:
        return [f"Only {n_held} samples are held out, so early stopping and all held-out figures are unreliable."]
    return []
