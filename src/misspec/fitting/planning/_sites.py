"""The settings of the inputs at which a new row could be measured."""

import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec.data.tables import find_column, finite_column
from misspec.fitting._rows import read_labels
from misspec.fitting.models import Model

_MOST_SITES, _MOST_STEPS = 1_500, 33
# A range that spans more than this factor is stepped through on a logarithmic scale.
_WIDE = 30


def sites_for(
    models: Sequence[Model], table: pd.DataFrame, ranges: Mapping[str, Any]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """A row for each site; the columns that the experimenter sets; and what was assumed of the others, in words."""
    if not isinstance(ranges, Mapping):
        raise InputError(f"ranges must give each input's range, as in {{'conc': (0.01, 2)}}, not {ranges!r}.")
    given = {find_column(table, name): value for name, value in ranges.items()}
    read, texts, shaping = set(), set(), set()
    for model in models:
        spelt, by_level = model.columns(table), {column for column, _ in model.levels.values()}
        read |= set(spelt.values())
        texts |= {spelt[name] for name in (*model.text_inputs, *by_level)}
        shaping |= {spelt[name] for name in spelt if name in model.predictor.names}
    for column in given.keys() - read:
        raise InputError(f"No contender uses {column!r}. Their inputs are: {', '.join(sorted(read)) or 'none'}.")

    choices: dict[str, Any] = {}
    fixed, notes = {}, []
    for column in (column for column in table.columns if column in read):
        if column in texts:
            choices[column] = _levels(column, given.get(column), read_labels(table, column))
        elif column in given:
            choices[column] = _values(column, given[column])
        elif column in shaping:
            seen = np.unique(finite_column(table, column))
            choices[column] = seen if seen.size <= 2 else (seen[0], seen[-1])
            notes.append(f"{column} is kept within the data's range, {seen[0]:g} to {seen[-1]:g}.")
        else:
            fixed[column] = float(np.quantile(finite_column(table, column), 0.5, method="lower"))
            notes.append(f"New rows are taken to have {column} = {fixed[column]:g}, the median so far.")
    return _grid(choices).assign(**fixed), list(choices), notes


def _levels(column: str, given: Any, labels: Any) -> Any:
    known = pd.unique(labels).tolist()
    if given is None:
        return known
    wanted = [given] if isinstance(given, str | numbers.Real) else list(given)
    wanted = [label if isinstance(label, str) else repr(float(label)).removesuffix(".0") for label in wanted]
    if not wanted or set(wanted) - set(known):
        raise InputError(f"{column!r} holds labels, so give some of {', '.join(known[:20])}; not {given!r}.")
    return wanted


def _values(column: str, given: Any) -> Any:
    """A tuple for a range, and an array for the only values allowed."""
    what = f"The range of {column!r}"
    values = np.ravel(finite_array(sorted(given) if isinstance(given, set | frozenset) else given, what))
    if values.size != 2 or isinstance(given, set | frozenset):
        return np.unique(values)
    if values[0] >= values[1]:
        raise InputError(f"{what} must be a low and a higher number, not {given!r}.")
    return tuple(values)


def _grid(choices: Mapping[str, Any]) -> pd.DataFrame:
    listed = math.prod(len(values) for values in choices.values() if not isinstance(values, tuple))
    spans = sum(isinstance(values, tuple) for values in choices.values())
    steps = int(np.clip((_MOST_SITES / listed) ** (1 / max(spans, 1)), 3, _MOST_STEPS))
    axes = [_steps(values[0], values[1], steps) if isinstance(values, tuple) else values for values in choices.values()]
    if math.prod(map(len, axes)) <= 2 * _MOST_SITES:
        return pd.DataFrame(list(itertools.product(*axes)), columns=list(choices))
    # A plan must not change from call to call.
    rng = np.random.default_rng(0)
    drawn = {column: rng.choice(values, _MOST_SITES) for column, values in zip(choices, axes, strict=True)}
    return pd.DataFrame(drawn).drop_duplicates().sort_values(list(choices), ignore_index=True)


def _steps(low: float, high: float, count: int) -> Floats:
    """From ``low`` to ``high``, with no more digits than it takes to tell the steps apart."""
    exact = (np.geomspace if 0 < _WIDE * low < high else np.linspace)(low, high, count)
    digits = -np.floor(np.log10(np.gradient(exact) / 2)).astype(int)
    rounded = [round(value, places) for value, places in zip(exact[1:-1].tolist(), digits[1:-1].tolist(), strict=True)]
    return np.unique([low, *rounded, high])
