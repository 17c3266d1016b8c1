"""Contrast, elastic deformation, pixelation and JPEG."""

import io

import numpy as np
from numpy.typing import NDArray

from misspec._errors import require
from misspec.robustness.corruptions._filters import Planes, gaussian_operator, interleaved, planar, separable

require("torch", "PIL")

from PIL import Image  # noqa: E402


def contrast(planes: Planes, rng: np.random.Generator, factor: float) -> Planes:
    mean: Planes = planes.mean(axis=(2, 3), keepdims=True)
    return factor * planes + (1 - factor) * mean


def elastic(planes: Planes, rng: np.random.Generator, strength: float) -> Planes:
    count, _, height, width = planes.shape
    field = (2 * rng.random((count, 2, height, width), np.float32) - 1) * (0.005 * height * strength)
    rows, columns = (gaussian_operator(side, 0.01 * side, 3, "symmetric") for side in (height, width))
    return displaced(planes, separable(field, [(rows, columns)]))


def displaced(planes: Planes, shifts: Planes) -> Planes:
    """Read each pixel bilinearly at its own shift (images, down and right, rows, columns), mirroring at the edges."""
    count, channels, _, width = planes.shape
    whole = np.floor(shifts)
    margin = int(abs(whole).max()) + 1
    padded = np.pad(planes.swapaxes(0, 1), [(0, 0), (0, 0), (margin, margin), (margin, margin)], mode="symmetric")
    stride = width + 2 * margin
    homes = np.arange(padded[0].size).reshape(count, -1, stride)[:, margin:-margin, margin:-margin]
    corner = homes + whole[:, 0].astype(int) * stride + whole[:, 1].astype(int)
    flat = padded.reshape(channels, -1)
    top_left, top_right, low_left, low_right = (flat.take(corner + step, 1) for step in (0, 1, stride, stride + 1))
    down, right = (shifts - whole).swapaxes(0, 1)
    top, low = top_left + right * (top_right - top_left), low_left + right * (low_right - low_left)
    moved: Planes = (top + down * (low - top)).swapaxes(0, 1)
    return moved


def pixelate(planes: Planes, rng: np.random.Generator, scale: float) -> Planes:
    height, width = planes.shape[2:]
    pixels = planes.astype(np.uint8)
    for side in (width, height):
        pixels = _rows_resized(pixels, max(1, int(scale * side)), Image.Resampling.BOX).swapaxes(2, 3)
    for side in (width, height):
        pixels = _rows_resized(pixels, side, Image.Resampling.NEAREST).swapaxes(2, 3)
    return pixels.astype(np.float32, order="C")


def _rows_resized(pixels: NDArray[np.uint8], width: int, method: Image.Resampling) -> NDArray[np.uint8]:
    """The rows of all planes make one tall picture, so that Pillow is called once."""
    tall = Image.fromarray(pixels.reshape(-1, pixels.shape[-1]))
    return np.asarray(tall.resize((width, tall.height), method)).reshape(*pixels.shape[:-1], width)


def jpeg(planes: Planes, rng: np.random.Generator, quality: int) -> Planes:
    images = interleaved(planes.astype(np.uint8))
    for image in images[..., 0] if planes.shape[1] == 1 else images:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=quality)
        image[:] = Image.open(file, formats=["JPEG"])
    return planar(images)
