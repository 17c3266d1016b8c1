"""From misspec's seeds to PyTorch's generators."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from misspec._checks import Seed

_one_borrower = threading.RLock()


def integer_seed(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**63))


def torch_generator(rng: Seed | torch.Generator, device: torch.device) -> torch.Generator:
    return rng if isinstance(rng, torch.Generator) else torch.Generator(device).manual_seed(integer_seed(rng))


@contextmanager
def borrowed_global_generator(rng: Seed, device: torch.device) -> Iterator[None]:
    """Seed what cannot be given a generator, such as dropout and shuffling, and put PyTorch's state back after."""
    seed = integer_seed(rng)
    on_cpu = device.type == "cpu"
    with (
        _one_borrower,
        torch.random.fork_rng([] if on_cpu else [device], device_type="cuda" if on_cpu else device.type),
    ):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield
