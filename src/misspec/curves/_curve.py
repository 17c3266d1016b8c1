"""A curve with its noise model, as its user states it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from misspec._checks import Seed
from misspec._errors import warn
from misspec.curves._build import build
from misspec.curves._fit import Fit
from misspec.curves._parameters import starts_of
from misspec.curves.named import written_out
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
        The measured column.
    start
        The starting value of each parameter. With None, or a list of names alone, the search finds one; so it does
        for a name that stands only in ``bounds`` or ``per``.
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
    """

    formula: str | Callable[..., Any]
    _: KW_ONLY
    y: str
    start: Mapping[str, Any] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    constants: Mapping[str, float] = field(default_factory=dict)
    noise: str | Law = "gaussian"
    sigma: float | str | Callable[..., Any] | None = None
    df: float = 4.0
    prior: Mapping[str, Any] = field(default_factory=dict)
    per: Mapping[str, str] = field(default_factory=dict)
    let: Mapping[str, str | float] = field(default_factory=dict)
    time: str | None = None
    rates: Mapping[str, str | float] = field(default_factory=dict)
    initial: Mapping[str, str | float] = field(default_factory=dict)
    x: str | None = None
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
        table = as_frame(data)
        curve = written_out(self, table)
        found = Fit(curve, estimate(build(curve, table), table, restarts=restarts, rng=np.random.default_rng(rng)))
        warn(found.warnings)
        return found
