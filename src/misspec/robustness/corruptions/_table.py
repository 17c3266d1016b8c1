"""The 15 common corruptions of Hendrycks and Dietterich (2019), with the constants of Michaelis et al. (2019)."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misspec._checks import Seed, integer, one_of
from misspec._errors import InputError
from misspec.data.datasets import chunks, gather, image_batch
from misspec.robustness.corruptions import _blur, _digital, _noise, _weather
from misspec.robustness.corruptions._filters import Planes, interleaved, planar, truncated

# Each function takes (planes, rng, *constants), with one row of constants for each severity.
_TABLE: dict[str, tuple[Callable[..., Planes], Sequence[tuple[float, ...]]]] = {
    "gaussian_noise": (_noise.gaussian, [(0.08,), (0.12,), (0.18,), (0.26,), (0.38,)]),
    "shot_noise": (_noise.shot, [(60,), (25,), (12,), (5,), (3,)]),
    "impulse_noise": (_noise.impulse, [(0.03,), (0.06,), (0.09,), (0.17,), (0.27,)]),
    "defocus_blur": (_blur.defocus, [(3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)]),
    "glass_blur": (_blur.glass, [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)]),
    "motion_blur": (_blur.motion, [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)]),
    "zoom_blur": (_blur.zoom, [(1, 12), (1, 16), (2, 11), (2, 13), (3, 11)]),
    "snow": (
        _weather.snow,
        [
            (0.1, 300, 0.5, 10, 4, 0.8),
            (0.2, 200, 0.5, 12, 4, 0.7),
            (0.55, 400, 0.9, 12, 8, 0.7),
            (0.55, 450, 0.85, 12, 8, 0.65),
            (0.55, 250, 0.85, 12, 12, 0.55),
        ],
    ),
    "frost": (_weather.frost, [(1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75)]),
    "fog": (_weather.fog, [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)]),
    "brightness": (_weather.brightness, [(0.1,), (0.2,), (0.3,), (0.4,), (0.5,)]),
    "contrast": (_digital.contrast, [(0.4,), (0.3,), (0.2,), (0.1,), (0.05,)]),
    "elastic_transform": (_digital.elastic, [(12.5,), (16.25,), (21.25,), (25,), (30,)]),
    "pixelate": (_digital.pixelate, [(0.6,), (0.5,), (0.4,), (0.3,), (0.25,)]),
    "jpeg_compression": (_digital.jpeg, [(25,), (18,), (15,), (10,), (7,)]),
}
CORRUPTIONS: tuple[str, ...] = tuple(_TABLE)
"""The names that `corrupt` takes."""

_SEVERITIES = (1, 2, 3, 4, 5)
# Enough to hide Python's overhead, and few enough to stay in the processor's cache. A seed's results depend on it.
_BLOCK_VALUES = 2**17


def corrupt(
    images: ArrayLike, name: str, severity: int, *, textures: Sequence[ArrayLike] | None = None, rng: Seed = None
) -> NDArray[np.uint8]:
    """Corrupt each image of a batch independently.

    Parameters
    ----------
    images
        uint8, (N, H, W) or (N, H, W, 3), of any size.
    name
        One of `CORRUPTIONS`.
    severity
        From 1, the mildest, to 5. Radii are in pixels, so a level is harsher on a smaller image.
    textures
        For "frost" only: uint8 photographs, each (H, W) or (H, W, 3), to use in place of the generated ice.
    rng
        A seed or generator.

    Returns
    -------
    ndarray
        uint8, in the shape of ``images``.
    """
    batch = image_batch(images)
    function, levels = _TABLE[one_of(name, "name", CORRUPTIONS)]
    constants = levels[integer(severity, "severity", maximum=5) - 1]
    if textures is not None:
        if name != "frost" or not len(textures):
            raise InputError("textures applies only to 'frost', and needs at least one image.")
        function = functools.partial(
            function, textures=[image_batch(np.asarray(texture)[None])[0] for texture in textures]
        )
    generator = np.random.default_rng(rng)

    def corrupted(block: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return interleaved(truncated(function(planar(block), generator, *constants))).reshape(block.shape)

    blocks = chunks(batch, max(1, _BLOCK_VALUES // max(1, batch[:1].size)))
    return gather((corrupted(block) for _, block in blocks), batch.shape, np.uint8, "The corrupted images")


def corrupted_sets(
    images: ArrayLike, *, names: Sequence[str] = CORRUPTIONS, severities: Sequence[int] = _SEVERITIES, rng: Seed = None
) -> Iterator[tuple[str, int, NDArray[np.uint8]]]:
    """Yield (name, severity, corrupted images) for all 75 sets, each made only when it is asked for.

    Every set has its own random stream, so with one seed it is the same whichever others are selected.
    """
    batch = image_batch(images)
    names = [one_of(name, "name", CORRUPTIONS) for name in ([names] if isinstance(names, str) else names)]
    severities = [integer(severity, "severity", maximum=5) for severity in severities]
    every = [(name, severity) for name in CORRUPTIONS for severity in _SEVERITIES]
    streams = dict(zip(every, np.random.default_rng(rng).spawn(len(every)), strict=True))
    return (
        (name, severity, corrupt(batch, name, severity, rng=streams[name, severity]))
        for name in names
        for severity in severities
    )
