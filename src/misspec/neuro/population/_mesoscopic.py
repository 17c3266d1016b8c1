"""The finite-size population model as a candidate: its simulation and its binomial likelihood."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from misspec._checks import Floats, Seed, integer, of_type, one_of, positive
from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import read_record, write_record
from misspec.neuro.population import _meso_kernel as kernel
from misspec.neuro.population._columns import Columns, checked_current
from misspec.neuro.population._network import KINDS, Network, adaptation, whole_steps
from misspec.neuro.population._recording import (
    Recording,
    by_observation,
    check_populations,
    first_scored,
    simulated_trial,
)

if TYPE_CHECKING:
    from torch import Tensor

# The finite-size correction can push an expected count to 0, where one spike would have no likelihood at all.
SMALLEST_PROBABILITY = 1e-8

_LONGEST_HISTORY = 1_000_000
_ADAPTATION_HORIZON = 20.0  # seconds
_STORED = "population-model"
_NEVER_DRAWN = np.random.default_rng(0)


class MesoscopicModel:
    """Homogeneous populations of finite size, described by their spike counts (Schwalger, Deger and Gerstner 2017).

    Given all earlier counts, the count of a bin is Binomial(N, n̄ / N), with n̄ from a deterministic recursion. The
    model is a `misspec.Candidate`.

    Parameters
    ----------
    network
        The parameters.
    dt
        The width of a bin in seconds.
    history
        For how many bins after a spike neurons are followed as a cohort: one number, or one for each population. Time
        and memory are proportional to it. By default it covers five membrane time constants, and adaptation until that
        falls below delta_u / 10. It is a discretisation, so `with_parameters` and `fit` leave it as it is.
    start
        The state before the first bin: ``"silent"`` (nobody has fired) or ``"synchronous"`` (everybody fired in the bin
        before, and that volley is not transmitted).
    """

    def __init__(
        self, network: Network, *, dt: float = 0.001, history: int | Sequence[int] | None = None, start: str = "silent"
    ) -> None:
        of_type(network, "network", Network)
        self.network = network
        self.dt = positive(dt, "dt")
        self.history = _checked_history(history, network, self.dt)
        self.start = one_of(start, "start", ("silent", "synchronous"))

    def with_parameters(self, values: Mapping[str, ArrayLike]) -> "MesoscopicModel":
        """The same model with other values, named as in `Network.with_parameters`."""
        return MesoscopicModel(self.network.with_parameters(values), dt=self.dt, history=self.history, start=self.start)

    def simulate(self, data: Recording | Columns, *, burn_in: float | None = None, rng: Seed = None) -> Recording:
        """One trial, driven by a current in mA (bin, population), or by the current of a recording.

        The trial keeps that recording's burn-in unless ``burn_in`` is given.
        """
        current = self._current(data)
        counts = np.empty(current.shape)
        self._run(current, counts, kernel.DRAWN, np.random.default_rng(rng))
        return simulated_trial(data, counts, self.network.sizes, self.dt, current, burn_in)

    def mean_field(self, data: Recording | Columns) -> Floats:
        """The activity in Hz, (bin, population), in the limit of infinite populations with p · N · w held fixed."""
        current = self._current(data)
        expected = self._run(current, np.empty(current.shape), kernel.EXPECTED)
        return np.asarray(expected / (np.array(list(self.network.sizes.values())) * self.dt))

    def expected_counts(self, data: Recording) -> Floats:
        """n̄ given the input and the recorded counts of all earlier bins: (bin, population), burn-in included."""
        check_recording(self, data)
        return self._run(data.current.copy(), data.counts.astype(np.float64), kernel.OBSERVED)

    def log_likelihood(self, data: Recording) -> Floats:
        """log Binomial(n | N, n̄ / N) in nats, (bin, population), for the bins after the burn-in.

        The probability n̄ / N is kept at least 1e-8 from 0 and from 1.
        """
        probability = spike_probability(self, data)
        counts, size = data.counts[first_scored(data) :], np.array(list(data.sizes.values()))
        return np.asarray(log_choose(data) + counts * np.log(probability) + (size - counts) * np.log1p(-probability))

    def loss(self, data: Recording) -> Floats:
        """The negative log likelihood in nats, summed over populations, of each bin after the burn-in.

        After `Recording.in_windows`, it is the mean of that over each window.
        """
        return -by_observation(data, self.log_likelihood(data))

    def torch_log_likelihood(
        self, data: Recording, parameters: Mapping[str, "Tensor"], *, current: "Tensor | None" = None
    ) -> "Tensor":
        """`log_likelihood` as a float64 tensor, for back-propagation through time. Needs ``misspec[torch]``.

        It is differentiable in ``parameters``, which are named as in `Network.with_parameters` and replace the model's
        own, and in ``current``, (bin, population), which replaces the recording's. It is computed on their device.
        """
        from misspec.neuro.population._torch import log_likelihood

        return log_likelihood(self, data, parameters, current)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model as one JSON file."""
        if Path(path).exists() and not overwrite:
            raise InputError(f"{path} exists already. Choose another name, or pass overwrite=True.")
        fields = {"dt": self.dt, "history": self.history, "start": self.start}
        fields["populations"] = [{"name": name, "size": size} for name, size in self.network.sizes.items()]
        fields["parameters"] = {kind: getattr(self.network, kind) for kind in KINDS}
        write_record(path, fields, kind=_STORED, version=1)

    @classmethod
    def load(cls, path: PathLike) -> "MesoscopicModel":
        """Read a model that `save` wrote."""
        fields = read_record(path, kind=_STORED, version=1)
        try:
            sizes = {population["name"]: population["size"] for population in fields["populations"]}
            network = Network(sizes, **{kind: fields["parameters"][kind] for kind in KINDS})
            return cls(network, dt=fields["dt"], history=fields["history"], start=fields["start"])
        except (KeyError, TypeError, InputError) as error:
            raise InputError(f"{path} is damaged: a field is missing or wrong ({error}).") from None

    def __repr__(self) -> str:
        return f"MesoscopicModel({self.network}, dt={self.dt}, history={self.history}, start={self.start!r})"

    def _current(self, data: Recording | Columns) -> Floats:
        if not isinstance(data, Recording):
            return checked_current(data, self.network.sizes)
        check_recording(self, data)
        return data.current.copy()  # numba would compile once more for a read-only array

    def _run(self, current: Floats, counts: Floats, source: int, rng: np.random.Generator = _NEVER_DRAWN) -> Floats:
        fixed = kernel.coefficients(self.network, self.dt, self.history)
        state = kernel.initial_state(self.network, self.history, self.start)
        return kernel.run(fixed, state, current, counts, source, rng)


def check_recording(model: MesoscopicModel, data: Recording) -> None:
    check_populations(data, model.network.sizes)
    if not math.isclose(data.dt, model.dt):
        raise InputError(
            f"The recording has bins of {data.dt:g} s and the model of {model.dt:g} s. "
            f"Make the model with dt={data.dt:g}."
        )


def spike_probability(model: MesoscopicModel, data: Recording) -> Floats:
    """The probability that a neuron fires, for each scored bin and population."""
    probability = model.expected_counts(data)[first_scored(data) :] / np.array(list(data.sizes.values()))
    return np.asarray(np.clip(probability, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))


def log_choose(data: Recording) -> Floats:
    """log C(N, n) for each scored bin and population."""
    counts, size = data.counts[first_scored(data) :], np.array(list(data.sizes.values()))
    return np.asarray(gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1))


def _checked_history(history: int | Sequence[int] | None, network: Network, dt: float) -> tuple[int, ...]:
    shortest = whole_steps(network.t_ref, dt) + 1
    if history is None:
        times = np.arange(1, min(int(_ADAPTATION_HORIZON / dt), _LONGEST_HISTORY) + 1, dtype=np.float64) * dt
        adapting = (adaptation(network, times[None]) >= 0.1 * network.delta_u[:, None]).sum(axis=1)
        history = np.max([adapting, np.floor(5 * network.tau_m / dt + 1e-9), shortest], axis=0).astype(int).tolist()
    lengths = np.full(len(shortest), history) if np.ndim(history) == 0 else np.asarray(history)
    if lengths.shape != shortest.shape:
        raise InputError(f"history must be one number of bins, or one for each of {list(network.sizes)}: {history!r}.")
    return tuple(
        integer(length, f"The history of population {name!r}, in bins,", minimum=least, maximum=_LONGEST_HISTORY)
        for name, length, least in zip(network.sizes, lengths.tolist(), shortest.tolist(), strict=True)
    )
