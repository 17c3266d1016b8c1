"""One fit of a curve to all the rows of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, positive
from misspec._errors import InputError
from misspec.curves.remedies import advised_outcomes
from misspec.fitting import Estimate, Inference, Table, as_frame, confidence_band, estimate, prediction_band
from misspec.fitting.subjects import Subjects
from misspec.selection import shares_rows

if TYPE_CHECKING:
    from misspec.curves._curve import Curve
    from misspec.selection import Outcomes


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A curve at its maximum likelihood. It is a `misspec.Fittable`, whose data are a DataFrame or a dict of columns.

    Attributes
    ----------
    curve
        What was fitted.
    """

    curve: "Curve"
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

    def outcomes_of(self, data: Table | None = None) -> "Outcomes":
        """What `misspec.check` examines: the predictions for ``data``, or else for the rows that were fitted."""
        return advised_outcomes(self, data)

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
