"""Channels as they come: some are constant, and some hold counts on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError

# How far a value may lie off its grid, in steps: enough for rates that were rounded when saved.
_MOST_SLACK = 0.02
_MOST_NAMED = 40
# Unlike the seeds that people simulate their counts with, so that the noise is independent of those.
_NOISE_SEED = 0xD3C0_A471_5EED


@dataclass(frozen=True, eq=False)
class Channels:
    """For each of a recording's channels: whether it varies, its least value, and the step of its grid or 0.

    ``slack`` is how far, in steps, a value may lie from the grid and still be on it.
    """

    used: NDArray[np.bool_]
    origins: Floats
    steps: Floats
    slack: Floats

    def select(self, x: Floats) -> Floats:
        return x if self.used.all() else x.compress(self.used, axis=1)

    def widen(self, rows: Floats) -> Floats:
        """Put the constant channels back."""
        if self.used.all():
            return rows
        full = np.tile(self.origins, (len(rows), 1))
        full[:, self.used] = rows
        return full

    def dequantise(self, x: Floats, *, to_fit: bool = False) -> Floats:
        """The used channels, with each count spread evenly over its cell. Rows off the grid stay as they are.

        The noise is always the same, so that scores repeat and all models score the very same values. Rows
        ``to_fit`` get other noise, or a model would already have seen the noise that it is scored on.
        """
        rows = self.select(x)
        steps, origins, slack = (values[self.used] for values in (self.steps, self.origins, self.slack))
        counted = steps > 0
        if counted.any():
            cells = (rows[:, counted] - origins[counted]) / steps[counted]
            on_grid = (np.abs(cells - cells.round()) <= slack[counted]).mean(axis=1, keepdims=True) > 0.5
            rows = rows + on_grid * steps * np.random.default_rng([_NOISE_SEED, to_fit]).uniform(-0.5, 0.5, rows.shape)
        return rows


def inspect_channels(x: Floats, names: Sequence[object], *, dequantise: bool) -> tuple[Channels, list[str]]:
    """Find the constant channels and those on a grid. Also returns what the user should be told."""
    low, high = x.min(axis=0), x.max(axis=0)
    used = high - low > 1e-12 * np.maximum(np.abs(low), np.abs(high))
    if used.sum() < 2:
        raise InputError(
            f"X: a flow needs at least 2 channels that vary, and {used.sum()} of {len(used)} feature(s) do. "
            "Rows are samples and columns are channels."
        )
    steps, slack, uneven = np.zeros(len(used)), np.zeros(len(used)), []
    for channel in np.flatnonzero(used).tolist() if dequantise else ():
        levels = np.unique(x[:, channel]) - low[channel]
        levels = levels[np.r_[True, np.diff(levels) > 1e-6 * levels[-1]]]
        if 1 < len(levels) <= len(x) / 2:
            steps[channel], slack[channel] = _grid(levels)
            if not steps[channel] and len(levels) <= len(x) / 10:
                uneven.append(names[channel])
    if steps.any():
        # A unit that happened to fire only in pairs still counts single spikes.
        usual = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
        multiples = steps / usual
        shared = (multiples > 0.5) & (np.abs(multiples - multiples.round()) < 1e-6)
        steps[shared] = usual

    doubts = []
    if not used.all():
        constant = [name for name, varies in zip(names, used, strict=True) if not varies]
        doubts.append(f"{len(constant)} of {len(used)} channels are constant and are set aside: {_listed(constant)}.")
    if uneven:
        doubts.append(
            f"These channels repeat a few unevenly spaced values, so they cannot be dequantised and the density may "
            f"pile up on them: {_listed(uneven)}. Pass the counts or rates from before any square root or logarithm."
        )
    return Channels(used, low, steps, slack), doubts


def _grid(levels: Floats) -> tuple[float, float]:
    """The step and slack of the even grid through ``levels``, which rise from 0; zeros if there is none."""
    gaps = np.diff(levels)
    cells = (gaps / gaps.min()).round().cumsum()
    step = float(cells @ levels[1:] / (cells @ cells))
    off = float(np.abs(levels[1:] / step - cells).max())
    return (step, max(4 * off, 1e-4)) if off <= _MOST_SLACK and cells[-1] <= 1000 * len(levels) else (0.0, 0.0)


def _listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more
