"""One fit of a curve to all the rows of a table."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, integer
from misspec._errors import InputError
from misspec.curves._descent import covariance
from misspec.curves._rows import Rows, Table, as_frame, place, read_columns, with_outcomes
from misspec.curves._search import SCOUTING_ROWS, best_fit

if TYPE_CHECKING:
    from misspec.curves._curve import Curve

MAX_RESTARTS = 10_000


@dataclass(frozen=True, eq=False)
class Fit:
    """A curve at its maximum likelihood. It is a `misspec.Fittable`, whose data are a DataFrame or a dict of columns.

    Attributes
    ----------
    curve
        What was fitted.
    parameters
        The fitted values, a fitted sigma included.
    covariance
        The inverse of Fisher's information, in the order of ``parameters``. With a fitted sigma it is multiplied by
        n / (n - k), as in least squares. It takes the model to be right. NaN marks a parameter that lies on a bound
        or that the data do not determine.
    converged
        Whether the optimiser reached a maximum.
    warnings
        Doubts about the fit.
    """

    curve: "Curve" = field(repr=False)
    parameters: Mapping[str, float]
    covariance: Floats = field(repr=False)
    converged: bool
    warnings: tuple[str, ...] = ()

    @property
    def errors(self) -> Mapping[str, float]:
        """The standard error of each parameter."""
        return dict(zip(self.parameters, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    @property
    def prior(self) -> Mapping[str, Any]:
        """A frozen SciPy distribution for each parameter that has a prior."""
        return self.curve._model.prior

    def predict(self, data: Table) -> Floats:
        """The curve at each row. ``data`` needs no measured column."""
        return self._moments_on(data)[0].copy()

    def loss(self, data: Table) -> Floats:
        """The negative log likelihood of each row, in nats; infinite where the model rules the outcome out."""
        model = self.curve._model
        rows = model.rows(data)
        with np.errstate(all="ignore"):
            losses = model.noise.loss(rows.y, *self._moments(rows.inputs))
        return np.where(np.isfinite(losses), losses, np.inf)

    def simulate(self, data: Table, *, rng: Seed = None) -> Table:
        """A copy of ``data`` whose measured column is drawn from the model."""
        mean, sigma = self._moments_on(data)
        model = self.curve._model
        with np.errstate(all="ignore"):
            possible = np.isfinite(model.noise.loss(mean, mean, sigma))
            if not possible.all():
                where = place(as_frame(data), int(possible.argmin()))
                raise InputError(
                    f"The curve cannot be simulated on {where}: the noise model needs {model.noise.needs}."
                )
            return with_outcomes(data, model.y, model.noise.draw(mean, sigma, mean.shape, np.random.default_rng(rng)))

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        """The same model with these values in place of the fitted ones, and no standard errors."""
        for name in values.keys() - self.parameters.keys():
            raise InputError(f"{name!r} is not among the parameters {tuple(self.parameters)}.")
        parameters = {name: float(values.get(name, value)) for name, value in self.parameters.items()}
        return type(self)(self.curve, parameters, np.full_like(self.covariance, np.nan), converged=False)

    def refit(self, data: Table, *, rng: Seed = None) -> Self:
        """The fit to other data, from these values; it restarts only if that fails. Doubts stand in ``warnings``."""
        table, rng = as_frame(data), np.random.default_rng(rng)
        start = np.clip(self._vector(), self.curve._model.lower, self.curve._model.upper)
        found = fit_all_rows(self.curve, table, 16, rng, warm=start)
        return replace(self, **{name: getattr(found, name) for name in found.__dataclass_fields__})

    def __str__(self) -> str:
        errors = self.errors
        return ", ".join(f"{name} = {with_error(value, errors[name])}" for name, value in self.parameters.items())

    def _vector(self) -> Floats:
        return np.array([self.parameters[name] for name in self.curve._model.names])

    def _moments(self, inputs: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        model = self.curve._model
        mean, sigma = model.moments(inputs, self._vector())
        return mean, sigma * self.parameters[model.fitted_sigma] if model.fitted_sigma else sigma

    def _moments_on(self, data: Table) -> tuple[Floats, Floats]:
        model = self.curve._model
        inputs = read_columns(data, model.inputs, model.y, with_y=False)
        n_rows = len(next(iter(inputs.values()))) if inputs else len(as_frame(data))
        with np.errstate(all="ignore"):
            mean, sigma = self._moments(inputs)
        return np.broadcast_to(mean, n_rows), np.broadcast_to(sigma, n_rows)


@np.errstate(all="ignore")
def fit_all_rows(
    curve: "Curve", table: pd.DataFrame, restarts: int, rng: np.random.Generator, *, warm: Floats | None = None
) -> Fit:
    """`Curve.fit`, without raising its warnings. With a ``warm`` start, restarts wait until that has failed."""
    model = curve._model
    restarts = integer(restarts, "restarts", minimum=0, maximum=MAX_RESTARTS)
    model.columns(table)
    rows = model.rows(table)
    n, k = rows.y.size, len(model.names)
    if n < len(model.all_names):
        raise InputError(f"{n} rows cannot determine {len(model.all_names)} parameters {model.all_names}.")
    likelihood = model.likelihood(rows)
    found, restarted = (None, False) if warm is None else best_fit(likelihood, likelihood, warm, 0, rng)
    if found is None or not found.converged[0]:
        sample = likelihood
        if restarts and n > SCOUTING_ROWS:
            sample = model.likelihood(rows.take(rng.choice(n, SCOUTING_ROWS, replace=False)))
        found, restarted = best_fit(likelihood, sample, model.start, restarts, rng)
    values = found.values[0]
    if not np.isfinite(found.total[0]):
        mean, sigma = (np.broadcast_to(moment, n) for moment in model.moments(rows.inputs, model.start))
        row, reason = model.impossible(rows.y, mean, sigma) or (0, "the loss overflows")
        raise InputError(
            f"At the starting values, on {place(table, row)}, {reason}. "
            f"{'No restart mended that. ' if restarts and k else ''}Check that row, the formula and start."
        )

    parameters = dict(zip(model.names, values.tolist(), strict=True))
    free = (model.lower < values) & (values < model.upper)
    spread = np.zeros((len(model.all_names),) * 2)
    spread[:k, :k] = covariance(likelihood, values, free)
    if model.fitted_sigma:
        sigma = likelihood.evaluate(values[None, None], np.ones((1, n), dtype=bool))[2][0, 0, 0]
        parameters[model.fitted_sigma] = float(sigma)
        spread[k, k] = (
            np.nan if sigma in model.bounds[model.fitted_sigma] else sigma**2 / (model.noise.information[1] * n)
        )
        spread *= n / (n - k)
    fit = Fit(curve, parameters, spread, bool(found.converged[0]))
    return replace(fit, warnings=tuple(_doubts(fit, rows, restarted)))


def _doubts(fit: Fit, rows: Rows, restarted: bool) -> Iterator[str]:
    model = fit.curve._model
    if model.fitted_sigma and fit.parameters[model.fitted_sigma] <= 100 * model.rounding(rows.y):
        yield "The curve passes through the points, so its fitted sigma is mere rounding error. Give sigma a value."
    elif not fit.converged:
        yield "The fit did not converge, so the model may look worse than it is. Try other starting values, or bounds."
    elif restarted:
        yield f"A restart beat the fit from the starting values, with {fit}. If that makes no sense, set bounds."
    on_bound = [name for name, value in fit.parameters.items() if value in model.bounds[name]]
    for name in on_bound:
        yield f"{name} ended on its bound, {fit.parameters[name]:g}, and has no standard error."
    if loose := [name for name, error in fit.errors.items() if math.isnan(error) and name not in on_bound]:
        yield f"The data do not determine {', '.join(loose)}: other values fit as well. Fix or drop a parameter."


def with_error(value: float, error: float) -> str:
    """A value, rounded to the second digit of its standard error."""
    if not (1e-300 < error < math.inf and abs(value) < 1e14 * error):
        return f"{value:.8g}"
    last = math.floor(math.log10(error)) - 1
    first = math.floor(math.log10(max(abs(value), error)))
    if -4 <= first <= 5 and last >= -12:
        return f"{value:.{max(-last, 0)}f} ± {error:.{max(-last, 0)}f}"
    digits = first - last
    return f"({value / 10.0**first:.{digits}f} ± {error / 10.0**first:.{digits}f})e{first}"
