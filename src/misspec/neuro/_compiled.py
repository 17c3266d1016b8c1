"""Compiling the simulators' kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def cached_njit(**options: Any) -> Callable[[Kernel], Kernel]:
    """``numba.njit`` with a cache on disk, or without one where numba finds no folder that it may write to."""

    def compile_later(kernel: Kernel) -> Kernel:
        try:
            return cast(Kernel, numba.njit(cache=True, **options)(kernel))
        except RuntimeError:
            return cast(Kernel, numba.njit(**options)(kernel))

    return compile_later
