"""A noisy circuit as a candidate whose observations are the features of each cycle, whatever their phase."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from misspec._checks import Floats, Seed, integer, one_of
from misspec._errors import InputError
from misspec._progress import progress
from misspec.neuro.pyloric._circuit import Circuit, checked_circuit
from misspec.neuro.pyloric._simulate import Trace, sample_times
from misspec.neuro.pyloric._sweep import sweep
from misspec.neuro.pyloric.rhythms import (
    Electrode,
    Recording,
    SpikeTrains,
    cycle_features,
    find_bursts,
    find_spikes,
    levels,
    pacemaker_of,
    swings,
)
from misspec.neuro.pyloric.stepping import InputNoise, check_settings

if TYPE_CHECKING:
    import pandas as pd

    from misspec.selection import Simulator

_BATCH = 16  # runs


class _Observer(NamedTuple):
    """Which cells were seen, each through its electrode, or None where its spike times were given."""

    cells: tuple[tuple[str, Electrode | None], ...]
    pacemaker: str


class _Seen(NamedTuple):
    """What `SpikeTrains` holds, without its checks of a user's input."""

    spikes: Mapping[str, Floats]
    start: float
    stop: float
    pacemaker: str


@dataclass(frozen=True, eq=False)
class CycleModel:
    """A candidate that explains the features of each cycle by a circuit under input noise.

    The data are a `Recording`, `SpikeTrains`, a `Trace`, or rows of their ``cycles``. Their cells bear the names of the
    circuit's. The loss is that of `misspec.Simulator` on the circuit's own noisy runs, which are observed as the data
    were: the same cells, and for a recorded voltage the same sampling, noise and detection of spikes. A recorded
    voltage adds a feature of its slow wave: ``swing[cell]`` for a cycle, or ``level[cell]`` for a spike.

    Attributes
    ----------
    circuit, noise
        The circuit, and the noise in its input that makes cycles differ.
    per
        ``"cycle"``; or ``"spike"``, for a recording of few cycles or no clear bursts. A row is then the intervals
        ``before`` and ``after`` one spike of the pacemaker.
    features
        The columns to score; by default all.
    n_rows
        How many cycles or spikes to simulate.
    duration, discard, tolerance
        Of each run, as in `simulate`. The noise moves spikes far more than this tolerance does.
    n_jobs, rng
        As in `sweep`. The runs are made once, when they are first needed.
    """

    circuit: Circuit
    noise: InputNoise
    _: KW_ONLY
    per: str = "cycle"
    features: Sequence[str] | None = None
    n_rows: int = 1500
    duration: float = 43_000.0
    discard: float = 3000.0
    tolerance: float = 1e-5
    n_jobs: int = -1
    rng: Seed = 0
    _simulators: dict[_Observer, "Simulator"] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        checked_circuit(self.circuit)
        if not isinstance(self.noise, InputNoise) or not self.noise.std:
            raise InputError(f"Cycles differ only under noise. Give InputNoise(std, tau), not {self.noise!r}.")
        check_settings(self.noise, self.tolerance)
        sample_times(self.duration, self.discard, None)
        one_of(self.per, "per", ("cycle", "spike"))
        integer(self.n_rows, "n_rows", maximum=10**6)

    def simulator_for(self, data: Any) -> "tuple[Simulator, pd.DataFrame]":
        """The `misspec.Simulator` that scores these data, which holds the simulated ``rows``; and the data's rows."""
        from misspec.selection import Simulator

        observer, rows = self._read(data)
        if observer not in self._simulators:
            runs = list(self._runs(observer))
            self._simulators[observer] = Simulator(runs, features=self.features, missing="absent")
        return self._simulators[observer], rows

    def loss(self, data: Any) -> "pd.Series":
        """The negative log density of each row, in nats."""
        simulator, rows = self.simulator_for(data)
        return simulator.loss(rows)

    def simulate(self, data: Any, *, rng: Seed = None) -> "pd.DataFrame":
        """As many simulated rows as the data have."""
        simulator, rows = self.simulator_for(data)
        return simulator.simulate(rows, rng=rng)

    def _simulated_losses(self, data: Any, count: int, rng: np.random.Generator) -> Floats:
        """The losses of simulated rows that the density has not seen."""
        simulator, rows = self.simulator_for(data)
        return simulator._simulated_losses(rows, count, rng)

    def _warnings_on(self, data: Any) -> Iterator[str]:
        """What `compare` should say about the losses of these data."""
        simulator, rows = self.simulator_for(data)
        return simulator._warnings_on(rows)

    def _read(self, data: Any) -> "tuple[_Observer, pd.DataFrame]":
        import pandas as pd

        if isinstance(data, pd.DataFrame):
            return self._observer_of_columns(list(map(str, data.columns))), data
        if isinstance(data, Recording):
            only = next(iter(self.circuit.cells)) if len(self.circuit.cells) == 1 else data.cell
            data = SpikeTrains({only: data})
        elif isinstance(data, Trace):
            data = SpikeTrains(data.spikes, start=data.start, stop=data.stop)
        elif not isinstance(data, SpikeTrains):
            raise InputError(
                f"The data must be a Recording, SpikeTrains, a Trace or their cycles, not a {type(data).__name__}."
            )
        self._demand_cells(list(data.spikes))
        rows = self._rows(data, {cell: (each.time, each.voltage) for cell, each in data._recordings.items()})
        if len(rows) < 2:
            found = data.summary.loc[data.pacemaker]
            state = f"{found.activity} ({found.note})" if found.note else found.activity
            other = ', or score each spike with per="spike"' if self.per == "cycle" else ""
            raise InputError(
                f"The data hold fewer than two whole {self.per}s to score: {data.pacemaker!r} has {found.spikes:,} "
                f"spikes and is {state}. Record for longer{other}."
            )
        electrodes = {cell: recording._detected[1] for cell, recording in data._recordings.items()}
        return _Observer(tuple((cell, electrodes.get(cell)) for cell in data.spikes), data.pacemaker), rows

    def _observer_of_columns(self, columns: list[str]) -> _Observer:
        """The cells that the columns name. The pacemaker is one that has no phase."""
        named = [(name.partition("[")[0], name.partition("[")[2][:-1]) for name in self.features or columns]
        cells = dict.fromkeys(
            cell for kind, cell in named if kind in ("duration", "spikes", "phase", "before", "after")
        )
        self._demand_cells(list(cells))
        if any(kind in ("swing", "level") for kind, _ in named):
            raise InputError("The features of a slow wave depend on the electrode. Pass the Recording itself.")
        leaders = [cell for cell in cells if f"phase[{cell}]" not in columns]
        others = [cell for cell in self.circuit.cells if f"phase[{cell}]" not in columns]
        pacemaker = pacemaker_of(dict.fromkeys(leaders or others or cells))
        return _Observer(tuple((cell, None) for cell in {**cells, pacemaker: None}), pacemaker)

    def _demand_cells(self, cells: list[str]) -> None:
        for cell in cells:
            if cell not in self.circuit.cells:
                raise InputError(
                    f"The data have a cell {cell!r}, and the circuit only {', '.join(map(repr, self.circuit.cells))}. "
                    "Name each recorded cell after the circuit's, as in Recording(time, voltage, cell=...)."
                )

    def _rows(self, seen: SpikeTrains | _Seen, voltages: Mapping[str, tuple[Floats, Floats]]) -> "pd.DataFrame":
        import pandas as pd

        leader, times = seen.pacemaker, seen.spikes[seen.pacemaker]
        if self.per == "cycle":
            rows = cycle_features(seen.spikes, seen.start, seen.stop, leader)
            edges = find_bursts(times, seen.start, seen.stop).starts[: len(rows["period"]) + 1]
            rows |= {f"swing[{cell}]": swings(*measured, edges) for cell, measured in voltages.items()}
        else:
            rows = {f"before[{leader}]": np.diff(times)[:-1], f"after[{leader}]": np.diff(times)[1:]}
            if leader in voltages:
                rows[f"level[{leader}]"] = levels(*voltages[leader], times[1:])
        return pd.DataFrame(rows).rename_axis(self.per)

    def _observed_rows(self, trace: Trace, observer: _Observer, rng: np.random.Generator) -> "pd.DataFrame":
        spikes, voltages = {cell: trace.spikes[cell] for cell, _ in observer.cells}, {}
        for cell, electrode in observer.cells:
            if electrode:
                voltages[cell] = electrode.measure(trace.time, trace.voltage[cell], rng)
                spikes[cell] = find_spikes(*voltages[cell], floor=electrode.floor)[0]
        return self._rows(_Seen(spikes, trace.start, trace.stop, observer.pacemaker), voltages)

    def _runs(self, observer: _Observer) -> Iterator["pd.DataFrame"]:
        import pandas as pd

        for_input, for_electrodes = np.random.default_rng(self.rng).spawn(2)
        interval = min((each.interval for _, each in observer.cells if each), default=self.duration)
        counts: list[int] = []
        with progress(f"Simulating {self.per}s", self.n_rows) as advance:
            # A circuit that mostly has no rhythm is not run on and on.
            while sum(counts) < self.n_rows and 2 * counts.count(0) <= len(counts):
                traces = sweep(
                    [self.circuit] * _BATCH,
                    self.duration,
                    discard=self.discard,
                    sample_interval=interval,
                    noise=self.noise,
                    tolerance=self.tolerance,
                    n_jobs=self.n_jobs,
                    rng=for_input,
                ).traces
                for run in range(_BATCH):
                    diverged = run not in traces
                    rows = pd.DataFrame() if diverged else self._observed_rows(traces[run], observer, for_electrodes)
                    counts.append(len(rows))
                    advance(len(rows))
                    yield rows
