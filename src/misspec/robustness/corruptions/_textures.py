"""Generated clouds and ice."""

import functools

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# The mean colour, and the standard deviation of grey within 32 × 32 pixels, of the six published frost photographs.
_ICE_LOOKS = (
    ((78, 149, 166), 11),
    ((201, 205, 214), 15),
    ((201, 205, 214), 15),
    ((138, 153, 165), 21),
    ((112, 123, 135), 30),
    ((71, 95, 105), 28),
)
_ICE_SIDE = 512


def plasma(count: int, side: int, smoothness: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Diamond-square clouds from 0 to 1, on a torus whose side is a power of two and at least ``side``."""
    cloud, spread = np.zeros((count, 1, 1), np.float32), 1.0
    while cloud.shape[1] < max(side, 2):
        centre, across, below = spread * (2 * rng.random((3, *cloud.shape), np.float32) - 1)
        in_rows, in_columns = cloud + np.roll(cloud, -1, 2), cloud + np.roll(cloud, -1, 1)
        centre += (in_rows + np.roll(in_rows, -1, 1)) / 4
        finer = np.empty((count, 2 * cloud.shape[1], 2 * cloud.shape[2]), np.float32)
        finer[:, ::2, ::2], finer[:, 1::2, 1::2] = cloud, centre
        finer[:, ::2, 1::2] = across + (in_rows + centre + np.roll(centre, 1, 1)) / 4
        finer[:, 1::2, ::2] = below + (in_columns + centre + np.roll(centre, 1, 2)) / 4
        cloud, spread = finer, spread / smoothness**2
    cloud -= cloud.min(axis=(1, 2), keepdims=True)
    cloud /= cloud.max(axis=(1, 2), keepdims=True)
    return cloud


@functools.cache
def ice() -> tuple[NDArray[np.uint8], ...]:
    """Six panes of frost. They take the place of fixed photographs, so they are always the same."""
    panes = []
    for (colour, contrast), rng in zip(_ICE_LOOKS, np.random.default_rng(0).spawn(len(_ICE_LOOKS)), strict=True):
        shade = _ferns(rng) + 0.7 * plasma(1, _ICE_SIDE, 1.25, rng)[0]
        tiles = shade.reshape(-1, 32, _ICE_SIDE // 32, 32)
        shade = (shade - shade.mean()) * (contrast / tiles.std(axis=(1, 3)).mean())
        panes.append(np.clip(shade[..., None] + colour, 0, 255).round().astype(np.uint8))
    return tuple(panes)


def _ferns(rng: np.random.Generator, count: int = 160) -> NDArray[np.float64]:
    """Needles that branch twice at 60°, as ice does. Points and directions are complex numbers."""
    starts = _ICE_SIDE * (rng.random(count) + 1j * rng.random(count))
    needles = rng.uniform(30, 130, count) * np.exp(2j * np.pi * rng.random(count))
    glints = rng.uniform(0.3, 1, count)
    ink = np.zeros(_ICE_SIDE**2)
    for points, branches in ((200, 22), (50, 7), (12, 0)):
        along = starts[:, None] + needles[:, None] * np.linspace(0, 1, points)
        cells = np.floor(along.imag).astype(int) % _ICE_SIDE * _ICE_SIDE + np.floor(along.real).astype(int) % _ICE_SIDE
        ink += np.bincount(cells.ravel(), np.repeat(glints * abs(needles) / points, points), len(ink))
        forks = rng.random((len(needles), branches))
        turns = np.exp(1j * (rng.choice([-1, 1], forks.shape) * np.pi / 3 + rng.normal(0, 0.08, forks.shape)))
        starts = (starts[:, None] + needles[:, None] * forks).ravel()
        needles = (needles[:, None] * turns * 0.35 * (1.1 - forks)).ravel()
        glints = np.repeat(0.6 * glints, branches)
    ferns: NDArray[np.float64] = np.tanh(2 * ndimage.gaussian_filter(ink.reshape(_ICE_SIDE, -1), 0.7, mode="wrap"))
    return ferns
