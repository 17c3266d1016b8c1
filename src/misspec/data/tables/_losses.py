"""Tables of pointwise losses made in any language: one column a model."""

from typing import Any

import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError, warn
from misspec._files import PathLike
from misspec.data.tables._cells import is_number
from misspec.data.tables._table import open_table
from misspec.data.tables.columns import (
    column_doubts,
    describe_columns,
    find_column,
    finite_column,
    folded,
    label_column,
    match_column,
    source_of,
)

# What pandas, R, readr and people call a column that numbers the rows.
_ROW_NAMES = frozenset(
    {"unnamed:0", "x", "1", "#", "index", "row", "rowname", "rownames", "id", "i", "n", "obs", "observation"}
)


def read_losses(
    observed_path: PathLike,
    simulated_path: PathLike | None = None,
    *,
    groups: str | None = None,
    replications: str | None = None,
    **table_options: Any,
) -> tuple[dict[str, tuple[Floats, Floats | None]], NDArray[Any] | None, NDArray[Any] | None]:
    """Each model's observed and simulated losses, paired by column name; and the labels in the two columns named.

    A simulated column may end before the others. Row names, as R and pandas write them, are no model; nor is
    a column of labels or times.
    """
    labelling = [name for name in (groups, replications) if name is not None]
    observed = open_table(observed_path, **table_options)
    group_labels, run_labels = (
        None if name is None else label_column(observed, name) for name in (groups, replications)
    )
    observed = _without_row_names(observed, labelling)
    simulated = None if simulated_path is None else open_table(simulated_path, **table_options)
    simulated = None if simulated is None else _without_row_names(simulated, labelling)
    observed, simulated = _without_labels(observed, simulated)
    warn(column_doubts(observed, observed.columns))
    if simulated is None:
        return {name: (finite_column(observed, name), None) for name in observed.columns}, group_labels, run_labels
    partners = _partners(observed, simulated)
    warn(column_doubts(simulated, simulated.columns))
    losses = {name: (finite_column(observed, name), _up_to_last(simulated, partners[name])) for name in partners}
    return dict(losses), group_labels, run_labels


def _partners(observed: pd.DataFrame, simulated: pd.DataFrame) -> dict[str, str]:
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
    return partners


def _without_row_names(table: pd.DataFrame, labelling: list[str]) -> pd.DataFrame:
    table = table.drop(columns=[column for name in labelling if (column := match_column(table, name)) is not None])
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


def _without_labels(observed: pd.DataFrame, simulated: pd.DataFrame | None) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Leave out each column that holds no number, unless it holds a model's losses in the other file."""

    def reduced(table: pd.DataFrame, other: pd.DataFrame | None) -> pd.DataFrame:
        modelled = set() if other is None else {folded(name) for name in other if not _holds_labels(other, name)}
        labels = [name for name in table if _holds_labels(table, name) and folded(name) not in modelled]
        warn(
            f"{source_of(table)}: the column {name!r} holds no losses, and is left out. "
            "If it labels observations that depend on each other, name it with the option groups."
            for name in labels
            if table is observed or name not in observed
        )
        if len(labels) == table.shape[1]:
            raise InputError(f"{source_of(table)}: no column holds losses. Each model needs a column of numbers.")
        for name in table.attrs["repeated"]:
            if not set(table.attrs["repeated"][name]) & set(table) <= set(labels):
                find_column(table, name)
        return table.drop(columns=labels)

    return reduced(observed, simulated), None if simulated is None else reduced(simulated, observed)


def _holds_labels(table: pd.DataFrame, name: str) -> bool:
    column = table[name].dropna()
    return column.empty or (
        column.dtype.kind not in "iuf" and not any(is_number(str(cell)) for cell in column.unique())
    )


def _up_to_last(table: pd.DataFrame, name: str) -> Floats:
    last = table[name].last_valid_index()
    return finite_column(table if last is None else table.loc[:last], name)
