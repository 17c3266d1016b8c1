"""A curve's settings, checked and turned into functions of arrays."""

import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, finite_array, one_of, positive
from misspec._errors import InputError
from misspec.curves._descent import Likelihood
from misspec.curves._noise import NOISES, Noise, noise_named
from misspec.curves._priors import prior_of
from misspec.curves._rows import Rows, Table, as_frame, input_columns, place, read_columns
from misspec.curves.formulas import Formula, Function, suggestion
from misspec.data.tables import find_column

if TYPE_CHECKING:
    from misspec.curves._curve import Curve

MAX_PARAMETERS = 100
_ONE = np.ones(())


class Model:
    """A checked `Curve`, as functions of arrays. Vectors of parameters follow ``names``, and omit a fitted sigma."""

    def __init__(self, curve: "Curve") -> None:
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
            if self.fitted_sigma in self.constants:
                raise InputError(
                    f"constants names {self.fitted_sigma!r}, which does not fix the width of the noise. "
                    "Give that as the setting sigma."
                )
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
        "To hold a value fixed, put it in constants; or in sigma, if it is the width of the noise."
    )
