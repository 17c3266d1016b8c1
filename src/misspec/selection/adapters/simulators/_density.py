"""The law of a simulator's rows: which features are present, a mixture for their values, and a tail for the unseen."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.selection.adapters.simulators._mixture import NormalMixture, fit_mixture
from misspec.selection.adapters.simulators._rows import resolution

_LEAST_TAIL = 1e-3
_NEVER = 100.0  # nats: the price of a row that the model cannot make, beyond that of a vague guess
_ROWS_A_FEATURE = 30  # below this, rows that lack some features borrow the mixture of fuller ones

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Ruler:
    """What the observed rows fix for all rivals alike: each feature's resolution, its centre and its spread."""

    steps: Floats
    on_lattice: Mask
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, x: Floats) -> Self:
        steps, on_lattice = map(np.array, zip(*map(resolution, x.T), strict=True))
        centre, spread = _centre_and_spread(x)
        return cls(steps, on_lattice, np.nan_to_num(centre), np.fmax(spread, steps))


@dataclass(frozen=True, eq=False)
class _Pattern:
    """The simulated rows in which just the features ``present`` have values. The mixture describes ``covered``."""

    present: Mask
    share: float
    mixture: NormalMixture
    covered: Mask


class Density:
    """Fitted to (rows, features) with NaN for what did not occur. There may be no rows."""

    def __init__(self, x: Floats) -> None:
        self.n_rows, present = len(x), ~np.isnan(x)
        self._tail = max(1 / (len(x) + 1), _LEAST_TAIL)
        self._presence = (present.sum(axis=0) + 0.5) / (len(x) + 1)
        self._centre, self._spread = _centre_and_spread(x)
        self._patterns: list[_Pattern] = []
        self.n_parameters = 0
        masks, counts = np.unique(present, axis=0, return_counts=True)
        for mask, count in sorted(zip(masks, counts, strict=True), key=lambda pair: -pair[0].sum()):
            fuller = [each for each in self._patterns if each.covered[mask].all()]
            lender = max(fuller, key=lambda each: each.share, default=None)
            if lender and (not mask.any() or count < min(_ROWS_A_FEATURE * mask.sum(), lender.share * len(x))):
                mixture, covered = lender.mixture, lender.covered
            elif mask.any():
                mixture, covered = fit_mixture(x[(present == mask).all(axis=1)][:, mask]), mask
                self.n_parameters += mixture.n_parameters
            else:
                continue
            self._patterns.append(_Pattern(mask, count / len(x), mixture, covered))

    def score(self, x: Floats, ruler: Ruler, *, absence_counts: bool) -> tuple[Floats, Mask]:
        """Minus the log of the mean density in each row's cell, and which rows only the tail explains."""
        present = ~np.isnan(x)
        body = np.full(len(x), -np.inf)
        masks, kinds = np.unique(present, axis=0, return_inverse=True)
        for kind, mask in enumerate(masks):
            rows = kinds.ravel() == kind
            for pattern in self._patterns:
                if (pattern.present == mask).all() if absence_counts else pattern.present[mask].all():
                    chance: Floats | float = 0.0
                    if mask.any():
                        features = np.flatnonzero(mask[pattern.covered])
                        chance = pattern.mixture.log_chance(x[rows][:, mask], ruler.steps[mask], features)
                    body[rows] = np.logaddexp(body[rows], np.log(pattern.share * (1 - self._tail)) + chance)

        centre = np.where(np.isnan(self._centre), ruler.centre, self._centre)
        near = _log_cauchy(x, centre, np.fmax(self._spread, ruler.spread), ruler.steps) + np.log(self._presence)
        tail = np.where(present, near, absence_counts * np.log1p(-self._presence)).sum(axis=1) + np.log(self._tail)
        never = np.nansum(_log_cauchy(x, ruler.centre, ruler.spread, ruler.steps), axis=1) - _NEVER
        chances = np.logaddexp.reduce([body, tail, never]) if self._patterns else never
        return present @ np.log(ruler.steps) - chances, body < tail


def _centre_and_spread(x: Floats) -> Floats:
    """The median of each feature and half the range of its central 68%; NaN where it has no values."""
    columns = [column[~np.isnan(column)] for column in x.T]
    low, middle, high = np.array([np.quantile(c, [0.16, 0.5, 0.84]) if len(c) else [np.nan] * 3 for c in columns]).T
    return np.array([middle, (high - low) / 2])


def _log_cauchy(x: Floats, centre: Floats, spread: Floats, steps: Floats) -> Floats:
    """The log chance of each value's cell, from the difference of two arctangents taken as one."""
    distance, width = np.clip((x - centre) / spread, -1e100, 1e100), steps / spread
    return np.asarray(np.log(np.arctan2(width, 1 + distance**2 - width**2 / 4) / np.pi))
