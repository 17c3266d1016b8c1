"""Run the experiments of a calibration, here or on a cluster."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain

import numpy as np

from misspec._checks import Seed, integer, one_of
from misspec._errors import InputError, warn
from misspec._files import PathLike
from misspec._jobs import run_jobs
from misspec.emd import PROCESSES, checked_paths
from misspec.selection._inputs import draw_entropy
from misspec.selection.calibration._checkpoint import ExperimentFolder
from misspec.selection.calibration._experiment import (
    Experiment,
    ExperimentPlan,
    ExperimentResult,
    Failure,
    batches,
    run_experiments,
)
from misspec.selection.calibration._reliability import Tally, tables
from misspec.selection.calibration._result import MAX_EXPERIMENTS, Calibration, choose, doubts_about
from misspec.selection.verdict import checked_c_values, checked_threshold

_DEFAULT_C = tuple(2.0**power for power in range(-4, 5))


def calibrate(
    experiment: Experiment | Mapping[str, Experiment],
    *,
    c: Iterable[float] = _DEFAULT_C,
    n_experiments: int = 1024,
    threshold: float = 0.95,
    process: str = "cell-mean",
    n_paths: int = 1024,
    n_jobs: int | None = None,
    checkpoint: PathLike | None = None,
    fingerprint: str = "",
    rng: Seed = None,
) -> Calibration:
    """Choose c by simulating replications in which the better model is known.

    The choice is the smallest c at which, under every epistemic distribution, no bin of the calibration curve is
    significantly overconfident, and the upper 95% bound on the share of wrong rejections is below 1 - ``threshold``.

    Parameters
    ----------
    experiment
        A function of a NumPy generator that returns a `Replication`: one draw from an epistemic distribution. Or
        several such functions by name.
    c
        The values to try; by default the powers of 2 from 1/16 to 16.
    n_experiments
        For each distribution.
    threshold, process, n_paths
        As in `compare`.
    n_jobs
        Processes, as in joblib; ``None`` follows an enclosing ``joblib.parallel_config``. It changes no result.
    checkpoint
        A folder that keeps each finished experiment. The same call resumes from it, and may ask for more experiments.
    fingerprint
        Any text that identifies the experiments, such as a version. A checkpoint made under another is refused.

    Returns
    -------
    A `Calibration`, whose ``c`` is ``None`` if no value qualifies.
    """
    experiments = _by_name(experiment)
    values = checked_c_values(c)
    n_experiments = integer(n_experiments, "n_experiments", maximum=MAX_EXPERIMENTS)
    one_of(process, "process", PROCESSES)
    plan = ExperimentPlan(values, checked_threshold(threshold), process, checked_paths(n_paths), draw_entropy(rng))

    tallies = {name: Tally(n_experiments) for name in experiments}
    folder = None if checkpoint is None else ExperimentFolder(checkpoint, plan, fingerprint, seeded=rng is not None)
    if folder:
        plan = folder.plan
        for name, tally in tallies.items():
            for index in range(n_experiments):
                if finished := folder.load(name, index):
                    tally.add(finished)

    missing = {name: np.flatnonzero(~tally.finished).tolist() for name, tally in tallies.items()}
    tasks = ((name, batch) for name, indexes in missing.items() for batch in batches(experiments[name], indexes))
    total = sum(map(len, missing.values()))
    failures = []
    work = partial(run_experiments, plan, experiments)
    resume = (
        f"Then repeat the command to resume: the finished experiments are kept in {checkpoint}."
        if folder
        else "Then start anew, with --checkpoint FOLDER (checkpoint= in Python), so that another time you can resume."
    )
    outcomes = run_jobs(
        work, tasks, n_jobs=n_jobs, description="Experiments", total=total, ordered=False, resume=resume, steps=len
    )
    for outcome in chain.from_iterable(outcomes):
        if isinstance(outcome, ExperimentResult):
            tallies[outcome.distribution].add(outcome)
            if folder:
                folder.save(outcome)
        else:
            failures.append(outcome)
    failures.sort(key=lambda failure: (failure.distribution, failure.index))
    _demand_results(tallies, failures)

    table, curves = tables(tallies, plan)
    chosen, reason = choose(table, plan.threshold)
    return Calibration(
        c=chosen,
        reason=reason,
        table=table,
        curves=curves,
        failures=tuple(failures),
        warnings=warn(doubts_about(table, chosen, failures)),
        n_experiments=n_experiments,
        threshold=plan.threshold,
        process=process,
    )


def _by_name(experiment: Experiment | Mapping[str, Experiment]) -> dict[str, Experiment]:
    given = experiment if isinstance(experiment, Mapping) else {"experiment": experiment}
    named = {str(name): function for name, function in given.items()}
    if not named or len(named) < len(given) or not all(map(callable, named.values())):
        raise InputError(
            "Give a function experiment(rng) that returns a Replication, or a dict of them by unique name."
        )
    return named


def _demand_results(tallies: Mapping[str, Tally], failures: list[Failure]) -> None:
    for failure in failures:
        if not tallies[failure.distribution].finished.any():
            raise InputError(
                f"Every experiment of {failure.distribution!r} failed. The first, with seed {failure.seed}: "
                f"{failure.message}"
            )
