"""The distribution that each statsmodels regression stands for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError

_QUIETLY = {"disp": 0, "maxiter": 500}


@dataclass(frozen=True)
class Family:
    """``law`` takes the model, the fitted values and the rows. ``noise`` names a last value that ``params`` lacks."""

    name: str
    law: Callable[[Any, Floats, Any], Any]
    discrete: bool = False
    noise: str | None = None
    fitting: Mapping[str, Any] = field(default_factory=dict)

    def fitted_noise(self, results: Any) -> dict[str, float]:
        """As in the results' own log likelihood: sigma at its maximum, and a dispersion by Pearson's estimate."""
        if self.noise == "sigma":
            squares = results.ssr if hasattr(results, "ssr") else results.deviance
            return {"sigma": float(np.sqrt(squares / results.nobs))}
        return {self.noise: float(results.scale)} if self.noise else {}


def _stats() -> Any:
    from scipy import stats

    return stats


def _mean(model: Any, values: Floats, rows: Any, **options: Any) -> Floats:
    shifts = {key: rows.extras[key] for key in ("offset", "exposure") if key in rows.extras}
    return np.asarray(model.predict(values, rows.exog, **shifts, **options), dtype=np.float64)


def _weights(rows: Any) -> Any:
    return rows.extras.get("weights", rows.extras.get("var_weights", 1.0))


def _gaussian(model: Any, values: Floats, rows: Any) -> Any:
    return _stats().norm(_mean(model, values[:-1], rows), values[-1] / np.sqrt(_weights(rows)))


def _gamma(model: Any, values: Floats, rows: Any) -> Any:
    shape = _weights(rows) / values[-1]
    return _stats().gamma(shape, scale=_mean(model, values[:-1], rows) / shape)


def _inverse_gaussian(model: Any, values: Floats, rows: Any) -> Any:
    shape = _weights(rows) / values[-1]
    return _stats().invgauss(_mean(model, values[:-1], rows) / shape, scale=shape)


def _binomial(model: Any, values: Floats, rows: Any) -> Any:
    return _stats().binom(1 if rows.trials is None else np.rint(rows.trials).astype(int), _mean(model, values, rows))


def _counts(model: Any, values: Floats, mean: Floats) -> Any:
    """Poisson, or negative binomial with the variance mean + alpha · mean^power."""
    method = getattr(model, "loglike_method", None)
    if hasattr(getattr(model, "family", None), "alpha"):
        alpha, power = model.family.alpha, 2
    elif method == "geometric":
        alpha, power = 1.0, 2
    elif method or hasattr(model, "parameterization"):
        alpha, power = values[-1], int(method[-1]) if method else model.parameterization
    else:
        return _stats().poisson(mean)
    size = mean ** (2 - power) / alpha
    return _stats().nbinom(size, size / (size + mean))


def _count_regression(model: Any, values: Floats, rows: Any) -> Any:
    if "var_weights" in rows.extras:
        raise InputError("counts with var_weights have no distribution. Give the counts with an exposure.")
    return _counts(model, values, _mean(model, values, rows))


def _zero_inflated(model: Any, values: Floats, rows: Any) -> Any:
    inflating = rows.extras.get("exog_infl", np.ones((len(rows.exog), 1)))
    mean, share = (_mean(model, values, rows, exog_infl=inflating, which=part) for part in ("mean-main", "prob-main"))
    return _ExtraZeros(_counts(model.model_main, values, mean), share)


@dataclass(frozen=True, eq=False)
class _ExtraZeros:
    """A count from ``main`` with the chance ``share``, and otherwise 0."""

    main: Any
    share: Floats

    def logpmf(self, y: Floats) -> Any:
        return np.logaddexp(np.log(self.share) + self.main.logpmf(y), np.log((1 - self.share) * (y == 0)))

    def rvs(self, size: Any, random_state: np.random.Generator) -> Any:
        return self.main.rvs(size=size, random_state=random_state) * (random_state.random(size) < self.share)

    def cdf(self, y: Any) -> Any:
        return (1 - self.share) * (np.asarray(y) >= 0) + self.share * self.main.cdf(y)

    def ppf(self, level: float) -> Any:
        return np.maximum(self.main.ppf(np.clip(1 - (1 - level) / self.share, 0, 1)), 0)

    def mean(self) -> Any:
        return self.share * self.main.mean()

    def std(self) -> Any:
        return np.sqrt(self.share * (self.main.var() + (1 - self.share) * self.main.mean() ** 2))


_OF_GLM = (
    Family("Gaussian", _gaussian, noise="sigma"),
    Family("Gamma", _gamma, noise="dispersion"),
    Family("InverseGaussian", _inverse_gaussian, noise="dispersion"),
    Family("Binomial", _binomial, discrete=True),
    *(Family(name, _count_regression, discrete=True) for name in ("Poisson", "NegativeBinomial")),
)
_OF_MODELS = (
    *(Family(name, _gaussian, noise="sigma") for name in ("OLS", "WLS")),
    *(Family(name, _binomial, discrete=True, fitting=_QUIETLY) for name in ("Logit", "Probit")),
    *(
        Family(name, law, discrete=True, fitting=_QUIETLY)
        for law, names in (
            (_count_regression, ("Poisson", "NegativeBinomial", "NegativeBinomialP")),
            (_zero_inflated, ("ZeroInflatedPoisson", "ZeroInflatedNegativeBinomialP")),
        )
        for name in names
    ),
)


def family_of(model: Any) -> Family:
    kind = type(model).__name__
    name, families = (type(model.family).__name__, _OF_GLM) if kind == "GLM" else (kind, _OF_MODELS)
    for family in families:
        if family.name == name:
            return family
    raise InputError(
        f"statsmodels' {name} is not supported. These are: {', '.join(family.name for family in _OF_MODELS)}, "
        f"ARIMA, SARIMAX, and a GLM of the families {', '.join(family.name for family in _OF_GLM)}."
    )
