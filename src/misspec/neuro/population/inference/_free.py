"""The free parameters of a fit: which they are, their priors, and the unbounded coordinates in which they move."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.laws import prior_of
from misspec.neuro.population._network import IN_WHOLE_BINS, KINDS, PER_COMPONENT, Network, locate

USUALLY_FREE = ("w", "tau_m", "c", "delta_u", "tau_s", "j_theta", "tau_theta")

_DECADE = math.log(10)
_DEFAULT_PRIORS = {
    "w": stats.norm(0, 4),
    "p": stats.uniform(0, 1),
    "tau_m": stats.lognorm(2 * _DECADE, scale=0.01),
    "tau_s": stats.lognorm(3 * _DECADE, scale=0.001),
    "tau_theta": stats.lognorm(5 * _DECADE, scale=0.1),
    "c": stats.gamma(2, scale=5),
    "delta_u": stats.gamma(3, scale=1.5),
    "j_theta": stats.expon(scale=0.5),
    "u_rest": stats.norm(20, 10),
    "u_th": stats.norm(15, 10),
    "u_r": stats.norm(0, 10),
    "resistance": stats.lognorm(2 * _DECADE, scale=10),
}
# Millivolts in one unit of a coordinate: a change about as large as a factor e is for a positive parameter.
_MILLIVOLTS = {"w": 3.0, "u_rest": 5.0, "u_th": 5.0, "u_r": 5.0}
_FARTHEST = 30.0  # keeps exp and expit of a coordinate strictly inside their limits
_DIFFERENCE = 1e-4


class FreeParameters:
    """Maps values to coordinates: the log of the distance to one limit, the logit between two, or else a scaling.

    The limits are those that the parameter and its prior have in common. The last axis of all arrays is the parameter.
    """

    def __init__(self, network: Network, free: Iterable[str], fixed: Iterable[str], priors: Mapping[str, Any]) -> None:
        held = set(_expand(network, fixed, "fixed"))
        self.names = tuple(name for name in _expand(network, free, "free") if name not in held)
        if not self.names:
            raise InputError("No parameter is free. Name some in `free` that are not in `fixed`.")
        self.places = [locate(network, name) for name in self.names]
        for name, (kind, _) in zip(self.names, self.places, strict=True):
            if kind in IN_WHOLE_BINS:
                raise InputError(f"{name} acts in whole bins and cannot be free. Fit once for each value, and compare.")
        self.priors = _priors(network, self.names, priors)
        limits = [_limits(kind, self.priors[name]) for name, (kind, _) in zip(self.names, self.places, strict=True)]
        self._low, self._high = np.array(limits).T
        self._unit = np.array([_MILLIVOLTS.get(kind, 1.0) for kind, _ in self.places])
        self._above, self._below = np.isfinite(self._low), np.isfinite(self._high)

    def coordinates(self, network: Network) -> Floats:
        values = np.array([getattr(network, kind)[index] for kind, index in self.places])
        for name, value, low, high in zip(self.names, values, self._low, self._high, strict=True):
            if not low < value < high:
                raise InputError(
                    f"{name} starts at {value:g}, but a free parameter must start strictly between {low:g} and "
                    f"{high:g}, the limits of it and its prior. Start it elsewhere, or fix it."
                )
        over, under = values - self._low, self._high - values
        with np.errstate(invalid="ignore"):
            return self._by_limits(logit(over / (over + under)), np.log(over), -np.log(under), values / self._unit)

    def values(self, coordinates: Floats) -> Floats:
        x, low, high = np.clip(coordinates, -_FARTHEST, _FARTHEST), self._low, self._high
        with np.errstate(invalid="ignore"):
            between = low + (high - low) * expit(x)
        return self._by_limits(between, low + np.exp(x), high - np.exp(-x), coordinates * self._unit)

    def named_values(self, coordinates: Floats) -> dict[str, float]:
        return dict(zip(self.names, self.values(coordinates).tolist(), strict=True))

    def slopes(self, coordinates: Floats) -> Floats:
        """The derivative of each value by its coordinate."""
        x = np.clip(coordinates, -_FARTHEST, _FARTHEST)
        return self._by_limits((self._high - self._low) * expit(x) * expit(-x), np.exp(x), np.exp(-x), self._unit)

    def large_changes(self, coordinates: Floats) -> Floats:
        """In coordinates, the equal of a factor e or of a few mV, whatever limits the priors set."""
        in_millivolts = [kind in _MILLIVOLTS for kind, _ in self.places]
        return np.where(in_millivolts, self._unit, self.values(coordinates)) / self.slopes(coordinates)

    def log_priors(self, coordinates: Floats) -> Floats:
        """The log density of each coordinate; 0 where there is no prior."""
        values, densities = self.values(coordinates), np.log(self.slopes(coordinates))
        for column, prior in enumerate(self.priors.values()):
            densities[..., column] = 0 if prior is None else densities[..., column] + prior.logpdf(values[..., column])
        return np.where((np.abs(coordinates) > _FARTHEST) & (self._above | self._below), -np.inf, densities)

    def prior_derivatives(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """The gradient of the log prior, and its precision where that is positive."""
        centre = np.where(self._above | self._below, np.clip(coordinates, 1 - _FARTHEST, _FARTHEST - 1), coordinates)
        before, here, after = self.log_priors(centre + np.array([[-_DIFFERENCE], [0], [_DIFFERENCE]]))
        return (after - before) / (2 * _DIFFERENCE), np.maximum((2 * here - before - after) / _DIFFERENCE**2, 0)

    def _by_limits(self, both: Floats, above: Floats, below: Floats, neither: Floats) -> Floats:
        return np.select([self._above & self._below, self._above, self._below], [both, above, below], neither)


def _expand(network: Network, names: Iterable[str], option: str) -> list[str]:
    """Spell out kinds such as ``"tau_m"``, leaving out absent connections and absent adaptation."""
    if isinstance(names, Mapping) or not isinstance(names, Iterable):
        raise InputError(
            f"{option} must list names, as in ['tau_m', 'c[E]'], not {names!r}. Set values with model.with_parameters."
        )
    spelled = {locate(network, name): name for name in network.parameters}
    chosen = []
    for name in [names] if isinstance(names, str) else names:
        if name not in KINDS:
            chosen.append(spelled[locate(network, name)])
            continue
        switch = network.j_theta if name in PER_COMPONENT else network.p if name in ("w", "p") else None
        for (kind, index), single in spelled.items():
            if kind == name and (switch is None or switch[index] > 0):
                chosen.append(single)
    return list(dict.fromkeys(chosen))


def _priors(network: Network, names: tuple[str, ...], given: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError("priors must give a distribution by name or kind, as in {'w': scipy.stats.norm(0, 4)}.")
    by_place = {
        name if name in KINDS else locate(network, name): None if prior is None else prior_of(name, prior)
        for name, prior in given.items()
    }
    places = {name: locate(network, name) for name in names}
    return {name: by_place.get(at, by_place.get(at[0], _DEFAULT_PRIORS[at[0]])) for name, at in places.items()}


def _limits(kind: str, prior: Any) -> tuple[float, float]:
    low, high = (-math.inf, math.inf) if prior is None else prior.support()
    return max(float(low), KINDS[kind].low), min(float(high), KINDS[kind].high)
