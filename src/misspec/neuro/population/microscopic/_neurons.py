"""The network of single neurons, which may all differ."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from misspec._checks import Floats, Seed, finite_array, of_type, one_of, positive
from misspec._errors import InputError
from misspec._progress import progress
from misspec.neuro.population._network import (
    KINDS,
    Network,
    allowed,
    first_outside,
    locate,
    synaptic_gain,
    whole_steps,
)
from misspec.neuro.population.microscopic import _kernel as kernel
from misspec.neuro.population.recordings import (
    BinnedSpikes,
    Columns,
    Recording,
    layout_of,
    whole_bins,
    with_counts,
)

_OF_THE_SOURCE = ("tau_s", "delay")
_MOST_NEURONS = 10**7
_MOST_SYNAPSES = 10**9


class Spikes(NamedTuple):
    """Spikes in order of time."""

    times: Floats
    """Seconds, at the end of the step in which the neuron fired."""
    populations: NDArray[np.str_]
    """The name of the neuron's population."""
    neurons: NDArray[np.int64]
    """The neuron's place within its population."""


class MicroscopicNetwork:
    """Every neuron of a network, with connections that are drawn once and kept from trial to trial.

    Each trial starts at rest, with no adaptation and nobody refractory.

    Parameters
    ----------
    network
        The parameters that neurons of a population share.
    neurons
        Those that differ: one value for each neuron of the population, as in ``{"tau_m[E]": array}``. ``w`` and ``p``
        may differ between targets; ``tau_s`` and ``delay`` cannot differ.
    step
        The time step in seconds.
    in_degree
        ``"random"`` connects each ordered pair, self-pairs included, with probability p. ``"fixed"`` gives every neuron
        round(p · N) senders in each population, which is closer to the mesoscopic model.
    rng
        Draws the connections, and which neurons a recording of only some of them sees.
    """

    def __init__(
        self,
        network: Network,
        *,
        neurons: Mapping[str, ArrayLike] | None = None,
        step: float = 0.0002,
        in_degree: str = "random",
        rng: Seed = None,
    ) -> None:
        of_type(network, "network", Network)
        self.network = network
        self.step = positive(step, "step")
        self.neurons = {name: _checked_values(network, name, values) for name, values in (neurons or {}).items()}
        size = np.array(list(network.sizes.values()), dtype=np.float64)
        if size.sum() > _MOST_NEURONS or size @ self.averaged().p @ size > _MOST_SYNAPSES:
            raise InputError(
                f"{network.sizes} exceeds {_MOST_NEURONS:,} neurons or {_MOST_SYNAPSES:,} synapses. "
                "Use MesoscopicModel, whose cost does not depend on the sizes."
            )
        self._bounds = np.cumsum([0, *network.sizes.values()])
        rng = np.random.default_rng(rng)
        self._fixed = self._build(one_of(in_degree, "in_degree", ("random", "fixed")), rng)
        # A recording of n neurons sees those of rank below n. A stream of its own leaves later draws alone.
        electrode = rng.spawn(1)[0]
        self._rank = np.concatenate([electrode.permutation(count) for count in network.sizes.values()])

    def averaged(self) -> Network:
        """The homogeneous network with the arithmetic mean of each parameter over a population's neurons."""
        return self.network.with_parameters({name: values.mean() for name, values in self.neurons.items()})

    def simulate(
        self,
        data: Recording | Columns,
        *,
        dt: float | None = None,
        burn_in: float | None = None,
        seen: Mapping[str, int] | None = None,
        rng: Seed = None,
    ) -> Recording:
        """One trial's counts, driven by a current in mA (bin, population), or by the current of a recording.

        ``dt``, the width of those bins, is a whole number of steps: 1 ms, or that of the recording. ``seen`` says how
        many neurons of some populations are counted: a random choice, which is the same in every trial. The trial
        keeps a recording's burn-in and sizes unless others are given.
        """
        layout = self._layout(data, dt, burn_in, seen)
        steps_per_bin, population = whole_bins(layout.dt, self.step, "dt"), self._fixed.population
        batches = self._run(layout.current.copy(), steps_per_bin, np.random.default_rng(rng))
        if layout.sizes == self.network.sizes:
            counts = np.zeros(layout.counts.shape)
            for batch in batches:
                np.add.at(counts, (batch[:, 0] // steps_per_bin, population[batch[:, 1]]), 1.0)
            return with_counts(layout, counts)
        is_seen = self._rank < np.array(list(layout.sizes.values()))[population]
        steps, senders = np.concatenate([batch[is_seen[batch[:, 1]]] for batch in batches]).T
        spikes = BinnedSpikes(steps // steps_per_bin, population[senders], senders.astype(str))
        return with_counts(layout, spikes.counts(*layout.counts.shape), spikes=spikes)

    def spikes(self, data: Recording | Columns, *, dt: float | None = None, rng: Seed = None) -> Spikes:
        """Every spike, seen or not, of the trial that `simulate` counts with the same arguments."""
        layout = self._layout(data, dt, None, None)
        batches = self._run(layout.current.copy(), whole_bins(layout.dt, self.step, "dt"), np.random.default_rng(rng))
        steps, senders = np.concatenate(list(batches)).T
        population = self._fixed.population[senders]
        names = np.array(list(self.network.sizes))
        return Spikes((steps + 1) * self.step, names[population], senders - self._bounds[population])

    def __repr__(self) -> str:
        return f"<MicroscopicNetwork of {self.network.sizes}; differing between neurons: {list(self.neurons)}>"

    def _layout(
        self, data: Recording | Columns, dt: float | None, burn_in: float | None, seen: Mapping[str, int] | None
    ) -> Recording:
        if isinstance(data, Recording):
            if dt not in (None, data.dt):
                raise InputError(f"dt is {dt!r}, but the recording's current has bins of {data.dt:g} s. Leave dt out.")
            dt = data.dt
        return layout_of(data, self.network.sizes, 0.001 if dt is None else dt, burn_in, seen)

    def _run(self, current: Floats, steps_per_bin: int, rng: np.random.Generator) -> Iterator[NDArray[np.int64]]:
        fixed, n_neurons = self._fixed, self._bounds[-1]
        state = kernel.Membranes(
            potential=self._per_neuron("u_rest"),
            budget=rng.standard_exponential(n_neurons),
            wakes=np.zeros(n_neurons, np.int64),
            synapses=np.zeros(fixed.synaptic_gain.shape),
            adaptation=np.zeros(fixed.adaptation_jump.shape),
            in_transit=np.zeros((fixed.delay.max(), n_neurons), np.int64),
            n_in_transit=np.zeros(fixed.delay.max(), np.int64),
        )
        spikes = np.empty((2 * n_neurons + 4096, 2), np.int64)
        done, n_steps = 0, len(current) * steps_per_bin
        with progress("Simulating neurons", n_steps) as advance:
            while done < n_steps:
                reached, n_spikes = kernel.advance(fixed, state, current, steps_per_bin, done, spikes, rng)
                advance(reached - done)
                done = reached
                yield spikes[:n_spikes].copy()

    def _per_neuron(self, kind: str) -> Floats:
        """One parameter with the neuron as its last axis."""
        values = np.repeat(getattr(self.network, kind), np.diff(self._bounds), axis=0)
        for name, own in self.neurons.items():
            own_kind, (population, *rest) = locate(self.network, name)
            if own_kind == kind:
                values[self._bounds[population] : self._bounds[population + 1]].T[tuple(rest)] = own
        return np.ascontiguousarray(values.T)

    def _build(self, in_degree: str, rng: np.random.Generator) -> kernel.Neurons:
        of, step, tau_s = self._per_neuron, self.step, self.network.tau_s[:, None]
        growth = -np.expm1(-step / of("tau_m"))
        outgoing = _connect(of("p"), self._bounds, in_degree, rng)
        return kernel.Neurons(
            bounds=self._bounds,
            population=np.repeat(np.arange(len(tau_s)), np.diff(self._bounds)),
            delay=whole_steps(self.network.delay, step),
            synaptic_decay=np.exp(-step / self.network.tau_s),
            first_target=outgoing.indptr.astype(np.int64),
            targets=outgoing.indices.astype(np.uint32),
            synaptic_gain=of("w") / tau_s * synaptic_gain(of("tau_m"), tau_s, step),
            leak=1 - growth,
            resting_drive=growth * of("u_rest"),
            current_gain=growth * of("resistance"),
            reset=of("u_r"),
            threshold=of("u_th"),
            sharpness=1 / of("delta_u"),
            step_hazard=of("c") * step,
            refractory=whole_steps(of("t_ref"), step),
            adaptation_decay=np.exp(-step / of("tau_theta")),
            adaptation_jump=of("j_theta") / of("tau_theta"),
        )


def _connect(p: Floats, bounds: NDArray[np.int64], in_degree: str, rng: np.random.Generator) -> sparse.csc_array:
    """The (target, sender) matrix, stored by sender. ``p`` is (source population, target)."""
    size = np.diff(bounds)
    degrees = rng.binomial(size, p.T) if in_degree == "random" else np.rint(size * p.T).astype(np.int64)
    senders = np.concatenate(
        [
            (bounds[source] + rng.choice(size[source], degree, replace=False)).astype(np.int32)
            for (_, source), degree in np.ndenumerate(degrees)
        ]
    )
    starts = np.cumsum([0, *degrees.sum(axis=1)], dtype=np.int32)
    return sparse.csr_array((np.ones(len(senders), bool), senders, starts), shape=(bounds[-1],) * 2).tocsc()


def _checked_values(network: Network, name: str, values: ArrayLike) -> Floats:
    kind, index = locate(network, name)
    if kind in _OF_THE_SOURCE:
        others = ", ".join(other for other in KINDS if other not in _OF_THE_SOURCE)
        raise InputError(f"{name} cannot differ between neurons. These can: {others}.")
    population, size = list(network.sizes.items())[index[0]]
    array = finite_array(values, name, ndim=1, item="neuron").copy()
    if len(array) != size:
        raise InputError(f"{name} has {len(array)} values, but population {population!r} has {size} neurons.")
    if (neuron := first_outside(kind, array)) is not None:
        raise InputError(f"{name}: neuron {neuron[0]} is {array[neuron]:g}; it must be {allowed(kind)}.")
    array.flags.writeable = False
    return array
