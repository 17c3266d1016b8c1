"""One fit of a model to all the rows of a table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats, integer
from misspec._errors import InputError
from misspec.data.tables import match_column
from misspec.fitting._rows import Rows, Table, as_frame, with_outcomes
from misspec.fitting._words import FitError, place, with_error
from misspec.fitting.models._model import Model
from misspec.fitting.optimiser import BestFit, Likelihood, Mask, Problem, curvature, inverse_hessian
from misspec.laws import LimitingArgument

MAX_RESTARTS = 10_000


@dataclass(frozen=True, eq=False)
class Estimate:
    """A model at its maximum likelihood on ``rows``. ``groups`` labels the rows that depend on each other."""

    model: Model
    rows: Rows
    values: Floats
    covariance: Floats
    converged: bool
    warnings: tuple[str, ...] = ()
    groups: Any = None
    # Distinct optima that fit about as well, each with its log likelihood; and `Optimum.spans`.
    others: tuple[tuple[Floats, float], ...] = ()
    spans: Mapping[int, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def log_likelihood(self) -> float:
        return -float(self.losses(self.rows).sum())

    @property
    def inside(self) -> bool:
        return bool(((self.model.lower <= self.values) & (self.values <= self.model.upper)).all())

    @property
    def undetermined(self) -> list[str]:
        """The parameters that have no error, although they neither lie on a bound nor place a step."""
        free = (self.values != self.model.lower) & (self.values != self.model.upper)
        unknown = np.flatnonzero(np.isnan(np.diag(self.covariance)) & free)
        return [self.model.names[index] for index in unknown if index not in self.spans]

    def moved_to(self, values: Floats) -> Self:
        return type(self)(self.model, self.rows, values, np.full_like(self.covariance, np.nan), converged=False)

    def predict(self, data: Table) -> Floats:
        model = self.model.curve_alone
        rows = model.read(data)
        with np.errstate(all="ignore"):
            return np.broadcast_to(model.at(rows.inputs, self.values)["mean"], rows.y.shape).copy()

    def losses(self, rows: Rows) -> Floats:
        if not self.inside:
            return np.full(rows.y.shape, np.inf)
        with np.errstate(all="ignore"):
            losses = self.model.losses(rows, self.values)
        return np.where(np.isfinite(losses), losses, np.inf)

    def simulate(self, rng: np.random.Generator, size: int) -> Floats:
        """Other outcomes (size, n) of the rows that were fitted."""
        with np.errstate(all="ignore"):
            return self.model.simulate(self.rows, self.values, rng, (size,))

    def simulate_table(self, data: Table, rng: np.random.Generator) -> Table:
        model = self.model
        # Where rows were censored is known only from their outcomes.
        rows = model.read(data, with_y=bool(model.limits) and match_column(as_frame(data), model.y) is not None)
        if not self.inside:
            raise InputError(f"The curve cannot be simulated at {self}, which is outside its bounds.")
        with np.errstate(all="ignore"):
            possible = np.broadcast_to(model.law.possible(model.at(rows.inputs, self.values)), rows.y.shape)
            if not possible.all():
                where = place(as_frame(data), int(possible.argmin()))
                raise InputError(f"The curve cannot be simulated on {where}: the noise model needs {model.law.needs}.")
            outcomes = model.simulate(rows, self.values, rng)
        simulated = with_outcomes(data, model.y, outcomes)
        for limit in model.limits:
            if limit.column in rows.inputs:
                limit.record(simulated, rows.y, outcomes, rows.inputs[limit.column], model.inputs)
        return simulated

    def refit_many(self, outcomes: Floats, tolerance: float = 1e-3) -> tuple[Floats, Floats, Mask]:
        """For other ``outcomes`` (fits, n) of the same rows: the values, each row's loss, and which fits converged."""
        model, inputs = self.model, self.rows.inputs
        with np.errstate(all="ignore"):
            values, converged = model.dependence.refit(model, Rows(inputs, outcomes), self.values, tolerance)
            return values, model.losses(Rows(inputs, outcomes), values), converged

    def __str__(self) -> str:
        described = zip(self.model.names, self.values.tolist(), np.sqrt(np.diag(self.covariance)).tolist(), strict=True)
        return ", ".join(f"{name} = {with_error(value, error)}" for name, value, error in described)


@np.errstate(all="ignore")
def estimate(
    model: Model,
    table: pd.DataFrame,
    *,
    restarts: int,
    rng: np.random.Generator,
    warm: Mapping[str, float] | None = None,
    groups: Any = None,
) -> Estimate:
    """Maximise the likelihood. With ``warm`` values for some parameters, restarts wait until those have failed."""
    restarts = integer(restarts, "restarts", minimum=0, maximum=MAX_RESTARTS)
    model.columns(table)
    rows = model.rows(table)
    if rows.y.size < len(model.names):
        raise FitError(f"{rows.y.size} rows cannot determine {len(model.names)} parameters {model.names}.")
    model = model.started(rows)
    start = None if warm is None else _warm(model, warm)
    problem, optimum = model.dependence.optimise(model, rows, restarts=restarts, rng=rng, warm=start)
    if not np.isfinite(optimum.total):
        at = model.at(rows.inputs, model._some_start())
        row, reason = model.impossible(rows.y, at) or (0, "the loss overflows")
        # With nothing to fit, the fault lies in the formula and not in a fit.
        raise (FitError if problem.names else InputError)(
            f"At the starting values, on {place(table, row)}, {reason}. "
            f"{'No restart mended that. ' if restarts and problem.names else ''}Check that row, the formula and start."
        )
    values = problem.complete(optimum.values[None])[0]
    found = Estimate(model, rows, values, _covariance(model, problem, optimum, values), optimum.converged, (), groups)
    others = tuple((problem.complete(other[None])[0], -total) for other, total in optimum.others)
    found = replace(found, others=others, spans=dict(optimum.spans))
    return replace(found, warnings=tuple(_doubts(found, optimum)))


def _warm(model: Model, given: Mapping[str, float]) -> Floats:
    known = zip(model.names, model.symbol_of, model._some_start(), strict=True)
    values = np.array([given.get(name, given.get(symbol, start)) for name, symbol, start in known])
    return np.asarray(np.clip(values, model.lower, model.upper))


def _covariance(model: Model, problem: Problem, optimum: BestFit, values: Floats) -> Floats:
    k, n = len(problem.names), problem.n_rows
    spread = np.zeros((values.size,) * 2)
    spread[:k, :k] = optimum.covariance
    if k < values.size:
        assert isinstance(problem, Likelihood)
        at = {name: np.ravel(value)[:1] for name, value in problem.arguments(values[None]).items()}
        (about_scale,) = np.ravel(model.law.information(at | {model.law.scale or "": 1.0}, model.varying[1:])[0][0])
        spread[k, k] = np.nan if values[k] in (model.lower[k], model.upper[k]) else values[k] ** 2 / (about_scale * n)
        spread *= n / (n - k)
    elif (model.law.hessian_errors or model.dependence.parameters) and isinstance(problem, Likelihood) and k:
        # A fitted correlation trades off against the curve, which only the Hessian shows.
        free = np.isfinite(np.diag(spread))
        observed = inverse_hessian(curvature(problem.totals, values, model.lower, model.upper), free)
        # At a kink or in a narrow valley the differences fail, and the expected information stands.
        if np.isfinite(np.diag(observed)[free]).all():
            return observed
    return spread


def _doubts(found: Estimate, optimum: BestFit) -> Iterator[str]:
    model, values = found.model, found.values
    if model.exact_scale and values[-1] <= 100 * model.rounding(found.rows.y):
        yield "The curve passes through the points, so its fitted sigma is mere rounding error. Give sigma a value."
    elif not found.converged:
        remedy = optimum.reason or "Try other starting values, or bounds."
        yield f"The fit did not converge, so the model may look worse than it is. {remedy}"
    elif optimum.restarted:
        yield f"A restart beat the fit from the starting values, with {found}. If that makes no sense, set bounds."
    yield from model.dependence.doubts(model, found.rows, values)
    on_bound = (values == model.lower) | (values == model.upper)
    limits = {(each.name, each.upper): each.limit for each in model.law.arguments if isinstance(each, LimitingArgument)}
    for index in np.flatnonzero(on_bound).tolist():
        simpler = limits.get((model.names[index], values[index]))
        meaning = f" The noise is then the same as {simpler!r}, which is simpler." if simpler else ""
        yield f"{model.names[index]} ended on its bound, {values[index]:g}, and has no standard error.{meaning}"
    for index, (low, high) in optimum.spans.items():
        digits = 2 + max(0, math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))
        yield (
            f"{model.names[index]} moves the curve in steps, so it has no standard error. "
            f"Every value from {low:.{digits}g} to {high:.{digits}g} gives this fit."
        )
    if not optimum.reason and (loose := found.undetermined):
        yield (
            f"The data do not determine {', '.join(loose)}: other values fit as well. Fix or drop a parameter. "
            "Until then, the other errors and intervals may be too narrow."
        )
    for other, total in optimum.others:
        # Two units of AIC, within which models are commonly called level.
        if total < optimum.total + 1:
            spelled = ", ".join(f"{name} = {value:.6g}" for name, value in zip(model.names, other, strict=False))
            yield f"Another optimum fits about as well, {total - optimum.total:.2g} nats behind: {spelled}."
