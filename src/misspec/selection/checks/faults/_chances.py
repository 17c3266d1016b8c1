"""The calibration of a classifier: whether things happen as often as it says, overall and along each input.

A label's quantile residual is mostly randomisation, so these tests count events instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats
from misspec.selection._outcomes import event_scores
from misspec.selection.checks._axes import MEAN, Axis, along, level_name, same_order
from misspec.selection.checks._finding import View, rounded, thinned
from misspec.selection.checks._residuals import Residuals, randomised
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test, count_score, either, nested

MOST_LEVELS = 16
MOST_CLASSES = 10
_SHARES = {1: 0.35, 2: 0.3, 3: 0.2, 5: 0.1, MOST_LEVELS: 0.05}


@dataclass(frozen=True, eq=False)
class _Event:
    """That the label is the class at ``positions``: the same class on every row, or each row's likeliest."""

    positions: NDArray[np.intp]
    chance: Floats
    happened: Floats
    # Of the fitted parameters' slopes, as they bear on the count of events.
    basis: Floats
    label: str | None

    @property
    def words(self) -> str:
        return "the likeliest class is right" if self.label is None else f"the class is {self.label}"


@dataclass(frozen=True, eq=False)
class _EventCounts:
    """The events in parts of an axis, each part large enough for its count to be about normal."""

    part: NDArray[np.intp]
    rows: Floats
    observed: Floats
    expected: Floats
    variance: Floats
    cross: Floats

    @property
    def scores(self) -> Floats:
        return np.asarray(count_score(self.observed, self.expected, self.variance, self.rows))


def chance_tests(residuals: Residuals, scene: Scene) -> Iterator[Test]:
    events = list(_events(residuals))
    binary = residuals.chances is not None and residuals.chances.shape[1] == 2
    for event in events:
        share = 1.0 if event.label is None or binary else 1 / (len(events) - 1)
        own = along(MEAN, event.chance, used=True, is_mean=True)
        whole = own or Axis(MEAN, np.zeros(residuals.n, dtype=np.intp), 1, True, values=event.chance, is_mean=True)
        axes = [(whole, max(2.0, len(scene.numeric) / 2))]
        if event.label is not None or not binary:
            axes += [(axis, 1.0) for axis in scene.numeric]
            axes += [(axis, 1.0) for axis in scene.grouped if axis.size <= MOST_LEVELS]
        for axis, weight in axes:
            if (
                axis is whole
                and event.label is not None
                and any(a.used and same_order(a, whole) for a in scene.numeric)
            ):
                continue
            tally = _tally(event, axis)
            shapes = _shapes(tally, axis, by_odds=binary and event.label is None)
            if tested := _tested(tally, shapes, by_level=axis.values is None, charge=residuals.charge):
                p, gain = tested
                # Chances that are all too sure are wrong along every input too, and that is the plainer account.
                # But where one class's chance does no better than an input, the input says where to mend.
                gain *= 1 if axis is not whole else 1.2 if event.label is None else 0.95
                diagnose = partial(_diagnose, residuals, event, axis, tally, gain)
                kind = "groups" if axis.values is None else "shape"
                yield Test(kind, axis.name, p, gain, diagnose, share * weight)
    yield _unlikely_label(residuals)


def _events(residuals: Residuals) -> Iterator[_Event]:
    chances, outcomes = residuals.chances, residuals.outcomes
    assert chances is not None and outcomes.classes is not None
    rows, binary = np.arange(residuals.n), chances.shape[1] == 2
    commonest = [1] if binary else np.argsort(-chances.sum(axis=0))[:MOST_CLASSES]
    for position in [None, *commonest]:
        positions = chances.argmax(axis=1) if position is None else np.full(residuals.n, position)
        chance = chances[rows, positions]
        basis = (
            residuals.basis[:, : None if binary else 0]
            * (np.sqrt(chance * (1 - chance)) * (2 * positions - 1))[:, None]
        )
        label = None if position is None else level_name(outcomes.classes[position])
        yield _Event(positions, chance, 1.0 * (outcomes.y == positions), basis, label)


def _tally(event: _Event, axis: Axis) -> _EventCounts:
    variance = axis.sums(event.chance * (1 - event.chance))
    part = np.arange(axis.size)
    if axis.values is not None:
        count = int(np.clip(variance.sum() / 2, 1, MOST_LEVELS))
        position = (variance.cumsum() - variance / 2) / max(variance.sum(), 1e-300)
        part = np.unique(np.minimum(position * count, count - 1).astype(int), return_inverse=True)[1]
    merge = 1.0 * (part == np.arange(part.max() + 1)[:, None])
    sums = (axis.counts, axis.sums(event.happened), axis.sums(event.chance), variance + 1e-9, axis.sums(event.basis))
    return _EventCounts(part, *(merge @ each for each in sums))


def _shapes(tally: _EventCounts, axis: Axis, *, by_odds: bool) -> Floats:
    size = len(tally.rows)
    if by_odds:
        # Of two classes, the likelier one's record is asked only whether the odds need another scale.
        return np.asarray(special.logit(np.clip(tally.expected / tally.rows, 0.501, 0.999))[:, None])
    if axis.values is None:
        return np.eye(size)
    return np.polynomial.legendre.legvander(np.linspace(-1, 1, size), min(size - 1, 9)).astype(np.float64)


def _tested(tally: _EventCounts, shapes: Floats, *, by_level: bool, charge: float) -> tuple[float, float] | None:
    """The p and the gain."""
    # The scores are only nearly linear in the counts, so the fit is not trusted to have left nothing at all.
    fit = nested(shapes, tally.scores * np.sqrt(tally.variance), tally.variance, 0.95 * tally.cross, len(shapes))
    if not fit.kept:
        return None
    shares = [MOST_LEVELS] if by_level else reversed(_SHARES)
    orders = {min(share, len(fit.kept)): share for share in shares}
    chances = {share: float(special.chdtrc(order, fit.squares(order))) for order, share in orders.items()}
    gain = max(fit.squares(order) / 2 - order * charge for order in orders)
    return either(chances, _SHARES), gain


def _diagnose(residuals: Residuals, event: _Event, axis: Axis, tally: _EventCounts, gain: float) -> Diagnosis:
    excess = tally.observed - tally.expected
    first = last = int(np.argmax(np.abs(tally.scores)))
    if axis.values is not None:
        # The run of parts whose counts together stray farthest.
        running = np.pad(np.cumsum([excess, tally.variance], axis=1), ((0, 0), (1, 0)))
        gaps, variances = (each[None, 1:] - each[:-1, None] for each in running)
        first, last = map(int, np.unravel_index(np.triu(gaps**2 / np.abs(variances + 1e-12)).argmax(), gaps.shape))
    rows, observed, expected = (each[first : last + 1].sum() for each in (tally.rows, tally.observed, tally.expected))
    counted = f"{event.words} in {_percent(observed / rows)} of {rows:,.0f} rows"
    counted += f", where the model says {_percent(expected / rows)}"
    shares, chances = tally.observed / tally.rows, tally.expected / tally.rows
    errors = 1.96 * np.sqrt(tally.variance) / tally.rows
    y_label, ticks = "share right" if event.label is None else f"share of class {event.label}", []
    facts = {"axis": axis, "form": "polynomial", "degrees": [2 if axis.used else 1], "differing": [None], "ranked": []}
    if axis.levels is not None:
        text = f"The chances are off by {axis.introduced}: for {level_name(axis.levels[first])}, {counted}."
        remedy = f"Let the model's level differ by {axis.name}."
        at, ticks = np.arange(axis.size, dtype=float), [level_name(level) for level in axis.levels]
    else:
        low, high = axis.ends(*np.flatnonzero((first <= tally.part) & (tally.part <= last))[[0, -1]])
        at = axis.drawn(np.bincount(tally.part, axis.at * axis.counts) / tally.rows)
        if not axis.is_mean:
            text = (
                f"The chances are off along {axis.introduced}: from {axis.show(low)} to {axis.show(high)}, {counted}."
            )
            remedy = f"Let the model bend more along {axis.name}." if axis.used else f"Add {axis.name} to the model."
        else:
            fault = "miscalibrated" if event.label else "overconfident" if observed < expected else "underconfident"
            stated = _percent(low) if _percent(low) == _percent(high) else f"{_percent(low)} to {_percent(high)}"
            text = f"The model is {fault}: among its chances of {stated}, {counted}."
            remedy = "Recalibrate it on rows that it has not seen, as with sklearn.calibration.CalibratedClassifierCV."
            if event.label is None and 0.1 < abs(np.log(temperature := _temperature(residuals))) < 2.3:
                remedy = f"Divide its logits by {rounded(temperature)}, or r{remedy[1:]}"
    view = View(
        "chance that the model gives" if axis.is_mean else axis.name,
        y_label,
        None,
        (at, chances),
        (at, shares),
        None,
        errors,
        ticks,
        title="The chances are off",
    )
    return Diagnosis(text, remedy, gain, _recalibrated(residuals, event, axis, tally), view, facts)


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.02 <= share <= 0.98 or not 0.0005 < share < 0.9995 else f"{share:.1%}"


def _logs(residuals: Residuals) -> Floats:
    assert residuals.chances is not None
    return np.log(np.maximum(residuals.chances, 1e-16))


def _temperature(residuals: Residuals) -> float:
    step = -(-residuals.n // 20_000)
    logs, labels = _logs(residuals)[::step], residuals.outcomes.y[::step].astype(int)
    options = np.geomspace(0.1, 10, 93)
    fits = [special.log_softmax(logs / option, axis=1)[np.arange(len(labels)), labels].sum() for option in options]
    return float(options[np.argmax(fits)])


def _recalibrated(residuals: Residuals, event: _Event, axis: Axis, tally: _EventCounts) -> Residuals:
    """With the event's odds moved in each part until it is expected as often as it happened."""
    logs, rows = _logs(residuals), np.arange(residuals.n)
    part = np.append(tally.part, len(tally.rows))[axis.bins]
    odds = special.logit(np.clip(event.chance, 1e-16, 1 - 1e-16))
    shifts, wanted = np.zeros(len(tally.rows) + 1), np.clip(tally.observed, 0.25, tally.rows - 0.25)
    for _ in range(20):
        chance = special.expit(odds + shifts[part])
        expected, variance = (np.bincount(part, each, len(shifts))[:-1] for each in (chance, chance * (1 - chance)))
        step = np.clip((wanted - expected) / (variance + 1e-12), -2, 2)
        shifts[:-1] += step
        if np.abs(step).max() < 0.01:
            break
    logs[rows, event.positions] += shifts[part]
    chances = special.softmax(logs, axis=1)
    low, high, *_ = event_scores(residuals.outcomes.y, chances)
    return replace(residuals, z=randomised(low, high, residuals.uniform), chances=chances)


def _unlikely_label(residuals: Residuals) -> Test:
    """The chance of any label as unlikely as the least likely one is at most the sum of all such chances."""
    chances, outcomes = residuals.chances, residuals.outcomes
    assert chances is not None
    given = chances[np.arange(residuals.n), outcomes.y.astype(int)]
    row = int(given.argmin())
    p = min(float(chances[chances <= given[row]].sum()), 1.0)

    def diagnose() -> Diagnosis:
        assert outcomes.classes is not None
        label, others = level_name(outcomes.classes[int(outcomes.y[row])]), int((given <= given[row]).sum()) - 1
        text = f"The class on {outcomes._place(row)} is {label}, to which the model gives a chance of {given[row]:.1g}"
        text += f"; {others:,} more {'label is' if others == 1 else 'labels are'} as unlikely." if others else "."
        remedy = "Check that label. If it is right, keep the model's chances further from 0."
        numbers, losses = np.arange(1.0, residuals.n + 1), -np.log(np.maximum(given, 1e-16))
        view = View(
            "row, counted from 1", "loss, in nats", thinned(numbers, losses), marked=(numbers[[row]], losses[[row]])
        )
        # Chances that are too sure set this test off too, and are then the cause.
        return Diagnosis(text, remedy, 0.0, residuals, view, {"rows": [row]})

    return Test("outlier", None, p, 0.0, diagnose)
