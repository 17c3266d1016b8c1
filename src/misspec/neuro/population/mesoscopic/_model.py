"""The finite-size population model as a candidate: its simulation and its binomial likelihood."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, integer, of_type, one_of, positive
from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import read_record, write_record
from misspec.neuro.population._network import KINDS, Network, adaptation, whole_steps
from misspec.neuro.population.mesoscopic import _recursion as recursion
from misspec.neuro.population.mesoscopic._likelihood import (
    check_recording,
    drawn,
    firing_chance,
    log_binomial,
    spike_probability,
)
from misspec.neuro.population.mesoscopic._outcomes import binomial_outcomes
from misspec.neuro.population.recordings import (
    Columns,
    Recording,
    by_observation,
    fingerprint,
    is_list_of_trials,
    layout_of,
    sizes_of,
    trials_of,
)
from misspec.selection import Outcomes

if TYPE_CHECKING:
    from torch import Tensor

_LONGEST_HISTORY = 1_000_000
_ADAPTATION_HORIZON = 20.0  # seconds
_STORED = "population-model"


class MesoscopicModel:
    """Homogeneous populations of finite size, described by their spike counts (Schwalger, Deger and Gerstner 2017).

    Given all earlier counts, the count of a bin is Binomial(N, n̄ / N), with n̄ from a deterministic recursion. Where a
    recording sees only some of the neurons, a filter allows for the others. The model is a `misspec.Candidate`, and its
    data are a `Recording` or a list of them.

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

    Attributes
    ----------
    n_parameters
        How many values were fitted, if the model comes from `fit`; otherwise None.
    """

    def __init__(
        self, network: Network, *, dt: float = 0.001, history: int | Sequence[int] | None = None, start: str = "silent"
    ) -> None:
        of_type(network, "network", Network)
        self.network = network
        self.dt = positive(dt, "dt")
        self.history = _checked_history(history, network, self.dt)
        self.start = one_of(start, "start", ("silent", "synchronous"))
        self.n_parameters: int | None = None
        self._fitted_to: list[tuple[str, str]] = []

    def with_parameters(self, values: Mapping[str, ArrayLike]) -> "MesoscopicModel":
        """The same model with other values, named as in `Network.with_parameters`."""
        return MesoscopicModel(self.network.with_parameters(values), dt=self.dt, history=self.history, start=self.start)

    @overload
    def simulate(
        self,
        data: Sequence[Recording],
        *,
        burn_in: float | None = None,
        seen: Mapping[str, int] | None = None,
        rng: Seed = None,
    ) -> list[Recording]: ...

    @overload
    def simulate(
        self,
        data: Recording | Columns,
        *,
        burn_in: float | None = None,
        seen: Mapping[str, int] | None = None,
        rng: Seed = None,
    ) -> Recording: ...

    def simulate(
        self, data: Any, *, burn_in: float | None = None, seen: Mapping[str, int] | None = None, rng: Seed = None
    ) -> Recording | list[Recording]:
        """One trial, driven by a current in mA (bin, population), or by the current of a recording.

        ``seen`` says how many neurons of some populations are counted. The whole network runs in any case. The trial
        keeps a recording's burn-in and sizes unless others are given. A list of recordings gives a list of trials.
        """
        rng = np.random.default_rng(rng)
        trials = [drawn(self._dynamics, self._layout(each, burn_in, seen), rng)[0] for each in trials_of(data)]
        return trials if is_list_of_trials(data) else trials[0]

    def mean_field(self, data: Recording | Columns) -> Floats:
        """The activity in Hz, (bin, population), in the limit of infinite populations with p · N · w held fixed."""
        current = self._layout(data).current
        expected = recursion.run(self._dynamics, current, np.empty(current.shape), recursion.EXPECTED)
        return np.asarray(expected / (np.array(list(self.network.sizes.values())) * self.dt))

    def expected_counts(self, data: Recording) -> Floats:
        """n̄ of the seen neurons, given the input and all earlier counts: (bin, population), burn-in included."""
        return firing_chance(self._dynamics, data) * sizes_of(data)

    def log_likelihood(self, data: Recording) -> Floats:
        """log Binomial(n | N, n̄ / N) in nats, (bin, population), for the bins after the burn-in.

        N is the number of neurons that were seen. The probability n̄ / N is kept at least 1e-8 from 0 and from 1.
        """
        return log_binomial(data, spike_probability(self._dynamics, data))

    def loss(self, data: Recording | Sequence[Recording]) -> Floats:
        """The negative log likelihood in nats, summed over populations, of each bin after the burn-in.

        After `Recording.in_windows`, it is the mean of that over each window. Trials follow one another.
        """
        return -np.concatenate([by_observation(each, self.log_likelihood(each)) for each in trials_of(data)])

    def _simulated_losses(self, data: Recording | Sequence[Recording], n_sets: int, rng: Seed = None) -> Floats:
        """The losses of ``n_sets`` simulations of ``data``, one after another. It is quicker than scoring each."""
        losses, rng = [], np.random.default_rng(rng)
        for layout in [self._layout(each) for each in trials_of(data)] * n_sets:
            trial, probability = drawn(self._dynamics, layout, rng)
            terms = self.log_likelihood(trial) if probability is None else log_binomial(trial, probability)
            losses.append(-by_observation(trial, terms))
        return np.concatenate(losses)

    def outcomes_of(self, data: Recording | Sequence[Recording] | None) -> list[Outcomes]:
        """For `misspec.check`: each population's count in each scored bin, beside its binomial law."""
        trials = trials_of(data)
        return binomial_outcomes(trials, np.concatenate([spike_probability(self._dynamics, each) for each in trials]))

    def has_seen(self, data: Recording | Sequence[Recording]) -> bool:
        """Whether `fit` made this model from any of these counts."""
        return any(fingerprint(each)[0] == counts for each in trials_of(data) for counts, _ in self._fitted_to)

    def _maximises(self, data: Recording | Sequence[Recording]) -> bool:
        """Whether `fit` made this model from just these recordings, as AIC demands."""
        return sorted(map(fingerprint, trials_of(data))) == self._fitted_to

    def torch_log_likelihood(
        self, data: Recording, parameters: Mapping[str, "Tensor"], *, current: "Tensor | None" = None
    ) -> "Tensor":
        """`log_likelihood` as a float64 tensor, for back-propagation through time. Needs ``misspec[torch]``.

        It is differentiable in ``parameters``, which are named as in `Network.with_parameters` and replace the model's
        own, and in ``current``, (bin, population), which replaces the recording's. It is computed on their device.
        The recording must see every neuron.
        """
        from misspec.neuro.population.mesoscopic._torch import log_likelihood

        return log_likelihood(self._dynamics, data, parameters, current)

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

    @property
    def _dynamics(self) -> recursion.Dynamics:
        return recursion.Dynamics(self.network, self.dt, self.history, self.start)

    def _layout(
        self, data: Recording | Columns, burn_in: float | None = None, seen: Mapping[str, int] | None = None
    ) -> Recording:
        if isinstance(data, Recording):
            check_recording(self._dynamics, data)
        return layout_of(data, self.network.sizes, self.dt, burn_in, seen)


def as_fitted(model: MesoscopicModel, n_parameters: int, recordings: Sequence[Recording]) -> MesoscopicModel:
    """A copy that knows what it was fitted to."""
    fitted = copy.copy(model)
    fitted.n_parameters, fitted._fitted_to = n_parameters, sorted(map(fingerprint, recordings))
    return fitted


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
