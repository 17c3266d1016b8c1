"""Operations on batches of image planes that several corruptions share."""

import functools
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import sparse

# (images, channels, rows, columns), with 0 for black and 255 for white.
Planes: TypeAlias = NDArray[np.float32]

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def planar(images: NDArray[np.uint8]) -> Planes:
    return np.moveaxis(images.reshape(*images.shape[:3], -1), -1, 1).astype(np.float32, order="C")


def interleaved(planes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    # Several times faster than copying a transpose, whose inner loop would be three long.
    return np.stack(list(planes.swapaxes(0, 1)), axis=-1)


def truncated(planes: Planes) -> NDArray[np.uint8]:
    # The margin keeps rounding errors from turning an exact 100 into 99.
    return (planes + 1e-3).clip(0, 255).astype(np.uint8)


def grey(planes: Planes) -> Planes:
    return planes if planes.shape[1] == 1 else np.einsum("nchw,c->nhw", planes, _LUMA)[:, None]


def separable(planes: Planes, operators: list[tuple[sparse.csr_array, sparse.csr_array]]) -> Planes:
    """The sum of R @ plane @ C.T over the pairs (R, C) of ``operators``."""
    count, channels, height, width = planes.shape
    new_height, new_width = (operator.shape[0] for operator in operators[0])
    # With the filtered axis outermost, each weight scales one long run of memory.
    stacked = np.moveaxis(planes, 2, 0).reshape(height, -1)
    total = np.zeros((new_width, new_height * count * channels), np.float32)
    for rows, columns in operators:
        total += columns @ (rows @ stacked).reshape(-1, width).T
    return np.ascontiguousarray(total.reshape(new_width, new_height, count, channels).transpose(2, 3, 1, 0))


def zoom_operator(size: int, percent: int) -> sparse.csr_array:
    """Stretch the central part of an axis by ``percent`` / 100 to at least ``size``, linearly, with aligned ends."""
    kept = -(-100 * size // percent)
    positions = np.linspace(0, kept - 1, (kept * percent + 50) // 100)
    below = positions.astype(int)
    sources = np.column_stack([below, np.minimum(below + 1, kept - 1)]) + (size - kept) // 2
    return _operator(sources, np.column_stack([1 - positions + below, positions - below]), size)


@functools.lru_cache(maxsize=2)
def gaussian_operator(size: int, sd: float, reach: float, edge: str) -> sparse.csr_array:
    """Blur an axis with a Gaussian cut at ``reach`` standard deviations. ``edge`` is a mode of `numpy.pad`."""
    radius = int(reach * sd + 0.5)
    padded = np.pad(np.arange(size), radius, mode=edge)  # type: ignore[call-overload]
    weights = gaussian_weights(np.arange(-radius, radius + 1), sd)
    return _operator(sliding_window_view(padded, 2 * radius + 1), np.tile(weights, (size, 1)), size)


def gaussian_weights(offsets: NDArray[np.int_], sd: float) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = np.exp(-0.5 * (offsets / sd) ** 2)
    return weights / float(weights.sum())


def streaked(planes: Planes, degrees: NDArray[np.float64], radius: int, sd: float) -> Planes:
    """Smear each image along its own direction, with half a Gaussian of 2 ``radius`` + 1 taps."""
    count, _, height, width = planes.shape
    taps = np.arange(2 * radius + 1)
    down, right = (np.ceil(np.outer(taps, part(np.radians(degrees))) - 0.5).astype(int) for part in (np.sin, np.cos))
    # As in the published corruption, a tap that reaches past the whole image is lost.
    inside = (abs(down) < height) & (abs(right) < width)
    weights = (gaussian_weights(taps, sd)[:, None] * inside).astype(np.float32)
    down, right = down * inside, right * inside
    padded = np.pad(planes, [(0, 0), (0, 0), (-down.min(), down.max()), (-right.min(), right.max())], mode="edge")
    windows = sliding_window_view(padded, (height, width), axis=(2, 3))
    total = np.zeros_like(planes)
    for weight, row, column in zip(weights, down - down.min(), right - right.min(), strict=True):
        if weight.any():
            shifted = windows[np.arange(count), :, row, column]
            shifted *= weight[:, None, None, None]
            total += shifted
    return total


def _operator(sources: NDArray[np.int_], weights: NDArray[np.float64], size: int) -> sparse.csr_array:
    starts = np.arange(0, sources.size + 1, sources.shape[1])
    return sparse.csr_array((weights.astype(np.float32).ravel(), sources.ravel(), starts), (len(sources), size))
