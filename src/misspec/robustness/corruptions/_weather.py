"""Snow, frost, fog and brightness."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from misspec.robustness.corruptions._filters import Planes, grey, separable, streaked, zoom_operator
from misspec.robustness.corruptions._textures import ice, plasma


def snow(
    planes: Planes,
    rng: np.random.Generator,
    mean: float,
    zoom_percent: int,
    threshold: float,
    radius: int,
    sd: float,
    unwhitened: float,
) -> Planes:
    height, width = planes.shape[2:]
    field = mean + 0.3 * rng.standard_normal((len(planes), 1, height, width), np.float32)
    field = separable(field, [(zoom_operator(height, zoom_percent), zoom_operator(width, zoom_percent))])
    flakes = streaked(np.minimum(field, 1) * (field >= threshold), rng.uniform(-135, -45, len(planes)), radius, sd)
    flakes = np.round(255 * flakes[..., :height, :width])
    whitened: Planes = unwhitened * planes + (1 - unwhitened) * np.maximum(planes, 1.5 * grey(planes) + 127.5)
    return whitened + (flakes + flakes[..., ::-1, ::-1])


def frost(
    planes: Planes,
    rng: np.random.Generator,
    image_weight: float,
    ice_weight: float,
    textures: Sequence[NDArray[np.uint8]] | None = None,
) -> Planes:
    count, channels, height, width = planes.shape
    textures = textures or ice()
    crops = np.empty((count, 3, height, width), np.float32)
    for crop, choice, (down, right) in zip(
        crops, rng.integers(len(textures), size=len(planes)), rng.random((count, 2)), strict=True
    ):
        texture = np.atleast_3d(textures[choice])
        lacking = [(0, max(0, height - texture.shape[0])), (0, max(0, width - texture.shape[1])), (0, 0)]
        if lacking != [(0, 0)] * 3:
            texture = np.pad(texture, lacking, mode="symmetric")
        top, left = int(down * (texture.shape[0] - height + 1)), int(right * (texture.shape[1] - width + 1))
        crop[:] = texture[top : top + height, left : left + width].transpose(2, 0, 1)
    return image_weight * planes + ice_weight * (crops if channels == 3 else grey(crops))


def fog(planes: Planes, rng: np.random.Generator, thickness: float, smoothness: float) -> Planes:
    count, _, height, width = planes.shape
    cloud = plasma(count, max(height, width), smoothness, rng)[:, None, :height, :width]
    brightest = planes.max(axis=(1, 2, 3), keepdims=True)
    fogged: Planes = (planes + 255 * thickness * cloud) * (brightest / (brightest + 255 * thickness))
    return fogged


def brightness(planes: Planes, rng: np.random.Generator, gain: float) -> Planes:
    """Raise the V of HSV, which scales the channels of a pixel alike. Black has no hue, and turns grey."""
    value = planes.max(axis=1, keepdims=True)
    brighter: Planes = (planes + (value == 0)) * (np.minimum(value + 255 * gain, 255) / np.maximum(value, 1))
    return brighter
