"""The experiment that would tell the contenders apart."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec._errors import InputError
from misspec._progress import printable, progress
from misspec.fitting._rows import Rows
from misspec.fitting.models import Estimate
from misspec.fitting.planning._contest import Contest, Outlook, power
from misspec.fitting.planning._sites import sites_for
from misspec.fitting.rivals import Design

# A site gets at least this many rows, so that each can be predicted from the others.
_LEAST_AT_A_SITE = 3
_GROWTH = 0.15
# In nats, over the most rows that are considered: a rival that stays this close can copy the truth.
_COPY = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Where to measure next, and how many rows it should take. Print it to read it.

    Attributes
    ----------
    rows
        The number of new rows; 0 if the data already decide, and None if no number within reach would.
    table
        The inputs at which to measure, and the number of ``rows`` at each.
    power
        The chance that was asked for, that the verdict on the old and new rows puts a wrong model behind.
    even_rows
        The number that it would take with rows spread evenly over the ranges, or None.
    pairs
        For each model taken as the ``truth`` and each ``rival``: the ``power`` of this plan, the ``rows`` in its
        proportions that would do for that pair alone, and the ``obstacle`` if no plan would.
    notes
        What was assumed.
    """

    rows: int | None
    table: pd.DataFrame
    power: float
    even_rows: int | None
    pairs: pd.DataFrame
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec plan --json`` prints them."""
        return {
            "rows": self.rows,
            "table": self.table.to_dict("records"),
            "power": self.power,
            "even_rows": self.even_rows,
            "pairs": self.pairs.reset_index().to_dict("records"),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        if self.rows is None:
            lines = ["No experiment of a sensible size within these ranges would tell the contenders apart."]
        elif self.rows == 0:
            lines = ["There is nothing to plan: these data already decide."]
        elif self.table.shape[1] == 1:
            lines = [f"Measure {self.rows:,} more rows."]
        else:
            lines = [f"Measure {self.rows:,} more rows, where the contenders differ most:"]
            lines += [
                f"  {line}" for line in self.table.to_string(index=False, float_format="{:.10g}".format).split("\n")
            ]
            even = "no sensible number would do" if self.even_rows is None else f"it would take {self.even_rows:,}"
            lines.append(f"Spread evenly, {even}.")
        sentences, one_by_one = [], self.pairs
        if len(self.pairs) > 2:
            best, needed = self.pairs.index[0][0], self.pairs["rows"].groupby(np.arange(len(self.pairs)) // 2).max()
            others = pd.Series(needed.to_numpy(), self.pairs.index.get_level_values("rival")[::2]).sort_values()
            if told := [f"{name} {rows:,.0f}" for name, rows in others.dropna().items()]:
                sentences.append(
                    f"Rows in these proportions that would tell {best} from each, with a chance of {self.power:.0%}: "
                    f"{', '.join(told)}."
                )
            if close := others.index[others.isna()].tolist():
                sentences.append(f"No sensible number would tell it from {', '.join(close)}.")
            one_by_one = self.pairs[self.pairs["obstacle"].ne("") & needed.notna().to_numpy().repeat(2)]
        for (truth, rival), chance, _, obstacle in one_by_one.itertuples():
            effect = obstacle or f"{rival} would then fall behind with a chance of {_percent(chance)}"
            sentences.append(f"If {truth} is right, {effect}.")
        wrapped = (textwrap.fill(text, 100, break_on_hyphens=False) for text in [*sentences, *self.notes])
        return printable("\n".join([*lines, *wrapped]))

    __repr__ = __str__


def _percent(chance: float) -> str:
    return "over 95%" if chance > 0.95 else f"about {5 * round(20 * chance)}%"


@dataclass(eq=False)
class _Pair:
    contest: Contest
    level: float
    nested: bool = False
    latest: Outlook | None = None

    def power(self, counts: Floats) -> float:
        truth = self.contest.truth
        self.latest = self.contest.outlook(counts, None if self.latest is None else self.latest.rival)
        extra, n = truth.values.size - self.contest.rival.values.size, truth.rows.y.size + counts.sum()
        return power(self.latest, extra=extra, nested=self.nested, n=n, k=truth.values.size, level=self.level)


@np.errstate(all="ignore")
def plan(
    contenders: Mapping[str, Estimate], design: Design, ranges: Mapping[str, Any], wanted: float, level: float
) -> Plan:
    """The first of the ``contenders`` is set against each of the others. ``level`` is that of each of the tests."""
    _check(contenders, design)
    sites, settable, notes = sites_for([fit.model for fit in contenders.values()], design.training, ranges)
    (best, *others), rows = contenders, {name: _rows_at(fit, sites) for name, fit in contenders.items()}
    order = [pair for other in others for pair in ((best, other), (other, best))]
    most, even = max(10_000, 10 * len(design.training)), np.full(len(sites), 1 / len(sites))
    pairs, obstacles, copies = {}, {}, {}
    with progress("Planning", len(order) + 2) as advance:
        for truth, rival in order:
            contest = Contest(contenders[truth], contenders[rival], (rows[truth], rows[rival]))
            pairs[truth, rival] = _Pair(contest, level)
            copies[truth, rival] = contest.outlook(most * even).gain - contest.outlook(0 * even).gain < _COPY
            advance()
        for (truth, rival), pair in pairs.items():
            pair.nested = copies[rival, truth] and contenders[truth].values.size > contenders[rival].values.size
            if copies[truth, rival]:
                obstacles[truth, rival] = f"{rival} can copy it here, so no number of rows would put {rival} behind"
            elif pair.power(most * even) < wanted:
                obstacles[truth, rival] = f"{rival} follows it so closely that {most:,} rows spread evenly would not do"
        open_pairs = [pair for key, pair in pairs.items() if key not in obstacles]
        counts, even_rows, alone = 0 * even, None, {}
        if open_pairs:
            even_rows = _fewest(lambda total: all(pair.power(total * even) >= wanted for pair in open_pairs), most)
            advance()
            shares = _shares(open_pairs, len(sites), wanted, even_rows or most)
            alone = {key: _enough(pair, shares, wanted, most) for key, pair in pairs.items() if key not in obstacles}
            counts = _dealt(shares, max(alone.values()))
        chances = [np.nan if key in obstacles else pair.power(counts) for key, pair in pairs.items()]
    table = sites[settable].assign(**{"new rows" if "rows" in settable else "rows": counts.astype(int)})[counts > 0]
    outcome = pd.DataFrame(
        {
            "power": chances,
            "rows": [alone.get(key, np.nan) for key in order],
            "obstacle": [obstacles.get(key, "") for key in order],
        },
        pd.MultiIndex.from_arrays(np.reshape(order, (-1, 2)).T, names=["truth", "rival"]),
    )
    if open_pairs:
        notes.append("Each chance takes that model to be right as fitted, and new rows to scatter as it says.")
    total = int(counts.sum()) if open_pairs else None if others else 0
    return Plan(total, table.reset_index(drop=True), wanted, even_rows, outcome, tuple(notes) if others else ())


def _check(contenders: Mapping[str, Estimate], design: Design) -> None:
    for name, fit in contenders.items() if len(contenders) > 1 else ():
        model = fit.model
        cause = model.dependence.text or (design.groups and f"rows grouped by {design.groups}")
        if not (cause or model.row_wise(fit.rows, fit.values)):
            cause = "a function that couples its rows"
        if cause:
            raise InputError(f"A plan takes new rows to be independent, but model {name!r} has {cause}.")


def _rows_at(fit: Estimate, sites: pd.DataFrame) -> Rows:
    rows = fit.model.read(sites)
    limits = {
        limit.column: np.full(len(sites), np.quantile(fit.rows.inputs[limit.column], 0.5, method="lower"))
        for limit in fit.model.limits
    }
    return Rows({**rows.inputs, **limits}, rows.y)


def _enough(pair: _Pair, shares: Floats, wanted: float, most: int) -> int:
    return _fewest(lambda total: pair.power(_dealt(shares, total)) >= wanted, most) or most


def _fewest(suffices: Callable[[int], bool], most: int) -> int | None:
    """The least total that does, to within a few percent."""
    low, high = _LEAST_AT_A_SITE - 1, _LEAST_AT_A_SITE
    while not suffices(high):
        if high >= most:
            return None
        low, high = high, min(4 * high, most)
    while high - low > max(1, 0.04 * high):
        middle = max(int(np.sqrt(low * high)), low + 1)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high


def _shares(pairs: list[_Pair], n_sites: int, wanted: float, most: int) -> Floats:
    """Wynn's algorithm: rows go, a few at a time, where the hardest rival now misses its truth most after refitting."""
    counts = np.zeros(n_sites)
    while n_sites > 1 and counts.sum() < most:
        chances = [pair.power(counts) for pair in pairs]
        if min(chances) >= wanted and counts.any():
            break
        # Chances round to 0 at first, where the smallest gain tells the hardest rival.
        gains = [pair.latest.gain if pair.latest else 0.0 for pair in pairs]
        outlook = pairs[np.lexsort([gains, chances])[0]].latest
        assert outlook is not None
        # A site that is nearly as good as the best, and already in use, keeps the plan short.
        appeal = np.nan_to_num(outlook.excess) * np.where(counts > 0, 1.1, 1.0)
        counts[appeal.argmax()] += max(1.0, np.floor(_GROWTH * counts.sum()), most // 200)
    counts += not counts.any()
    kept = counts >= min(0.05 * counts.sum(), counts.max())
    return np.asarray(counts * kept / counts[kept].sum())


def _dealt(shares: Floats, total: int) -> Floats:
    """Whole numbers of rows, in about these shares."""
    kept = np.argsort(-shares, kind="stable")[: min(np.count_nonzero(shares), max(total // _LEAST_AT_A_SITE, 1))]
    counts = np.zeros(shares.size)
    counts[kept] = np.diff(np.round(np.append(0, np.cumsum(shares[kept])) * total / shares[kept].sum()))
    counts[kept] = np.maximum(counts[kept], _LEAST_AT_A_SITE)
    return counts
