"""Progress bars: on standard error, and only on a terminal."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_bar_on_screen = threading.Lock()


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps=1, note="")``. Work nested in a bar, or in a worker process, shows none of its own."""
    on_terminal = sys.stderr and sys.stderr.isatty() and multiprocessing.parent_process() is None
    if not (on_terminal and _bar_on_screen.acquire(blocking=False)):
        yield lambda steps=1, note="": None
        return
    try:
        from rich import progress as bars
        from rich.console import Console

        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("{task.fields[note]}", markup=False),
        )
        with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(printable(description), total=total, note="")
            yield lambda steps=1, note="": bar.update(task, advance=steps, note=printable(note))
    finally:
        _bar_on_screen.release()


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a user's file cannot steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
