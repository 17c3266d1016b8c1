"""Defocus, glass, motion and zoom blur."""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, sparse

from misspec.robustness.corruptions._filters import (
    Planes,
    gaussian_operator,
    separable,
    streaked,
    truncated,
    zoom_operator,
)


def defocus(planes: Planes, rng: np.random.Generator, radius: int, softness: float) -> Planes:
    half = max(radius, 8)
    grid = np.arange(-half, half + 1) ** 2
    disk = (grid[:, None] + grid <= radius**2).astype(np.float32)
    kernel = ndimage.gaussian_filter(disk / disk.sum(), softness, mode="mirror", radius=1 if radius <= 8 else 2)
    padded = np.pad(planes, [(0, 0), (0, 0), (half, half), (half, half)], mode="reflect")
    # A circular convolution spoils only the margin, which is cut off.
    shape = [fft.next_fast_len(side, real=True) for side in padded.shape[2:]]
    blurred: Planes = fft.irfft2(fft.rfft2(padded, shape) * fft.rfft2(kernel, shape), shape)
    return blurred[..., 2 * half : padded.shape[2], 2 * half : padded.shape[3]]


def glass(planes: Planes, rng: np.random.Generator, sd: float, reach: int, sweeps: int) -> Planes:
    count, channels, height, width = planes.shape
    blur = [(gaussian_operator(height, sd, 4, "edge"), gaussian_operator(width, sd, 4, "edge"))]
    pixels = truncated(separable(planes, blur)).swapaxes(0, 1).reshape(channels, -1)
    swept = (count, max(0, height - 2 * reach), max(0, width - 2 * reach))
    for _ in range(sweeps):
        down, right = rng.integers(-reach, reach, (2, *swept), np.int32)
        pixels = pixels.take(swept_sources((count, height, width), reach, down, right), axis=1)
    return separable(pixels.reshape(channels, count, height, width).swapaxes(0, 1).astype(np.float32), blur)


def swept_sources(
    shape: tuple[int, int, int], reach: int, down: NDArray[np.int32], right: NDArray[np.int32]
) -> NDArray[np.intp]:
    """Whose value each pixel holds, by flat index, after a backward sweep in which each copies a neighbour.

    A pixel that copies from a later position gets what that one has already copied. Those chains are followed for all
    pixels at once, by pointer jumping, which spares a loop over positions.
    """
    _, height, width = shape
    own = np.arange(np.prod(shape))
    neighbour = own.copy()
    neighbour.reshape(shape)[:, reach + 1 : height - reach + 1, reach + 1 : width - reach + 1] += down * width + right
    last = np.maximum(own, neighbour)
    while not np.array_equal(further := last.take(last), last):
        last = further
    sources: NDArray[np.intp] = neighbour.take(last)
    return sources


def motion(planes: Planes, rng: np.random.Generator, radius: int, sd: float) -> Planes:
    return streaked(planes, rng.uniform(-45, 45, len(planes)), radius, sd)


def zoom(planes: Planes, rng: np.random.Generator, step_percent: int, steps: int) -> Planes:
    return (planes + separable(planes, _zooms(*planes.shape[2:], step_percent, steps))) / (steps + 1)


@functools.lru_cache(maxsize=1)
def _zooms(height: int, width: int, step_percent: int, steps: int) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
    percents = range(100, 100 + steps * step_percent, step_percent)
    return [(zoom_operator(height, percent)[:height], zoom_operator(width, percent)[:width]) for percent in percents]
