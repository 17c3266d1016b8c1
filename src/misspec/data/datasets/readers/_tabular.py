"""A table's columns as inputs and targets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec.data.datasets._dataset import Contents, Split
from misspec.data.datasets._encoding import (
    describe_inputs,
    dressed_number,
    encode_inputs,
    gap_doubts,
    is_numeric,
    labels_as_text,
)
from misspec.data.datasets._targets import as_text, listing, positions
from misspec.data.tables import (
    column_doubts,
    find_column,
    finite_column,
    match_column,
    source_of,
)


def from_table(table: pd.DataFrame, targets: Sequence[str], ignore: Sequence[str], task: str | None) -> Contents:
    """Every column that is neither a target nor ignored is an input."""
    source = source_of(table)
    if not targets:
        raise InputError(f"{source}: name the target column (--target), one of {listing(list(table.columns))}.")
    targets = [find_column(table, name) for name in targets]
    left_out = {*targets, *(find_column(table, name) for name in ignore)}
    doubts = []
    first = table.columns[0]
    # pandas and R write their row names into a first column that has no heading.
    if list(table.attrs["unnamed"]) == [first] and first not in left_out and table[first].is_unique:
        left_out.add(first)
        doubts.append(f"{source}: the first column has no name, and is left out as row names. To use it, name it.")
    names = [name for name in table.columns if name not in left_out]
    if not names:
        raise InputError(f"{source} has no column left for the inputs.")
    inputs, noticed = describe_inputs(table, names)
    doubts += [*column_doubts(table, [*names, *targets]), *noticed]
    split, met = _encode(table, inputs, targets, task)
    return Contents({"all": split}, columns={"inputs": inputs, "targets": targets}, doubts=(*doubts, *met))


def from_table_like(table: pd.DataFrame, layout: Mapping[str, Any], labelled: bool) -> Contents:
    """Take by name the columns that a model was trained on, and its targets if they are filled in."""
    if "inputs" not in layout:
        raise InputError(f"{source_of(table)} is a table, but the model was trained on {layout['kind']}.")
    # A run that knows the class "7" has read "007" as a number.
    if layout["classes"] and (target := match_column(table, layout["targets"][0])) is not None:
        labels = table[target]
        if (
            labels.dtype.kind in "iuf"
            and labels.notna().all()
            and positions(labels_as_text(table, target), layout["classes"]).min() < 0
        ):
            table = table.assign(**{target: as_text(labels.to_numpy())})
    found = [match_column(table, name) for name in layout["targets"]]
    labelled = labelled and None not in found and table[found].notna().any(axis=None)
    split, met = _encode(table, layout["inputs"], layout["targets"] if labelled else [], layout["task"])
    return Contents({"all": split}, doubts=tuple(met))


def _encode(
    table: pd.DataFrame, inputs: Sequence[Mapping[str, Any]], targets: Sequence[str], task: str | None
) -> tuple[Split, list[str]]:
    encoded, gaps, doubts = encode_inputs(table, inputs)
    return Split(encoded, _outcomes(table, targets, task), np.arange(len(table))), [*gap_doubts(table, gaps), *doubts]


def _outcomes(table: pd.DataFrame, targets: Sequence[str], task: str | None) -> NDArray[Any] | None:
    if not targets:
        return None
    if len(targets) == 1 and task != "regression":
        column = table[find_column(table, targets[0])]
        if task == "classification" or not is_numeric(column):
            labels = labels_as_text(table, targets[0])
            if task is None and (cell := dressed_number(pd.unique(labels).tolist())):
                raise InputError(
                    f"{source_of(table)}, line {table.index[np.argmax(labels == cell)]}, column {targets[0]!r}: "
                    f"{cell!r} is not a number. Write the targets as numbers alone, with any unit in the header; or if "
                    "they are classes, set the task to classification."
                )
            return labels
    return np.column_stack([finite_column(table, name) for name in targets])
