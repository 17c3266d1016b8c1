"""How the CPU is set up for a piece of work."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

# The multiply-adds of a forward pass that keep one more thread busy. With fewer, the threads mostly wait for each
# other, and beside another busy process they wait far longer than the work would take.
_WORK_PER_THREAD = 1e8


@contextmanager
def sized_threads() -> Iterator[Callable[[float], None]]:
    """Yield ``suit(multiply_adds)``, which lowers PyTorch's number of threads until the block ends."""
    allowed = torch.get_num_threads()

    def use(threads: int) -> None:
        if threads != torch.get_num_threads():
            torch.set_num_threads(threads)

    try:
        yield lambda work: use(max(1, int(min(allowed, work / _WORK_PER_THREAD))))
    finally:
        use(allowed)


@contextmanager
def flushed_subnormals() -> Iterator[None]:
    """Count the numbers under 1e-38 as zero. The KL drives unused weights and their moments there, a fifth of them in
    a long run, and the processor takes a hundred times as long over each."""
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
