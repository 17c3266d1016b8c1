"""Read rows of features in the shapes that simulators return them, and pair them with the data's by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.selection._words import listed

Columns = dict[Any, NDArray[Any]]


def columns_of(rows: Any, what: str, names: Sequence[str] | None) -> Columns:
    """Copies of the columns by name, or by number if an array came without ``names``.

    A simulator may be called for each row, and a DataFrame for each would take longer than most simulations.
    """
    if isinstance(rows, pd.Series):
        is_row = not isinstance(rows.name, str) and all(isinstance(label, str) for label in rows.index)
        rows = rows.to_dict() if is_row else rows.to_frame()
    elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        rows = pd.DataFrame(rows)
    try:
        if isinstance(rows, pd.DataFrame | Mapping):
            pairs = [(name, np.array(column, ndmin=1)) for name, column in rows.items()]
        else:
            array = np.array([] if rows is None else rows, ndmin=1)
            pairs = list(enumerate(array.T if array.ndim > 1 else [array]))
        if len(shapes := {column.shape for _, column in pairs}) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(f"its columns have the shapes {', '.join(map(str, sorted(shapes)))}")
    except ValueError as error:
        raise InputError(
            f"{what}: expected a table, a dict of columns or an array (rows, features): {error}."
        ) from None
    if not pairs or not len(pairs[0][1]):
        return {}
    if [name for name, _ in pairs] != list(range(len(pairs))):
        pairs = [(str(name), column) for name, column in pairs]
    elif names is not None:
        if len(names) != len(pairs):
            raise InputError(f"{what}: there are {len(pairs)} columns, but features names {len(names)}.")
        pairs = [(name, column) for name, (_, column) in zip(names, pairs, strict=True)]
    if len(columns := dict(pairs)) < len(pairs):
        raise InputError(f"{what}: two columns have the same name.")
    return columns


def length(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def stacked(runs: Sequence[Columns]) -> pd.DataFrame:
    """The rows of all runs, indexed by the run's number. A feature that a run does not name is absent from it."""
    filled = [run for run in runs if run]
    if len({len(run) if 0 in run else 0 for run in filled}) > 1:
        raise InputError("The simulator's runs give different numbers of columns. Name them, as in a dict.")
    names = dict.fromkeys(name for run in filled for name in run)
    table = {
        name: np.concatenate([run[name] if name in run else np.full(length(run), np.nan) for run in filled])
        for name in names
    }
    return pd.DataFrame(table, pd.Index(np.repeat(np.arange(len(runs)), list(map(length, runs))), name="run"))


def is_numbered(table: pd.DataFrame) -> bool:
    return list(table.columns) == list(range(table.shape[1]))


def paired(simulated: pd.DataFrame, observed: pd.DataFrame) -> list[Any]:
    """The simulations' column for each of the data's."""
    if is_numbered(simulated) or is_numbered(observed):
        if simulated.shape[1] != observed.shape[1]:
            raise InputError(
                f"The data have {observed.shape[1]} features and the simulations {simulated.shape[1]}. An array has a "
                "row for each observation and a column for each feature; a flat one holds many rows of one feature."
            )
        if observed.shape[1] > 1 and is_numbered(simulated) != is_numbered(observed):
            raise InputError("Either the data or the simulations lack names. Name the array's columns in features.")
        return list(simulated.columns)
    if lacking := [repr(name) for name in observed.columns if name not in simulated.columns]:
        raise InputError(
            f"The simulations have no {listed(lacking)}, only {listed(list(map(repr, simulated.columns)), most=20)}. "
            "Rivals must all score the same features: drop the others from the data, or name them in features."
        )
    return list(observed.columns)


def numbers(table: pd.DataFrame, what: str) -> Floats:
    """(rows, features), with NaN where a value is missing."""
    columns = []
    for name, column in table.items():
        try:
            if column.dtype.kind in "cmM":
                raise TypeError(f"its type is {column.dtype}")
            columns.append(column.to_numpy(dtype=np.float64, na_value=np.nan))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{what}: feature {name!r} must hold real numbers ({error}). Number any classes."
            ) from None
        if (infinite := np.isinf(columns[-1])).any():
            raise InputError(f"{what}: feature {name!r} is infinite in row {column.index[infinite.argmax()]}.")
    return np.column_stack(columns)


def resolution(values: Floats) -> tuple[float, bool]:
    """The finest difference that these values can show, and whether they all lie on a lattice of that step."""
    present = values[~np.isnan(values)]
    distinct = np.unique(present)
    gaps = np.diff(distinct)
    if not len(distinct) or (np.abs(distinct).max() < 2**40 and not (distinct % 1).any()):
        return 1.0, True
    # Rounding in a sum can part values that are meant to be equal.
    gaps = gaps[gaps > 1e-12 * np.abs(distinct).max()]
    if not len(gaps):
        return 1e-3 * abs(float(distinct[0])), False
    multiples = gaps / gaps.min()
    if len(gaps) + 1 < len(present) and multiples.max() < 1e4 and np.allclose(multiples, multiples.round(), 0, 1e-3):
        return float(gaps.min()), True
    return float(np.median(gaps)) / max(10, 1000 / len(gaps)), False
