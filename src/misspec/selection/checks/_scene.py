"""Where to look: the columns that can bear a test, and whether the order of the rows can."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from misspec._checks import Floats
from misspec.selection._outcomes import Outcomes
from misspec.selection._words import listed
from misspec.selection.checks._axes import MEAN, Axis, along, axes_of

MOST_COLUMNS = 200
_DERIVED = re.compile(r"resid|^fitted|^predicted|^y_?hat|^y_?pred", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"id|index|row|rownames|rank|no\.?|#|unnamed.*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Scene:
    """``notes`` says what was left out, and why."""

    mean: Axis | None
    numeric: list[Axis]
    grouped: list[Axis]
    ordered: bool
    notes: list[str]


def scene_of(outcomes: Outcomes, chosen: Collection[str] | None) -> Scene:
    """``chosen`` columns are examined whatever they look like."""
    table = pd.DataFrame(index=range(len(outcomes.y))) if outcomes.columns is None else outcomes.columns
    ordered, notes = not _sorted_by_outcome(outcomes), []
    if not ordered:
        notes.append(f"The rows seem to be sorted by {outcomes.name}, so their order was not examined.")
    columns = [(str(name), column) for name, column in table.items() if chosen is None or str(name) in chosen]
    used = {name for name, _ in columns if outcomes.inputs is None or name in outcomes.inputs}
    if len(columns) > MOST_COLUMNS:
        notes.append(f"Only {MOST_COLUMNS} of the {len(columns):,} columns were examined. Name others with columns.")
        columns = sorted(columns, key=lambda pair: pair[0] not in used)[:MOST_COLUMNS]
    axes, derived = [], []
    for name, column in columns:
        if chosen is None and name not in used and _follows_outcome(name, column, outcomes.y, ordered):
            derived.append(name)
        else:
            axes += axes_of(name, column, used=name in used, is_label=name in outcomes.labels)
    if derived:
        notes.append(
            f"{listed(derived)} seem{'s' * (len(derived) == 1)} to follow from {outcomes.name} itself, and "
            f"{'was' if len(derived) == 1 else 'were'} not examined. To examine a column anyway, name it with columns."
        )
    # Predictions that hardly vary may do so only by the luck of their folds, which mirrors the residuals.
    varies = np.std(outcomes.centre) > 0.2 * np.median(outcomes.width)
    mean = along(MEAN, outcomes.centre, used=True, is_mean=True) if varies else None
    numeric = [axis for axis in axes if axis.values is not None]
    return Scene(mean, numeric, [axis for axis in axes if axis.values is None], ordered, notes)


def _sorted_by_outcome(outcomes: Outcomes) -> bool:
    """Correlated noise steps up as often as down. A table that was sorted, wholly or within groups, does not."""
    steps = np.diff(outcomes.y)
    moved = steps != 0
    if outcomes.chances is not None:
        return bool(moved.sum() < min(outcomes.chances.shape[1], len(steps) / 10))
    if not moved.any():
        return False
    rises = np.mean(steps[moved] > 0)
    scatter = np.hypot(outcomes.width[1:], outcomes.width[:-1]) + np.finfo(float).tiny
    scatter *= np.std((steps - np.diff(outcomes.centre)) / scatter) + 1e-12
    expected = np.mean(special.ndtr(np.diff(outcomes.centre) / scatter)[moved])
    one_way = max(rises, 1 - rises) > 0.62 and abs(rises - 0.5) > abs(expected - 0.5)
    return bool(one_way and abs(rises - expected) > max(0.12, 3 / np.sqrt(12 * moved.sum())))


def _follows_outcome(name: str, column: pd.Series, y: Floats, ordered: bool) -> bool:
    """Whether a column is a residual or an exact rescaling of the outcome, or numbers rows that are sorted by it.

    Merely rising with the outcome is no such sign: a missed input does that too.
    """
    if _DERIVED.search(name) or (not ordered and _ROW_NUMBER.fullmatch(name)):
        return True
    if column.dtype.kind not in "iuf" or len(y) < 10:
        return False
    step = -(-len(y) // 2000)
    values, y = column.to_numpy(dtype=float, na_value=np.nan)[::step], y[::step]
    gaps = np.diff(np.unique(values))
    # Evenly spaced numbers were set by design.
    if not gaps.size or np.allclose(gaps, gaps[0], rtol=1e-6, atol=0):
        return False
    with np.errstate(all="ignore"):
        return any(abs(np.corrcoef(values, form)[0, 1]) > 1 - 1e-8 for form in (y, np.log(y), np.sqrt(y)))
