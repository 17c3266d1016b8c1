"""Which rows are held out together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.fitting.optimiser import Mask

SPLITS = ("interleaved", "blocks")


@dataclass(frozen=True, eq=False)
class Folds:
    """Fit i scores the rows whose ``fold`` is i, and learns from the others."""

    fold: NDArray[np.intp]

    @property
    def training(self) -> Mask:
        return np.asarray(self.fold != np.arange(self.fold.max() + 1)[:, None])


def make_folds(x: Floats, groups: NDArray[Any] | None, n_folds: int, split: str) -> Folds:
    """Deal rows, or whole groups, into folds: in turn along ``x``, or in blocks in the table's order."""
    order = np.argsort(x, kind="stable") if split == "interleaved" else np.arange(x.size)
    unit = np.empty(x.size, dtype=np.intp)
    unit[order] = np.arange(x.size) if groups is None else pd.factorize(groups[order])[0]
    n_units = int(unit.max()) + 1
    if n_units < 2:
        raise InputError(f"There is only one {'row' if groups is None else 'group'}, so nothing can be held out.")
    n_folds = min(n_folds, n_units)
    return Folds(unit % n_folds if split == "interleaved" else unit * n_folds // n_units)
