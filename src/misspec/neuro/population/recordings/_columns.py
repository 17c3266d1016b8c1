"""Users' counts, currents and labels as checked (bin, population) arrays."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.neuro._neo import in_unit

# A (bin, population) array, or columns by population name in a mapping or a DataFrame.
Columns: TypeAlias = ArrayLike | Mapping[str, ArrayLike]


def checked_current(current: Columns, sizes: Mapping[str, int], n_bins: int | None = None) -> Floats:
    """The input of a record of ``n_bins``, or one that sets the length of a simulation."""
    return _table(current, sizes, "current", n_bins)


def checked_counts(counts: Columns, sizes: Mapping[str, int]) -> NDArray[np.int64]:
    table = _table(counts, sizes, "counts")
    for wrong, reason in (
        (table < 0, "which is negative. Give numbers of spikes"),
        (table != np.rint(table), "which is not a whole number. Give numbers of spikes, not rates"),
        (table > list(sizes.values()), "more than its {size} neurons. Check sizes, or use narrower bins"),
    ):
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            name, size = list(sizes.items())[column]
            raise InputError(
                f"counts: bin {row} of population {name!r} is {table[row, column]:.15g}, {reason.format(size=size)}."
            )
    return table.astype(np.int64)


def _table(values: Any, sizes: Mapping[str, int], what: str, n_bins: int | None = None) -> Floats:
    """A new (bin, population) array. Counts may leave out only the populations that were not seen."""
    values = in_unit(values, "mA", what) if what == "current" else values
    if hasattr(values, "items") and getattr(values, "ndim", 2) == 2:
        given = {str(name): column for name, column in values.items()}
        if (
            len(given) < len(values.keys())
            or given.keys() - sizes.keys()
            or (what == "counts" and any(size and name not in given for name, size in sizes.items()))
        ):
            raise InputError(f"{what} has the columns {list(values)}, but the populations are {list(sizes)}.")
    else:
        given = dict(zip(sizes, _array_columns(values, sizes, what), strict=True))
    columns = {
        name: finite_array(
            in_unit(column, "mA", what) if what == "current" else column,
            f"{what} of population {name!r}",
            ndim=1,
            item="bin",
        )
        for name, column in given.items()
    }
    if n_bins is None:
        n_bins = max(map(len, columns.values()), default=0)
    if n_bins == 0:
        raise InputError(f"{what} has no bin 0 for {in_words(sizes)}: it is empty.")
    for name, column in columns.items():
        if len(column) != n_bins:
            raise InputError(
                f"{what} of population {name!r} has {len(column)} bins and the record has {n_bins}, so bin "
                f"{min(len(column), n_bins)} has no partner. Give one value for each bin."
            )
    return np.column_stack([columns.get(name, np.zeros(n_bins)) for name in sizes])


def _array_columns(values: Any, sizes: Mapping[str, int], what: str) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.asanyarray(values)  # a mask must reach the check
    except ValueError:
        raise InputError(f"{what}: its rows differ in length. Give one value for each bin and population.") from None
    if array.ndim == 1 and len(sizes) == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != len(sizes):
        raise InputError(
            f"{what} has the shape {array.shape}. Give a row for each bin and a column for each of {in_words(sizes)}, "
            f"or name the columns: {{{next(iter(sizes))!r}: values}}."
        )
    return array.transpose()


def in_words(sizes: Mapping[str, int]) -> str:
    return f"population{'s' * (len(sizes) > 1)} {', '.join(map(repr, sizes))}"
