"""Rows that summarise the others, known by their numbers as well as by their labels."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.data.tables._cells import is_missing, is_time, is_value, is_words, last_place, tidy, to_float
from misspec.data.tables.grids import Row

_CLOSING_ROWS = 25
_COLUMNS = 12
_MOST_LABELLED = 5000
# An unlabelled row is left out if an observation would match so well by a smaller chance than the first of these, and
# is named in a warning below the second.
_SURE, _DOUBTFUL = 2e-4, 3e-3
# How much rarer is an observation that also stands out from the rows above: by a gap, an empty cell, or its size.
_STANDS_OUT = 0.01

_CENTRES = ("mean", "geometric mean", "median")
_SPREADS = ("sd", "population sd", "sem", "population sem", "variance", "population variance", "cv", "cv in percent")
_ORDERED = ("min", "max", "median", "lower quartile", "upper quartile")
_ALONE = ("sum", "mean", "sd", "sem")
_ANY = ("sum", "count", "range", "mean", "geometric mean", *_SPREADS, *_ORDERED)
_TOTALS = (
    r"(?:sub|sous-?|zwischen)?(?:totals?|totale|totaal|sum|summe|somme|suma|soma|gesamt\w*)|all|overall|σ|合计|合計"
)
_MEANS = (
    r"(?:geo)?means?|averages?|avg|ave|mittel(?:wert)?|mw|durchschnitt|moyenne|m[eé]dia|promedio|gemiddelde|平均值?"
)
_DEVIATIONS = (
    r"s\.? ?[de]\.?(?:m\.?)?|st(?:an)?d\.? ?(?:dev|err)?|st\.? ?dev[ps]?|stabw|standard ?\w+|[eé]cart.type|deviation"
    r"|var(?:iance|ianz)?|cv|rsd"
)
_LABELS = {
    re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])", re.I): statistics
    for words, statistics in {
        _TOTALS: ("sum", "count", "mean"),
        _MEANS: _CENTRES,
        r"mediane?|50%": ("median",),
        _DEVIATIONS: _SPREADS,
        r"n(?=\s*[:=]?$)|count|anzahl|number of \w+": ("count",),
        r"min(?:imum)?|lowest": ("min",),
        r"max(?:imum)?|highest": ("max",),
        r"range": ("range",),
        r"q[13]|[27]5 ?%|quartile": ("lower quartile", "upper quartile"),
    }.items()
}
_PLAIN_WORDS = re.compile(
    r"(?:grand |sub)?(?:totals?|sum|summe|gesamt|mean|average|mittelwert|median|std|stdev):?", re.I
)


def is_summary_label(cell: str) -> bool:
    return bool(_named_statistics(cell))


def _named_statistics(cell: str) -> tuple[str, ...]:
    if len(cell) > 40 or (cell[:1].isdigit() and cell not in ("25%", "50%", "75%")):
        return ()
    return tuple(name for words, names in _LABELS.items() if words.search(cell) for name in names)


class _Statistics:
    """What a summary could say of each column of some rows."""

    def __init__(self, values: Floats) -> None:
        self.columns = [column[np.isfinite(column)] for column in values]
        self._known: dict[str, Floats] = {}

    def _each(self, statistic: Callable[[Floats], object]) -> Floats:
        return np.array([statistic(column) if column.size > 1 else np.nan for column in self.columns], dtype=float)

    def __getitem__(self, name: str) -> Floats:
        if name not in self._known:
            self._known[name] = self._compute(name)
        return self._known[name]

    def _compute(self, name: str) -> Floats:
        derived: dict[str, Callable[[], Floats]] = {
            "mean": lambda: self["sum"] / self["count"],
            "range": lambda: self["max"] - self["min"],
            "variance": lambda: self["population variance"] * self["count"] / (self["count"] - 1),
            "sd": lambda: np.sqrt(self["variance"]),
            "population sd": lambda: np.sqrt(self["population variance"]),
            "sem": lambda: self["sd"] / np.sqrt(self["count"]),
            "population sem": lambda: self["population sd"] / np.sqrt(self["count"]),
            "cv": lambda: self["sd"] / self["mean"],
            "cv in percent": lambda: 100 * self["cv"],
        }
        direct: dict[str, Callable[[Floats], object]] = {
            "sum": np.sum,
            "count": len,
            "min": np.min,
            "max": np.max,
            "median": np.median,
            "population variance": np.var,
            "geometric mean": lambda column: np.exp(np.log(column).mean()),
            "lower quartile": lambda column: np.quantile(column, 0.25),
            "upper quartile": lambda column: np.quantile(column, 0.75),
        }
        return derived[name]() if name in derived else self._each(direct[name])

    @cached_property
    def counts_rows(self) -> NDArray[np.bool_]:
        """The columns that run 0, 1, 2, so that their next value is their count."""
        return np.array([column.size > 0 and column[-1] == column.size - 1 for column in self.columns])


class _SuspectRow:
    """A row that may be a summary: its numbers, and how finely they are written."""

    def __init__(self, row: Row, columns: Sequence[int], values: Floats, mark: str) -> None:
        self.row, self.values, self.present = row, values.copy(), np.isfinite(values)
        # A workbook's own numbers have a point, whatever the mark of those that it holds as text.
        places = [
            last_place(row.cell(j), mark if to_float(tidy(row.cell(j)), mark) == value else ".") if has else 0
            for j, value, has in zip(columns, values, self.present, strict=True)
        ]
        self.place = np.array(places) + 2e-9 * np.abs(self.values)
        self.labels = [cell for cell in row.cells if not is_value(cell) and not is_missing(cell)]
        self.named = tuple(name for label in self.labels for name in _named_statistics(label))

    def matches(self, above: _Statistics, name: str, slack: Floats | float = 0.0) -> NDArray[np.bool_]:
        close: NDArray[np.bool_] = np.abs(self.values - above[name]) <= self.place / 2 + slack
        return close

    def is_as_labelled(self, above: _Statistics, place: Floats) -> bool:
        """Whether the numbers are what the label says. The data, written to ``place``, may have been rounded since."""
        if not self.named:
            return False
        agree = np.zeros(len(self.values), dtype=bool)
        slack = np.fmin(place / 2, above["sd"] / 20)
        for name in self.named:
            share = {"sum": 2 * np.sqrt(above["count"]), "count": 0, "min": 0, "max": 0}.get(name, 1)
            agree |= self.matches(above, name, share * slack)
        # Beside totals and means stand ratios, row numbers and the like. A constant column proves nothing.
        telling = self.present & (above["range"] > 0) if np.any(self.present & (above["range"] > 0)) else self.present
        needed = 0.5 if {"sum", "mean"} & set(self.named) else 1
        return bool(agree[telling].sum() >= needed * telling.sum() > 0)

    def best_match(self, above: _Statistics, names: Sequence[str]) -> tuple[float, str] | None:
        """Which of these statistics the row is in all its columns, and how likely an observation is to be as close."""
        found = []
        for name in names:
            if not self.matches(above, name)[self.present].all():
                continue
            if name == "count" and above.counts_rows[self.present].any():
                continue
            distance = np.abs(self.values - above["mean"])
            pairs = zip(above.columns, self.values, strict=True)
            equal = np.array([np.sum(column == value) for column, value in pairs]) / above["count"]
            each = np.fmin(1, np.fmax(equal, self.place / np.fmax(2.5 * above["sd"], distance)))[self.present]
            far = name == "sum" and np.all((distance > 2 * above["range"])[self.present])
            # The last of sorted rows may well be measured twice, and then repeats the extreme of every column.
            chance = 1 if name in _ORDERED else np.prod(each) * (_STANDS_OUT if far else 1)
            found.append((min(1.0, float(chance) * len(names) / len(_ALONE)), name))
        return min(found, default=None)


class Summaries:
    """Finds the summaries among the rows of ``cells``, of which ``columns`` hold numbers with the decimal ``mark``."""

    def __init__(self, cells: pd.DataFrame, row: Callable[[int], Row], columns: Sequence[int], mark: str) -> None:
        self._cells, self._row, self._columns, self._mark = cells, row, list(columns[:_COLUMNS]), mark
        self._values = np.array([self._numbers(cells[j]) for j in self._columns]).reshape(-1, len(cells))

    def _numbers(self, column: pd.Series) -> Floats:
        if column.dtype.kind in "iuf":
            return np.asarray(column, dtype=np.float64)
        codes, cells = pd.factorize(column)
        numbers = [cell if type(cell) is float else to_float(tidy(str(cell)), self._mark) for cell in cells.tolist()]
        return np.asarray(np.take([*numbers, np.nan], codes), dtype=np.float64)

    def _candidate(self, position: int) -> _SuspectRow:
        return _SuspectRow(self._row(position), self._columns, self._values[:, position], self._mark)

    @np.errstate(all="ignore")
    def find(self) -> tuple[list[int], list[int]]:
        """The positions of the summaries, and of rows that are kept although they may be summaries."""
        if len(self._cells) < 3 or not self._columns:
            return [], []
        self._place = np.fmin.reduce([self._candidate(position).place for position in range(2)])
        found = self._labelled()
        closing, doubtful = self._closing(set(found))
        return sorted({*found, *closing}), doubtful

    def _labelled(self) -> list[int]:
        """Rows anywhere whose label names a statistic, which they are of the rows since the last such, or of all."""
        marked = np.zeros(len(self._cells), dtype=bool)
        for j in [j for j in self._cells if self._cells[j].dtype.kind == "O"][:_COLUMNS]:
            texts = [cell for cell in self._worded(self._cells[j]) if isinstance(cell, str)]
            if texts:
                labelled = self._cells[j].isin([text for text in texts if is_summary_label(text.strip())]).to_numpy()
                # A column that says "mean" or "max" in most rows tells kinds of observation apart.
                marked |= labelled & (labelled.sum() <= min(_MOST_LABELLED, max(len(labelled) / 2, 10)))
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
        everything = _Statistics(self._values[:, ~marked]) if edges else None
        outcomes: dict[tuple[str, ...], dict[int, bool]] = {}
        for previous, start, stop in zip([0, *edges[1::2]], edges[::2], edges[1::2], strict=False):
            bases = [_Statistics(self._values[:, previous:start])]
            bases += [everything] if everything and (start == 0 or stop == len(marked)) else []
            for position in range(start, stop):
                candidate = self._candidate(position)
                agrees = any(candidate.is_as_labelled(above, self._place) for above in bases)
                outcomes.setdefault(candidate.named, {})[position] = agrees
        # Among many observations of someone named Max, one is the largest by chance.
        usual = [rows for rows in outcomes.values() if 2 * sum(rows.values()) > len(rows)]
        return [position for rows in usual for position, agrees in rows.items() if agrees]

    @staticmethod
    def _worded(column: pd.Series) -> list[object]:
        """The distinct cells that could name a statistic. In a long column, they hold no digit."""
        if len(column) > 10 * _MOST_LABELLED:
            column = column[~column.astype(str).str.contains(r"\d", na=True)]
        return list(column.unique()[: 10 * _MOST_LABELLED].tolist())

    def _closing(self, found: set[int]) -> tuple[range, list[int]]:
        """The longest run of last rows that summarises those above it, whatever its labels."""
        n, doubtful = len(self._cells), []
        top = max(2, n - _CLOSING_ROWS)
        rows = {position: self._candidate(position) for position in range(top, n)}
        self._values[:, list(found)] = np.nan
        filled = self._cells.iloc[:top].notna().sum().to_numpy()
        usual = {j: count > 0 for j, count in enumerate(filled) if count in (0, top)}
        stems = {re.sub(r"\d", "", cell) for i in range(max(0, top - 50), top) for cell in self._row(i).cells}
        near = self._near_a_statistic(list(rows.values()), top)
        for cut, first in rows.items():
            odd = first.row.after_gap and not self._row(cut - 1).after_gap
            odd |= any(bool(first.row.cell(j)) != full for j, full in usual.items())
            odd |= any(is_words(first.row.cell(j)) for j in self._columns)
            fresh = not stems.issuperset(first.labels)
            known = (
                cut in found or not first.present.any() or (fresh and any(map(_PLAIN_WORDS.fullmatch, first.labels)))
            )
            if known or (fresh and first.named) or odd or (cut > 3 and near[cut - top]):
                above = _Statistics(self._values[:, :cut])
                block = [rows[position] for position in range(cut, n)]
                sure = [p in found or rows[p].is_as_labelled(above, self._place) for p in range(cut, n)]
                chance = self._block_chance(block, sure, above, stems, odd=odd)
                if chance < _SURE:
                    return range(cut, n), []
                if cut not in found and first.present.any() and (known or (cut > 3 and chance < _DOUBTFUL)):
                    doubtful.append(cut)
            usual = {j: full for j, full in usual.items() if bool(first.row.cell(j)) == full}
            stems |= {re.sub(r"\d", "", cell) for cell in first.row.cells}
        return range(0), doubtful

    def _near_a_statistic(self, rows: Sequence[_SuspectRow], top: int) -> NDArray[np.bool_]:
        """A quick test of the last rows by running sums, which spares a pass over the table for each."""
        head, tail = _Statistics(self._values[:, :top]), np.array([row.values for row in rows])
        centre = np.nan_to_num(head["mean"])

        def running(first: Floats, rest: Floats, how: np.ufunc = np.add) -> Floats:
            return how.accumulate(np.vstack([first, rest[:-1]]))

        shifted = np.nan_to_num(self._values[:, top:].T - centre)
        count = running(head["count"], np.isfinite(self._values[:, top:].T) * 1.0)
        shift = running(0 * centre, shifted) / count
        variance = running(head["population variance"] * head["count"], shifted**2) / count - shift**2
        sd, mean = np.sqrt(variance * count / (count - 1)), centre + shift
        extremes = running(head["min"], tail, np.fmin), running(head["max"], tail, np.fmax)
        statistics = np.array([mean, mean * count, count, sd, sd / np.sqrt(count), np.sqrt(variance), *extremes])
        far = np.abs(statistics - tail) > [row.place for row in rows]
        return np.asarray(~far.any(axis=2).all(axis=0))

    @staticmethod
    def _block_chance(
        block: Sequence[_SuspectRow], sure: Sequence[bool], above: _Statistics, stems: set[str], *, odd: bool
    ) -> float:
        """The chance that observations would look like these rows: 1 if any of them is plainly an observation."""
        total, unexplained, names = _STANDS_OUT if odd else 1.0, 0, list(_ANY if odd or len(block) > 1 else _ALONE)
        for i, (row, labelled) in enumerate(zip(block, sure, strict=True)):
            if labelled:
                total = 0.0
            elif not row.present.any():
                if not i and not row.labels:
                    return 1.0
            elif any(map(is_time, row.row.cells)) and not row.named:
                return 1.0
            elif match := row.best_match(above, names):
                # A run starts with a plain row only if that row tells, or if no label marks where else it could start.
                unmarked = row.present.sum() > 1 and not any(other.labels for other in block)
                if not i and not (odd or match[0] < _DOUBTFUL or unmarked):
                    return 1.0
                total *= match[0]
                names.remove(match[1])
            # Statistics that are not computed here, such as "95% CI", follow others that are.
            elif i and total < _SURE and any(re.sub(r"\d", "", label) not in stems for label in row.labels):
                unexplained += not row.named
            else:
                return 1.0
        return total if unexplained <= 4 else 1.0
