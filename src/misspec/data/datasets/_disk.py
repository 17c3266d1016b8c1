"""The cache folder, limits on what archives may unpack to, and arrays too large for memory."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from misspec._errors import InputError, require

MAX_UNPACKED_BYTES = 256 * 2**30
# Deflate reaches 1,032 on constant bytes, while even the sparse MNIST digits reach only 5.
MAX_EXPANSION, EXPANSION_CHECKED_ABOVE = 200, 16 * 2**30
MAX_MEMORY_BYTES = 256 * 2**20
CHUNK_BYTES = 16 * 2**20


def cache_folder(name: str) -> Path:
    """A folder under $MISSPEC_CACHE, or else under the user's cache."""
    require("torch", "pooch")
    import pooch

    folder = Path(os.environ.get("MISSPEC_CACHE") or pooch.os_cache("misspec")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def check_unpacked(source: object, unpacked: int, packed: int | None = None) -> None:
    """Refuse, before anything is unpacked, a size that no real data set has."""
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source} would unpack to {unpacked / 2**30:,.1f} GiB; the limit is {MAX_UNPACKED_BYTES // 2**30} GiB. "
            "Use fewer or smaller examples."
        )
    if packed is not None and unpacked > max(EXPANSION_CHECKED_ABOVE, MAX_EXPANSION * packed):
        raise InputError(
            f"{source} would unpack to {unpacked / 2**30:,.1f} GiB, over {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it or save it without compression."
        )


def check_room(folder: Path, size: int, source: object) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{source} needs {size / 2**30:,.1f} GiB in {folder}, which has {free / 2**30:,.1f} GiB free. "
            "Set MISSPEC_CACHE to a folder on a larger disk."
        )


def chunks(array: NDArray[Any], rows: int | None = None) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield (start, consecutive rows), so that a pass over a mapped file keeps only one chunk of it resident."""
    rows = rows or max(1, CHUNK_BYTES // max(1, array[:1].nbytes))
    for start in range(0, len(array), rows):
        yield start, np.asarray(array[start : start + rows])
        _release(array)


def gather(pieces: Iterable[NDArray[Any]], shape: tuple[int, ...], dtype: DTypeLike, source: object) -> NDArray[Any]:
    """Join consecutive rows: in memory, or if they are many, in a file that lasts as long as the array."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    check_unpacked(source, size)
    if size <= MAX_MEMORY_BYTES:
        whole, start = np.empty(shape, dtype), 0
        for piece in pieces:
            whole[start : start + len(piece)] = piece
            start += len(piece)
        return whole
    folder = cache_folder("unpacked")
    check_room(folder, size, source)
    with tempfile.TemporaryFile(dir=folder) as file:
        for piece in pieces:
            file.write(piece.astype(dtype, copy=False).tobytes())
        file.flush()
        return np.memmap(file, dtype, "r", shape=shape)


def take(array: NDArray[Any], rows: NDArray[np.intp], source: object) -> NDArray[Any]:
    """``array[rows]`` for ascending ``rows``, of any size."""
    pieces = (
        chunk[rows[slice(*np.searchsorted(rows, [start, start + len(chunk)]))] - start]
        for start, chunk in chunks(array)
    )
    return gather(pieces, (len(rows), *array.shape[1:]), array.dtype, source)


def _release(array: NDArray[Any]) -> None:
    # Dropping the pages of a copy-on-write map would lose the caller's changes. Windows has no madvise.
    if isinstance(array, np.memmap) and array.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
        owner: Any = array
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap):
            owner.madvise(mmap.MADV_DONTNEED)
