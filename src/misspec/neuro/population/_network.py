"""The parameters of a network of populations, which both levels of description share."""

import difflib
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import exprel

from misspec._checks import Floats, finite_array, integer
from misspec._errors import InputError

MOST_NEURONS = 10**12


class ParameterKind(NamedTuple):
    """What is known of one kind of parameter."""

    unit: str
    low: float = -math.inf
    high: float = math.inf
    closed: bool = False  # whether the limits themselves are allowed


KINDS = {
    "w": ParameterKind("mV"),
    "p": ParameterKind("", 0, 1, closed=True),
    "tau_m": ParameterKind("s", 0),
    "tau_s": ParameterKind("s", 0),
    "c": ParameterKind("Hz", 0),
    "delta_u": ParameterKind("mV", 0),
    "j_theta": ParameterKind("mV s", 0, closed=True),
    "tau_theta": ParameterKind("s", 0),
    "u_rest": ParameterKind("mV"),
    "u_th": ParameterKind("mV"),
    "u_r": ParameterKind("mV"),
    "resistance": ParameterKind("Ω", 0, closed=True),
    "t_ref": ParameterKind("s", 0, closed=True),
    "delay": ParameterKind("s", 0, closed=True),
}
IN_WHOLE_BINS = ("t_ref", "delay")
PAIRWISE = ("w", "p")
PER_COMPONENT = ("j_theta", "tau_theta")


class Network:
    """Populations of generalised integrate-and-fire neurons, in seconds, millivolts and hertz.

    Between spikes, tau_m du/dt = u_rest - u + resistance · current + synaptic input. A neuron fires with hazard
    c · exp((u - threshold) / delta_u), and its threshold is u_th plus (j_theta / tau_theta) · exp(-t / tau_theta) for
    each of its own spikes, t ago.

    Each parameter is one number for all populations or one for each, in the order of ``sizes``. It can be read back as
    a read-only array of the same name.

    Parameters
    ----------
    sizes
        The number of neurons by population name.
    w, p
        (target, source). The jump in potential that one spike would cause without leak, and the probability of a
        connection.
    tau_m
        Membrane time constant.
    tau_s, delay
        Time constant and delay of the synapses that each population *sends*.
    c, delta_u
        Hazard at threshold, and softness of the threshold.
    j_theta, tau_theta
        Area (mV s) and time constant of adaptation; (population, component) for more than one component.
    u_rest, u_th, u_r
        Resting potential, baseline threshold, and the potential at which a neuron is held for ``t_ref`` after a spike.
    resistance
        In ohms, for a current in mA. At 1, the current is the drive in mV.
    t_ref
        Absolute refractory period. It and ``delay`` are rounded to whole time steps, and to at least one.
    """

    w: Floats
    p: Floats
    tau_m: Floats
    tau_s: Floats
    c: Floats
    delta_u: Floats
    j_theta: Floats
    tau_theta: Floats
    u_rest: Floats
    u_th: Floats
    u_r: Floats
    resistance: Floats
    t_ref: Floats
    delay: Floats

    def __init__(
        self,
        sizes: Mapping[str, int],
        *,
        w: ArrayLike = 0.0,
        p: ArrayLike = 0.1,
        tau_m: ArrayLike = 0.01,
        tau_s: ArrayLike = 0.003,
        c: ArrayLike = 10.0,
        delta_u: ArrayLike = 5.0,
        j_theta: ArrayLike = 0.0,
        tau_theta: ArrayLike = 1.0,
        u_rest: ArrayLike = 20.0,
        u_th: ArrayLike = 15.0,
        u_r: ArrayLike = 0.0,
        resistance: ArrayLike = 1.0,
        t_ref: ArrayLike = 0.002,
        delay: ArrayLike = 0.001,
    ) -> None:
        given = locals()
        self.sizes = checked_sizes(sizes)
        arrays = {kind: finite_array(given[kind], kind) for kind in KINDS}
        count = len(self.sizes)
        components = max([1] + [arrays[kind].shape[1] for kind in PER_COMPONENT if arrays[kind].ndim == 2])
        for kind, array in arrays.items():
            shape = (count, count) if kind in PAIRWISE else (count, components) if kind in PER_COMPONENT else (count,)
            if kind in PER_COMPONENT and array.shape == (count,) and components == 1:
                array = array[:, None]
            if array.shape not in ((), shape):
                raise InputError(
                    f"{kind} has the shape {array.shape}. For the populations {', '.join(self.sizes)}, "
                    f"give one number or the shape {shape}."
                )
            array = np.full(shape, array)
            array.flags.writeable = False
            setattr(self, kind, array)
            if (index := first_outside(kind, array)) is not None:
                raise InputError(f"{self._name(kind, index)} is {array[index]:g}; it must be {allowed(kind)}.")

    @property
    def parameters(self) -> dict[str, float]:
        """Every value by its name: ``tau_m[E]``, ``w[E,I]`` (to E from I), or ``j_theta[E,0]`` with components."""
        return {name: float(getattr(self, kind)[index]) for name, (kind, index) in self._places.items()}

    def with_parameters(self, values: Mapping[str, ArrayLike]) -> "Network":
        """A copy with other values, each named singly (``"tau_m[E]"``) or as a whole array (``"tau_m"``)."""
        whole = {kind: values.get(kind, getattr(self, kind)) for kind in KINDS}
        singles = {name: value for name, value in values.items() if name not in KINDS}
        base = Network(self.sizes, **whole) if len(singles) < len(values) else self
        arrays = {kind: getattr(base, kind).copy() for kind in KINDS}
        for name, value in singles.items():
            kind, index = locate(base, name)
            arrays[kind][index] = finite_array(value, name, ndim=0)
        return Network(self.sizes, **arrays)

    def __repr__(self) -> str:
        values = "".join(f"    {kind}={getattr(self, kind).tolist()},\n" for kind in KINDS)
        return f"Network(\n    {self.sizes},\n{values})"

    @cached_property
    def _places(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        places = [(kind, index) for kind in KINDS for index in np.ndindex(getattr(self, kind).shape)]
        return {self._name(kind, index): (kind, index) for kind, index in places}

    def _name(self, kind: str, index: tuple[int, ...]) -> str:
        names = list(self.sizes)
        if kind in PAIRWISE:
            return f"{kind}[{names[index[0]]},{names[index[1]]}]"
        if kind in PER_COMPONENT and getattr(self, kind).shape[1] > 1:
            return f"{kind}[{names[index[0]]},{index[1]}]"
        return f"{kind}[{names[index[0]]}]"


def locate(network: Network, name: str) -> tuple[str, tuple[int, ...]]:
    """The array and the index that a name such as ``w[E,I]`` stands for."""
    places = network._places
    if place := places.get(name) or places.get(str(name).replace(", ", ",")):
        return place
    close = difflib.get_close_matches(str(name), places, n=3)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The kinds are {', '.join(KINDS)}."
    raise InputError(f"There is no parameter {name!r}. {hint}")


def first_outside(kind: str, values: Floats) -> tuple[int, ...] | None:
    _, low, high, closed = KINDS[kind]
    outside = (values < low) | (values > high) if closed else (values <= low) | (values >= high)
    return tuple(np.argwhere(outside)[0]) if outside.any() else None


def allowed(kind: str) -> str:
    _, low, high, closed = KINDS[kind]
    return f"from {low:g} to {high:g}" if high < math.inf else f"{'at least' if closed else 'above'} {low:g}"


def checked_sizes(sizes: Mapping[Any, int], *, minimum: int = 1) -> dict[str, int]:
    if not isinstance(sizes, Mapping) or not sizes:
        raise InputError(
            f"sizes must give the neurons of each population, as in {{'E': 400, 'I': 100}}, not {sizes!r}."
        )
    checked = {
        str(name): integer(size, f"The size of population {name!r}", minimum=minimum, maximum=MOST_NEURONS)
        for name, size in sizes.items()
    }
    if len(checked) < len(sizes) or any("," in name for name in checked):
        raise InputError(f"Population names must differ as text and hold no comma; they are {list(sizes)}.")
    return checked


def adaptation(network: Network, times: Floats) -> Floats:
    """The rise of the threshold in mV at (population, time) after a spike."""
    tau = network.tau_theta[:, :, None]
    return np.asarray((network.j_theta[:, :, None] / tau * np.exp(-times[:, None] / tau)).sum(axis=1))


def synaptic_gain(tau_m: Floats, tau_s: Floats, dt: float) -> Floats:
    """The potential gained in one step from a synaptic variable that decays from 1; smooth through tau_m = tau_s."""
    return np.asarray(dt * np.exp(-dt / np.maximum(tau_m, tau_s)) * exprel(-np.abs(dt / tau_m - dt / tau_s)))


def whole_steps(durations: Floats, dt: float) -> NDArray[np.int64]:
    return np.maximum(np.rint(durations / dt), 1).astype(np.int64)
