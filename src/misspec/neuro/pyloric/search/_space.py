"""The conductances and synapses that a fit may change, and their bounds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.fitting import Parameter, suggestion
from misspec.neuro.pyloric._circuit import CURRENTS, NEURONS, Circuit, Neuron
from misspec.neuro.pyloric._equations import NANOSIEMENS, VARIANTS

_HEADROOM = 1.5  # times the largest conductance among the model neurons
_SYNAPSE_BOUNDS = np.array([0.1, 1000.0])  # nS
# A ratio between values near zero means nothing, so they must also lie apart by this share of their bounds.
LEAST_GAP = 0.1


@dataclass(frozen=True, eq=False)
class Space:
    """The free parameters of ``circuit``. Their ``places`` count through its conductances, and then its synapses.

    A point of the unit cube maps to values linearly, or logarithmically for a synapse that cannot be zero.
    """

    circuit: Circuit
    parameters: tuple[Parameter, ...]
    places: tuple[int, ...]

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def bounds(self) -> Floats:
        """(2, parameters)."""
        return np.array([(parameter.lower, parameter.upper) for parameter in self.parameters]).T

    @cached_property
    def synaptic(self) -> NDArray[np.bool_]:
        return np.array(self.places) >= len(self.circuit.cells) * len(CURRENTS)

    @cached_property
    def logarithmic(self) -> NDArray[np.bool_]:
        return np.asarray(self.synaptic & (self.bounds[0] > 0))

    @cached_property
    def owners(self) -> NDArray[np.str_]:
        """The cell through whose membrane each parameter's current flows."""
        cells = [
            *np.repeat(list(self.circuit.cells), len(CURRENTS)),
            *(synapse.post for synapse in self.circuit.synapses),
        ]
        return np.array(cells)[list(self.places)]

    def values_at(self, points: Floats) -> Floats:
        low, high = self._scaled(self.bounds)
        values = low + (high - low) * points
        return np.asarray(np.exp(values, out=values, where=self.logarithmic).clip(*self.bounds))

    def points_at(self, values: Floats) -> Floats:
        low, high = self._scaled(self.bounds)
        return np.asarray((self._scaled(values.clip(*self.bounds)) - low) / (high - low))

    def circuit_with(self, values: Floats, name: str = "") -> Circuit:
        given, everything = self.circuit, self._given.copy()
        everything[list(self.places)] = values
        conductances, strengths = np.split(everything, [len(given.cells) * len(CURRENTS)])
        cells = dict(
            zip(given.cells, (Neuron(*row) for row in conductances.reshape(-1, len(CURRENTS)).tolist()), strict=True)
        )
        synapses = (
            replace(synapse, strength=new) for synapse, new in zip(given.synapses, strengths.tolist(), strict=True)
        )
        return replace(given, cells=cells, synapses=tuple(synapses), name=name)

    def differ(self, first: Floats, second: Floats, fold: float) -> NDArray[np.bool_]:
        """For each parameter, whether one value is ``fold`` times the other, and the gap is not negligible."""
        gap = np.abs(self.points_at(first) - self.points_at(second))
        return np.asarray((np.maximum(first, second) >= fold * np.minimum(first, second)) & (gap >= LEAST_GAP))

    @cached_property
    def _given(self) -> Floats:
        return _values_of(self.circuit)

    def _scaled(self, values: Floats) -> Floats:
        return np.asarray(np.log(values, out=values.copy(), where=self.logarithmic))


def space_of(circuit: Circuit, free: str | Iterable[str] | None, bounds: Mapping[str, object] | None) -> Space:
    names, groups, limits = _catalogue(circuit)
    choices = {**{name: [place] for place, name in enumerate(names)}, **groups}

    def chosen(key: object, what: str) -> list[int]:
        if not isinstance(key, str) or key not in choices:
            raise InputError(
                f"{what}: the circuit has no {key!r}.{suggestion(str(key), choices)} Name one parameter, such as "
                f"{names[0]!r} or {names[-1]!r}, or a group: {', '.join(map(repr, groups))}."
            )
        return choices[key]

    keys = names if free is None else list(free) if isinstance(free, Iterable) and not isinstance(free, str) else [free]
    places = sorted({place for key in keys for place in chosen(key, "free")})
    if not places:
        raise InputError("free names no parameter. Name at least one, or leave it out to fit all.")
    if not isinstance(bounds, Mapping | None):
        raise InputError(f"bounds must map names to (lower, upper), as in {{'kca': (0, 20)}}, not {bounds!r}.")
    # The narrower choice wins.
    for key, given in sorted((bounds or {}).items(), key=lambda item: -len(chosen(item[0], "bounds"))):
        pair = finite_array(given, f"bounds[{key!r}]")
        if pair.shape != (2,) or not 0 <= pair[0] < pair[1]:
            raise InputError(f"bounds[{key!r}] must be (lower, upper) with 0 ≤ lower < upper, not {given!r}.")
        if not set(choices[key]) & set(places):
            raise InputError(f"bounds has {key!r}, which is not among the free parameters. Add it to free.")
        limits[choices[key]] = pair
    starts = _values_of(circuit).tolist()
    parameters = (Parameter(names[place], starts[place], *limits[place].tolist()) for place in places)
    return Space(circuit, tuple(parameters), tuple(places))


def _values_of(circuit: Circuit) -> Floats:
    return np.append(circuit.conductances, [synapse.strength for synapse in circuit.synapses])


def _catalogue(circuit: Circuit) -> tuple[list[str], dict[str, list[int]], Floats]:
    """All parameters' names, the places in each named group, and the default bounds, which hold the given values."""
    names = [f"{current}[{cell}]" for cell in circuit.cells for current in CURRENTS]
    grid = np.arange(len(names)).reshape(-1, len(CURRENTS))
    groups = {"conductances": grid.ravel().tolist()} | dict(zip(CURRENTS, grid.T.tolist(), strict=True))
    seen = Counter[str]()
    for synapse in circuit.synapses:
        for group in ("synapses", synapse.transmitter):
            groups.setdefault(group, []).append(len(names))
        seen[name := f"{synapse.transmitter}[{synapse.pre}->{synapse.post}]"] += 1
        names.append(name if seen[name] == 1 else f"{name} {seen[name]}")
    groups |= dict(zip(circuit.cells, grid.tolist(), strict=True))

    largest = [max(getattr(neuron, current) for neuron in NEURONS.values()) for current in CURRENTS]
    synaptic = (_SYNAPSE_BOUNDS / (NANOSIEMENS * VARIANTS[circuit.variant].synaptic_unit)).tolist()
    limits = np.array([(0, _HEADROOM * top) for top in largest] * len(grid) + [synaptic] * len(circuit.synapses))
    limits[:, 1] = np.maximum(limits[:, 1], _HEADROOM * _values_of(circuit))
    return names, groups, limits.round(12)
