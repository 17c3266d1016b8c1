"""Neurons, synapses and circuits as plain, checked values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from types import MappingProxyType
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, finite_array, one_of, positive
from misspec._errors import InputError
from misspec.neuro.pyloric._equations import STATE, TRANSMITTERS, VARIANTS, VOLTAGE_LIMIT, cold_state


@dataclass(frozen=True)
class Neuron:
    """The maximal conductances of one cell, in mS/cm². On its membrane, 1 mS/cm² is 628 nS.

    Attributes
    ----------
    na, cat, cas
        Fast sodium; transient and slow calcium.
    a, kca, kd
        Transient, calcium-gated and delayed-rectifier potassium.
    h, leak
        The hyperpolarisation-activated current and the leak.
    """

    na: float
    cat: float
    cas: float
    a: float
    kca: float
    kd: float
    h: float
    leak: float

    def __post_init__(self) -> None:
        for name in CURRENTS:
            value = positive(getattr(self, name), f"The conductance {name} (mS/cm²)", or_zero=True)
            object.__setattr__(self, name, value)


CURRENTS = tuple(field.name for field in fields(Neuron))

# Table 2 of Prinz, Bucher and Marder (Nat. Neurosci. 7:1345, 2004).
NEURONS: Mapping[str, Neuron] = MappingProxyType(
    {
        "AB/PD 1": Neuron(400, 2.5, 6, 50, 10, 100, 0.01, 0),
        "AB/PD 2": Neuron(100, 2.5, 6, 50, 5, 100, 0.01, 0),
        "AB/PD 3": Neuron(200, 2.5, 4, 50, 5, 50, 0.01, 0),
        "AB/PD 4": Neuron(200, 5, 4, 40, 5, 125, 0.01, 0),
        "AB/PD 5": Neuron(300, 2.5, 2, 10, 5, 125, 0.01, 0),
        "LP 1": Neuron(100, 0, 8, 40, 5, 75, 0.05, 0.02),
        "LP 2": Neuron(100, 0, 6, 30, 5, 50, 0.05, 0.02),
        "LP 3": Neuron(100, 0, 10, 50, 5, 100, 0, 0.03),
        "LP 4": Neuron(100, 0, 4, 20, 0, 25, 0.05, 0.03),
        "LP 5": Neuron(100, 0, 6, 30, 0, 50, 0.03, 0.02),
        "PY 1": Neuron(100, 2.5, 2, 50, 0, 125, 0.05, 0.01),
        "PY 2": Neuron(200, 7.5, 0, 50, 0, 75, 0.05, 0),
        "PY 3": Neuron(200, 10, 0, 50, 0, 100, 0.03, 0),
        "PY 4": Neuron(400, 2.5, 2, 50, 0, 75, 0.05, 0),
        "PY 5": Neuron(500, 2.5, 2, 40, 0, 125, 0.01, 0.03),
        "PY 6": Neuron(500, 2.5, 2, 40, 0, 125, 0, 0.02),
    }
)
_NEURONS_BY_VARIANT = {"prinz": NEURONS, "rl": {**NEURONS, "AB/PD 5": replace(NEURONS["AB/PD 5"], cat=5.0)}}

CellLike: TypeAlias = str | Neuron | Mapping[str, float] | ArrayLike


@dataclass(frozen=True)
class Synapse:
    """A graded synapse, whose current into ``post`` is strength · s · (reversal − V).

    Attributes
    ----------
    pre, post
        Names of cells in the circuit.
    strength
        In nS. Variant ``"rl"`` reads the same number as mS/cm², which is 628 times more.
    transmitter
        ``"glutamate"`` (decays in 40 ms, reverses at −70 mV) or ``"acetylcholine"`` (100 ms, −80 mV).
        In variant ``"rl"`` they reverse at +70 and +80 mV.
    reversal
        In mV, to replace the transmitter's own.
    """

    pre: str
    post: str
    strength: float
    transmitter: str = "glutamate"
    _: KW_ONLY
    reversal: float | None = None

    def __post_init__(self) -> None:
        synapse = f"the synapse from {self.pre!r} to {self.post!r}"
        positive(self.strength, f"The strength of {synapse} (nS)", or_zero=True)
        one_of(self.transmitter, f"The transmitter of {synapse}", TRANSMITTERS)
        if self.reversal is not None:
            finite_array(self.reversal, f"The reversal potential of {synapse}", ndim=0)


@dataclass(frozen=True, eq=False, init=False)
class Circuit:
    """Cells, the synapses between them, the current injected into them and their state at time 0.

    A circuit does not change; `dataclasses.replace` makes an altered copy.

    Parameters
    ----------
    cells
        By a name of your choice: a key of `NEURONS`, a `Neuron`, or its eight conductances in order or by name.
    synapses
        Any number, also several between the same cells.
    current
        By cell, in nA; a positive current depolarises. Either a constant, or a pair ``(times, values)`` with times in
        ms, where each value holds until the next time and the current is zero before the first.
    initial
        (cells, 15), with the columns of `STATE`: V in mV, Ca in µM, and gates from 0 to 1. Without the last two
        columns, the synapses start closed. By default V = −50, Ca = 0.05, h = 1 and m = s = 0.
    variant
        ``"prinz"``, the standard model, or ``"rl"``, the equations as René and Longtin ran them.
    name
        Stands in error messages.
    """

    cells: Mapping[str, str | Neuron]
    synapses: tuple[Synapse, ...]
    current: Mapping[str, tuple[Floats, Floats]]
    initial: Floats
    variant: str
    name: str

    def __init__(
        self,
        cells: Mapping[str, CellLike],
        synapses: Iterable[Synapse] = (),
        *,
        current: Mapping[str, float | tuple[ArrayLike, ArrayLike]] | None = None,
        initial: ArrayLike | None = None,
        variant: str = "prinz",
        name: str = "",
    ) -> None:
        if not isinstance(cells, Mapping) or not cells:
            raise InputError(f"cells must map at least one name to a neuron, as in {{'LP': 'LP 1'}}, not {cells!r}.")
        if not isinstance(current, Mapping | None):
            raise InputError(f"current must map names of cells to nA, as in {{'LP': 0.1}}, not {current!r}.")
        links = tuple(synapses) if isinstance(synapses, Iterable) else (synapses,)
        for link in links:
            if not isinstance(link, Synapse):
                raise InputError(f"synapses must hold Synapse(pre, post, strength) values, not {link!r}.")
            for end in (link.pre, link.post):
                one_of(end, f"Each cell of the synapse from {link.pre!r} to {link.post!r}", cells)
        neurons = {cell: _neuron(cell, given) for cell, given in cells.items()}
        steps = {one_of(cell, "A cell in current", cells): _steps(cell, i) for cell, i in (current or {}).items()}
        # Read-only throughout, since solutions are cached by the circuit's identity.
        vars(self).update(
            cells=MappingProxyType(neurons),
            synapses=links,
            current=MappingProxyType(steps),
            initial=_initial_state(initial, list(cells)),
            variant=one_of(variant, "variant", VARIANTS),
            name=name,
        )

    def __reduce__(self) -> tuple[object, ...]:
        # A mapping proxy cannot be pickled.
        build = partial(Circuit, current=dict(self.current), initial=self.initial, variant=self.variant, name=self.name)
        return build, (dict(self.cells), self.synapses)

    @property
    def conductances(self) -> Floats:
        """(cells, 8) in mS/cm², in the order of `Neuron`'s fields."""
        named = _NEURONS_BY_VARIANT[self.variant]
        neurons = [named[cell] if isinstance(cell, str) else cell for cell in self.cells.values()]
        return np.array([[getattr(neuron, current) for current in CURRENTS] for neuron in neurons])


def checked_circuit(circuit: object, what: str = "circuit") -> Circuit:
    if not isinstance(circuit, Circuit):
        raise InputError(f"{what} must be a Circuit, such as Circuit({{'LP': 'LP 1'}}), not {circuit!r}.")
    return circuit


def _neuron(cell: object, given: object) -> str | Neuron:
    if not isinstance(cell, str):
        raise InputError(f"The name of a cell must be text, not {cell!r}.")
    if isinstance(given, Neuron):
        return given
    if isinstance(given, str):
        return one_of(given, f"The model neuron of cell {cell!r}", NEURONS)
    expected = f"Cell {cell!r} needs the 8 conductances {', '.join(CURRENTS)}"
    if hasattr(given, "keys") and hasattr(given, "__getitem__"):
        if set(given.keys()) != set(CURRENTS):
            raise InputError(f"{expected}, but it has {', '.join(map(str, given.keys()))}.")
        given = [given[current] for current in CURRENTS]
    values = finite_array(given, f"The conductances of cell {cell!r}")
    if values.shape != (len(CURRENTS),):
        raise InputError(f"{expected}, but their shape is {values.shape}.")
    try:
        return Neuron(*values.tolist())
    except InputError as error:
        raise InputError(f"Cell {cell!r}: {error}") from None


def _steps(cell: str, given: object) -> tuple[Floats, Floats]:
    what = f"The current into cell {cell!r}"
    if np.isscalar(given):
        given = ([0.0], [given])
    if not isinstance(given, tuple | list) or len(given) != 2 or np.isscalar(given[0]):
        raise InputError(f"{what} must be a number in nA, or a pair (times in ms, values in nA).")
    times, values = checked_times(given[0], f"{what}, times"), finite_array(given[1], f"{what}, values", ndim=1)
    if len(times) != len(values):
        raise InputError(f"{what} has {len(times)} times but {len(values)} values. Give one value for each time.")
    return times, read_only(values)


def checked_times(given: object, what: str) -> Floats:
    times = finite_array(given, what, ndim=1)
    if not len(times):
        raise InputError(f"{what}: there are none.")
    if times[0] < 0:
        raise InputError(f"{what}: the first is {times[0]:g} ms, but a circuit starts at 0. Subtract the first time.")
    if len(backward := np.flatnonzero(np.diff(times) <= 0)):
        i = backward[0] + 1
        raise InputError(f"{what}: they must increase, but index {i} is {times[i]:g} ms, after {times[i - 1]:g} ms.")
    return read_only(times)


def read_only(values: Floats) -> Floats:
    copy = values.copy()
    copy.flags.writeable = False
    return copy


def _initial_state(given: ArrayLike | None, cells: Sequence[str]) -> Floats:
    state = cold_state(len(cells))
    if given is None:
        return read_only(state)
    values = finite_array(given, "initial")
    if values.shape not in (state.shape, state[:, :-2].shape):
        raise InputError(
            f"initial must have the shape {state.shape}, a row for each of {', '.join(cells)} and a column for each "
            f"of {', '.join(STATE)} (the last two are optional), not {values.shape}."
        )
    state[:, : values.shape[1]] = values
    wrong = (state < 0) | (state > 1)
    wrong[:, 0], wrong[:, 1] = np.abs(state[:, 0]) > VOLTAGE_LIMIT, state[:, 1] <= 0
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"initial: {STATE[column]} of cell {cells[row]!r} is {state[row, column]:g}. V must lie within "
            f"±{VOLTAGE_LIMIT:g} mV, Ca above 0 µM, and gates from 0 to 1."
        )
    return read_only(state)
