"""Starting values for a named model, from the data alone and in their units."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from misspec._checks import Floats
from misspec.curves.formulas import Formula
from misspec.curves.named._catalogue import MODELS, Entry

_ROWS = 600
_FREQUENCIES = 30_000
_SLOPES = np.array([0.5, 1, 2, 4, 8])


def origin(x: Floats) -> float:
    """0, unless that is farther from the data than they are wide, as for years."""
    low, high = float(x.min()), float(x.max())
    return low if max(low, -high) > high - low else 0.0


def summaries(x: Floats, y: Floats, *, periodic: bool) -> dict[str, Any]:
    """What the catalogue makes its candidates and bounds of."""
    distinct = np.unique(x)
    gaps = np.diff(distinct) if distinct.size > 1 else np.ones(1)
    span, positive = gaps.sum(), distinct[distinct > 0] if distinct[-1] > 0 else np.ones(1)
    widths = np.geomspace(min(np.quantile(gaps, 0.1), span / 30), 5 * span, 16)
    order, middle = np.argsort(y), np.median(y)
    # Narrow peaks and dips show in the extremes of y; a curve that has not yet turned does so beyond the data.
    places = [
        np.quantile(distinct, np.linspace(0, 1, 21)),
        x[order[:3]],
        x[order[-3:]],
        distinct[[0, -1]] + [-span / 3, span / 3],
    ]
    # On an even grid, shorter periods than two steps are aliases of longer ones.
    even = (
        np.allclose(gaps / gaps.min(), np.round(gaps / gaps.min()), rtol=0, atol=0.05)
        and span < 1e4 * gaps.min() * gaps.size
    )
    found = {
        "median": middle,
        "trend": np.float64(1 if np.dot(np.searchsorted(distinct, x), y - y.mean()) >= 0 else -1),
        "places": np.unique(np.concatenate(places)),
        "widths": widths,
        "signed_rates": np.concatenate([1 / widths, -1 / widths]),
        "doses": np.geomspace(positive[0] / 3, positive[-1] * 3, 24),
        "slopes": _SLOPES,
        "signed_slopes": np.concatenate([_SLOPES, -_SLOPES]),
        "shortest_period": 2 * gaps.min() if even else min(2 * np.quantile(gaps, 0.25), gaps.mean()),
    }
    if periodic:
        found["periods"] = _periods(x, y, span, found["shortest_period"])
    return found


def _periods(x: Floats, y: Floats, span: float, shortest: float) -> Floats:
    """The periods about the highest peaks of the periodogram, and their doubles."""
    step = 1 / (5 * span)
    frequencies = step * np.arange(2, max(min(1 / shortest / step, _FREQUENCIES), 4))
    # Each wave is the one before it, turned once more.
    turn, power = np.exp(2j * np.pi * step * (x - x.min())), np.empty(frequencies.size)
    wave = (y - y.mean()) * turn
    for position in range(frequencies.size):
        wave *= turn
        power[position] = abs(wave.sum())
    peaks = np.flatnonzero((power >= np.append(0, power[:-1])) & (power >= np.append(power[1:], 0)))
    near = frequencies[peaks[np.argsort(-power[peaks])[:8]], None] + step * np.linspace(-0.8, 0.8, 9)
    return np.asarray(np.maximum(np.concatenate([1 / near.ravel(), 2 / near[0]]), shortest * (1 + 1e-6)))


def evaluated(given: Any, symbols: Mapping[str, Any]) -> Floats:
    return np.asarray(Formula(given, "The catalogue")(symbols) if isinstance(given, str) else given, dtype=np.float64)


@np.errstate(all="ignore")
def starts(
    entry: Entry, x: Floats, y: Floats, held: Mapping[str, float], support: tuple[float, float], x0: float
) -> tuple[dict[str, float], dict[str, Any]]:
    """The best of the entry's candidates that keeps ``held`` and stays within ``support``; and the summaries."""
    columns: dict[str, Any] = {"x": x, "dx": x - x0, "pi": np.pi}
    curve, left = Formula(entry.formula, "The formula"), y
    if entry.after is not None:
        simpler = MODELS[entry.after]
        found = starts(simpler, x, y, held, support, x0)[0]
        left = y - Formula(simpler.formula, "The formula")(columns | {k: np.float64(v) for k, v in found.items()})
        held = {name: found[name] for name in simpler.scan} | dict(held)
    summary = summaries(x, left, periodic="periods" in entry.scan.values())
    candidates = {name: evaluated(given, summary) for name, given in entry.scan.items()}
    candidates |= {
        name: np.asarray(value, dtype=np.float64) for name, value in held.items() if name in entry.parameters
    }
    grid = dict(zip(candidates, (axis.reshape(-1, 1) for axis in np.meshgrid(*candidates.values())), strict=True))
    linear = [name for name in entry.linear if name not in held]

    rows = _spread(x, left)
    y, symbols = y[rows], grid | {"x": x[rows], "dx": columns["dx"][rows], "pi": np.pi}
    shape = max(map(len, grid.values()), default=1), y.size
    offset, *terms = (
        np.broadcast_to(curve(symbols | {name: np.float64(name == one) for name in linear}), shape)
        for one in (None, *linear)
    )
    design = np.stack([term - offset for term in terms], axis=-1) if terms else np.empty((*shape, 0))
    values, misfit = _least_squares(design, y - offset, offset, np.ones(y.size), support)
    if np.isinf(misfit).all() and np.isfinite(support[0]):
        # Relative errors keep a curve above 0, where a law needs that.
        floor = 0.1 * y[y > 0].min(initial=np.inf) if y.any() else 1.0
        target = np.clip(y, floor, support[1] - floor)
        values, misfit = _least_squares(
            design, target - offset, offset, 1 / np.fmin(target, support[1] - target), support
        )
    best = int(misfit.argmin())
    found = {name: float(axis[best, 0]) for name, axis in grid.items()}
    return found | dict(zip(linear, values[best].tolist(), strict=True)), summary


def _spread(x: Floats, y: Floats) -> Any:
    """Few enough rows for the scan: evenly along x, and the extremes of y."""
    if x.size <= _ROWS:
        return slice(None)
    by_size = np.argsort(y)
    return np.unique(
        np.concatenate([np.argsort(x)[np.linspace(0, x.size - 1, _ROWS).astype(int)], by_size[:5], by_size[-5:]])
    )


def _least_squares(
    design: Floats, target: Floats, offset: Floats, weights: Floats, support: tuple[float, float]
) -> tuple[Floats, Floats]:
    """The coefficients of each of many designs, and its sum of squares: infinite where the curve is impossible."""
    weighted = design * weights[:, None]
    lengths = np.linalg.norm(weighted, axis=1, keepdims=True)
    usable = (np.isfinite(lengths) & (lengths > 0)).all(axis=(1, 2)) & np.isfinite(offset).all(axis=1)
    scaled = np.where(usable[:, None, None], weighted / lengths, 0.0)
    # The ridge turns down candidates that fit only by terms that nearly cancel.
    normal = scaled.mT @ scaled + 1e-10 * np.eye(design.shape[-1])
    pull = scaled.mT @ np.where(usable[:, None], target * weights, 0.0)[..., None]
    values = np.linalg.solve(normal, pull) / np.where(usable[:, None, None], lengths.mT, 1.0)
    fitted = (design @ values)[..., 0]
    inside = ((fitted + offset >= support[0]) & (fitted + offset <= support[1])).all(axis=1)
    return values[..., 0], np.where(usable & inside, (((target - fitted) * weights) ** 2).sum(axis=1), np.inf)
