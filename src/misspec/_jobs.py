"""Independent jobs, run through joblib on whichever backend the caller has chosen."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from misspec._errors import InputError, require
from misspec._progress import progress

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_CONNECT_SECONDS = 10


def run_jobs(
    work: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    *,
    n_jobs: int | None,
    description: str,
    total: int,
    ordered: bool = True,
) -> Iterator[Outcome]:
    """Yield ``work(task)`` for each task, with a progress bar: in order, or else as soon as each is finished.

    A task that draws carries its own child stream (``rng.spawn``), so that the backend changes no result.
    """
    import joblib

    if n_jobs is not None and (not isinstance(n_jobs, int) or n_jobs == 0):
        raise InputError(f"The number of jobs must be a positive whole number, or -1 for all cores, not {n_jobs!r}.")
    parallel = joblib.Parallel(n_jobs, return_as="generator" if ordered else "generator_unordered")
    with progress(description, total) as advance:
        for outcome in parallel(joblib.delayed(work)(task) for task in tasks):
            advance()
            yield outcome


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Send the jobs of this block to the Dask scheduler at that address, if one is given."""
    if scheduler is None:
        yield
        return
    require("cluster", "distributed")
    import distributed
    import joblib

    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield
