"""The parts of a model, and how it reads a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables import TimeAxis, find_column, match_column, time_axes
from misspec.fitting._rows import Inputs, Rows, Table, as_frame, input_columns, read_columns, read_labels
from misspec.fitting.models._censoring import Limit
from misspec.fitting.optimiser import Arguments, Mask, Parameter, Parameterised
from misspec.laws import Law

_EPSILON = float(np.finfo(float).eps)


class Predictor(Protocol):
    """A function of named values, which broadcast: scalars, columns (n,), and batches (m, 1) or (m, n).

    It gives NaN for values that are impossible, and is never called outside the bounds. It may also have:

    - ``row_wise``: whether a row's value depends on that row alone (the default), or None if that is unknown. If it
      does not, the predictor only ever sees whole tables.
    - ``labels``: the names that it reads as text.
    - ``why_nan``: what to tell a user whose starting values give NaN.
    - ``precision``: the relative error of its values, and ``costly``: whether the search should spare it.
    - ``starts(inputs, y)``: starting values by name, for the parameters that have none.
    """

    @property
    def text(self) -> str: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    def __call__(self, values: Mapping[str, Any], /) -> Floats: ...


class Dependence:
    """What a model must read and fit because its rows depend on each other.

    Attributes
    ----------
    columns, labels
        Further inputs that it reads, as numbers and as text.
    groups
        The column whose groups must be held out whole, if any.
    parameters
        Its own, which the model lists too.
    text
        For reports.
    """

    columns: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    groups: str | None = None
    parameters: tuple[Parameter, ...] = ()
    text = ""

    def hidden(self, inputs: Inputs, n: int) -> dict[str, Any]:
        """Inputs that it derives from a whole table of ``n`` rows. Each row keeps its own when others are left out."""
        return {}


@dataclass(frozen=True, eq=False)
class Statement(Parameterised):
    """What a model is made of, and which columns it reads. Vectors of values follow ``names``.

    Attributes
    ----------
    y
        The measured column.
    predictor
        The law's ``"mean"``.
    parameters
        Those of the law come last.
    arguments
        The law's arguments that are stated. They may use ``mean``.
    labels
        Inputs that are read as text, beside those that the predictors and the levels of parameters name.
    fitted
        For each of the law's arguments that is a fitted constant, its symbol. The others take the law's default.
    times
        For each column of dates or times, by the model's name for it, how it becomes numbers.
    derived
        Functions of the parameters, the constants and each other, to report beside the parameters.
    """

    y: str
    predictor: Predictor
    law: Law
    parameters: tuple[Parameter, ...]
    arguments: Mapping[str, Predictor] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    labels: frozenset[str] = frozenset()
    fitted: Mapping[str, str] = field(default_factory=dict)
    dependence: Dependence = field(default_factory=Dependence)
    times: Mapping[str, TimeAxis] = field(default_factory=dict)
    derived: Mapping[str, Predictor] = field(default_factory=dict)

    @cached_property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.predictor, *self.arguments.values()

    @cached_property
    def symbol_of(self) -> tuple[str, ...]:
        """The name by which the predictors know each parameter."""
        return tuple(parameter.symbol or parameter.name for parameter in self.parameters)

    @cached_property
    def of_law(self) -> Mask:
        """The parameters that are the own constants of the law and of the dependence."""
        own = {*self.fitted.values(), *(parameter.name for parameter in self.dependence.parameters)}
        return np.array([symbol in own for symbol in self.symbol_of], dtype=bool)

    @cached_property
    def limits(self) -> tuple[Limit, ...]:
        """The limits of censoring."""
        return tuple(stated for stated in self.arguments.values() if isinstance(stated, Limit))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that the predictors and the dependence read."""
        used = [*self.predictor.names, *(n for stated in self.arguments.values() for n in stated.names if n != "mean")]
        used += [*self.dependence.columns, *self.dependence.labels]
        return tuple(name for name in dict.fromkeys(used) if name not in self.symbol_of and name not in self.constants)

    @cached_property
    def text_inputs(self) -> tuple[str, ...]:
        texts = self.labels.union(*(getattr(predictor, "labels", ()) for predictor in self.predictors))
        # A column that a formula reads as numbers can label groups just as well.
        texts |= set(self.dependence.labels).difference(*(predictor.names for predictor in self.predictors))
        return tuple(name for name in self.inputs if name in texts)

    @cached_property
    def levels(self) -> dict[str, tuple[str, dict[str, int]]]:
        """For each symbol that has a value for each level: its column, and each level's place among the parameters."""
        levels: dict[str, tuple[str, dict[str, int]]] = {}
        for index, (symbol, parameter) in enumerate(zip(self.symbol_of, self.parameters, strict=True)):
            if parameter.level is not None:
                levels.setdefault(symbol, (parameter.level[0], {}))[1][parameter.level[1]] = index
        return levels

    @cached_property
    def varying(self) -> tuple[str, ...]:
        """The law's arguments that depend on the parameters."""
        moving = {"mean", *self.symbol_of}
        stated = {name for name, predictor in self.arguments.items() if moving & set(predictor.names)}
        return "mean", *(given.name for given in self.law.arguments if given.name in stated | self.fitted.keys())

    @cached_property
    def exact_scale(self) -> bool:
        """Whether the last parameter is a pure scale of the noise, which a fit solves for exactly."""
        scale = self.law.scale
        return self.varying == ("mean", scale) and self.names[-1] == self.fitted.get(scale or "")

    @cached_property
    def costly(self) -> bool:
        return any(getattr(predictor, "costly", False) for predictor in self.predictors)

    @cached_property
    def precision(self) -> float:
        return max(getattr(predictor, "precision", _EPSILON) for predictor in self.predictors)

    @cached_property
    def _defaults(self) -> Arguments:
        return {given.name: np.asarray(given.default) for given in self.law.arguments if given.default is not None}

    def columns(self, table: pd.DataFrame) -> dict[str, str]:
        """The table's own spelling of each column that the model reads, but for y."""
        find_column(table, self.y)
        for name in {name for predictor in self.predictors for name in predictor.names} & set(table.columns):
            if name in self.symbol_of or name in self.constants:
                raise InputError(f"{name!r} is both a column and a parameter or constant. Rename one of the two.")
        by_level = {column: find_column(table, column) for column, _ in self.levels.values()}
        return by_level | input_columns(table, self.inputs, self.y, self.names)

    def timed(self, table: pd.DataFrame) -> Self:
        """The model with the units and origins that its dates and times have in ``table``."""
        names = [name for name in (*self.inputs, self.y) if name not in self.text_inputs]
        axes = time_axes(table, names)
        return replace(self, times={n: axes[column] for n in names if (column := match_column(table, n)) in axes})

    def plain_columns(self, table: pd.DataFrame) -> dict[str, Any]:
        """What the model reads of ``table``, as a dict of arrays that it reads quickly."""
        by_level = {column: read_labels(table, column) for column, _ in self.levels.values()}
        columns = self._read(table, with_y=True)
        limits = {limit.column: limit.read(table, columns[self.y], self.constants) for limit in self.limits}
        return by_level | columns | limits

    def read(self, data: Table, *, with_y: bool = False) -> Rows:
        """The one place where a table becomes a model's inputs. Without y, the outcomes are NaN."""
        inputs = self._read(data, with_y=with_y)
        for symbol, (column, places) in self.levels.items():
            labels = read_columns(data, (), [column], self.y, with_y=False, times={})[column]
            distinct, codes = np.unique(labels, return_inverse=True)
            held = {label: self.constants.get(f"{symbol}[{label}]", np.nan) for label in distinct.tolist()}
            for label in (label for label in held if label not in places and np.isnan(held[label])):
                raise InputError(f"{symbol} was fitted for {column} = {', '.join(places)}, and not for {label!r}.")
            # No formula can spell this name, so it is no column's.
            inputs[f"`{symbol}"] = np.array([places.get(label, 0) for label in held])[codes]
            if any(name.startswith(f"{symbol}[") for name in self.constants):
                inputs[f"`{symbol}, held"] = np.array(list(held.values()))[codes]
        if with_y:
            y = inputs.pop(self.y)
            inputs |= {limit.column: limit.read(data, y, self.constants) for limit in self.limits}
        else:
            y = np.full(len(next(iter(inputs.values()))) if inputs else len(as_frame(data)), np.nan)
        return Rows(inputs | self.dependence.hidden(inputs, y.size), y)

    def _read(self, data: Table, *, with_y: bool) -> dict[str, Any]:
        numbers = [name for name in self.inputs if name not in self.text_inputs]
        return read_columns(data, numbers, self.text_inputs, self.y, with_y=with_y, times=self.times)
