"""A curve with its noise model, as its user states it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from misspec._checks import Seed
from misspec._errors import warn
from misspec.curves._build import build
from misspec.curves._fit import Fit
from misspec.curves._parameters import starts_of
from misspec.curves.named import written_out
from misspec.data.tables import stack_replicates
from misspec.fitting import Model, Table, as_frame, estimate
from misspec.laws import Law


@dataclass(frozen=True, eq=False)
class Curve:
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

    formula: str | Callable[..., Any]
    _: KW_ONLY
    y: str | Sequence[str]
    start: Mapping[str, Any] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    noise: str | Law = "gaussian"
    sigma: float | str | Callable[..., Any] | None = None
    df: float | str = 4.0
    prior: Mapping[str, Any] = field(default_factory=dict)
    per: Mapping[str, str] = field(default_factory=dict)
    let: Mapping[str, str | float] = field(default_factory=dict)
    time: str | None = None
    rates: Mapping[str, str | float] = field(default_factory=dict)
    initial: Mapping[str, str | float] = field(default_factory=dict)
    x: str | None = None
    shape: float | str | Callable[..., Any] | None = None
    trials: int | str | None = None
    zeros: float | str | Callable[..., Any] | None = None
    hurdle: float | str | Callable[..., Any] | None = None
    censored: str | None = None
    censored_below: str | None = None
    random: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    random_correlated: bool = True
    correlation: str | None = None
    covariance: Any = None
    x_sigma: Mapping[str, float | str] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    _model: Model = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", starts_of(self.start))
        object.__setattr__(self, "_model", build(self, None))

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        given = {}
        for setting in fields(self):
            default = setting.default if setting.default_factory is MISSING else setting.default_factory()
            if setting.init and not np.array_equal(value := getattr(self, setting.name), default):  # type: ignore[arg-type]
                given[setting.name] = value
        return given

    def replace(self, **settings: Any) -> Self:
        """The same curve with these arguments in place of its own."""
        return replace(self, **settings)

    def fit(self, data: Table, *, restarts: int = 16, rng: Seed = None) -> Fit:
        """Maximise the likelihood of ``data``, a DataFrame or a dict of columns.

        ``restarts`` short fits from around ``start`` look for a better optimum; with 0, nothing is drawn.
        """
        table, y = stack_replicates(as_frame(data), self.y)
        curve = written_out(self if y is self.y else self.replace(y=y), table)
        found = Fit(curve, estimate(build(curve, table), table, restarts=restarts, rng=np.random.default_rng(rng)))
        warn(found.warnings)
        return found
