"""Many definite integrals at once, each with its own limits and arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from misspec._checks import Floats

PRECISION = 1e-10

_HALVINGS = 80
_PIECES = 400
_AT_ONCE = 2_000
# Gauss-Legendre rules of 10 and 15 points on [0, 1]. Their difference bounds the error of the second.
_COARSE, _FINE = (np.polynomial.legendre.leggauss(order) for order in (10, 15))
_POINTS = (np.concatenate([_COARSE[0], _FINE[0]]) + 1) / 2
_WEIGHTS = np.concatenate([np.zeros(10), _FINE[1]]) / 2
_DIFFERENCE = np.concatenate([-_COARSE[1], _FINE[1]]) / 2


def integrate(integrand: Callable[..., list[Any]], low: Any, high: Any, *arguments: Any) -> Floats:
    """The integral of ``integrand(u, *arguments)[0]`` for each element; NaN where it does not settle."""
    shape = np.broadcast_shapes(*map(np.shape, (low, high, *arguments)))
    low, high = (np.broadcast_to(limit, shape).ravel() for limit in (low, high))
    flat = [np.broadcast_to(argument, shape).ravel() if np.ndim(argument) else argument for argument in arguments]
    result = np.empty(low.size)
    endless = np.isinf(low) | np.isinf(high)
    for method, chosen in ((_by_halving, np.flatnonzero(~endless)), (_to_infinity, np.flatnonzero(endless))):
        for first in range(0, chosen.size, _AT_ONCE):
            part = chosen[first : first + _AT_ONCE]
            result[part] = method(integrand, low[part], high[part], [a[part] if np.ndim(a) else a for a in flat])
    return result.reshape(shape)


def _by_halving(integrand: Callable[..., list[Any]], low: Floats, high: Floats, arguments: list[Any]) -> Floats:
    # SciPy's adaptive rules split all elements at the same places, which is ruinous where each has its own kink.
    n = low.size
    owner, width = np.arange(n), high - low
    total, size, pieces = np.zeros((3, n))
    for _ in range(_HALVINGS):
        own = [argument[owner, None] if np.ndim(argument) else argument for argument in arguments]
        heights = np.where(width[:, None] == 0, 0.0, integrand(low[:, None] + width[:, None] * _POINTS, *own)[0])
        areas, sizes = width * (heights @ _WEIGHTS), np.abs(width) * (np.abs(heights) @ _WEIGHTS)
        rough = np.abs(width * (heights @ _DIFFERENCE)) > PRECISION * (size + np.bincount(owner, sizes, n))[owner]
        total += np.bincount(owner[~rough], areas[~rough], n)
        if not rough.any():
            return total
        size += np.bincount(owner[~rough], sizes[~rough], n)
        pieces += np.bincount(owner, minlength=n)
        total[owner[rough & (pieces[owner] > _PIECES)]] = np.nan
        rough &= np.isfinite(total[owner])
        owner, low, width = owner[rough], low[rough], width[rough] / 2
        owner, low, width = np.tile(owner, 2), np.concatenate([low, low + width]), np.tile(width, 2)
    total[owner] = np.nan
    return total


def _to_infinity(integrand: Callable[..., list[Any]], low: Floats, high: Floats, arguments: list[Any]) -> Floats:
    from scipy.integrate import tanhsinh

    found = tanhsinh(lambda *given: integrand(*given)[0], low, high, args=tuple(arguments), rtol=1e-13, minlevel=4)
    return np.where(found.error <= 1e-6 * np.abs(found.integral), found.integral, np.where(found.success, 0.0, np.nan))
