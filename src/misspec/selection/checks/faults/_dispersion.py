"""More or less scatter than the model allows, over all rows; and more or fewer zeros."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats
from misspec.selection.checks._finding import RESIDUAL, View, band, rounded, thinned
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test, count_score

UPPER_SHARE = 0.7
_SAMPLED_ROWS = 4000


def dispersion_tests(residuals: Residuals) -> Iterator[Test]:
    known_from, df = residuals.outcomes.width_rows, residuals.df
    if known_from > 0 and df > 0:
        if np.isinf(known_from):
            above, below = special.chdtrc(df, residuals.total), special.chdtr(df, residuals.total)
        else:
            above, below = (tail(df, known_from, residuals.total / df) for tail in (special.fdtrc, special.fdtr))
        p = min(above / UPPER_SHARE, below / (1 - UPPER_SHARE), 1.0)
        yield Test("dispersion", None, float(p), 0.0, partial(_diagnose_dispersion, residuals))


def _diagnose_dispersion(residuals: Residuals) -> Diagnosis:
    outcomes, ratio = residuals.outcomes, float(np.sqrt(residuals.total / residuals.df))
    wide, counts = ratio > 1, outcomes.discrete
    if counts:
        pearson = ((outcomes.y - outcomes.centre) / np.maximum(outcomes.width, 1e-100)) ** 2
        text = (
            f"The counts scatter {'more' if wide else 'less'} than the model allows: over all rows, their variance is "
            f"{rounded(pearson.sum() / residuals.df)} times the model's."
        )
        remedy = "Use a law with extra spread, such as the negative binomial."
        remedy = remedy if wide else "Look for a limit on the counts, or for rows that the model has seen."
    else:
        width = float(np.median(outcomes.width))
        text = (
            f"Over all rows, the scatter is {rounded(ratio)} times what the model allows: about "
            f"{rounded(ratio * width)}, where the model has {rounded(width)}."
        )
        remedy = "Fit the width of the noise, or check the stated errors."
    varies = np.ptp(outcomes.centre) > 0
    x = outcomes.centre if varies else np.arange(1.0, residuals.n + 1)
    ends, lines = band(x)
    view = View(
        "mean" if varies else "row",
        RESIDUAL,
        thinned(x, residuals.held_out),
        (ends, lines),
        (ends, ratio * lines[:, ::2]),
    )
    after = replace(residuals, z=residuals.z / ratio, slack=residuals.slack / ratio)
    # Extra spread changes the shape of a law of counts too.
    after = residuals.ranked(1.0) if counts else after
    return Diagnosis(text, remedy, residuals.excess - residuals.charge, after, view, {"ratio": ratio})


def zero_tests(residuals: Residuals) -> Iterator[Test]:
    outcomes = residuals.outcomes
    zeros = outcomes.y == 0
    if outcomes.zero is not None:
        chance = outcomes.zero
        variance = float(chance @ (1 - chance))
        # A fitted mean takes up part of any surplus of zeros (van den Broek 1995).
        taken = residuals.basis.T @ (chance * outcomes.centre / np.maximum(outcomes.width, 1e-100))
        variance = max(variance - float(taken @ taken), 0.2 * variance)
        score = float(count_score(zeros.sum(), chance.sum(), variance, residuals.n))
        p = min(special.ndtr(-score) / UPPER_SHARE, special.ndtr(score) / (1 - UPPER_SHARE), 1.0)
        yield Test("zeros", None, float(p), 0.0, partial(_diagnose_zeros, residuals))
    elif not outcomes.discrete and (count := int(zeros.sum())) >= 3 and not _censored(residuals, zeros):
        # A density gives no value twice. Rounding does, but it does so for the other values too.
        tied = int(np.unique(outcomes.y[~zeros], return_counts=True)[1].max(initial=0))
        # A width that follows the inputs lets the rows at their low end all round to 0.
        unexpected = int((zeros & (np.abs(outcomes.centre) > 0.5 * outcomes.width)).sum())
        p = float(special.bdtrc(max(unexpected - 1, 0), unexpected + tied, 0.5)) if unexpected else 1.0
        yield Test("zeros", None, p, 0.0, partial(_diagnose_pile, residuals, count, tied), 0.01)


def _censored(residuals: Residuals, rows: NDArray[np.bool_]) -> bool:
    censored = residuals.outcomes.censored
    return censored is not None and bool(censored[rows].any())


def _diagnose_zeros(residuals: Residuals) -> Diagnosis:
    outcomes = residuals.outcomes
    assert outcomes.zero is not None
    observed, expected = int((outcomes.y == 0).sum()), float(outcomes.zero.sum())
    extra = observed > expected
    digits = max(2, len(str(observed)))
    text = (
        f"There are too {'many' if extra else 'few'} zeros: {observed:,} of the {residuals.n:,} rows, where the model "
        f"expects {rounded(expected, digits)}."
    )
    remedy = "Allow for extra zeros." if extra else "Give zeros a chance of their own, with a hurdle."
    parts = np.array_split(np.argsort(outcomes.centre, kind="stable"), np.clip(residuals.n // 25, 2, 12))
    at, chance, share = (
        np.array([each[rows].mean() for rows in parts]) for each in (outcomes.centre, outcomes.zero, outcomes.y == 0)
    )
    errors = 1.96 * np.sqrt(share * (1 - share) / [len(rows) for rows in parts])
    view = View("mean", "share of zeros", None, (at, chance), (at, share), errors=errors)
    gain, excess = _against_dispersion(residuals)
    after = residuals.ranked(1.0) if gain > excess else residuals
    facts = {"extra": extra, "share": abs(observed - expected) / max(residuals.n - expected, 1.0)}
    return Diagnosis(text, remedy, gain - excess - residuals.charge * (excess < residuals.charge), after, view, facts)


def _against_dispersion(residuals: Residuals) -> tuple[float, float]:
    """The nats that zeros with their own chance gain, and those that a wider law gains, each with a shift of the mean.

    Both are scored on the counts' own intervals, since the randomisation blurs just what tells them apart.
    """
    outcomes = residuals.outcomes
    rows = np.random.default_rng(0).permutation(residuals.n)[:_SAMPLED_ROWS]
    low, high, zeros = outcomes.low[rows], outcomes.high[rows], outcomes.y[rows] == 0
    assert outcomes.zero is not None
    cut = special.ndtri(outcomes.zero[rows])

    def log_mass(shift: float, scale: float) -> Floats:
        a, b = (low - shift) / scale, (high - shift) / scale
        far, near = special.log_ndtr(np.where(a > -b, -b, a)), special.log_ndtr(np.where(a > -b, -a, b))
        logs = near + np.log(-np.expm1(np.minimum(far - near, -1e-12)))
        return np.asarray(np.nan_to_num(logs, nan=-745, neginf=-745))

    def inflated(point: Floats) -> float:
        # A negative share takes zeros away.
        share, logs = np.tanh(point[1]), log_mass(point[0], 1.0)
        chance = special.ndtr(cut - point[0])
        zero = np.clip(chance + share * (1 - chance if share > 0 else chance), 1e-300, 1 - 1e-12)
        return -float(np.where(zeros, np.log(zero), logs + np.log1p(-zero) - special.log_ndtr(point[0] - cut)).sum())

    def widened(point: Floats) -> float:
        return -float(log_mass(point[0], np.exp(point[1])).sum())

    from scipy.optimize import minimize

    options = {"initial_simplex": [[0, 0], [0.3, 0], [0, 0.3]], "xatol": 0.01, "fatol": 0.05}
    first, second = (minimize(loss, [0, 0], method="Nelder-Mead", options=options).fun for loss in (inflated, widened))
    plain, scale = widened(np.zeros(2)), residuals.n / len(rows)
    return (plain - first) * scale, (plain - second) * scale


def _diagnose_pile(residuals: Residuals, count: int, tied: int) -> Diagnosis:
    outcomes = residuals.outcomes
    zeros = outcomes.y == 0
    text = (
        f"{count:,} of the {residuals.n:,} values are exactly 0, which the model's density cannot give; no other value "
        f"occurs more than {'once' if tied <= 1 else f'{tied:,} times'}."
    )
    remedy = "If 0 stands for a missing value, remove those rows. If not, allow for extra zeros, or for censoring at 0."
    ends = np.array([outcomes.centre.min(), outcomes.centre.max()])
    points, marked = (thinned(outcomes.centre[rows], outcomes.y[rows]) for rows in (~zeros, zeros))
    view = View("mean", outcomes.name, points, (ends, ends), None, marked)
    # The others' residuals stay; each zero's is drawn afresh.
    scale = float(residuals.e[~zeros].std()) if (~zeros).any() else 1.0
    z = np.where(
        zeros,
        scale * special.ndtri(residuals.uniform),
        residuals.e - residuals.e[~zeros].sum() / max((~zeros).sum(), 1),
    )
    after = replace(residuals, z=z)
    gain = count * float(np.log(count / max(tied, 1))) + max(residuals.gain(after), 0)
    return Diagnosis(text, remedy, gain, after, view, {"extra": True, "share": count / residuals.n})
