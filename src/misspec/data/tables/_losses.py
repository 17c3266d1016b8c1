"""Tables of pointwise losses made in any language: one column a model."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError, warn
from misspec._files import PathLike
from misspec.data.tables._cells import is_number
from misspec.data.tables._columns import (
    describe_columns,
    find_column,
    finite_column,
    folded,
    label_column,
    match_column,
    source_of,
)
from misspec.data.tables._table import read_table

# What pandas, R, readr and people call a column that numbers the rows.
_ROW_NAMES = frozenset(
    {"unnamed:0", "x", "1", "#", "index", "row", "rowname", "rownames", "id", "i", "n", "obs", "observation"}
)


def read_losses(
    observed_path: PathLike, simulated_path: PathLike, *, groups: str | None = None, **table_options: Any
) -> tuple[dict[str, tuple[Floats, Floats]], NDArray[Any] | None]:
    """Each model's observed and simulated losses, paired by column name, and the labels in the column ``groups``.

    A simulated column may end before the others. Row names, as R and pandas write them, are no model; nor is
    a column of text that stands in one file only.
    """
    observed = read_table(observed_path, **table_options)
    simulated = read_table(simulated_path, **table_options)
    labels = None
    if groups is not None:
        labels = label_column(observed, groups)
        observed = observed.drop(columns=find_column(observed, groups))
        simulated = simulated.drop(columns=match_column(simulated, groups) or [])
    observed, simulated = _without_row_names(observed), _without_row_names(simulated)
    observed, simulated = _without_remarks(observed, simulated), _without_remarks(simulated, observed)

    partners: dict[str, str] = {}
    for name in observed.columns:
        partner = match_column(simulated, name)
        if partner is None or partner in partners.values():
            raise InputError(
                f"{source_of(simulated)}: there is no column for the model {name!r} of {source_of(observed)}. "
                f"{describe_columns(simulated, name)} If {name!r} is no model, remove it or name it as the groups."
            )
        partners[name] = partner
    for name in simulated.columns:
        if name not in partners.values():
            raise InputError(
                f"{source_of(observed)}: there is no column for the model {name!r} of {source_of(simulated)}. "
                f"{describe_columns(observed, name)} Each model needs a column in both files."
            )
    losses = {name: (finite_column(observed, name), _up_to_last(simulated, partners[name])) for name in partners}
    return losses, labels


def _without_row_names(table: pd.DataFrame) -> pd.DataFrame:
    unnamed = table.attrs["unnamed"]
    if table.columns.empty:
        raise InputError(f"{source_of(table)}: there is no column of losses beside the groups.")
    if set(table.columns) <= set(unnamed):
        raise InputError(f"{source_of(table)}: the models have no names. {describe_columns(table, '')}")
    while table.shape[1] > 1:
        first = table.iloc[:, 0]
        if first.dtype.kind == "i":
            row_names = folded(first.name) in _ROW_NAMES and first.is_unique
        else:
            row_names = first.is_unique and bool(pd.to_numeric(first, errors="coerce").isna().all())
            row_names = row_names and first.dtype.kind == "O" and folded(first.name) in _ROW_NAMES | {"name", "label"}
        if not (row_names or first.name in unnamed):
            break
        table = table.iloc[:, 1:]
    return table


def _without_remarks(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    remarks = [
        name
        for name in table.columns
        if match_column(other, name) is None and not any(is_number(str(cell)) for cell in table[name].dropna())
    ]
    warn(
        f"{source_of(table)}: the column {name!r} holds no losses, and is left out. "
        "If it labels observations that depend on each other, name it with the option groups."
        for name in remarks
    )
    return table.drop(columns=remarks)


def _up_to_last(table: pd.DataFrame, name: str) -> Floats:
    last = table[name].last_valid_index()
    return finite_column(table if last is None else table.loc[:last], name)
