"""Standard normal numbers, which take a quarter of a training step if they come from PyTorch's generator."""

import functools
import math

import numpy as np
import torch
from torch import Tensor

from misspec.nn.weights._fused import is_eager

# Below this, seeding a second generator costs more than it saves.
_FEWEST_FOR_FAST = 1 << 14
# From a 16-bit integer to the middle of its share of (−1, 1).
_STEP = 2.0**-15
_HALF_STEP = torch.tensor(_STEP / 2, dtype=torch.float32, device="cpu")
_TABLE_SIZE = 1 << 21


def standard_normal(like: Tensor, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
    """New noise with the dtype and device of ``like``. A large float32 block on the CPU takes 16 bits a number from
    NumPy's SFC64, seeded from ``generator``: 65,536 equally likely normal quantiles, which reach 4.3 deviations and
    have a variance of 0.99998."""
    noise, count = like.new_empty(shape), math.prod(shape)
    if count < _FEWEST_FOR_FAST or like.dtype != torch.float32 or not is_eager(like):
        return noise.normal_(generator=generator)
    seed = int(torch.randint(2**63 - 1, (), generator=generator, device="cpu"))
    bits = np.random.SFC64(seed).random_raw((count + 3) // 4).view(np.int16)[:count]
    noise.copy_(torch.from_numpy(bits).view(shape))
    return torch.add(_HALF_STEP, noise, alpha=_STEP, out=noise).erfinv_().mul_(math.sqrt(2))


def noise_for_gradient(like: Tensor, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
    """Noise that must not be changed. A block of middling size is a random window on one table of normal numbers,
    as in Salimans et al. (2017), which costs nothing. Its numbers are independent, and only steps share any."""
    count = math.prod(shape)
    tabled = _FEWEST_FOR_FAST <= count <= _TABLE_SIZE // 4 and like.dtype == torch.float32
    if not (tabled and torch.is_grad_enabled() and is_eager(like)):
        return standard_normal(like, shape, generator)
    start = int(torch.randint(_TABLE_SIZE - count, (), generator=generator, device="cpu"))
    return _table()[start : start + count].view(shape)


@functools.cache
def _table() -> Tensor:
    """Its mean is exactly 0 and its variance 1, so that its finite size biases no gradient through them."""
    numbers = np.random.default_rng(0).standard_normal(_TABLE_SIZE)
    return torch.from_numpy(((numbers - numbers.mean()) / numbers.std()).astype(np.float32))
