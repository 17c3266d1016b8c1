"""A missed shape in words: where and how far the data lie off the model, and the simplest term that follows them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.selection.checks._axes import Axis
from misspec.selection.checks._finding import RESIDUAL, View, band, rounded, thinned
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks.faults._diagnosis import Diagnosis, Nested, nested

_HIGHEST_POWER = 4
# A term is offered if it makes this share of the missed shape.
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class Binned:
    """By bin: the sums of the weighted residuals, of the squared weights, and of the weighted basis of the fit."""

    axis: Axis
    weights: Floats | float
    scores: Floats
    information: Floats
    cross: Floats


def diagnose_offset(residuals: Residuals, room: float, axis: Axis | None) -> Diagnosis:
    """``room`` is the squared length of the part of a constant that the parameters cannot make."""
    after, shift = residuals.widened(np.ones(residuals.n)), residuals.e.sum() / room
    # Any column's first shape is this constant too, and the tie goes to the plainer account.
    gain, facts = residuals.gain(after) - residuals.charge + 0.01, {"form": "polynomial", "degrees": [0]}
    remedy = "Add a constant to the model, or fit its level."
    if axis is not None:
        missed = axis.sums(residuals.e - after.e) / axis.counts
        parts = [_side(residuals, axis, first, last, missed) for first, last in _lobes(missed, axis.counts)]
        text = (
            f"The model lacks an offset of about {rounded(shift * np.mean(residuals.outcomes.width))}, and its fit "
            f"bends to make up for it: along {axis.words}, the data lie {'; '.join(parts)}."
        )
        return replace(_diagnosis(residuals, axis, missed, text, remedy, gain, after, {}), remedy=remedy, facts=facts)
    shift = residuals.e.mean()
    size = _gap(residuals, np.ones(residuals.n, dtype=bool), shift)
    rows = np.arange(1.0, residuals.n + 1)
    return Diagnosis(
        f"Over all rows, the data lie {'above' if shift > 0 else 'below'} the model, by {size}.",
        remedy,
        gain,
        after,
        View("row", RESIDUAL, thinned(rows, residuals.held_out), band(rows), (rows[[0, -1]], np.full(2, shift))),
        facts,
    )


def diagnose_curve(residuals: Residuals, sums: Binned, fit: Nested, order: int) -> Diagnosis:
    axis, width = sums.axis, float(np.mean(residuals.outcomes.width))
    after = residuals.widened(sums.weights * axis.spread_out(fit.curve(axis.shapes, order), smooth=True), order - 1)
    missed = axis.sums(residuals.e - after.e) / axis.counts
    facts = (
        _powers(sums, fit.squares(order), 2 * residuals.charge * after.total / after.df)
        or _wave(axis, missed, fit.kept[order - 1])
        or {"form": None}
    )
    remedy = f"Let the model bend more along {axis.name}." if axis.used else f"Add {axis.name} to the model."
    if facts["form"] == "wave":
        height = np.sqrt(2 * np.average(missed**2, weights=axis.counts))
        period = f"{rounded(facts['period'] / 86400, 3)} days" if axis.dated else rounded(facts["period"], 3)
        text = f"Along {axis.introduced}, the data swing about the model by {_size(height, width)}"
        text, remedy = f"{text}, with a period of {period}.", f"Add a cycle in {axis.name}."
    elif fit.kept[:order] == [1] and not axis.used:
        low, high = map(axis.show, axis.ends(0, axis.size - 1))
        change = missed[-1] - missed[0]
        text = f"The data {'rise' if change > 0 else 'fall'} with {axis.introduced}"
        text = f"{text}: by {_size(change, width)} as it goes from {low} to {high}."
    else:
        parts = [_side(residuals, axis, first, last, missed) for first, last in _lobes(missed, axis.counts)]
        text = f"Along {axis.introduced}, the data lie {'; '.join(parts)}."
    gain = residuals.gain(after) - order * residuals.charge
    return _diagnosis(residuals, axis, missed, text, remedy, gain, after, facts)


def diagnose_stretch(residuals: Residuals, sums: Binned, first: int, last: int, cost: float) -> Diagnosis:
    axis = sums.axis
    inside, is_step = (first <= axis.bins) & (axis.bins <= last), last == axis.size - 1
    after = residuals.widened(sums.weights * inside.astype(np.float64), 1 if is_step else 2)
    missed = axis.sums(residuals.e - after.e) / axis.counts
    low, high = axis.ends(first, last)
    if is_step:
        at, jump = (axis.ends(0, first - 1)[1] + low) / 2, missed[first] - missed[first - 1]
        size = _size(jump, np.mean(residuals.outcomes.width[axis.bins == first]))
        text = f"step {'up' if jump > 0 else 'down'} by {size} near {axis.show(at)}, and the model does not"
        facts = {"form": "step", "at": at}
    else:
        text = f"lie {_side(residuals, axis, first, last, missed)}"
        facts = {"form": "bump", "at": (low + high) / 2, "width": max(high - low, np.diff(axis.at).min()) / 2}
    text = f"Along {axis.introduced}, the data {text}."
    remedy = f"Add a {facts['form']} there, or find out what happened there."
    return _diagnosis(residuals, axis, missed, text, remedy, residuals.gain(after) - cost, after, facts)


def _diagnosis(
    residuals: Residuals,
    axis: Axis,
    missed: Floats,
    text: str,
    remedy: str,
    gain: float,
    after: Residuals,
    facts: dict[str, Any],
) -> Diagnosis:
    at, (x, y) = axis.drawn(axis.at), thinned(axis.numbers, residuals.held_out)
    view = View(axis.name, RESIDUAL, (axis.drawn(x), y), band(at), (at, missed), logarithmic=axis.logarithmic)
    remedy = "Try another link or transform of the outcome, or let the inputs interact." if axis.is_mean else remedy
    return Diagnosis(text, remedy, gain, after, view, facts | {"axis": axis})


def _lobes(missed: Floats, counts: Floats) -> list[tuple[int, int]]:
    """The first and last bin of the stretches, at most three, where the curve is far to one side."""
    side = np.sign(missed) * (np.abs(missed) > 0.25 * np.sqrt(np.average(missed**2, weights=counts)))
    starts = np.flatnonzero(np.diff(side, prepend=np.nan) != 0)
    sizes = np.add.reduceat(counts * missed**2 * np.abs(side), starts)
    lasts = np.append(starts[1:], len(side)) - 1
    return sorted((int(starts[i]), int(lasts[i])) for i in np.argsort(-sizes)[:3] if sizes[i] >= 0.04 * sizes.max())


def _side(residuals: Residuals, axis: Axis, first: int, last: int, missed: Floats) -> str:
    shift = float(np.average(missed[first : last + 1], weights=axis.counts[first : last + 1]))
    low, high = map(axis.show, axis.ends(first, last))
    size = _gap(residuals, (first <= axis.bins) & (axis.bins <= last), shift)
    where = f"at {low}" if low == high else f"from {low} to {high}"
    return f"{'above' if shift > 0 else 'below'} the model {where}, by {size}"


def _size(shift: float, width: float) -> str:
    return f"{rounded(abs(shift * width))} ({rounded(abs(shift))} times the noise)"


def _gap(residuals: Residuals, rows: NDArray[np.bool_], shift: float) -> str:
    """How far these rows lie from the model on average, in the units of the outcome and in widths."""
    outcomes = residuals.outcomes
    gaps = outcomes.y - outcomes.centre
    # The mean of skewed noise lies off its centre on every row.
    skew = 0.0 if outcomes.discrete else np.mean(gaps / outcomes.width - outcomes.high)
    width = float(np.mean((gaps - skew * outcomes.width)[rows]) / shift)
    censored = outcomes.censored is not None and outcomes.censored[rows].any()
    return _size(shift, width if not censored and 0 < width < np.inf else float(np.mean(outcomes.width[rows])))


def _powers(sums: Binned, squares: float, worthwhile: float) -> dict[str, Any] | None:
    """The fewest powers of the column, of its logarithm or of its root, that make most of the missed shape.

    Higher ones are added if each explains a ``worthwhile`` sum of squares.
    """
    axis, found = sums.axis, []
    lowest = np.nanmin(axis.numbers)
    scales = {"": axis.at}
    if not axis.even and lowest >= 0:
        scales |= {"log": np.log(axis.at)} if lowest > 0 else {"sqrt": np.sqrt(axis.at)}
    for scale, values in scales.items():
        shapes = np.polynomial.legendre.legvander(2 * (values - values[0]) / np.ptp(values) - 1, _HIGHEST_POWER)
        fit = nested(shapes, sums.scores, sums.information, sums.cross, _HIGHEST_POWER)
        enough = [count for count in range(1, len(fit.kept) + 1) if fit.squares(count) >= _MOSTLY * squares]
        if enough:
            count = max(enough, key=lambda count: fit.squares(count) - count * worthwhile)
            found.append(((enough[0], not scale), scale, fit.kept[:count]))
    if not found:
        return None
    _, scale, degrees = min(found)
    return {"form": "polynomial", "scale": scale, "degrees": degrees}


def _wave(axis: Axis, missed: Floats, last_shape: int) -> dict[str, Any] | None:
    cycles = np.arange(1.5, min(last_shape / 2 + 2, axis.size / 2), 0.05)
    if not cycles.size:
        return None
    weights, offsets = np.sqrt(axis.counts), axis.at - axis.at[0]
    angles = 2 * np.pi * cycles[:, None] * offsets / offsets[-1]
    waves = np.linalg.qr(np.stack([np.sin(angles), np.cos(angles)], axis=-1) * weights[:, None])[0]
    shares = (np.einsum("cbw,b->cw", waves, weights * missed) ** 2).sum(axis=1) / (axis.counts @ missed**2)
    if shares.max() < 0.75 or cycles[shares.argmax()] < 2:
        return None
    return {"form": "wave", "period": offsets[-1] / cycles[shares.argmax()]}
