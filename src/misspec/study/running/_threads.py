"""Make a job's arithmetic the same in whichever process it runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Attacks seed PyTorch's global generator, so two jobs in the threads of one worker would disturb each other.
_one_job_at_a_time = threading.Lock()


@contextmanager
def alone_on(threads: int) -> Iterator[None]:
    """The number of threads decides the order of sums, and training magnifies the rounding."""
    with _one_job_at_a_time:
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)
