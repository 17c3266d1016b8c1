"""Jobs on a Dask cluster. joblib's own backend waits for ever on a dead task, and gives a lone thread no work."""

import logging
import pickle
import queue
import threading
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import cloudpickle
import distributed

from misspec._errors import InputError, WorkersError

# How long it may take to connect, a busy scheduler to answer, and the cluster to have a worker that can work.
_CONNECT_SECONDS, _SCHEDULER_SECONDS, _WORKER_SECONDS = 10.0, 45.0, 30.0
_POLL_SECONDS = 1.0
# Batches grow to this length, so that the scheduler's cost for each stays small beside the work.
_BATCH_SECONDS = 0.2


@contextmanager
def connected(address: str) -> Iterator[distributed.Client]:
    """A client for a command. It logs nothing, since a fault ends the command with a message of its own."""
    with _unlogged():
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=_POLL_SECONDS)


@contextmanager
def _unlogged() -> Iterator[None]:
    """After an error the log stays off, since the client's thread goes on reporting it until the command has ended."""
    names = [name for name in logging.root.manager.loggerDict if name.partition(".")[0] == "distributed"]
    loggers = [logger for logger in map(logging.getLogger, names) if not logger.disabled]
    for logger in loggers:
        logger.disabled = True
    yield
    for logger in loggers:
        logger.disabled = False


def run_on(
    client: distributed.Client, work: Callable[[Any], Any], tasks: Iterable[Any], ordered: bool
) -> Iterator[Any]:
    """Yield ``work(task)`` for each task. ``work``, with the data that it holds, travels to each worker once."""
    cluster, waiting = _Cluster(client), iter(tasks)
    run, finished = uuid.uuid4().hex, queue.SimpleQueue[distributed.Future]()
    running: dict[distributed.Future, tuple[int, str | None]] = {}
    early: dict[int, list[Any]] = {}
    submitted, due, size = 0, 0, 1
    # Not scattered: the scheduler keeps what is submitted, so it outlives the workers that hold it.
    parcel = cluster.submit(_Parcel, cloudpickle.dumps(work), key=f"misspec-work-{run}")
    # Each worker keeps a copy under a key of its own, since Dask drops a key's spare replicas whenever they lie idle.
    copies: dict[str | None, distributed.Future] = {None: parcel}
    queued = Counter[str | None]()
    try:
        while True:
            threads = cluster.threads
            while len(running) < 2 * sum(threads.values()) and (batch := list(islice(waiting, size))):
                worker = min(threads, key=lambda name: queued[name] / threads[name])
                if worker not in copies:
                    copies[worker] = cluster.submit(_same, parcel, key=f"misspec-copy-{run}-{worker}", worker=worker)
                key, jobs = (f"misspec-{run}", submitted), _Parcel(cloudpickle.dumps(batch))
                future = cluster.submit(_run_batch, copies[worker], jobs, key=key, worker=worker)
                running[future], submitted = (submitted, worker), submitted + 1
                queued[worker] += 1
                future.add_done_callback(finished.put)
            if not running:
                return
            cluster.watch()
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            outcomes, seconds = cluster.result(future)
            size = max(int(len(outcomes) * _BATCH_SECONDS / max(seconds, _BATCH_SECONDS / 2)), 1)
            number, worker = running.pop(future)
            queued[worker] -= 1
            early[number if ordered else due] = outcomes
            future.release()
            while due in early:
                yield from early.pop(due)
                due += 1
    finally:
        for future in (*running, *copies.values()):
            future.release()


class _Parcel:
    """Pickled bytes that only a worker opens, once for each of its threads."""

    def __init__(self, content: bytes) -> None:
        self._content, self._opened = content, threading.local()

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return _Parcel, (self._content,)

    def __sizeof__(self) -> int:
        return len(self._content)

    def open(self) -> Any:
        if not hasattr(self._opened, "value"):
            try:
                self._opened.value = pickle.loads(self._content)
            except ImportError as error:
                raise WorkersError(
                    f"A Dask worker cannot load its job: {error}. Install that on the workers."
                ) from None
        return self._opened.value


def _same(parcel: _Parcel) -> _Parcel:
    return parcel


def _run_batch(work: _Parcel, batch: _Parcel) -> tuple[list[Any], float]:
    function, tasks = work.open(), batch.open()
    start = time.perf_counter()
    return [function(task) for task in tasks], time.perf_counter() - start


class _Cluster:
    """Every exchange with the scheduler, each with its faults turned into a `WorkersError`."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._lost = WorkersError(f"The Dask scheduler at {client.scheduler.address} was lost. Start it again.")
        self._asked_at, self._able_at = -_POLL_SECONDS, time.monotonic()
        self._workers: dict[str, dict[str, Any]] = {}
        self.watch()

    @property
    def threads(self) -> dict[str | None, int]:
        """By the worker's address. Until there is one, jobs wait under None for whichever comes."""
        return {name: worker["nthreads"] for name, worker in self._workers.items()} or {None: 1}

    def submit(self, *call: Any, key: object, worker: str | None = None) -> distributed.Future:
        self._demand_scheduler()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, key=key, workers=worker, allow_other_workers=bool(worker))

    def result(self, future: distributed.Future) -> Any:
        patience = 0.0
        while True:
            patience += _CONNECT_SECONDS
            try:
                return future.result(timeout=patience)
            except distributed.KilledWorker as error:
                raise WorkersError(
                    f"{error.allowed_failures + 1} Dask workers died on one job, most likely for lack of memory. "
                    f"{self._memory_advice()}"
                ) from None
            except CancelledError:
                raise self._lost from None
            except OSError:
                if future.status == "error":  # the job's own
                    raise
                # The result's worker may have died since it finished, and the job is then run again.
                self.watch()

    def watch(self) -> None:
        """Raise if waiting has become pointless. Dask itself would wait for ever."""
        if time.monotonic() - self._asked_at < _POLL_SECONDS:
            return
        self._demand_scheduler()
        try:
            workers = self._client.sync(self._client.scheduler.identity, callback_timeout=_SCHEDULER_SECONDS)["workers"]
        except OSError:
            raise self._lost from None
        self._asked_at, self._workers = time.monotonic(), workers or self._workers
        if any(w["status"] != "paused" or w["metrics"]["task_counts"].get("executing") for w in workers.values()):
            self._able_at = self._asked_at
        elif self._asked_at - self._able_at > _WORKER_SECONDS:
            if workers:
                raise WorkersError(f"All Dask workers have paused for lack of memory. {self._memory_advice()}")
            raise WorkersError(
                f"The Dask scheduler has had no worker for {_WORKER_SECONDS:g} s. Start some; if they died, look at "
                "their memory."
            )

    def _demand_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._lost

    def _memory_advice(self) -> str:
        limit = min((worker["memory_limit"] for worker in self._workers.values() if worker["memory_limit"]), default=0)
        now = f", now {limit / 1e6:,.0f} MB" if limit else ""
        return f"Give each worker more memory (--memory-limit{now})."
