"""The models that these data cannot tell from the best: a model confidence set, on exact tests of the pairs.

As in Hansen, Lunde and Nason's set (Econometrica, 2011), the model with the most significant lag goes, and then the
others are tested again without it. Each step allows only for the pairs that are left, and for their correlation.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats
from misspec.selection.verdict._rule import PairedTests
from misspec.selection.verdict._scoring import Scored

_DRAWS = 8192
# Below this share of the level, Bonferroni's bound decides, and is more precise than the draws.
_PLAIN = 0.2
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Lags:
    """For each model, the p-value of being the best, over all models together (1 if above the level), and its rival."""

    p_value: Floats
    rival: NDArray[np.intp]


def lags(scored: Scored, tests: PairedTests, level: float, least_error: Floats | None = None) -> Lags:
    """``least_error`` bounds the standard error of each pair's total from below."""
    p, best = _pair_p_values(scored, tests, level, least_error), int(tests.order[0])
    left, steps = tests.order[::-1].tolist(), []
    while len(left) > 1:
        among = p[np.ix_(left, left)]
        row, column = np.unravel_index(among.argmin(), among.shape)
        if among[row, column] >= level:
            break
        steps.append((left[row], left[column], len(left) * (len(left) - 1) // 2))
        del left[row]

    @functools.cache
    def largest() -> dict[int, Floats]:
        return _largest_statistics(scored, best, left, [model for model, _, _ in steps])

    def joint(model: int, rival: int, n_pairs: int) -> float:
        alone = float(p[model, rival])
        if n_pairs == 1 or alone * n_pairs < _PLAIN * level:
            return alone * n_pairs
        return float(np.clip(np.mean(largest()[model] >= -special.ndtri(alone / 2)), alone, alone * n_pairs))

    found, so_far = Lags(np.ones(len(p)), np.full(len(p), best)), 0.0
    for model, surest, n_pairs in steps:
        so_far = max(so_far, joint(model, surest, n_pairs))
        if so_far >= level:
            break
        # Readers expect the best model to be named, where that is enough.
        if p[model, best] >= level or joint(model, best, n_pairs) >= level:
            found.rival[model] = surest
        found.p_value[model] = max(so_far, joint(model, int(found.rival[model]), n_pairs))
    return found


def _pair_p_values(scored: Scored, tests: PairedTests, level: float, least_error: Floats | None) -> Floats:
    """Two-sided, where the row trails the column, and 1 elsewhere."""
    p = np.where(tests.difference > 0, tests.p_alone, 1.0)
    if least_error is not None:
        total = tests.difference * scored.n_observations
        p = np.fmax(p, 2 * special.ndtr(-total / least_error))
    for model, rival in np.argwhere(p < level).tolist():
        p[model, rival] = max(p[model, rival], _skewed_p(scored, model, rival))
    return p


def _skewed_p(scored: Scored, model: int, rival: int) -> float:
    """The t test after Hall's (1992) transformation, if the differences have a long tail against the lead; else 0.

    Flipping signs takes them as symmetric. A model that wins most rows narrowly and loses a few badly would pass.
    """
    units = scored.differences(model, rival)
    units /= max(units.max(), -units.min())
    total, n = float(units.sum()), len(units)
    units -= total * (1 / n if scored.groups is None else np.bincount(scored.groups) / scored.n_observations)
    squares, cubes = float(np.einsum("i,i", units, units)), float(np.einsum("i,i,i", units, units, units))
    if cubes >= 0 or squares < 1e-20 * n:
        return 0.0
    t, bend = total / np.sqrt(squares * n / (n - 1)), cubes / squares**1.5 / 3
    return float(2 * special.stdtr(n - 1, -(t + bend * t**2 + bend**2 * t**3 / 3 + bend / 2)))


def _largest_statistics(scored: Scored, best: int, survivors: list[int], leaving: list[int]) -> dict[int, Floats]:
    """For each model that leaves, draws of the largest |z| among the pairs of that step, were all of them equal.

    The totals under shared random signs are taken as normal. The draws are fixed, so the seed changes no standing.
    """
    models = [*survivors, *reversed(leaving)]
    factor = _factor(scored, best, models)
    totals = factor.T @ np.random.default_rng(0).standard_normal((len(factor), _DRAWS))
    largest, found = np.zeros(_DRAWS), {}
    for newest in range(1, len(models)):
        spread = np.hypot.reduce(factor[:, :newest] - factor[:, [newest]], axis=0, initial=0.0)
        gaps = np.abs(totals[:newest] - totals[newest]) / np.where(spread > 0, spread, np.inf)[:, None]
        found[models[newest]] = largest = np.maximum(largest, gaps.max(axis=0))
    return found


def _factor(scored: Scored, best: int, models: list[int]) -> Floats:
    """R of the QR decomposition of the models' differences from the best: their lengths and angles in a few rows."""
    factor, step = np.empty((0, len(models))), max(_BLOCK_VALUES // len(models), len(models))
    grouped = None if scored.groups is None else [scored.differences(model, best) for model in models]
    for start in range(0, scored.n_units, step):
        part = slice(start, start + step)
        columns = (
            [scored.observed[model][part] - scored.observed[best][part] for model in models]
            if grouped is None
            else [units[part] for units in grouped]
        )
        factor = np.asarray(np.linalg.qr(np.vstack([factor, np.column_stack(columns)]), mode="r"))
    return factor
