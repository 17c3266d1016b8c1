"""Run the starts of a fit until enough distinct solutions are found."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

import numpy as np

from misspec._checks import Seed, integer, positive
from misspec._errors import InputError, warn
from misspec._files import PathLike
from misspec._jobs import run_jobs
from misspec._progress import progress
from misspec.neuro.pyloric._circuit import Circuit, checked_circuit
from misspec.neuro.pyloric.search._checkpoint import resume, save
from misspec.neuro.pyloric.search._result import CircuitFit, doubts_about, result_of
from misspec.neuro.pyloric.search._space import space_of
from misspec.neuro.pyloric.search._start import CircuitSearch, DescentEnd
from misspec.neuro.pyloric.search._target import target_of


def fit(
    circuit: Circuit,
    target: Any,
    *,
    free: str | Iterable[str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    solutions: int = 5,
    starts: int = 40,
    within: float = 0.1,
    fold: float = 2.0,
    checkpoint: PathLike | None = None,
    n_jobs: int = -1,
    rng: Seed = None,
) -> CircuitFit:
    """Find distinct circuits that make the ``target`` rhythm.

    Parameters
    ----------
    circuit
        Gives the wiring, the injected currents, the values that are not free, and the first start.
    target
        Features and their values, named as the columns of `Trace.cycles`: ``period``, which is needed, and any of
        ``duration[cell]``, ``phase[cell]`` and ``spikes[cell]``. Of a table of cycles, the means are taken.
    free
        By default everything. One parameter is named as ``"kca[LP]"`` or ``"glutamate[LP->PY]"``. A group is a cell
        (``"LP"``), a current (``"kca"``), a transmitter, ``"conductances"`` or ``"synapses"``.
    bounds
        (lower, upper) by the same names. By default a conductance runs from 0 to 1.5 times its largest value in
        `NEURONS`, and a synapse from 0.1 to 1,000 nS, on a logarithmic scale.
    solutions, starts
        The fit ends once it has this many distinct solutions, or has made this many starts.
    within
        The relative error allowed in each feature, as the root mean square over 60 cycles at the full tolerance.
    fold
        Two solutions are distinct if some parameter differs by this factor, and by a tenth of its bounds.
    checkpoint
        A JSON file that keeps each finished start. The same call resumes from it, also with more ``solutions`` or
        ``starts``.
    n_jobs, rng
        The starts run in processes, or on the joblib backend that you have chosen. Neither changes the result.
    """
    space = space_of(checked_circuit(circuit), free, bounds)
    integer(solutions, "solutions")
    integer(starts, "starts", maximum=100_000)
    if positive(within, "within") >= 1:
        raise InputError(f"within is a share of each feature, such as 0.1 for 10%, not {within!r}.")
    if positive(fold, "fold") <= 1:
        raise InputError(f"fold is a factor above 1, such as 2 for twofold, not {fold!r}.")
    entropy = int(np.random.default_rng(rng).integers(2**63))
    search, endings = CircuitSearch(space, target_of(target, circuit), float(within), entropy), dict[int, DescentEnd]()
    if checkpoint is not None:
        search, endings = resume(checkpoint, search, seeded=rng is not None)

    counted: list[DescentEnd] = []
    distinct: list[DescentEnd] = []
    missing = [start for start in range(starts) if start not in endings]
    again = "" if checkpoint is None else "The same call resumes from the checkpoint."
    jobs = run_jobs(
        search, missing, n_jobs=n_jobs, description="Starts", total=len(missing), ordered=False, resume=again
    )
    with progress("Starts", starts) as advance, warnings.catch_warnings(), closing(jobs):
        # Dropping the starts that are no longer needed is the intent.
        warnings.filterwarnings("ignore", category=UserWarning, module="joblib")
        # Starts count in their order, so that the result does not depend on which worker was quickest.
        while len(distinct) < solutions and len(counted) < starts:
            while len(counted) not in endings:
                finished = next(jobs)
                endings[finished.start] = finished
                if checkpoint is not None:
                    save(checkpoint, search, endings)
            counted.append(ending := endings[len(counted)])
            if ending.misfit <= within and all(space.differ(ending.values, old.values, fold).any() for old in distinct):
                distinct.append(ending)
            advance(note=f"{len(distinct)} of {solutions} circuits found")
    return result_of(search, counted, distinct, fold, warn(doubts_about(search, counted, distinct, solutions)))
