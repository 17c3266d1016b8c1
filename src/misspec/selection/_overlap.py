"""Whether the rows that a model is scored on are among those that it was fitted to."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

# Rounded outcomes at the same inputs recur by chance, so a smaller overlap proves nothing.
_LEAST_SHARE = 0.25
_MOST_SCORED = 10_000


def shares_rows(fitted: Sequence[ArrayLike], scored: Sequence[ArrayLike]) -> bool:
    """Whether more rows recur, in any order, than chance explains. Each table is its columns, the outcome first."""
    old, new = ([np.ravel(column) for column in table] for table in (fitted, scored))
    n_old, n_new = len(old[0]), len(new[0])
    if n_old == n_new and all(map(np.array_equal, old, new)):
        return True
    new = [column[:: n_new // _MOST_SCORED + 1] for column in new]
    possible = np.isin(old[0], new[0])
    known = Counter(zip(*(column[possible].tolist() for column in old), strict=True))
    rows = Counter(zip(*(column.tolist() for column in new), strict=True))
    share = (known & rows).total() / len(new[0])
    # As Good and Turing estimate it: an outcome recurs in new data as often as the old ones recur among themselves.
    chance = 1 - (np.unique(old[0], return_counts=True)[1] == 1).sum() / (n_old + 1)
    beyond_chance = share > chance + max(_LEAST_SHARE, 3 * np.sqrt(chance * (1 - chance) / len(new[0])))
    return bool(beyond_chance or (share == 1 and n_new >= 0.9 * n_old and len(rows) >= 16))
