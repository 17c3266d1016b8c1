"""A model with parameters: a predictor and a noise law.

Axes: sets of parameters first, rows last. The caller silences NumPy's warnings.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.fitting._rows import Inputs, Rows, Table, as_frame
from misspec.fitting._words import place
from misspec.fitting.models._censoring import Limit
from misspec.fitting.models._statement import Dependence, Statement
from misspec.fitting.optimiser import Arguments, BestFit, Likelihood, Mask, Problem, optimise
from misspec.fitting.scoring import Folds, Scores, fold_scores, test_scores

_ONE = np.ones(())
_EPSILON = float(np.finfo(float).eps)


class Perturbation(NamedTuple):
    """Residuals that are shifted by ``bias``, and are ``level`` times ``scatter`` about that."""

    bias: Floats
    level: float
    scatter: Floats


class Independent(Dependence):
    """Rows that are independent, given their inputs. A model of dependent rows overrides what differs."""

    def within(self, groups: str) -> "Independent":
        """The same, once it is known that the column ``groups`` marks the rows that depend on each other."""
        return self

    def check(self, model: "Model", rows: Rows) -> None:
        """Refuse rows that it cannot score."""

    def doubts(self, model: "Model", rows: Rows, values: Floats) -> Iterator[str]:
        yield from ()

    def optimise(
        self, model: "Model", rows: Rows, *, restarts: int, rng: np.random.Generator, warm: Floats | None
    ) -> tuple[Problem, BestFit]:
        problem = self.problem(model, rows)
        warm = None if warm is None else warm[: len(problem.names)]
        return problem, optimise(problem, restarts=restarts, rng=rng, warm=warm)

    def problem(self, model: "Model", rows: Rows) -> Problem:
        return model.likelihood(rows)

    def arguments(self, model: "Model", rows: Rows, values: Floats) -> Arguments:
        """The law's arguments for each row, given the earlier ones."""
        return model.at(rows.inputs, values)

    def losses(self, model: "Model", rows: Rows, values: Floats) -> Floats:
        """A term for each row; they sum to the negative log likelihood."""
        return np.asarray(model.law.loss(rows.y, self.arguments(model, rows, values)))

    def units(self, rows: Rows) -> Any:
        """The number of each row's independent unit, or None if each row is its own."""

    def simulate(
        self, model: "Model", rows: Rows, values: Floats, rng: np.random.Generator, size: tuple[int, ...]
    ) -> Floats:
        return np.asarray(model.law.draw(self.arguments(model, rows, values), (*size, rows.y.shape[-1]), rng))

    def perturbed(
        self, model: "Model", rows: Rows, values: Floats, shift: Perturbation, rng: np.random.Generator
    ) -> Floats:
        return np.asarray(model.law.perturbed(self.arguments(model, rows, values), *shift, rng))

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
class Model(Statement):
    """What the engine fits."""

    dependence: Independent = field(default_factory=Independent)

    @cached_property
    def curve_alone(self) -> Self:
        """The model without the columns that only its noise reads."""
        return replace(self, arguments={}, dependence=Independent())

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
        if values is None:
            # At 0, a parameter could switch off the part that ties rows together.
            values = np.where(self._some_start() == 0, np.clip(1.0, self.lower, self.upper), self._some_start())
        half = slice(1, None, 2)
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
        if np.isnan(value["mean"]) and hasattr(self.predictor, "why_nan"):
            return row, self.predictor.why_nan
        stated = "".join(f" and {name} is {value[name]:g}" for name, given in self.arguments.items() if given.names)
        return row, f"the curve is {value['mean']:g}{stated}, where the noise model needs {self.law.needs}"


def noise_text(model: Model) -> str:
    """The law and its arguments, in words."""
    stated = [
        f"{argument.setting} where {argument.text}" if isinstance(argument, Limit) else f"{name} = {argument.text}"
        for name, argument in model.arguments.items()
    ]
    fitted = [f"{name} fitted" for name in model.fitted]
    return ", ".join(filter(None, [model.law.name, *stated, *fitted, model.dependence.text]))
