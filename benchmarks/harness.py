"""What the benchmarks share: timing, memory, and one way to print a figure beside its target."""

import statistics
import time
import tracemalloc
from collections.abc import Callable


def seconds(work: Callable[[], object], *, repeats: int = 5, clock: Callable[[], float] = time.process_time) -> float:
    """The median time of ``work``: CPU time, unless ``clock`` is ``time.perf_counter``."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def peak_bytes(work: Callable[[], object]) -> int:
    """The peak of what Python and NumPy allocate during ``work``. PyTorch and numba allocate unseen."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def figure(
    what: str, value: float, unit: str = "", *, at_least: float | None = None, at_most: float | None = None
) -> None:
    target = ""
    if at_least is not None:
        target = f"target ≥ {at_least:,g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        target = f"target ≤ {at_most:,g}: {'met' if value <= at_most else 'MISSED'}"
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    print(f"  {what:<68} {number:>10} {unit:<5} {target}".rstrip(), flush=True)
