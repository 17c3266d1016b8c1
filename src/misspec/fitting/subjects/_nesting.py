"""Which subject each row belongs to, and which of that subject's random effects it feels."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from misspec._checks import Floats
from misspec._errors import InputError


def outermost(labels: Mapping[str, Any]) -> str:
    """The column within whose groups those of all the others lie."""
    codes = {column: pd.factorize(labels[column])[0] for column in labels}
    outer = min(codes, key=lambda column: codes[column].max())
    for column, inner in codes.items():
        if len(set(zip(inner.tolist(), codes[outer].tolist(), strict=True))) > inner.max() + 1:
            raise InputError(
                f"the same label of {column!r} occurs in several groups of {outer!r}. Crossed random effects "
                f"are not supported, since no subject could be held out. If {column!r} lies within {outer!r}, give "
                "each of its groups a label of its own; otherwise use per for one of the two."
            )
    return outer


class Nesting:
    """Subjects are the groups of the ``outer`` labels. Each has a vector of ``size`` standard normal numbers.

    ``labels`` has a column for each random effect, and ``slot`` (n, effects) says which number a row takes for it.
    """

    def __init__(self, outer: Any, labels: Sequence[Any]) -> None:
        self.subject, self.names = pd.factorize(outer)
        self.count = len(self.names)
        slots, self.size = [], 0
        for column in labels:
            codes, names = pd.factorize(column)
            owner = np.empty(len(names), dtype=np.intp)
            owner[codes] = self.subject
            within = _ranks(owner)
            slots.append(self.size + within[codes])
            self.size += int(within.max()) + 1
        self.slot = np.stack(slots, axis=-1)
        self.sizes = np.bincount(self.subject)
        self._flat = self.subject[:, None] * self.size + self.slot
        self._order = np.argsort(self.subject, kind="stable") if (np.diff(self.subject) < 0).any() else None
        self._firsts = np.cumsum(self.sizes) - self.sizes

    def on_rows(self, vectors: Floats) -> Floats:
        """(..., subjects, size) as (..., n, effects)."""
        return np.asarray(vectors.reshape(*vectors.shape[:-2], -1).take(self._flat, axis=-1))

    def totals(self, values: Floats) -> Floats:
        """Sums of (..., n) over each subject's rows."""
        ordered = values if self._order is None else values[..., self._order]
        return np.asarray(np.add.reduceat(ordered, self._firsts, axis=-1))

    def vectors(self, values: Floats) -> Floats:
        """Sums of (b, n, effects), as (b, subjects, size)."""
        return np.asarray(values.reshape(len(values), -1) @ self._to_vectors).reshape(-1, self.count, self.size)

    def matrices(self, values: Floats) -> Floats:
        """Sums of (b, n, effects, effects), as (b, subjects, size, size)."""
        sums = np.asarray(values.reshape(len(values), -1) @ self._to_matrices)
        return sums.reshape(-1, self.count, self.size, self.size)

    @cached_property
    def turns(self) -> list[NDArray[np.intp]]:
        """Every subject's first row, then every subject's second row, and so on."""
        rank = _ranks(self.subject)
        return np.split(np.argsort(rank, kind="stable"), np.cumsum(np.bincount(rank))[:-1])

    @cached_property
    def _to_vectors(self) -> Any:
        return _adder(self._flat, self.count * self.size)

    @cached_property
    def _to_matrices(self) -> Any:
        return _adder(self._flat[:, :, None] * self.size + self.slot[:, None], self.count * self.size**2)


def _ranks(codes: NDArray[np.intp]) -> NDArray[np.intp]:
    """How many earlier entries have the same code."""
    sizes, ranks = np.bincount(codes), np.empty_like(codes)
    ranks[np.argsort(codes, kind="stable")] = np.arange(codes.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def _adder(targets: NDArray[np.intp], size: int) -> Any:
    return sparse.csr_array((np.ones(targets.size), targets.ravel(), np.arange(targets.size + 1)), (targets.size, size))
