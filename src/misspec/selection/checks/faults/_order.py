"""Residuals that resemble those before them: in the table's order, or along a column that counts time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats
from misspec.selection.checks._axes import Axis
from misspec.selection.checks._finding import View, rounded
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test

LONGEST_LAG = 24
FIRST_LAG_SHARE = 0.8
_FEWEST_ROWS = 6


@dataclass(frozen=True, eq=False)
class _Order:
    """The rows one after another, their series in that order, and the column that they follow, if any."""

    rows: NDArray[np.intp] | slice
    series: NDArray[np.intp] | None
    axis: Axis | None
    as_given: bool

    def paired(self, lag: int, n: int) -> Floats:
        return np.ones(n - lag) if self.series is None else (self.series[lag:] == self.series[:-lag]) * 1.0


def order_tests(residuals: Residuals, scene: Scene) -> Iterator[Test]:
    if residuals.df < _FEWEST_ROWS:
        return
    for order in _orders(residuals, scene):
        correlations, scores = _lagged(residuals, order)
        # Negative correlation is rarer, and gets a fifth of the chance.
        chances = np.minimum(special.ndtr(-scores) / 0.8, special.ndtr(scores) / 0.2)
        chances[0] /= FIRST_LAG_SHARE
        chances[1:] *= (len(scores) - 1) / (1 - FIRST_LAG_SHARE)
        lag = 1 + int(np.argmax(np.abs(scores) - (np.arange(len(scores)) > 0)))
        diagnose = partial(_diagnose, residuals, order, correlations, lag)
        column = None if order.axis is None else order.axis.name
        yield Test(
            "autocorrelation", column, min(chances.min(), 1), abs(scores[lag - 1]), diagnose, 1 + 3 * order.as_given
        )


def _orders(residuals: Residuals, scene: Scene) -> Iterator[_Order]:
    labels = residuals.outcomes.series
    series = None if labels is None else pd.factorize(labels)[0]
    if series is not None and series.max() + 1 > len(series) / 2:
        return
    rising = [axis for axis in scene.numeric if not axis.may_be_labels and (np.diff(axis.numbers) > 0).all()]
    if scene.ordered:
        rows = slice(None) if series is None else np.argsort(series, kind="stable")
        yield _Order(rows, None if series is None else series[rows], next(iter(rising), None), True)
    for axis in scene.numeric:
        sample = np.sort(axis.numbers[:2000])
        if series is None and axis not in rising and (np.diff(sample) > 0).all():
            gaps = np.diff(np.sort(axis.numbers))
            evenly = gaps.min() > 0 and np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.15) > 0.7
            if (axis.dated or evenly) and not (np.diff(axis.numbers) < 0).all():
                yield _Order(np.argsort(axis.numbers), None, axis, False)


def _lagged(residuals: Residuals, order: _Order) -> tuple[Floats, Floats]:
    """The correlation at each lag, and its normal score by Durbin and Watson's moments, which allow for the fit."""
    n, df = residuals.n, residuals.df
    e, basis = residuals.e[order.rows], np.ascontiguousarray(residuals.basis[order.rows])
    correlations, scores = [], []
    for lag in range(1, max(min(LONGEST_LAG, n // 8), 1) + 1):
        paired = order.paired(lag, n)
        pairs = paired.sum()
        if lag > 1 and pairs < n / 4:
            break
        later = basis[lag:] if order.series is None else basis[lag:] * paired[:, None]
        trace, squares = -np.vdot(later, basis[:-lag]), pairs / 2
        if lag == 1:
            neighbours = np.pad(later, ((0, 1), (0, 0))) + np.pad(basis[:-1] * paired[:, None], ((1, 0), (0, 0)))
            squares += ((basis.T @ neighbours) ** 2).sum() / 4 - (neighbours**2).sum() / 2
        ratio = (e[lag:] * paired) @ e[:-lag] / residuals.total
        variance = 2 * (df * squares - trace**2) / (df**2 * (df + 2))
        scores.append((ratio - trace / df) / np.sqrt(variance) if variance > 0 else 0.0)
        correlations.append(ratio * (n - 1) / max(pairs, 1))
    return np.clip(correlations, -1, 1), np.array(scores)


def _diagnose(residuals: Residuals, order: _Order, correlations: Floats, lag: int) -> Diagnosis:
    n, paired = residuals.n, order.paired(lag, residuals.n)
    e = residuals.e[order.rows]
    rho = float(np.clip((e[lag:] * paired) @ e[:-lag] / ((e[:-lag] ** 2) @ paired + 1e-300), -0.995, 0.995))
    innovation = np.sqrt(1 - rho**2)
    both = np.column_stack([residuals.z, residuals.slopes])
    ordered = both[order.rows].copy()
    ordered[lag:] = np.where(paired[:, None] > 0, (ordered[lag:] - rho * ordered[:-lag]) / innovation, ordered[lag:])
    both[order.rows] = ordered
    after = replace(residuals, z=both[:, 0], slopes=both[:, 1:])
    gain = residuals.gain(after) - paired.sum() * np.log(innovation) - residuals.charge * (1 + (lag > 1))

    where = "in the table's order" if order.axis is None else f"along {order.axis.name}"
    where += "" if order.series is None else ", within each group"
    before = "the one before it" if lag == 1 else f"the one {lag} rows before it"
    correlation = correlations[lag - 1]
    text = (
        f"Each residual {'resembles' if correlation > 0 else 'opposes'} {before} {where}, "
        f"with a correlation of {correlation:.2f}."
    )
    if lag == 1 and correlation > 0.1:
        worth = max(n * (1 - correlation) / (1 + correlation), 1)
        text += f" The {n:,} rows are worth about {rounded(worth)} independent ones."
    remedy = "Let the errors be correlated, as by AR(1)." if lag == 1 else f"Look for a cycle of {lag} rows."
    if not order.as_given:
        assert order.axis is not None
        remedy = f"Sort the rows by {order.axis.name}. {remedy}"
    lags = np.arange(1.0, len(correlations) + 1)
    chance = np.array([0.5, lags[-1] + 0.5]), np.tile([-1.96, 0, 1.96], (2, 1)) / np.sqrt(n)
    view = View(
        "rows apart",
        "correlation of the residuals",
        None,
        chance,
        (lags, correlations),
        (lags[[lag - 1]], correlations[[lag - 1]]),
    )
    return Diagnosis(text, remedy, float(gain), after, view, {"lag": lag, "as_given": order.as_given, "rho": rho})
