"""SciPy's distributions as candidates."""

from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, finite_array
from misspec.selection._candidate import NamedError, UnscorableError
from misspec.selection._outcomes import Outcomes, normal_outcomes


class Distribution:
    """A frozen distribution. Its data are the observations; its loss is minus their log density or probability."""

    def __init__(self, name: str, distribution: Any) -> None:
        from scipy import stats

        ancestors = {kind.__name__ for kind in type(distribution).__mro__}
        family = type(distribution).__name__.removesuffix("_gen")
        if getattr(stats, family, None) is distribution or getattr(distribution, "shapes", None):
            raise NamedError(
                f"Model {name!r} is the whole family {family}. Freeze it at its fitted parameters: {family}(...)."
            )
        self.name, self.distribution = name, distribution
        # The new-style continuous distributions have a logpmf too, which is -inf everywhere.
        self.discrete = "DiscreteDistribution" in ancestors or not hasattr(distribution, "logpdf")
        # These take their observations along the last axis, but draw them along the first.
        self._sample_axis_last = bool(ancestors & {"dirichlet_frozen", "wishart_frozen", "invwishart_frozen"})
        self._parameter_shape = None
        if hasattr(distribution, "support"):
            lowest = distribution.support()[0]
            if np.isnan(lowest).any():
                raise NamedError(f"Model {name!r}: its parameters are not valid; a scale, say, must be above 0.")
            self._parameter_shape = np.shape(lowest)

    def loss(self, data: Any) -> Floats:
        values = self._observations(data)
        log_probability = self.distribution.logpmf if self.discrete else self.distribution.logpdf
        try:
            with np.errstate(divide="ignore"):
                scores = np.atleast_1d(
                    log_probability(np.moveaxis(values, 0, -1) if self._sample_axis_last else values)
                )
        except ValueError as error:
            raise NamedError(f"Model {self.name!r} cannot score data of shape {values.shape}: {error}") from None
        if scores.shape != values.shape[:1]:
            raise NamedError(
                f"Model {self.name!r} gives scores of shape {scores.shape} for data of shape {values.shape}. "
                "Pass one row for each observation, with one column for each dimension."
            )
        if np.isneginf(scores).any():
            first = int(np.argmax(np.isneginf(scores)))
            raise UnscorableError(
                f"it gives observation {first} ({values[first]}) zero probability, so its loss is "
                "infinite. Check that value, or choose a law that allows it.",
                self.name,
            )
        return -np.asarray(scores, dtype=np.float64)

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Floats:
        values = self._observations(data)
        if hasattr(self.distribution, "rvs"):
            draws = self.distribution.rvs(size=len(values), random_state=rng)
        else:
            draws = self.distribution.sample(() if self._parameter_shape else len(values), rng=rng)
        return np.asarray(draws, dtype=np.float64).reshape(values.shape)

    def outcomes_of(self, data: Any) -> Outcomes | list[Outcomes] | None:
        """None for a multivariate law that is not normal, which is then checked by simulation."""
        values = self._observations(data)
        if type(self.distribution).__name__ == "multivariate_normal_frozen":
            factor = np.linalg.cholesky(self.distribution.cov)
            rows = values.reshape(len(values), -1)
            return normal_outcomes(rows, getattr(data, "columns", None), [1.0], [self.distribution.mean], [factor])
        if self._parameter_shape is None:
            return None
        names = getattr(data, "columns", None)
        name = getattr(data, "name", None) if names is None else names[0]
        labels = pd.DataFrame(index=data.index) if isinstance(data, pd.Series | pd.DataFrame) else None
        options: dict[str, Any] = {"name": "y" if name is None else str(name), "columns": labels}
        return Outcomes.from_distribution(values, self.distribution, discrete=self.discrete, **options)

    def _observations(self, data: Any) -> Floats:
        if data is None or (isinstance(data, tuple) and data and np.ndim(data[0])):
            raise NamedError(f"Model {self.name!r} is a distribution, so data must be the observed values alone.")
        values = finite_array(data, "data", item="observation")
        if self._parameter_shape is None:
            dimensions = getattr(self.distribution, "dim", None)
            if values.ndim == 0 or (dimensions not in (None, 1) and (values.ndim < 2 or values.shape[1] != dimensions)):
                raise NamedError(
                    f"Model {self.name!r} has {dimensions} dimensions, but the data have shape {values.shape}. "
                    "Pass one row for each observation, with one column for each dimension."
                )
            return values
        values = values[:, 0] if values.shape[1:] == (1,) else values
        if values.ndim != 1:
            raise NamedError(
                f"Model {self.name!r} describes one number an observation, but the data have shape {values.shape}. "
                "Pass one column, or use a multivariate distribution."
            )
        if self._parameter_shape not in ((), values.shape):
            raise NamedError(
                f"Model {self.name!r} has parameters of shape {self._parameter_shape} for {len(values)} observations. "
                "Give each parameter one value, or one for each observation."
            )
        return values
