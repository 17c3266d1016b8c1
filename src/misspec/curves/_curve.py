"""A curve with its noise model, and one fit of it."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, finite_array, integer, one_of, positive
from misspec._errors import InputError, warn
from misspec.curves._descent import Likelihood, covariance
from misspec.curves._formula import Formula, Function, suggestion
from misspec.curves._noise import NOISES, Noise, noise_named
from misspec.curves._priors import prior_of
from misspec.curves._rows import Rows, Table, as_frame, input_columns, place, read_columns, with_outcomes
from misspec.curves._search import SCOUTING_ROWS, best_fit
from misspec.data._columns import find_column

MAX_PARAMETERS = 100
MAX_RESTARTS = 10_000
_ONE = np.ones(())


@dataclass(frozen=True, eq=False)
class Curve:
    """A formula or a Python function of a table's columns, with a model of the noise around it.

    Parameters
    ----------
    formula
        Text such as ``"a * exp(-t / tau)"``, or a function such as ``lambda t, a, tau: ...``. Each name is a
        column, or stands in ``start`` or ``constants``.
    y
        The measured column.
    start
        The starting value of each parameter.
    bounds
        ``(low, high)`` for any of the parameters. Either may be infinite or None.
    constants
        Values that are not fitted.
    noise
        ``"gaussian"``, ``"student-t"``, ``"poisson"`` (the curve is the expected count) or ``"log-normal"``
        (the curve is the median).
    sigma
        The width of the noise, in the units of ``y``: the Gaussian standard deviation or the Student-t scale. For
        log-normal noise, the standard deviation of ln y. A number, or a formula or function of columns, parameters
        and ``mean``, the value of the curve. Left out, it is fitted as the parameter ``sigma``, or as
        ``noise_sigma`` if the formula has a ``sigma`` of its own.
    df
        The degrees of freedom of Student-t noise.
    prior
        For the Bayesian criteria alone: a frozen SciPy distribution, or text such as ``"uniform(1, 5)"``, for each
        parameter.
    """

    formula: str | Callable[..., Any]
    _: KW_ONLY
    y: str
    start: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    noise: str = "gaussian"
    sigma: float | str | Callable[..., Any] | None = None
    df: float = 4.0
    prior: Mapping[str, Any] = field(default_factory=dict)
    _model: "Model" = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_model", Model(self))

    def fit(self, data: Table, *, restarts: int = 16, rng: Seed = None) -> "Fit":
        """Maximise the likelihood of ``data``, a DataFrame or a dict of columns.

        ``restarts`` short fits from around ``start`` look for a better optimum; with 0, nothing is drawn.
        """
        found = fit_all_rows(self, as_frame(data), restarts, np.random.default_rng(rng))
        warn(found.warnings)
        return found


class Model:
    """A checked `Curve`, as functions of arrays. Vectors of parameters follow ``names``, and omit a fitted sigma."""

    def __init__(self, curve: Curve) -> None:
        self.y = curve.y
        if not isinstance(curve.y, str):
            raise InputError(f"y must be the name of the measured column, not a {type(curve.y).__name__}.")
        start, self.constants = _numbers(curve.start, "start"), _numbers(curve.constants, "constants")
        self.noise: Noise = noise_named(one_of(curve.noise, "noise", NOISES), positive(curve.df, "df"))
        self.mean = _expression(curve.formula, "The formula", [*start, *self.constants])
        self.sigma = None
        if curve.sigma is not None:
            if not self.noise.has_sigma:
                raise InputError("Poisson noise has no sigma, since its variance is its mean. Leave sigma out.")
            given = curve.sigma
            given = given if isinstance(given, str) or callable(given) else repr(positive(given, "sigma"))
            self.sigma = _expression(given, "sigma", [*start, *self.constants, "mean"])
        in_sigma = () if self.sigma is None else self.sigma.names
        used = dict.fromkeys([*self.mean.names, *(name for name in in_sigma if name != "mean")])

        self.fitted_sigma = None
        if self.sigma is None and self.noise.has_sigma:
            self.fitted_sigma = "noise_sigma" if "sigma" in used else "sigma"
        self.names = tuple(name for name in start if name != self.fitted_sigma)
        self.all_names = self.names + ((self.fitted_sigma,) if self.fitted_sigma else ())
        if len(self.names) > MAX_PARAMETERS:
            raise InputError(f"There are {len(self.names):,} parameters, and the limit is {MAX_PARAMETERS}.")
        for name in self.names:
            if name not in used:
                raise InputError(f"start names {name!r}, which the model does not use.{suggestion(name, used)}")
            if name in self.constants:
                raise InputError(f"{name!r} stands in both start and constants. Choose whether it is fitted.")
        for setting, given_names in (("bounds", curve.bounds), ("prior", curve.prior)):
            for name in given_names:
                if name not in self.all_names:
                    raise InputError(f"{setting} names {name!r}, which is not among the parameters {self.all_names}.")
        self.constants = {"pi": np.float64(math.pi)} | self.constants
        self.inputs = tuple(name for name in used if name not in self.names and name not in self.constants)
        self.sigma_varies = any(name == "mean" or name in self.names for name in in_sigma)
        self.start = np.array([start[name] for name in self.names])
        self.bounds = {name: _interval(name, curve.bounds.get(name, (None, None))) for name in self.all_names}
        for name in self.names:
            if not self.bounds[name][0] <= start[name] <= self.bounds[name][1]:
                raise InputError(f"{name!r} starts at {start[name]:g}, outside its bounds {self.bounds[name]}.")
        self.lower, self.upper = (np.array([self.bounds[name][side] for name in self.names]) for side in (0, 1))
        self.prior = {name: prior_of(name, given) for name, given in curve.prior.items()}

    def moments(self, inputs: Mapping[str, Floats], values: Floats) -> tuple[Floats, Floats]:
        """The mean and sigma at parameters of shape (k,) or (fits, k). A fitted sigma is left at 1."""
        symbols = self.constants | dict(
            zip(self.names, values if values.ndim == 1 else values.T[..., None], strict=True)
        )
        symbols |= inputs
        mean = self.mean(symbols)
        return mean, _ONE if self.sigma is None else self.sigma(symbols | {"mean": mean})

    def likelihood(self, rows: Rows) -> Likelihood:
        sigma_bounds = None
        if self.fitted_sigma:
            # A curve through every point would have sigma 0 and an infinite likelihood.
            low, high = self.bounds[self.fitted_sigma]
            sigma_bounds = max(low, self.rounding(rows.y)), high
        return Likelihood(
            lambda values: self.moments(rows.inputs, values),
            rows.y,
            self.noise,
            self.lower,
            self.upper,
            self.sigma_varies,
            sigma_bounds,
        )

    def rounding(self, y: Floats) -> float:
        """The sigma that float64 alone gives these outcomes."""
        size = np.abs(y).max(keepdims=True)
        return float(np.finfo(float).eps * ((size / self.noise.width(size, _ONE))[0] or 1.0))

    def rows(self, data: Table) -> Rows:
        columns = read_columns(data, self.inputs, self.y, with_y=True)
        y = columns.pop(self.y)
        allowed = self.noise.allows(y)
        if not allowed.all():
            first = int(allowed.argmin())
            raise InputError(
                f"This noise model needs {self.noise.outcomes}, but {self.y!r} is {y[first]:g} on "
                f"{place(as_frame(data), first)}. Choose another noise model."
            )
        return Rows(columns, y)

    def columns(self, table: pd.DataFrame) -> dict[str, str]:
        """The table's own spelling of each input."""
        find_column(table, self.y)
        for name in (*self.names, *self.constants):
            if name in table.columns and name in (*self.mean.names, *(self.sigma.names if self.sigma else ())):
                raise InputError(f"{name!r} is both a column and a parameter or constant. Rename one of the two.")
        return input_columns(table, self.inputs, self.y, self.names)

    def impossible(self, y: Floats, mean: Floats, sigma: Floats) -> tuple[int, str] | None:
        """The first observation with no finite loss, and the reason."""
        possible = np.isfinite(self.noise.loss(y, mean, sigma))
        if possible.all():
            return None
        row = int(possible.argmin())
        width = f" and sigma is {sigma[row]:g}" if self.sigma is not None else ""
        return row, f"the curve is {mean[row]:g}{width}, where the noise model needs {self.noise.needs}"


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

    curve: Curve = field(repr=False)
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
    curve: Curve, table: pd.DataFrame, restarts: int, rng: np.random.Generator, *, warm: Floats | None = None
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


def _expression(given: object, what: str, declared: list[str]) -> Formula | Function:
    if isinstance(given, str):
        return Formula(given, what)
    if callable(given):
        return Function(given, what, declared)
    raise InputError(f"{what} must be text or a function, not {given!r}.")


def _numbers(given: object, what: str) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must map names to numbers, as in {{'a': 1.0}}, not {given!r}.")
    return {name: finite_array(value, f"{what}, {name!r}", ndim=0)[()] for name, value in given.items()}


def _interval(name: str, given: Any) -> tuple[float, float]:
    if np.shape(given) == (2,) and all(side is None or isinstance(side, numbers.Real) for side in given):
        low, high = (
            float(default if side is None else side) for side, default in zip(given, (-math.inf, math.inf), strict=True)
        )
        if low < high:
            return low, high
    raise InputError(
        f"The bounds of {name!r} must be a low and a higher number, as in [0, inf], not {given!r}. "
        "To hold a value fixed, put it in constants."
    )
