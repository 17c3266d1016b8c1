"""A curve with its noise model, as its user states it, and its fit to all the rows of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, positive
from misspec._errors import InputError, warn
from misspec.curves._settings import Settings
from misspec.curves.building import build, starts_of
from misspec.curves.named import written_out
from misspec.curves.remedies import advised_outcomes
from misspec.data.tables import stack_replicates
from misspec.fitting import Estimate, Inference, Model, Table, as_frame, confidence_band, estimate, prediction_band
from misspec.fitting.subjects import Subjects
from misspec.selection import Outcomes, shares_rows


@dataclass(frozen=True, eq=False)
class Curve(Settings):
    """A formula or a Python function of a table's columns, with a model of the noise around it.

    Parameters
    ----------
    formula
        Text such as ``"a * exp(-t / tau)"``, or a function such as ``lambda t, a, tau: ...``. Each name is a
        column, or stands in ``start`` or ``constants``. It may also be the name of a model, such as ``"logistic"``.
    y
        The measured column; or replicates in several, as ``["A", "B"]`` or ``"well*"``, which become rows.
    start
        The starting value of each parameter. With None, or a list of names alone, the search finds one; so it does
        for a name that stands only in ``bounds`` or ``per``.
    bounds
        ``(low, high)`` for any of the parameters. Either may be infinite or None.
    constants
        Values that are not fitted.
    noise
        ``"gaussian"``, ``"student-t"``, ``"poisson"``, ``"negative-binomial"`` or ``"gamma"`` (the curve is the mean);
        ``"log-normal"`` (the median); ``"binomial"`` (the chance); ``"weibull"``, ``"exponential"`` or
        ``"log-logistic"`` (the scale); ``"gumbel"`` or ``"gev"`` (the location); or a `Law` of your own.
    sigma
        The width of the noise, in the units of ``y``: the Gaussian standard deviation or the Student-t scale. For
        log-normal noise, the standard deviation of ln y. A number, or a formula or function of columns, parameters
        and ``mean``, the value of the curve. Left out, it is fitted as the parameter ``sigma``, or as
        ``noise_sigma`` if the formula has a ``sigma`` of its own.
    df
        The degrees of freedom of Student-t noise, or ``"fitted"``.
    prior
        For the Bayesian criteria alone: a frozen SciPy distribution, or text such as ``"uniform(1, 5)"``, for each
        parameter.
    per
        For each parameter that differs between conditions, the column that labels them. ``{"Vm": "state"}`` gives
        ``Vm[treated]`` and ``Vm[untreated]``, which ``start``, ``bounds``, ``constants`` and ``prior`` may name too.
    let
        Names for parts of the formulas, with or without arguments: ``{"r": "exp(lr)", "E(z)": "sqrt(1 + z)"}``.
    time, rates, initial
        Differential equations: the column or formula that gives the time, and for each state its rate of change and
        its value at time 0. ``formula`` then uses the states.
    x
        The input of a named model: a column, or a formula of columns.
    shape
        The shape of a law that has one: a number or a formula. Left out, it is fitted.
    trials
        For binomial noise, the column or number of trials; by default 1.
    zeros, hurdle
        The chance of an extra zero, or else of any zero: a number, a formula or ``"fitted"``.
    censored, censored_below
        A condition such as ``"status == 0"``, for the rows whose true value lies at or above, or at or below, ``y``.
    random
        For each parameter that varies normally between subjects, the column that labels them; or several, if nested.
    random_correlated
        Whether random effects that share a column have fitted correlations.
    correlation
        ``"ar1"``, ``"ar2"`` and so on: errors depend on those of the rows before, within each group or subject.
    covariance
        The known covariance of the errors, as a matrix or its file. A ``sigma`` adds its square to the diagonal.
    x_sigma
        For each input that has errors, their standard deviation: a number, a column or a formula of columns.
    derived
        Formulas of the parameters, to report with their errors and intervals: ``{"half_life": "log(2) / k"}``.
    """

    _model: Model = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", starts_of(self.start))
        object.__setattr__(self, "_model", build(self, None))

    def fit(self, data: Table, *, restarts: int = 16, rng: Seed = None) -> "Fit":
        """Maximise the likelihood of ``data``, a DataFrame or a dict of columns.

        ``restarts`` short fits from around ``start`` look for a better optimum; with 0, nothing is drawn.
        """
        table, y = stack_replicates(as_frame(data), self.y)
        curve = written_out(self if y is self.y else self.replace(y=y), table)
        found = Fit(curve, estimate(build(curve, table), table, restarts=restarts, rng=np.random.default_rng(rng)))
        warn(found.warnings)
        return found


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A curve at its maximum likelihood. It is a `misspec.Fittable`, whose data are a DataFrame or a dict of columns.

    Attributes
    ----------
    curve
        What was fitted.
    """

    curve: Curve
    _estimate: Estimate

    @property
    def parameters(self) -> Mapping[str, float]:
        """The fitted values, those of the noise included."""
        return self._by_name(self._estimate.values)

    @property
    def n_parameters(self) -> int:
        """The number of fitted values, those of the noise included."""
        return len(self.parameters)

    @property
    def log_likelihood(self) -> float:
        """Of all the rows that were fitted, in nats, with all constants."""
        return self._estimate.log_likelihood

    @property
    def covariance(self) -> Floats:
        """The inverse of Fisher's information, in the order of ``parameters``. It takes the model to be right.

        With a fitted sigma it is multiplied by n / (n - k), as in least squares. NaN marks a parameter that lies on a
        bound or that the data do not determine.
        """
        return self._estimate.covariance

    @property
    def errors(self) -> Mapping[str, float]:
        """The standard error of each parameter, if the model is right."""
        return self._by_name(self._inference.errors.own[: self.n_parameters])

    @property
    def robust_errors(self) -> Mapping[str, float]:
        """The sandwich errors, which hold even if the model is wrong: HC1, clustered where there are groups."""
        return self._by_name(self._inference.errors.robust[: self.n_parameters])

    @property
    def intervals(self) -> Mapping[str, tuple[float, float]]:
        """The 95% profile-likelihood interval of each parameter; an end that the data do not limit is infinite.

        Where the sandwich errors differ much from the model's own, the intervals are scaled to them.
        """
        ends = zip(self.parameters, self._inference.intervals.tolist(), strict=False)
        return {name: (low, high) for name, (low, high) in ends}

    @property
    def derived(self) -> Mapping[str, Mapping[str, Any]]:
        """For each of the curve's ``derived``: its ``value``, ``error``, ``robust_error`` and ``interval``."""
        return self._inference.derived

    @property
    def subjects(self) -> pd.DataFrame:
        """For each subject, its most likely value of each parameter in ``random``; empty if there are none."""
        found, effects = self._estimate, self._estimate.model.dependence
        return effects.table(found.model, found.rows, found.values) if isinstance(effects, Subjects) else pd.DataFrame()

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached a maximum."""
        return self._estimate.converged

    @property
    def other_optima(self) -> tuple[tuple[Mapping[str, float], float], ...]:
        """Other curves that the search found within 3 nats of this one: the parameters and log likelihood of each."""
        return tuple((self._by_name(values), log_likelihood) for values, log_likelihood in self._estimate.others)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Doubts about the fit."""
        return self._estimate.warnings

    @property
    def prior(self) -> Mapping[str, Any]:
        """A frozen SciPy distribution for each parameter that has a prior."""
        return {given.name: given.prior for given in self._estimate.model.parameters if given.prior is not None}

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """The lowest and highest value that each parameter may take."""
        return {given.name: (given.lower, given.upper) for given in self._estimate.model.parameters}

    def predict(self, data: Table) -> Floats:
        """The curve at each row. ``data`` needs no measured column."""
        return self._estimate.predict(data)

    def band(self, data: Table, *, level: float = 0.95, prediction: bool = False) -> tuple[Floats, Floats]:
        """For each row, the lower and upper limit of the curve's value; with ``prediction``, those of a new outcome."""
        if not 0 < positive(level, "level") < 1:
            raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
        model = self._estimate.model
        if prediction:
            return prediction_band(self._inference, model.read(data), level)
        return confidence_band(self._inference, model.curve_alone.read(data), level)

    def loss(self, data: Table) -> Floats:
        """The negative log likelihood of each row, in nats; infinite where the model rules the outcome out."""
        return self._estimate.losses(self._estimate.model.rows(data))

    def simulate(self, data: Table, *, rng: Seed = None) -> Table:
        """A copy of ``data`` whose measured column is drawn from the model."""
        return self._estimate.simulate_table(data, np.random.default_rng(rng))

    def has_seen(self, data: Table) -> bool:
        """Whether these are, in good part, the rows that were fitted."""
        model, old = self._estimate.model, self._estimate.rows
        new = model.rows(data)
        return shares_rows(*([rows.y, *(rows.inputs[name] for name in model.inputs)] for rows in (old, new)))

    def outcomes_of(self, data: Table | None = None) -> Outcomes:
        """What `misspec.check` examines: the predictions for ``data``, or else for the rows that were fitted."""
        return advised_outcomes(self.curve, self._estimate, data)

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        """The same model with these values in place of the fitted ones, and no standard errors."""
        for name in values.keys() - self.parameters.keys():
            raise InputError(f"{name!r} is not among the parameters {tuple(self.parameters)}.")
        vector = np.array([values.get(name, value) for name, value in self.parameters.items()], dtype=np.float64)
        return type(self)(self.curve, self._estimate.moved_to(vector))

    def refit(self, data: Table, *, rng: Seed = None) -> Self:
        """The fit to other data, from these values; it restarts only if that fails. Doubts stand in ``warnings``."""
        model, table = self._estimate.model, as_frame(data)
        found = estimate(model, table, restarts=16, rng=np.random.default_rng(rng), warm=self.parameters)
        return replace(self, _estimate=found)

    def __str__(self) -> str:
        return "\n".join(map(str, [self._inference, *self._estimate.model.times.values()]))

    def __repr__(self) -> str:
        return f"Fit(parameters={self.parameters}, converged={self.converged}, warnings={self.warnings})"

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self._estimate)

    def _by_name(self, vector: Floats) -> dict[str, float]:
        return dict(zip(self._estimate.model.names, vector.tolist(), strict=True))
