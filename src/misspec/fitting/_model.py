"""A model with parameters: a predictor and a noise law.

Axes: sets of parameters first, rows last. The caller silences NumPy's warnings.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.data.tables import TimeAxis, find_column, match_column, time_axes
from misspec.fitting._censoring import Limit
from misspec.fitting._folds import Folds
from misspec.fitting._predictive import Scores
from misspec.fitting._rows import Inputs, Rows, Table, as_frame, input_columns, read_columns, read_labels
from misspec.fitting._validation import fold_scores, test_scores
from misspec.fitting._words import place
from misspec.fitting.optimiser import Arguments, Likelihood, Mask, Optimum, Parameter, Parameterised, Problem, optimise
from misspec.laws import Law

_ONE = np.ones(())
_EPSILON = float(np.finfo(float).eps)


class Predictor(Protocol):
    """A function of named values, which broadcast: scalars, columns (n,), and batches (m, 1) or (m, n).

    It gives NaN for values that are impossible, and is never called outside the bounds. It may also have:

    - ``row_wise``: whether a row's value depends on that row alone (the default), or None if that is unknown. If it
      does not, the predictor only ever sees whole tables.
    - ``labels``: the names that it reads as text.
    - ``precision``: the relative error of its values, and ``costly``: whether the search should spare it.
    - ``starts(inputs, y)``: starting values by name, for the parameters that have none.
    """

    @property
    def text(self) -> str: ...
    @property
    def names(self) -> tuple[str, ...]: ...
    def __call__(self, values: Mapping[str, Any], /) -> Floats: ...


class Independent:
    """Rows that are independent, given their inputs. A model of dependent rows overrides what differs.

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

    def within(self, groups: str) -> "Independent":
        """The same, once it is known that the column ``groups`` marks the rows that depend on each other."""
        return self

    def hidden(self, inputs: Inputs, n: int) -> dict[str, Any]:
        """Inputs that it derives from a whole table of ``n`` rows. Each row keeps its own when others are left out."""
        return {}

    def check(self, model: "Model", rows: Rows) -> None:
        """Refuse rows that it cannot score."""

    def doubts(self, model: "Model", rows: Rows, values: Floats) -> Iterator[str]:
        yield from ()

    def optimise(
        self, model: "Model", rows: Rows, *, restarts: int, rng: np.random.Generator, warm: Floats | None
    ) -> tuple[Problem, Optimum]:
        problem = self.problem(model, rows)
        warm = None if warm is None else warm[: len(problem.names)]
        return problem, optimise(problem, restarts=restarts, rng=rng, warm=warm)

    def problem(self, model: "Model", rows: Rows) -> Problem:
        return model.likelihood(rows)

    def losses(self, model: "Model", rows: Rows, values: Floats) -> Floats:
        """A term for each row; they sum to the negative log likelihood."""
        return np.asarray(model.law.loss(rows.y, model.at(rows.inputs, values)))

    def units(self, rows: Rows) -> Any:
        """The number of each row's independent unit, or None if each row is its own."""

    def simulate(
        self, model: "Model", rows: Rows, values: Floats, rng: np.random.Generator, size: tuple[int, ...]
    ) -> Floats:
        return np.asarray(model.law.draw(model.at(rows.inputs, values), (*size, rows.y.shape[-1]), rng))

    def perturbed(
        self,
        model: "Model",
        rows: Rows,
        values: Floats,
        bias: Floats,
        level: float,
        scatter: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """Outcomes whose residuals are shifted by ``bias``, and are ``level`` times ``scatter`` about that."""
        return np.asarray(model.law.perturbed(model.at(rows.inputs, values), bias, level, scatter, rng))

    def refit(self, model: "Model", rows: Rows, values: Floats, tolerance: float) -> tuple[Floats, Mask]:
        """From ``values``, the best values for each of many outcomes (fits, n), and whether they converged."""
        if type(self).problem is Independent.problem:
            batches = [(model.likelihood(rows), len(rows.y))]
        else:
            batches = [(self.problem(model, Rows(rows.inputs, y)), 1) for y in rows.y]  # type: ignore[misc]
        found = []
        for problem, count in batches:
            descend = problem.settle if isinstance(problem, Likelihood) else problem.descend
            optima = descend(np.tile(values[: len(problem.names)], (count, 1)), tolerance=tolerance, max_steps=40)
            found.append((problem.complete(optima.values), optima.converged))
        return np.vstack([best for best, _ in found]), np.hstack([converged for _, converged in found])

    def hold_out(
        self, model: "Model", rows: Rows, folds: Folds | None, values: Floats, *, test: Rows | None, tolerance: float
    ) -> Scores:
        """Predict each fold from the others, or else ``test`` from ``rows``. ``values`` is a fit to all of ``rows``."""
        likelihood = model.likelihood(rows)
        values = values[: len(likelihood.names)]
        if test is not None:
            return test_scores(likelihood, model.likelihood(test), values, tolerance)
        assert folds is not None
        return fold_scores(likelihood, folds, values, tolerance)[0]


@dataclass(frozen=True, eq=False)
class Model(Parameterised):
    """What the engine fits. Vectors of values follow ``names``.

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
    dependence: Independent = field(default_factory=Independent)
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
    def curve_alone(self) -> Self:
        """The model without the columns that only its noise reads."""
        return replace(self, arguments={}, dependence=Independent())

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

    def rows(self, data: Table) -> Rows:
        """The inputs and outcomes of a table, which the law must allow."""
        rows = self.read(data, with_y=True)
        given = self.given(rows.inputs)
        if "trials" in given:
            trials = np.broadcast_to(given["trials"], rows.y.shape)
            for row in np.flatnonzero(~(trials >= 1) | (trials != np.round(trials)))[:1]:
                where = place(as_frame(data), row)
                raise InputError(f"trials must be a whole number from 1 up, but is {trials[row]:g} on {where}.")
        allowed = self.law.allows(rows.y, given)
        if not allowed.all():
            first = int(allowed.argmin())
            raise InputError(
                f"This noise model needs {self.law.outcomes}, but {self.y!r} is {rows.y[first]:g} on "
                f"{place(as_frame(data), first)}. Choose another noise model."
            )
        self.dependence.check(self, rows)
        return rows

    def given(self, inputs: Inputs) -> Arguments:
        """The law's arguments that are part of the data."""
        names = [argument.name for argument in self.law.arguments if argument.given]
        symbols = {**self.constants, **inputs}
        return {
            name: self.arguments[name](symbols) if name in self.arguments else self._defaults[name] for name in names
        }

    def symbols(self, inputs: Inputs, values: Floats) -> dict[str, Any]:
        """Constants, columns and parameters by name, at ``values`` (k,) or (m, k). An exact scale may be left out."""
        symbols = {**self.constants, **inputs}
        symbols.update(zip(self.symbol_of, values if values.ndim == 1 else values.T[..., None], strict=False))
        for symbol in self.levels:
            symbols[symbol] = values[..., inputs[f"`{symbol}"]]
            if (held := inputs.get(f"`{symbol}, held")) is not None:
                symbols[symbol] = np.where(np.isnan(held), symbols[symbol], held)
        return symbols

    def evaluate(self, symbols: Mapping[str, Any]) -> Arguments:
        """The law's arguments. An exact scale that was left out is 1."""
        at = self._defaults | {"mean": self.predictor(symbols)}
        for name, symbol in self.fitted.items():
            at[name] = symbols.get(symbol, _ONE)
        for name, stated in self.arguments.items():
            at[name] = stated({**symbols, "mean": at["mean"]})
        return at

    def at(self, inputs: Inputs, values: Floats) -> Arguments:
        return self.evaluate(self.symbols(inputs, values))

    def problem(self, rows: Rows) -> Problem:
        return self.dependence.problem(self, rows)

    def losses(self, rows: Rows, values: Floats) -> Floats:
        return self.dependence.losses(self, rows, values)

    def simulate(self, rows: Rows, values: Floats, rng: np.random.Generator, size: tuple[int, ...] = ()) -> Floats:
        return self.dependence.simulate(self, rows, values, rng, size)

    def likelihood(self, rows: Rows) -> Likelihood:
        """The problem of fitting ``rows`` as if they were independent."""
        parameters, scale_bounds = self.parameters, None
        if self.exact_scale:
            # A curve through every point would have sigma 0 and an infinite likelihood.
            parameters, scale = parameters[:-1], parameters[-1]
            scale_bounds = max(scale.lower, self.rounding(rows.y)), scale.upper
        return Likelihood(
            lambda points: self.at(rows.inputs, points),
            rows.y,
            self.law,
            parameters,
            varying=self.varying[:1] if self.exact_scale else self.varying,
            scale_bounds=scale_bounds,
            columns={name: rows.inputs[name] for name in self.inputs if name not in self.text_inputs},
            costly=self.costly,
            precision=self.precision,
            subset=lambda positions: self.likelihood(rows.take(positions)) if self.row_wise(rows) else None,
        )

    def rounding(self, y: Floats) -> float:
        """The scale of the noise that float64 alone gives these outcomes."""
        size = np.abs(y).max()
        return float(_EPSILON * (1.0 if self.law.positive else np.nan_to_num(size) or 1.0))

    def row_wise(self, rows: Rows, values: Floats | None = None) -> bool:
        """Whether each row's value depends on that row alone. A predictor that does not say is tried on a part."""
        stated = [getattr(predictor, "row_wise", True) for predictor in self.predictors]
        if None not in stated or False in stated:
            return all(stated)
        values, half = self._some_start() if values is None else values, slice(1, None, 2)
        whole = self.at(rows.inputs, values)
        try:
            part = self.at(rows.take(half).inputs, values)
            expected = {name: np.broadcast_to(value, rows.y.shape)[half] for name, value in whole.items()}
            return all(np.allclose(part[name], expected[name], rtol=1e-3, atol=0) for name in whole)
        except Exception:  # The user's function cannot take a part of the table, which is an answer too.
            return False

    def started(self, rows: Rows) -> Self:
        """The model with the starts that its predictor and its law can take from the data, where it has none."""
        model = self
        if hasattr(self.predictor, "starts") and np.isnan(self.start[~self.of_law]).any():
            model = model._with_starts(self.predictor.starts(rows.inputs, rows.y))
        if not self.exact_scale and np.isnan(model.start[self.of_law]).any():
            known = np.isfinite(model.start[~self.of_law]).all()
            at = model.at(rows.inputs, model._some_start()) if known else {"mean": rows.y.mean(keepdims=True)}
            found = self.law.starts(rows.y, at)
            model = model._with_starts({symbol: found[name] for name, symbol in self.fitted.items()})
        return model

    def _with_starts(self, starts: Mapping[str, Any]) -> Self:
        parameters = []
        for symbol, given in zip(self.symbol_of, self.parameters, strict=True):
            start = np.clip(starts.get(given.name, starts.get(symbol, math.nan)), given.lower, given.upper)
            parameters.append(replace(given, start=float(start)) if math.isnan(given.start) else given)
        return replace(self, parameters=tuple(parameters))

    def _some_start(self) -> Floats:
        return np.where(np.isnan(self.start), np.clip(1.0, self.lower, self.upper), self.start)

    def impossible(self, y: Floats, at: Arguments) -> tuple[int, str] | None:
        """The first row with no finite loss, and the reason."""
        possible = np.isfinite(self.law.loss(y, at))
        if possible.all():
            return None
        row = int(possible.argmin())
        value = {name: np.broadcast_to(argument, y.shape)[row] for name, argument in at.items()}
        stated = "".join(f" and {name} is {value[name]:g}" for name, given in self.arguments.items() if given.names)
        return row, f"the curve is {value['mean']:g}{stated}, where the noise model needs {self.law.needs}"


def noise_text(model: Model) -> str:
    """The law and its arguments, in words."""
    stated = [f"{name} = {argument.text}" for name, argument in model.arguments.items()]
    fitted = [f"{name} fitted" for name in model.fitted]
    return ", ".join(filter(None, [model.law.name, *stated, *fitted, model.dependence.text]))
