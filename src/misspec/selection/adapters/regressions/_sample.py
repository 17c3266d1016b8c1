"""Rows of inputs and outcomes, in the form that the caller gave and in the one that each model takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.data.tables import find_column, finite_column, match_column
from misspec.selection._outcomes import input_table


def ancestors(model: object) -> set[str]:
    """The names of a model's classes, by which it is known without importing its library."""
    return {kind.__name__ for kind in type(model).__mro__}


def is_pair(data: Any) -> bool:
    return (
        isinstance(data, tuple | list)
        and len(data) == 2
        and all(hasattr(part, "__len__") or hasattr(part, "shape") for part in data)
    )


def is_table(data: Any) -> bool:
    return isinstance(data, pd.DataFrame | Mapping)


def rows_of(values: Any, rows: NDArray[Any]) -> Any:
    if values is None:
        return None
    return (
        values.iloc[rows]
        if hasattr(values, "iloc")
        else (values if hasattr(values, "shape") else np.asarray(values))[rows]
    )


@dataclass(frozen=True, eq=False)
class Sample:
    """``inputs`` is None for outcomes alone. ``name`` is the outcome's column, if the data were one table."""

    inputs: Any
    y: NDArray[Any]
    name: str | None = None

    @classmethod
    def of(cls, data: Any, name: str | None) -> Self:
        """From a table whose column ``name`` holds the outcomes, a pair ``(X, y)``, or outcomes alone."""
        if data is None:
            raise InputError("it needs data to score: pass (X, y), or a table.")
        if is_table(data):
            if name is None:
                raise InputError("nothing says which column of the table it predicts. Name it, as in y='rate'.")
            table = data if isinstance(data, pd.DataFrame) else pd.DataFrame(dict(data))
            column = find_column(table, name)
            y = finite_column(table, column) if table[column].dtype.kind == "f" else table[column].to_numpy()
            return cls(table.drop(columns=column), y, column)
        inputs: Any
        inputs, y = data if is_pair(data) else (None, data)
        if isinstance(inputs, pd.DataFrame | pd.Series) and hasattr(y, "iloc") and not inputs.index.equals(y.index):
            if not (y.index.is_unique and len(y) == len(inputs) and inputs.index.isin(y.index).all()):
                raise InputError("X and y have different row labels. To pair them by position, pass y.to_numpy().")
            y = y.loc[inputs.index]
        y = np.asarray(y)
        if y.ndim == 0 or y.shape[1:] not in ((), (1,)):
            raise InputError(f"y must hold one outcome an observation, but its shape is {y.shape}.")
        if inputs is not None and (count := np.shape(inputs)[0]) != len(y):
            raise InputError(f"X has {count} rows, but y has {len(y)} outcomes.")
        return cls(inputs, y.reshape(-1))

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def numbers(self) -> Floats:
        return finite_array(self.y, "y", ndim=1, item="observation")

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, inputs=rows_of(self.inputs, rows), y=self.y[rows])

    def with_outcomes(self, y: Any) -> Self:
        return replace(self, y=np.asarray(y).reshape(-1))

    def as_given(self) -> Any:
        return self.table(self.name) if self.name else self.y if self.inputs is None else (self.inputs, self.y)

    def columns(self) -> pd.DataFrame | None:
        """The inputs by name. Those of an array are x, or x0, x1 and so on."""
        return None if self.inputs is None else input_table(self.inputs, len(self))

    def table(self, name: str) -> pd.DataFrame:
        """The inputs and, as the column ``name``, the outcomes."""
        columns = self.columns()
        if self.name is not None and match_column(pd.DataFrame(columns=[self.name]), name) is None:
            raise InputError(
                f"it predicts {name!r}, but its rivals predict {self.name!r}. All must describe one column."
            )
        if columns is not None and self.name is None and name in columns:
            raise InputError(f"X holds the outcome's column {name!r}. Take it out of X, or pass the table alone.")
        table = pd.DataFrame(index=range(len(self))) if columns is None else columns.copy(deep=False)
        table[self.name or name] = self.y
        return table

    def pair(self, model: Any = None) -> tuple[Any, NDArray[Any]]:
        """``(X, y)``. Of a table, a fitted scikit-learn ``model`` gets the columns that it was fitted to."""
        if self.inputs is None:
            raise InputError("it predicts y from X, so data must be the pair (X, y), or a table.")
        names = getattr(model, "feature_names_in_", None)
        if self.name is None or names is None or list(names) == list(self.inputs):
            return self.inputs, self.y
        return self.inputs[[find_column(self.inputs, name) for name in names]].set_axis(names, axis=1), self.y
