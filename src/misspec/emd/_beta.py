"""Beta distributions with a given centre and metric variance: solving for their shapes, and drawing from them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma

from misspec._checks import Floats

_MAX_NEWTON_STEPS = 50
_SHIFTS = np.arange(11.0)[:, None, None]


def solve_shapes(ratio: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Solve ψ(α) - ψ(β) = ln ratio and ψ₁(α) + ψ₁(β) = variance, elementwise.

    Newton's method moves the logarithm of the smaller shape, and u, where the larger one is 1 / ln(1 + e⁻ᵘ). Since
    ψ of that is close to u, both equations are nearly straight lines, and a few steps do.
    """
    gap = np.abs(np.log(ratio))
    lowest = np.maximum(1 / variance, variance**-0.5)
    highest = (1 + np.sqrt(1 + 2 * variance)) / variance
    shapes = np.empty((2, len(gap)))
    small, large = shapes
    small[:] = np.minimum(np.maximum((1 + np.exp(-gap)) / variance + 0.5, lowest), highest)
    u = digamma(small) + gap
    large[:] = 1 / np.logaddexp(0, -u)
    for _ in range(_MAX_NEWTON_STEPS):
        centres, (trigammas, tetragammas) = digamma(shapes), _polygammas(shapes)
        total = trigammas[0] + trigammas[1]
        shortfall = gap + centres[0] - centres[1]
        bend = tetragammas[1] / trigammas[1]
        step = (total * np.log(variance / total) - bend * shortfall) / (small * (tetragammas[0] + bend * trigammas[0]))
        step = np.log(np.minimum(np.maximum(small * np.exp(step), lowest), highest) / small)
        u_step = (shortfall + small * trigammas[0] * step) / (trigammas[1] * large * large * -np.expm1(-1 / large))
        u += u_step
        small *= np.exp(step)
        large[:] = 1 / np.logaddexp(0, -u)
        if (np.abs(step) + np.abs(u_step) < 1e-6).all():
            break
    return np.where(ratio < 1, small, large), np.where(ratio < 1, large, small)


def _polygammas(x: Floats) -> tuple[Floats, Floats]:
    """ψ₁ to 1e-12 and ψ₂ to 1e-7, by ten steps of the recurrence and the asymptotic series. SciPy's are far slower."""
    inverse = 1 / (x + _SHIFTS)
    square = inverse * inverse
    u, v = inverse[-1], square[-1]
    trigamma = square[:-1].sum(axis=0) + u * (
        1 + u / 2 + v * (1 / 6 - v * (1 / 30 - v * (1 / 42 - v * (1 / 30 - v * (5 / 66)))))
    )
    cubes = np.einsum("i...,i...", square[:-1], inverse[:-1])
    return trigamma, -2 * cubes - v * (1 + u + v * (1 / 2 - v / 6))


class BetaSampler:
    """Draws from many Beta distributions at once, several times faster than ``Generator.beta``.

    A Beta draw is a ratio of two Gamma draws. These come from Marsaglia and Tsang's rejection method, with the
    proposals made by whole-array operations in single precision, whose rounding is far below any variance that
    the process draws. The shapes are (rows,) or (rows, columns). Rows are independent, and the columns of a row use
    the same random numbers.
    """

    def __init__(self, alpha: Floats, beta: Floats, size: int) -> None:
        shapes = np.array([alpha, beta]).reshape(2, len(alpha), -1, 1)
        # Gamma(a) = Gamma(a + 1) U^(1/a) carries the method below shape 1.
        self._lifted = np.flatnonzero((shapes < 1).any(axis=(0, 2, 3)))
        self._decay_rates = np.where(shapes < 1, 1 / shapes, 0)[:, self._lifted].astype(np.float32)
        self._scale = shapes + (shapes < 1) - 1 / 3
        self._spread = (1 / np.sqrt(9 * self._scale)).astype(np.float32)
        self._squeeze = (2.0**32 / (108 * self._scale)).astype(np.float32)
        # Fresh arrays for every draw would cost more in page faults than the arithmetic does. So would several
        # smaller ones here, which the C library gives back to the system each time.
        room = np.empty(6 * (len(alpha) + alpha.size) * size, np.float32)
        numbers, work, draws = np.split(room, [6 * len(alpha) * size, (6 * len(alpha) + 4 * alpha.size) * size])
        self._numbers = numbers.reshape(3, 2, len(alpha), 1, size)
        self._work = work.reshape(2, *shapes.shape[:-1], size)
        self._draws = draws.view(np.float64).reshape(*alpha.shape, size)

    def draw(self, rng: np.random.Generator) -> Floats:
        """An array (*shapes, size), which the next call overwrites. ``rng`` must give 64 bits a word."""
        first, second = self._unit_gammas(rng)
        second /= first
        odds = self._draws.reshape(second.shape)
        odds[...] = second
        odds *= self._scale[1] / self._scale[0]
        if len(self._lifted):
            decay = rng.standard_exponential((2, len(self._lifted), 1, odds.shape[-1]), np.float32) * self._decay_rates
            with np.errstate(over="ignore"):
                odds[self._lifted] *= np.exp(decay[0] - decay[1], dtype=np.float64)
        odds += 1
        np.divide(1, odds, out=odds)
        return self._draws

    def _unit_gammas(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """Gamma draws divided by their scale, (2, rows, columns, size)."""
        uniform, trial, normal = self._numbers
        words = np.asarray(rng.bit_generator.random_raw(trial.size)).view(np.uint32)
        self._numbers[:2] = words.reshape(2, *trial.shape)
        _box_muller(uniform[0], uniform[1], normal)

        root, margin = self._work
        np.multiply(normal, self._spread, out=root)
        root += 1
        # A proposal z is rejected with a chance below z⁴ / (108 d min(1, root)); only those few get the exact test.
        bound = np.square(np.square(normal, out=uniform), out=uniform)
        with np.errstate(divide="ignore", invalid="ignore"):
            bound /= trial
        np.minimum(root, 1, out=margin)
        margin /= self._squeeze
        doubtful = (margin <= bound).ravel().nonzero()[0]
        gammas: NDArray[np.float32] = np.square(root, out=margin)
        gammas *= root

        n_columns, size = root.shape[-2:]
        law, path = np.divmod(doubtful, size)
        scale, shared = self._scale.ravel()[law], law // n_columns * size + path
        excess = np.maximum(normal.ravel()[shared] / np.sqrt(9 * scale), -1)
        with np.errstate(divide="ignore"):
            log_acceptance = 3 * scale * (np.log1p(excess) - excess * (1 - excess * (1 / 2 - excess / 3)))
        rejected = trial.ravel()[shared] * 2.0**-32 <= -np.expm1(log_acceptance)
        gammas.ravel()[doubtful[rejected]] = rng.standard_gamma(scale[rejected] + 1 / 3) / scale[rejected]
        return gammas


def _box_muller(radius: NDArray[np.float32], angle: NDArray[np.float32], normal: NDArray[np.float32]) -> None:
    """Fill ``normal[0]`` and ``normal[1]`` from two arrays uniform on [0, 2³²], which are overwritten."""
    radius += 0.5
    radius *= 2.0**-32
    np.log(radius, out=radius)
    radius *= -2
    np.sqrt(radius, out=radius)
    angle *= 2 * np.pi * 2.0**-32
    np.cos(angle, out=normal[0])
    np.sin(angle, out=normal[1])
    normal *= radius
