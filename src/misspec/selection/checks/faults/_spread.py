"""Scatter that changes, in a way that the model does not allow for, along the mean or a column or between groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.selection.checks._axes import Axis, level_name, same_order
from misspec.selection.checks._finding import RESIDUAL, View, band, rounded, thinned
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test, either, f_test, nested
from misspec.selection.checks.faults._groups import levels_view

SHARES = {1: 0.7, 2: 0.2, 4: 0.1}
_FEWEST_ROWS = 8
# This power of a normal residual's size is so little skewed that the F test holds far into its tail.
_POWER = 0.75


def spread_tests(residuals: Residuals, scene: Scene) -> Iterator[Test]:
    free = residuals.free
    if residuals.df < _FEWEST_ROWS:
        return
    sizes = np.abs(residuals.held_out) ** _POWER
    sizes = np.where(free, sizes - sizes[free].mean(), 0.0)
    total, df = float(sizes @ sizes) + 1e-300, min(int(free.sum()) - 1, residuals.df)
    axes, mean = list(scene.numeric), scene.mean
    if mean is not None:
        twins = [axis for axis in axes if axis.used and same_order(axis, mean)]
        # A width can be proportional only to a mean that keeps its sign.
        if not twins or mean.at[0] * mean.at[-1] > 0:
            axes = [mean, *(axis for axis in axes if axis not in twins)]
    for axis in axes:
        counts = axis.sums(free * 1.0)
        shapes = axis.shapes[:, 1:]
        fit = nested(shapes, axis.sums(sizes), counts, counts[:, None] / np.sqrt(free.sum()), min(4, df // 8 + 1))
        chances = {order: f_test(fit.squares(order), order, total, df) for order in SHARES if order <= len(fit.kept)}
        if chances:
            diagnose = partial(_diagnose_along, residuals, axis, [fit.kept[:order] for order in chances])
            yield Test("spread", axis.name, either(chances, SHARES), fit.squares(2), diagnose, 1.0 + axis.used)
    for axis in scene.grouped:
        counts = axis.sums(free * 1.0)
        # In a small group the residuals mirror each other, so their sizes agree whatever the model.
        large = counts >= 5
        if large.sum() >= 2:
            inside = free & large[axis.bins]
            centred = np.where(inside, sizes - sizes[inside].mean(), 0.0)
            squares = float((axis.sums(centred)[large] ** 2 / counts[large]).sum())
            p = f_test(squares, large.sum() - 1, centred @ centred + 1e-300, min(inside.sum() - 1, df))
            yield Test("spread", axis.name, p, squares - large.sum(), partial(_diagnose_levels, residuals, axis))


def _log_variances(design: Floats, squares: Floats, counts: Floats) -> tuple[Floats, float]:
    """The maximum likelihood curve of the log variance by bin, and the nats that it gains over a constant."""
    squares = np.maximum(squares * counts.sum() / squares.sum(), 1e-12 * counts)

    def loss(curve: Floats) -> float:
        return 0.5 * float(counts @ curve + squares @ np.exp(-curve))

    curve = np.zeros(len(counts))
    for _ in range(50):
        weights = squares * np.exp(-curve)
        step = design @ np.linalg.lstsq(design.T @ (weights[:, None] * design), design.T @ (weights - counts))[0]
        step /= max(1.0, np.abs(step).max() / 2)
        curve += step
        if np.abs(step).max() < 1e-3:
            break
    return curve, loss(np.zeros(len(counts))) - loss(curve)


def _rescaled(residuals: Residuals, log_variances: Floats) -> Residuals:
    """The mean log variance is left as it was, so that what is wrong with it everywhere still shows."""
    scale = np.exp((log_variances - log_variances.mean()) / 2)
    return replace(
        residuals, z=residuals.z / scale, slopes=residuals.slopes / scale[:, None], slack=residuals.slack / scale
    )


def _diagnose_along(residuals: Residuals, axis: Axis, choices: list[list[int]]) -> Diagnosis:
    squares, counts = axis.sums(residuals.held_out**2), axis.sums(residuals.free * 1.0)
    widths = axis.sums(residuals.outcomes.width) / axis.counts
    level = np.abs(axis.at)
    designs = [axis.shapes[:, [0, *(j + 1 for j in kept)]] for kept in choices]
    if one_sign := axis.at[0] * axis.at[-1] > 0:
        designs.append(np.column_stack([np.ones(axis.size), np.log(level / level[0])]))
    fits = [(*_log_variances(design, squares, counts), design.shape[1] - 1) for design in designs]
    # A steady trend is easier to tell and to mend, and is kept unless a wiggle does much better.
    curve, gain, parameters = max(
        fits, key=lambda fit: fit[1] * (1 if fit[2] == 1 else 0.8) - fit[2] * residuals.charge
    )
    ratios = np.exp(curve / 2) * np.sqrt(squares.sum() / counts.sum())

    # The ends are taken a little way in, where the curve rests on rows to both sides.
    inner = np.flatnonzero(np.abs((counts.cumsum() - counts / 2) / counts.sum() - 0.5) <= 0.47)
    inner = np.arange(axis.size) if axis.size <= 20 else inner
    first, last = sorted(inner[[curve[inner].argmin(), curve[inner].argmax()]])
    steady = parameters == 1
    rises = bool(curve[last] > curve[first])
    verb = f"{'grows' if rises else 'shrinks'} with" if steady else "changes along"
    ends = [f"{{}} near {axis.show(axis.at[end])}" for end in (first, last)]
    text = _sentence(f"{verb} {axis.introduced}", ends, ratios[[first, last]], widths[[first, last]])

    facts: dict[str, Any] = {"axis": axis, "steady": steady, "rises": rises}
    if one_sign and steady:
        facts["power"] = float(
            np.polyfit(np.log(level / level[0]), np.log(ratios * widths), 1, w=np.sqrt(axis.counts))[0]
        )
    at = axis.drawn(axis.at)
    x, y = thinned(axis.numbers, residuals.held_out)
    view = View(
        axis.name,
        RESIDUAL,
        (axis.drawn(x), y),
        band(at),
        (at, np.outer(ratios, [-1.96, 1.96])),
        logarithmic=axis.logarithmic,
    )
    after = _rescaled(residuals, axis.spread_out(curve))
    remedy = f"Let the width of the noise depend on {axis.words}."
    return Diagnosis(text, remedy, gain - parameters * residuals.charge, after, view, facts)


def _diagnose_levels(residuals: Residuals, axis: Axis) -> Diagnosis:
    squares, counts = axis.sums(residuals.held_out**2), axis.sums(residuals.free * 1.0)
    pooled = squares.sum() / counts.sum()
    # Each level's variance is drawn from an inverse gamma law, so that many small levels are charged fairly.
    shape, half = np.geomspace(0.25, 200, 30)[:, None], counts / 2
    evidence = special.gammaln(shape + half) - special.gammaln(shape) + shape * np.log(shape)
    evidence = (evidence - (shape + half) * np.log(shape + squares / pooled / 2)).sum(axis=1) + half.sum()
    prior = 2 * shape[evidence.argmax(), 0]
    variances = (squares + prior * pooled) / (counts + prior)
    ratios = np.sqrt(np.where(counts >= 5, squares / np.maximum(counts, 1), np.nan))
    ends = [int(np.nanargmin(ratios)), int(np.nanargmax(ratios))]
    assert axis.levels is not None
    places = [f"{{}} for {level_name(axis.levels[end]).replace('{', '{{').replace('}', '}}')}" for end in ends]
    widths = axis.sums(residuals.outcomes.width) / axis.counts
    return Diagnosis(
        _sentence(f"differs by {axis.introduced}", places, ratios[ends], widths[ends]),
        f"Give the noise its own width for each {axis.name}.",
        float(evidence.max()) - residuals.charge,
        _rescaled(residuals, axis.spread_out(np.log(variances))),
        levels_view(residuals, axis, np.outer(np.sqrt(variances), [-1.96, 1.96])),
        {"axis": axis},
    )


def _sentence(change: str, places: list[str], ratios: Floats, widths: Floats) -> str:
    first, last = (place.format(rounded(size)) for place, size in zip(places, ratios * widths, strict=True))
    if rounded(widths[0]) == rounded(widths[1]):
        return f"The scatter {change}, from {first} to {last}; the model has {rounded(widths[0])} for both."
    return (
        f"Against the model's own, the scatter {change}: it is {first} and {last}, where the model has "
        f"{rounded(widths[0])} and {rounded(widths[1])}."
    )
