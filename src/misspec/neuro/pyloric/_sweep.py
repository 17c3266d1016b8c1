"""Many circuits at once, keeping their summaries."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from misspec._checks import Floats, Seed
from misspec._errors import InputError, warn
from misspec._jobs import run_jobs
from misspec.neuro.pyloric._circuit import Circuit, checked_circuit
from misspec.neuro.pyloric._simulate import Trace, sample_times, trace_of
from misspec.neuro.pyloric.rhythms import CellSummary, Rhythm, rhythm
from misspec.neuro.pyloric.stepping import (
    DEFAULT_TOLERANCE,
    WIDTH,
    InputNoise,
    Integration,
    better_abreast,
    check_settings,
    run_abreast,
    run_singly,
    shape_of,
)

if TYPE_CHECKING:
    import pandas as pd

SPIKES_KEPT = 2048
_LARGEST_BATCH = 128  # lanes stand idle at the end of a batch, so a longer one wastes less

GiveUp: TypeAlias = Callable[[Mapping[str, Floats], float], bool]


@dataclass(frozen=True, eq=False)
class Sweep:
    """The outcome of each circuit, under its key or position.

    Attributes
    ----------
    table
        A row for each circuit: ``pyloric``, the pacemaker's ``period`` in ms, ``diverged``, and for those that did,
        the time ``diverged_at`` in ms and the ``error``. ``given_up_at`` is the time at which ``give_up`` ended it.
    cells
        A row for each circuit and cell, with the columns of `Trace.summary`; missing values where it diverged.
    traces
        The `Trace` of each circuit that finished, if a ``sample_interval`` was given.
    warnings
        Doubts about the simulations.
    """

    table: "pd.DataFrame"
    cells: "pd.DataFrame" = field(repr=False)
    traces: Mapping[Hashable, Trace] = field(repr=False)
    warnings: tuple[str, ...]


class _Ending(NamedTuple):
    rhythm: Rhythm
    trace: Trace | None = None
    stopped_at: float = math.nan
    error: str = ""


def sweep(
    circuits: Iterable[Circuit] | Mapping[Hashable, Circuit],
    duration: float,
    *,
    discard: float = 0.0,
    sample_interval: float | None = None,
    noise: InputNoise | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    give_up: GiveUp | None = None,
    n_jobs: int = -1,
    rng: Seed = None,
) -> Sweep:
    """Run each circuit as `simulate` does, on all cores or on the joblib backend that you have chosen.

    Circuits with the same number of cells are stepped eight at a time in the processor's vector lanes. Their results
    agree with those of `simulate` to the accuracy of either, and do not depend on the number of jobs.

    Without a ``sample_interval`` only summaries are kept, and memory does not depend on ``duration``: spikes are all
    counted, and the other statistics describe the latest stretch in which no cell fired over 2,048 times.
    A circuit that diverges is marked, and the others finish. Each circuit draws its own noise, whatever the backend.

    ``give_up(spikes, time)`` is called after each simulated second, with each cell's kept spike times. If it returns
    True the circuit is stopped, has no trace, and is summarised up to then.
    """
    import joblib
    import pandas as pd

    check_settings(noise, tolerance)
    times = sample_times(duration, discard, sample_interval)
    if not isinstance(circuits, Iterable):
        raise InputError(f"circuits must be a list or dict of Circuit values, not a {type(circuits).__name__}.")
    named: dict[Hashable, Circuit] = dict(circuits.items() if isinstance(circuits, Mapping) else enumerate(circuits))
    if not named:
        raise InputError("circuits is empty. Give at least one.")
    for key, circuit in named.items():
        checked_circuit(circuit, f"circuits[{key!r}]")

    if not (give_up is None or callable(give_up)):
        raise InputError(f"give_up must be a function of (spikes by cell, time in ms), not {give_up!r}.")

    ordered = list(named.values())
    rngs = np.random.default_rng(rng).spawn(len(ordered)) if noise else [None] * len(ordered)
    batches = _batches(ordered, tolerance, n_jobs)
    tasks = (([(ordered[i], rngs[i]) for i in positions], abreast) for positions, abreast in batches)
    work = partial(
        _run, duration=duration, discard=discard, times=times, noise=noise, tolerance=tolerance, give_up=give_up
    )
    endings: dict[int, _Ending] = {}
    # The kernels release the GIL, so threads serve without starting a process. A backend set by the caller wins.
    with joblib.parallel_config(prefer="threads"):
        results = run_jobs(work, tasks, n_jobs=n_jobs, description="Circuits", total=len(named), steps=len)
        for (positions, _), batch in zip(batches, results, strict=True):
            endings.update(zip(positions, batch, strict=True))
    outcomes = {key: endings[position] for position, key in enumerate(named)}

    table = pd.DataFrame(
        [
            (
                o.rhythm.pyloric,
                o.rhythm.period,
                bool(o.error),
                o.stopped_at if o.error else math.nan,
                o.error,
                math.nan if o.error else o.stopped_at,
            )
            for o in outcomes.values()
        ],
        columns=["pyloric", "period", "diverged", "diverged_at", "error", "given_up_at"],
        index=pd.Index(list(named), name="circuit", tupleize_cols=False),
    )
    rows = {(key, cell): summary for key, o in outcomes.items() for cell, summary in o.rhythm.cells.items()}
    cells = pd.DataFrame(list(rows.values()), index=pd.MultiIndex.from_tuples(rows, names=["circuit", "cell"]))
    traces = {key: outcome.trace for key, outcome in outcomes.items() if outcome.trace}
    failed = [key for key, outcome in outcomes.items() if outcome.error]
    doubts = [
        f"{len(failed):,} of {len(named):,} circuits diverged, and are marked in the table. "
        f"The first is circuits[{key!r}]. {outcomes[key].error}"
        for key in failed[:1]
    ]
    return Sweep(table, cells.astype({"spikes": "Int64", "bursts": "Int64"}), traces, warn(doubts))


def _batches(circuits: Sequence[Circuit], tolerance: float, n_jobs: int | None) -> list[tuple[list[int], bool]]:
    """The positions of each job's circuits, and whether it steps them abreast, which must not depend on the workers."""
    import joblib

    n_workers = n_jobs if isinstance(n_jobs, int) and n_jobs > 0 else joblib.cpu_count()
    groups = defaultdict(list)
    for position, circuit in enumerate(circuits):
        groups[shape_of(circuit)].append(position)
    batches = []
    for group in groups.values():
        abreast = better_abreast(len(group), tolerance)
        n_batches = n_workers * math.ceil(len(group) / n_workers / _LARGEST_BATCH)
        n_batches = min(n_batches, math.ceil(len(group) / WIDTH)) if abreast else len(group)
        batches += [(group[first::n_batches], abreast) for first in range(n_batches)]
    return batches


class _Watch:
    """One run of a sweep and its spikes: all of them if it is sampled, and otherwise the latest."""

    def __init__(self, run: Integration, discard: float, give_up: GiveUp | None) -> None:
        self._run, self._discard, self._give_up = run, discard, give_up
        self._kept = slice(None if run.voltage.size else -SPIKES_KEPT, None)
        self._trains = dict.fromkeys(run.circuit.cells, np.empty(0))
        self._counts = dict.fromkeys(run.circuit.cells, 0)

    def receive(self, spikes: list[Floats]) -> bool:
        for cell, new in zip(self._trains, spikes, strict=True):
            self._trains[cell] = np.concatenate([self._trains[cell], new])[self._kept]
            self._counts[cell] += len(new) - int(new.searchsorted(self._discard))
        return self._give_up is None or not self._give_up(dict(self._trains), self._run.t)

    def ending(self, duration: float, times: Floats, error: str) -> _Ending:
        run, trains = self._run, self._trains
        stopped_at = run.t if run.t < duration else math.nan
        if error or run.t <= self._discard:
            unknown = dict.fromkeys(trains, CellSummary(None, None, None))
            return _Ending(Rhythm(unknown, math.nan, False), None, stopped_at, error)
        start = max([self._discard, *(train[0] for cell, train in trains.items() if self._counts[cell] > len(train))])
        found = rhythm({cell: train[train >= start] for cell, train in trains.items()}, start, run.t)
        counted = {cell: found.cells[cell]._replace(spikes=count) for cell, count in self._counts.items()}
        whole = len(times) and run.t == duration
        trace = trace_of(run.circuit, run, times, [list(trains.values())], self._discard) if whole else None
        return _Ending(found._replace(cells=counted), trace, stopped_at, "")


def _run(
    task: tuple[list[tuple[Circuit, Seed]], bool],
    *,
    duration: float,
    discard: float,
    times: Floats,
    noise: InputNoise | None,
    tolerance: float,
    give_up: GiveUp | None,
) -> list[_Ending]:
    circuits, abreast = task
    runs = [Integration(circuit, times, tolerance=tolerance, noise=noise, rng=rng) for circuit, rng in circuits]
    watches = [_Watch(run, discard, give_up) for run in runs]
    errors = (run_abreast if abreast else run_singly)(runs, duration, lambda i, spikes: watches[i].receive(spikes))
    return [watch.ending(duration, times, errors.get(index, "")) for index, watch in enumerate(watches)]
