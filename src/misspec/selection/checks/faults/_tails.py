"""Noise of another shape than the model's: heavier or lighter tails, skew, and single outliers."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.selection._words import listed
from misspec.selection.checks._finding import RESIDUAL, View, band, rounded, thinned
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test, either

FEWEST_ROWS = 12
SHARES = {"heavy": 0.5, "skew": 0.4, "light": 0.1}
_MOST_OUTLIERS = 3


def tail_tests(residuals: Residuals) -> Iterator[Test]:
    r = residuals.held_out[residuals.free]
    if residuals.df < FEWEST_ROWS or not np.ptp(r) > 0:
        return
    r = (r - r.mean()) / r.std()
    squares = r * r
    skew = _skew_score(float(squares @ r) / len(r), len(r))
    kurtosis = _kurtosis_score(float(squares @ squares) / len(r), len(r))
    chances = {"heavy": special.ndtr(-kurtosis), "skew": 2 * special.ndtr(-abs(skew)), "light": special.ndtr(kurtosis)}
    yield Test("tails", None, either(chances, SHARES), 0.0, partial(_diagnose_tails, residuals))


def _skew_score(skew: float, n: int) -> float:
    """D'Agostino (1970)."""
    scaled = skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    kurtosis = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (kurtosis - 1)) - 1
    return float(np.arcsinh(scaled * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2))


def _kurtosis_score(kurtosis: float, n: int) -> float:
    """Anscombe and Glynn (1983)."""
    scaled = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(
        24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    )
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    base = max(1 + scaled * np.sqrt(2 / (a - 4)), 1e-12)
    return float((1 - 2 / (9 * a) - np.cbrt((1 - 2 / a) / base)) / np.sqrt(2 / (9 * a)))


def _condensed(ordered: Floats) -> tuple[Floats, Floats]:
    """Sorted values as at most some 1,000 with weights, the outermost each on its own."""
    half = np.unique(np.geomspace(1, len(ordered) / 2 + 1, 600).astype(int)) - 1
    starts = np.arange(len(ordered)) if len(ordered) <= 1000 else np.unique(np.r_[half, len(ordered) - half[1:]])
    weights = np.diff(starts, append=len(ordered)).astype(float)
    return np.add.reduceat(ordered, starts) / weights, weights


def _heavy(r: Floats, weights: Floats) -> tuple[float, float]:
    """The log likelihood of the best Student t, and its degrees of freedom."""
    df, n = np.array([1, 1.5, 2, 3, 4, 6, 9, 15, 30, 100])[:, None], weights.sum()
    centre, variance = np.zeros_like(df), np.ones_like(df)
    for _ in range(30):
        pull = weights * (df + 1) / (df + (r - centre) ** 2 / variance)
        centre = (pull @ r / pull.sum(axis=1))[:, None]
        variance = np.maximum((pull * (r - centre) ** 2).sum(axis=1) / pull.sum(axis=1), 1e-12)[:, None]
    kernel = (df + 1) / 2 * np.log1p((r - centre) ** 2 / variance / df) @ weights
    totals = -kernel - n * (special.betaln(0.5, df / 2) + 0.5 * np.log(df * variance))[:, 0]
    return float(totals.max()), float(df[totals.argmax(), 0])


def _light(r: Floats, weights: Floats) -> tuple[float, float]:
    """The same for densities exp(-|r / a|^power)."""
    power, n = np.array([2.1, 2.5, 3, 4, 6, 10, 20]), weights.sum()
    scale = (power * (np.abs(r) ** power[:, None] @ weights) / n) ** (1 / power)
    totals = -n * (np.log(2 * scale) + special.gammaln(1 + 1 / power) + 1 / power)
    return float(totals.max()), float(power[totals.argmax()])


def _skewed(r: Floats, weights: Floats) -> tuple[float, float]:
    """The same for shifted log-normal laws, and the side of their long tail."""
    side, n = np.sign(r**3 @ weights) or 1.0, weights.sum()
    logs = np.log(side * r - (side * r).min() + np.geomspace(0.02, 100, 30)[:, None])
    variances = (logs - (logs @ weights / n)[:, None]) ** 2 @ weights / n
    return float((-0.5 * n * (np.log(2 * np.pi * variances) + 1) - logs @ weights).max()), float(side)


def _diagnose_tails(residuals: Residuals) -> Diagnosis:
    ordered = np.sort(residuals.held_out[residuals.free])
    n, middle = len(ordered), np.median(ordered)
    r, weights = _condensed((ordered - ordered.mean()) / ordered.std())
    fits = {"heavy": _heavy(r, weights), "skew": _skewed(r, weights), "light": _light(r, weights)}
    form = max(fits, key=lambda name: fits[name][0])
    normal = -0.5 * n * (np.log(2 * np.pi * (r**2 @ weights) / n) + 1)
    low, first, third, high = np.quantile(ordered, [0.025, 0.25, 0.75, 0.975])
    bulk = max((third - first) / 1.349, 1e-6 * ordered.std())
    if form == "heavy":
        far = int((np.abs(ordered - middle) > 3 * bulk).sum())
        text = (
            f"The noise has heavier tails than the model allows, like Student's t with {fits[form][1]:g} degrees of "
            f"freedom: {far:,} of {n:,} rows lie over 3 times the usual scatter away, "
            f"where {rounded(0.0027 * n, 1)} should."
        )
        remedy = "Use noise with heavier tails."
    elif form == "skew":
        way = "high" if fits[form][1] > 0 else "low"
        skewness = rounded(float(r**3 @ weights) / n)
        text = (
            f"The noise is skewed towards {way} values, with a skewness of {skewness}: residuals "
            f"reach {rounded(ordered[-1] - middle)} widths above their median, "
            f"and {rounded(middle - ordered[0])} below."
        )
        remedy = f"Use noise with a longer tail on the {way} side, or transform the outcome."
    else:
        text = (
            f"The noise has lighter tails than the model allows: the middle 95% of residuals span "
            f"{rounded((high - low) / bulk / 1.349)} times as much as the middle half, where 2.9 is expected."
        )
        remedy = "Look for two groups that no column tells apart, or for a limit or rounding in the measurement."
    after = residuals.ranked(bulk if form == "heavy" else float(ordered.std()))
    gain = fits[form][0] - normal - residuals.charge
    return Diagnosis(
        text, remedy, float(gain), after, quantiles_view(residuals), {"form": form, "figure": fits[form][1]}
    )


def quantiles_view(residuals: Residuals) -> View:
    values, weights = _condensed(np.sort(residuals.held_out))
    expected = special.ndtri((weights.cumsum() - weights / 2) / residuals.n)
    line = expected[[0, -1]], expected[[0, -1]]
    return View("residual that the model expects at this rank", RESIDUAL, (expected, values), line)


def outlier_tests(residuals: Residuals) -> Iterator[Test]:
    if residuals.df >= 3:
        row, p = _farthest(residuals)
        yield Test("outlier", None, p, 0.0, partial(_diagnose_outliers, residuals, row))


def _farthest(residuals: Residuals) -> tuple[int, float]:
    """The row that a fit without it predicts worst, and Bonferroni's bound on its t test."""
    r = residuals.held_out
    # A count is not blamed for where the randomisation put it.
    sizes = np.minimum(np.abs(r), np.abs(r + residuals.slack * np.sqrt(residuals.freedom)))
    row = int(sizes.argmax())
    rest = max(residuals.total - r[row] ** 2, 1e-300) / (residuals.df - 1)
    return row, min(1.0, 2 * float(residuals.free.sum() * special.stdtr(residuals.df - 1, -sizes[row] / np.sqrt(rest))))


def _diagnose_outliers(residuals: Residuals, row: int) -> Diagnosis:
    rows, after, gain = list[int](), residuals, 0.0
    while len(rows) < _MOST_OUTLIERS:
        trial = after.widened(1.0 * (np.arange(residuals.n) == row))
        # An outlier costs a value, and a choice among the rows.
        step = after.gain(trial) - 3 * residuals.charge - 1
        if rows and step < residuals.charge:
            break
        rows, after, gain = [*rows, row], trial, gain + step
        if after.df < 3:
            break
        row = _farthest(after)[0]
    outcomes, usual = residuals.outcomes, np.sqrt(after.total / max(after.df, 1))
    worst = rows[0]
    # The fit was drawn towards the outlier. Without it, the prediction lies this many widths away.
    distance = residuals.e[worst] / residuals.freedom[worst]
    expected = outcomes.centre[worst] - (distance - residuals.e[worst]) * outcomes.width[worst]
    size = (
        "is impossible under the model"
        if np.isinf(outcomes.low[worst]) and outcomes.low[worst] == outcomes.high[worst]
        else (f"lies {rounded(abs(residuals.held_out[worst]) / usual)} times the others' scatter away")
    )
    digits = int(np.clip(2 + np.log10(max(abs(expected) / abs(outcomes.y[worst] - expected + 1e-300), 1)), 3, 12))
    text = (
        f"The value on {outcomes._place(worst)} {size}: {outcomes.name} is {rounded(outcomes.y[worst], digits + 1)}, "
        f"where about {rounded(expected, digits)} is expected."
    )
    if rows[1:]:
        text += f" Also far off: {listed([outcomes._place(other) for other in rows[1:]])}."
    numbers = np.arange(1.0, residuals.n + 1)
    view = View(
        "row, counted from 1",
        RESIDUAL,
        thinned(numbers, residuals.held_out),
        band(numbers),
        None,
        (numbers[rows], residuals.held_out[rows]),
    )
    which = "those rows" if rows[1:] else "that row"
    lead = f"Check {which} for a mistake. If there is none"
    return Diagnosis(text, f"{lead}, use noise with heavier tails.", gain, after, view, {"rows": rows, "lead": lead})
