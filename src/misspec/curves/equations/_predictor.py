"""A formula of the states of differential equations, at each row's time."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves.equations._rates import Rates
from misspec.curves.equations._solver import PRECISION, solve
from misspec.curves.formulas import Expression, Graph, Node, Program, below, defined_name
from misspec.fitting import suggestion

MAX_STATES = 200
_REMEMBERED_ROWS = 2_000


class Equations(Expression):
    """``formula`` of states that start from ``initial`` at time 0 and change at ``rates``.

    Rows that give the rates and initial values the same numbers share a solution, so a row's value depends on that
    row alone. ``t`` stands for ``time`` unless it is among the ``taken`` names.
    """

    costly = True
    why_nan = (
        "the equations give no value: their solution from time 0 explodes or changes too fast to follow, or a rate or "
        "the formula is NaN. If the clock should start elsewhere, shift time, as in Year - 1900"
    )

    def __init__(
        self, formula: str, time: Any, rates: Any, initial: Any, let: Mapping[str, Any], taken: Collection[str] = ()
    ) -> None:
        graph = Graph(let)
        self.states = _checked_states(time, rates, initial, [*map(defined_name, let)])
        when = graph.add(time, "time")
        bound = {} if "t" in (*taken, *self.states, *map(defined_name, let)) else {"t": when}
        changes = [graph.add(rates[name], f"rates, {name!r} =", bound) for name in self.states]
        starts = [graph.add(initial[name], f"initial, {name!r} =", bound) for name in self.states]
        output = graph.add(formula, "The formula", bound)
        super().__init__(graph, [output, when, *changes, *starts])
        self.names = tuple(name for name in self.names if name not in self.states)
        self.precision = PRECISION
        equations = (f"d{name}/dt = {rates[name]}, {name}(0) = {initial[name]}" for name in self.states)
        self.text = " ".join("; ".join([formula, *equations, f"t = {time}", *self.parts.values()]).split())

        states = [graph.node("name", value=name) for name in self.states]
        for setting, nodes in (("time", [when]), ("initial", starts)):
            for name in _names(nodes) & set(self.states):
                raise InputError(f"{setting} uses the state {name!r}. Write it with parameters, constants and columns.")
        if when in below(starts):
            raise InputError("initial uses the time. It gives the values at time 0, so leave the time out.")
        if not _names([output]) & set(self.states):
            raise InputError(f"The formula uses none of the states {', '.join(self.states)}. Name the one measured.")
        self._rates = Rates(graph, when, states, changes)
        #: The names that the time is made of, and those that select a row's solution.
        self.time_names, self.condition_names = _names([when]), _names([*self._rates.settings, *starts])
        inputs = [graph.node("name", value=name) for name in self.names]
        self._time = Program(inputs, [when])
        self._setup = Program(inputs, [*starts, *self._rates.settings])
        self._recent: dict[object, Floats] = {}
        self._output = Program([*inputs, *states], [output])

    def times(self, values: Mapping[str, Any]) -> Floats:
        """The time of each row, from the values of ``time_names``."""
        return np.asarray(self._time(*[values.get(name) for name in self.names])[0])

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        inputs = [np.asarray(values[name]) for name in self.names]
        if any(given.size > _REMEMBERED_ROWS or (given.ndim > 1 and len(given) > 1) for given in inputs):
            return self._solved(inputs)
        # The criteria ask for the same few curves again with each data set that they simulate.
        key = tuple((given.shape, given.tobytes()) for given in inputs)
        if (curve := self._recent.get(key)) is None:
            if len(self._recent) > 2 * len(self.names) + 64:
                self._recent.clear()
            curve = self._recent[key] = self._solved(inputs)
        return curve.copy()

    def _solved(self, inputs: Sequence[Any]) -> Floats:
        setup = np.broadcast_arrays(*self._setup(*inputs))
        problems, which = _distinct(np.stack(setup, axis=-1, dtype=np.float64).reshape(-1, len(setup)))
        which, times = np.broadcast_arrays(which.reshape(setup[0].shape), self._time(*inputs)[0])
        # A search, which sends batches, should not wait as long for one of its guesses as a user would for a result.
        states = solve(self._rates, problems, which.ravel(), times.ravel(), patient=which.ndim < 2)
        return np.asarray(self._output(*inputs, *states.T.reshape(-1, *which.shape))[0])


def _names(nodes: Sequence[Node]) -> set[str]:
    return {node.value for node in below(nodes) if node.operation == "name"}


def _distinct(rows: Floats) -> tuple[Floats, Any]:
    """The distinct rows, and the place of each row among them: `numpy.unique`, which is slow along an axis."""
    order = np.lexsort(rows.T)
    ordered = rows[order]
    first = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(axis=1)])
    which = np.empty(len(rows), dtype=np.intp)
    which[order] = np.cumsum(first) - 1
    return ordered[first], which


def _checked_states(time: Any, rates: Any, initial: Any, defined: Collection[str]) -> tuple[str, ...]:
    for setting, given, example in (("rates", rates, '{ A = "-k * A" }'), ("initial", initial, '{ A = "dose" }')):
        if not isinstance(given, Mapping) or not given or not all(isinstance(name, str) for name in given):
            raise InputError(f"Differential equations need {setting}, by state, as in {setting} = {example}.")
    if not isinstance(time, str):
        raise InputError('Differential equations need time, a column or a formula, as in time = "Year - 1900".')
    if len(rates) > MAX_STATES:
        raise InputError(f"rates has {len(rates):,} states, and the limit is {MAX_STATES}.")
    for name in initial:
        if name not in rates:
            raise InputError(f"initial names {name!r}, which has no entry in rates.{suggestion(name, rates)}")
    for name in rates:
        if name not in initial:
            raise InputError(f"initial lacks the state {name!r}. Give its value at time 0, as in {name} = 0.")
        if name in defined:
            raise InputError(f"{name!r} stands in both rates and let. Rename one of the two.")
    return tuple(rates)
