"""Many circuits at once, keeping their summaries."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from misspec._checks import Floats, Seed
from misspec._errors import InputError, warn
from misspec._jobs import run_jobs
from misspec.neuro.pyloric._circuit import Circuit, checked_circuit
from misspec.neuro.pyloric._integrate import DEFAULT_TOLERANCE, DivergenceError, Integration, check_settings
from misspec.neuro.pyloric._noise import InputNoise
from misspec.neuro.pyloric._rhythm import CellSummary, Rhythm, rhythm
from misspec.neuro.pyloric._simulate import Trace, sample_times, trace_of

if TYPE_CHECKING:
    import pandas as pd

SPIKES_KEPT = 2048


@dataclass(frozen=True, eq=False)
class Sweep:
    """The outcome of each circuit, under its key or position.

    Attributes
    ----------
    table
        A row for each circuit: ``pyloric``, the pacemaker's ``period`` in ms, ``diverged``, and for those that did,
        the time ``diverged_at`` in ms and the ``error``.
    cells
        A row for each circuit and cell, with the columns of `Trace.summary`; missing values where it diverged.
    traces
        The `Trace` of each circuit that finished, if a ``sample_interval`` was given.
    """

    table: "pd.DataFrame"
    cells: "pd.DataFrame" = field(repr=False)
    traces: Mapping[Hashable, Trace] = field(repr=False)
    warnings: tuple[str, ...]


class _Outcome(NamedTuple):
    rhythm: Rhythm
    trace: Trace | None = None
    diverged_at: float = math.nan
    error: str = ""


def sweep(
    circuits: Iterable[Circuit] | Mapping[Hashable, Circuit],
    duration: float,
    *,
    discard: float = 0.0,
    sample_interval: float | None = None,
    noise: InputNoise | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    n_jobs: int = -1,
    rng: Seed = None,
) -> Sweep:
    """Run each circuit as `simulate` does, on all cores or on the joblib backend that you have chosen.

    Without a ``sample_interval`` only summaries are kept, and memory does not depend on ``duration``: spikes are all
    counted, and the other statistics describe the latest stretch in which no cell fired over 2,048 times.
    A circuit that diverges is marked, and the others finish. Each circuit draws its own noise, whatever the backend.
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

    parent = np.random.default_rng(rng)
    tasks = ((circuit, parent.spawn(1)[0] if noise else None) for circuit in named.values())
    work = partial(_run, duration=duration, discard=discard, times=times, noise=noise, tolerance=tolerance)
    # The kernel releases the GIL, so threads serve without starting a process. A backend set by the caller wins.
    with joblib.parallel_config(prefer="threads"):
        results = run_jobs(work, tasks, n_jobs=n_jobs, description="Circuits", total=len(named))
        outcomes = dict(zip(named, results, strict=True))

    table = pd.DataFrame(
        [(o.rhythm.pyloric, o.rhythm.period, bool(o.error), o.diverged_at, o.error) for o in outcomes.values()],
        columns=["pyloric", "period", "diverged", "diverged_at", "error"],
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


def _run(
    task: tuple[Circuit, Seed],
    *,
    duration: float,
    discard: float,
    times: Floats,
    noise: InputNoise | None,
    tolerance: float,
) -> _Outcome:
    circuit, rng = task
    run = Integration(circuit, times, tolerance=tolerance, noise=noise, rng=rng)
    try:
        if not len(times):
            return _Outcome(_latest_rhythm(list(circuit.cells), run.stretches(duration), discard, duration))
        trace = trace_of(circuit, run, times, list(run.stretches(duration)), discard)
        return _Outcome(rhythm(trace.spikes, discard, duration), trace)
    except DivergenceError as error:
        unknown = dict.fromkeys(circuit.cells, CellSummary(None, None, None))
        return _Outcome(Rhythm(unknown, math.nan, False), None, run.t, str(error))


def _latest_rhythm(cells: list[str], stretches: Iterator[list[Floats]], discard: float, stop: float) -> Rhythm:
    rings, counts = np.full((len(cells), SPIKES_KEPT), -math.inf), [0] * len(cells)
    for trains in stretches:
        for row, train in enumerate(trains):
            new = train[train >= discard]
            rings[row, np.arange(counts[row], counts[row] + len(new)) % SPIKES_KEPT] = new
            counts[row] += len(new)
    rings.sort()
    start = max(discard, rings[:, 0].max())
    found = rhythm({cell: ring[ring >= start] for cell, ring in zip(cells, rings, strict=True)}, start, stop)
    counted = {cell: found.cells[cell]._replace(spikes=count) for cell, count in zip(cells, counts, strict=True)}
    return found._replace(cells=counted)
