"""Independent jobs, run on whichever joblib backend the caller has chosen."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from misspec._errors import InputError, WorkersError, require
from misspec._progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_PARENT_POLL_SECONDS = 0.5


def run_jobs(
    work: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    *,
    n_jobs: int | None,
    description: str,
    total: int,
    ordered: bool = True,
    resume: str = "",
    steps: Callable[[Outcome], int] = lambda _: 1,
) -> Generator[Outcome, None, None]:
    """Yield ``work(task)`` for each task, with a progress bar: in order, or else as soon as each is finished.

    Data that all tasks need belong in ``work``, which goes to each worker of a cluster once. A task that draws carries
    its own child stream (``rng.spawn``), so that the backend changes no result. ``resume`` tells a user whose workers
    were lost how to go on. ``steps`` counts how much of ``total`` an outcome is.
    """
    if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs == 0):
        raise InputError(f"The number of jobs must be a positive whole number, or -1 for all cores, not {n_jobs!r}.")
    try:
        with progress(description, total) as advance:
            for outcome in _outcomes(work, tasks, n_jobs, ordered):
                advance(steps(outcome))
                yield outcome
    except WorkersError as error:
        raise WorkersError(f"{error} {resume}".rstrip()) from None


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Send the jobs of this block to the Dask scheduler at that address, if one is given."""
    if scheduler is None:
        yield
        return
    require("cluster", "distributed")
    import joblib

    from misspec._dask import connected

    with connected(scheduler) as client, joblib.parallel_config(backend="dask", n_jobs=-1, client=client):
        yield


def _outcomes(
    work: Callable[[Task], Outcome], tasks: Iterable[Task], n_jobs: int | None, ordered: bool
) -> Iterator[Outcome]:
    import joblib

    backend, _ = joblib.parallel.get_active_backend()
    if type(backend) is joblib.parallel.BACKENDS.get("dask"):
        from misspec._dask import run_on

        yield from run_on(backend.client, work, tasks, ordered)
        return
    local = isinstance(backend, joblib.parallel.LokyBackend) and "initializer" not in backend.backend_kwargs
    options = {"initializer": _end_with, "initargs": (os.getpid(),)} if local and os.name == "posix" else {}
    parallel = joblib.Parallel(n_jobs, return_as="generator" if ordered else "generator_unordered", **options)
    try:
        yield from parallel(joblib.delayed(work)(task) for task in tasks)
    except joblib.externals.loky.process_executor.TerminatedWorkerError:
        raise WorkersError("A worker process was killed, most likely for lack of memory. Use fewer jobs.") from None


def _end_with(caller: int) -> None:
    """End this worker when the process that it serves has ended, even by a signal that cannot be caught."""
    parent = os.getppid()

    def watch() -> None:
        with suppress(ProcessLookupError):
            while os.getppid() == parent:
                # Signal 0 only asks whether the caller exists: it may have ended before this worker was up.
                os.kill(caller, 0)
                time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
