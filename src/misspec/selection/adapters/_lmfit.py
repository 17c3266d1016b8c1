"""lmfit's results as candidates with Gaussian noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.selection._candidate import NamedError, UnscorableError
from misspec.selection._outcomes import Outcomes, input_table
from misspec.selection._overlap import shares_rows

NOISE = "noise_sigma"


@dataclass(frozen=True, eq=False)
class LeastSquaresFit:
    """A `Fittable` whose noise is 1/weights, or one more fitted parameter, or for relative weights their product.

    Data are ``y`` at the fit's own inputs, ``(x, y)`` or ``(x, y, sigma)``; ``x`` may map variables to their values.
    """

    name: str
    result: Any
    outcomes: Floats
    known_sigma: Floats | None
    parameters: Mapping[str, float]
    # lmfit's Parameters are slow to copy, so every variant of the fit sets its values on this one.
    scratch: Any

    @classmethod
    def from_result(cls, name: str, result: Any) -> Self:
        if getattr(result, "best_fit", None) is None:
            raise NamedError(f"Model {name!r} is an lmfit result that holds no fit. Call its fit method first.")
        if not result.success:
            raise UnscorableError(f"lmfit did not converge ({result.message}) Refit from other values.", name)
        outcomes = finite_array(result.data, f"The data of model {name!r}", item="observation")
        if result.ndata != outcomes.size:
            raise NamedError(
                f"Model {name!r} was fitted to {result.ndata} of its {outcomes.size} observations; nan_policy omitted "
                "the others. Remove those rows for every model, and refit."
            )
        values = {key: float(result.params[key].value) for key in result.var_names}
        sigma = None
        if result.weights is None:
            values[NOISE] = float(np.sqrt(np.mean((outcomes - result.best_fit) ** 2)))
            if values[NOISE] == 0:
                raise NamedError(f"Model {name!r} fits exactly, so its noise is unknown. Refit with weights=1/sigma.")
        else:
            weights = np.abs(finite_array(result.weights, f"The weights of model {name!r}", item="observation"))
            if not weights.all():
                raise NamedError(
                    f"Model {name!r} gives observation {np.argmin(weights)} a weight of 0, which omits it. "
                    "Remove such rows for every model, and refit."
                )
            sigma = np.broadcast_to(1 / weights, outcomes.shape)
        return cls(name, result, outcomes, sigma, values, result.params.copy())

    @property
    def prior(self) -> Mapping[str, Any]:
        return {}

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        return {key: (self.result.params[key].min, self.result.params[key].max) for key in self.result.var_names}

    @property
    def weighted(self) -> bool:
        return self.known_sigma is not None

    def with_fitted_scale(self) -> Self:
        return self.with_parameters({NOISE: float(np.sqrt(self.result.chisqr / self.result.ndata))})

    def has_seen(self, data: Any) -> bool:
        inputs, outcomes, _ = self._unpack(data)
        fitted = self.result.userkws
        names = [key for key in fitted if np.shape(fitted[key]) == self.outcomes.shape]
        names = [key for key in names if np.shape(inputs[key]) == outcomes.shape]
        return shares_rows(
            [self.outcomes, *(fitted[key] for key in names)], [outcomes, *(inputs[key] for key in names)]
        )

    def loss(self, data: Any) -> Floats:
        inputs, outcomes, sigma = self._unpack(data)
        if not np.all(sigma > 0):
            return np.full(outcomes.size, np.inf)
        standard = (outcomes - self._mean(inputs, outcomes.shape)) / sigma
        return np.ravel(standard**2 / 2 + np.log(sigma) + np.log(2 * np.pi) / 2)

    def simulate(self, data: Any, *, rng: np.random.Generator) -> Any:
        inputs, outcomes, sigma = self._unpack(data)
        drawn = self._mean(inputs, outcomes.shape) + sigma * rng.standard_normal(outcomes.shape)
        return (data[0], drawn, *data[2:]) if isinstance(data, tuple) else drawn

    def with_parameters(self, values: Mapping[str, float]) -> Self:
        return replace(self, parameters={**self.parameters, **values})

    def refit(self, data: Any, *, rng: np.random.Generator) -> Self:
        inputs, outcomes, sigma = self._unpack(data)
        weights = np.broadcast_to(1 / sigma, outcomes.shape) if self.weighted else None
        result = self.result.model.fit(outcomes, self.result.params, weights=weights, **inputs)
        found = self.from_result(self.name, result)
        scaled = self.weighted and NOISE in self.parameters
        # These weights hold the scale already.
        factor = {NOISE: self.parameters[NOISE] * found.with_fitted_scale().parameters[NOISE]} if scaled else {}
        return self.with_parameters({**found.parameters, **factor})

    def outcomes_of(self, data: Any) -> Outcomes:
        inputs, y, sigma = self._unpack(self.outcomes if data is None else data)
        own = data is None or self.has_seen(data)
        information = None
        if not own:
            fitted = np.array(list(self._slopes(*self._unpack(self.outcomes)).values()))
            information = fitted @ fitted.T if fitted.size else None
        columns = {name: np.ravel(each) for name, each in inputs.items() if np.shape(each) == y.shape}
        return Outcomes.from_mixture(
            y.ravel(),
            np.broadcast_to(self._mean(inputs, y.shape), y.shape).reshape(1, -1),
            np.broadcast_to(sigma, y.shape).reshape(1, -1),
            columns=input_table(columns, y.size),
            slopes=self._slopes(inputs, y, sigma),
            information=information,
            width_rows=np.inf if self.weighted else 0 if own else self.result.nfree,
        )

    def _slopes(self, inputs: Mapping[str, Any], y: Floats, sigma: Any) -> dict[str, Floats]:
        """Each parameter's effect on the curve, in sigmas."""
        mean, slopes = self._mean(inputs, y.shape), {}
        for key in self.result.var_names:
            value = self.parameters[key]
            step = 1e-4 * (self.result.params[key].stderr or 1e-2 * abs(value) or 1e-2)
            step = step if value + step <= self.scratch[key].max else -step
            moved = self.with_parameters({key: value + step})._mean(inputs, y.shape)
            slopes[key] = np.broadcast_to((moved - mean) / step / sigma, y.shape).ravel()
        return slopes

    def _mean(self, inputs: Mapping[str, Any], shape: tuple[int, ...]) -> Floats:
        for key in self.result.var_names:
            if not self.scratch[key].min <= self.parameters[key] <= self.scratch[key].max:
                return np.full(shape, np.inf)
            self.scratch[key].value = self.parameters[key]
        self.scratch.update_constraints()
        mean = np.asarray(self.result.model.eval(self.scratch, **inputs), dtype=np.float64)
        if mean.shape not in ((), shape):
            raise NamedError(f"Model {self.name!r} predicts shape {mean.shape} from x, but y has shape {shape}.")
        return mean

    def _unpack(self, data: Any) -> tuple[dict[str, Any], Floats, Any]:
        inputs, scale = dict(self.result.userkws), self.parameters.get(NOISE, 1.0)
        sigma: Any = self.known_sigma if self.weighted else 1.0
        if not isinstance(data, tuple):
            outcomes = finite_array(data, "data", item="observation")
            if outcomes.shape != self.outcomes.shape:
                raise NamedError(
                    f"Model {self.name!r} was fitted to y of shape {self.outcomes.shape}, but the data have shape "
                    f"{outcomes.shape}. Pass new data as the tuple (x, y)."
                )
            return inputs, outcomes, scale * sigma
        if len(data) not in (2, 3):
            raise NamedError(f"Model {self.name!r} is an lmfit result, so data must be (x, y) or (x, y, sigma).")
        outcomes = finite_array(data[1], "y", item="observation")
        inputs |= self._variables(data[0])
        if self.weighted and len(data) == 3:
            sigma = finite_array(data[2], "sigma", item="observation")
            if sigma.shape not in ((), outcomes.shape) or not np.all(sigma > 0):
                raise InputError("sigma must be above 0: one value, or one for each observation.")
        elif self.weighted and np.ptp(sigma) == 0:
            sigma = sigma.flat[0]
        elif self.weighted and not all(np.array_equal(inputs[key], old) for key, old in self.result.userkws.items()):
            raise NamedError(f"Model {self.name!r} was fitted with weights, so new data need theirs: (x, y, sigma).")
        return inputs, outcomes, scale * sigma

    def _variables(self, given: Any) -> dict[str, Floats]:
        names = [key for key in self.result.model.independent_vars if np.ndim(self.result.userkws.get(key))]
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            if all(key in given for key in names):
                return {key: finite_array(given[key], key, item="observation") for key in names}
        elif len(names) <= 1:
            return {key: finite_array(given, key, item="observation") for key in names}
        raise NamedError(f"Model {self.name!r} depends on {', '.join(names)}. Pass x as a dictionary with those keys.")


def rescaled(fits: Sequence[LeastSquaresFit]) -> tuple[list[LeastSquaresFit], list[str]]:
    """The fits whose weights can only be relative, each with their scale fitted; and what to say of that.

    lmfit cannot tell 1/sigma from 1/y. Weights are taken as relative if no model that has them comes near the
    chi-square that they promise.
    """
    alike: dict[bytes, list[LeastSquaresFit]] = {}
    for fit in fits:
        if fit.known_sigma is not None:
            alike.setdefault(fit.known_sigma.tobytes(), []).append(fit)
    changed, doubts = [], []
    for group in alike.values():
        best = min((fit.result for fit in group), key=lambda result: result.redchi)
        unlikely = not 1e-3 < special.chdtr(best.nfree, best.chisqr) < 1 - 1e-3
        if 1 / (limit := 2 if unlikely else 5) < best.redchi < limit:
            continue
        opening = f"With lmfit's weights as 1/sigma, the best reduced chi-square is {best.redchi:.3g}, far from 1."
        if best.chisqr > 0 and all(fit.result.scale_covar for fit in group):
            changed += [fit.with_fitted_scale() for fit in group]
            doubts.append(
                f"{opening} So they are taken as relative, and each model fits their scale, {NOISE}. If they are "
                "absolute, fit with scale_covar=False."
            )
        else:
            doubts.append(f"{opening} Either the errors are misjudged, or no model fits within them.")
    return changed, doubts


def shared_outcomes(fits: Sequence[LeastSquaresFit]) -> Floats:
    """The data that all the fits were fitted to."""
    first = fits[0]
    for other in fits[1:]:
        if other.outcomes.shape != first.outcomes.shape:
            counts = ", ".join(f"{fit.name!r} to {fit.outcomes.size}" for fit in fits)
            raise InputError(
                f"The models were fitted to different numbers of observations: {counts}. "
                "nan_policy='omit' drops rows; remove the same ones for every model, and refit."
            )
        unequal = np.flatnonzero(other.outcomes != first.outcomes)
        if unequal.size:
            i = unequal[0]
            raise InputError(
                f"Models {first.name!r} and {other.name!r} were fitted to different data: observation {i} is "
                f"{first.outcomes.flat[i]:g} and {other.outcomes.flat[i]:g}. Fit both to the same y, untransformed."
            )
    return first.outcomes
