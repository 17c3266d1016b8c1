"""Cutting the validation and test splits that a source lacks."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.data.datasets._dataset import Split
from misspec.data.datasets._disk import take
from misspec.data.datasets._targets import listing


def complete_splits(
    parts: dict[str, Split],
    classes: tuple[str, ...] | None,
    fractions: Mapping[str, float],
    rng: np.random.Generator,
    source: object,
) -> tuple[dict[str, Split], tuple[str, ...]]:
    """Return all three splits, and doubts. The test split is cut first, so ``validation`` cannot change it."""
    splits = {"train" if name == "all" else name: part for name, part in parts.items()}
    if "train" not in splits:
        raise InputError(f"{source} has no training examples, only {listing(list(splits))}.")
    pool = splits["train"]
    strata = pool.targets if classes is not None and pool.targets is not None else np.zeros(len(pool), np.int64)
    kept = np.arange(len(pool))
    for name, stream in zip(("test", "validation"), rng.spawn(2), strict=True):
        if name not in splits:
            held = _choose(strata[kept], fractions[name], stream)
            if fractions[name] and not held.any():
                if classes is not None and len(classes) >= len(pool):
                    raise InputError(
                        f"{source}: its {len(pool):,} examples have {len(classes):,} different labels, such as "
                        f"{classes[0]!r}. If the targets are quantities, set the task to regression."
                    )
                raise InputError(f"{source} has too few examples ({len(pool)}) to set aside a {name} split.")
            splits[name], kept = _subset(pool, kept[held], source), kept[~held]
    splits["train"] = _subset(pool, kept, source)

    if classes is None:
        return splits, ()
    if len(classes) < 2:
        raise InputError(f"{source} has the single class {classes[0]!r}. Classification needs at least two.")
    unseen = [classes[index] for index in np.setdiff1d(np.arange(len(classes)), strata[kept])]
    return splits, (f"{source}: no training example has the class {listing(unseen)}.",) if unseen else ()


def _choose(strata: NDArray[np.int64], fraction: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Mark a random ``fraction`` of each stratum, but never the whole of one."""
    chosen = np.zeros(len(strata), dtype=bool)
    # A stored run must find its test split for ever, and NumPy promises only the raw bits across versions.
    order = np.lexsort((rng.bit_generator.random_raw(len(strata)), strata))
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    # Rounding the running total keeps both each stratum and the whole within one example of the fraction.
    quotas = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0).astype(int)
    for start, quota in zip(starts, np.minimum(quotas, counts - 1), strict=True):
        chosen[order[start : start + quota]] = True
    return chosen


def _subset(split: Split, rows: NDArray[np.intp], source: object) -> Split:
    if len(rows) == len(split):
        return split
    inputs = take(split.inputs, rows, source) if len(rows) else np.empty_like(split.inputs[:0], subok=False)
    return Split(inputs, None if split.targets is None else split.targets[rows], split.ids[rows])
