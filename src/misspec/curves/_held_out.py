"""Scoring every observation by a fit that did not see it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec.curves._descent import Mask
from misspec.curves._model import Model
from misspec.curves._rows import Rows, with_outcomes
from misspec.curves._search import partial_fits

SPLITS = ("interleaved", "blocks")


@dataclass(frozen=True, eq=False)
class Folds:
    """Fit i scores the rows whose ``fold`` is i, and learns from the others. No fit scores the rows marked -1."""

    fold: NDArray[np.intp]

    @property
    def scored(self) -> Mask:
        return self.fold >= 0

    @property
    def training(self) -> Mask:
        return np.asarray(self.fold != np.arange(self.fold.max() + 1)[:, None])


def make_folds(x: Floats, groups: NDArray[Any] | None, n_folds: int, split: str) -> Folds:
    """Deal rows, or whole groups, into folds: in turn along ``x``, or in blocks in the table's order."""
    order = np.argsort(x, kind="stable") if split == "interleaved" else np.arange(x.size)
    unit = np.empty(x.size, dtype=np.intp)
    unit[order] = np.arange(x.size) if groups is None else pd.factorize(groups[order])[0]
    n_units = int(unit.max()) + 1
    if n_units < 2:
        raise InputError(f"There is only one {'row' if groups is None else 'group'}, so nothing can be held out.")
    n_folds = min(n_folds, n_units)
    return Folds(unit % n_folds if split == "interleaved" else unit * n_folds // n_units)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The prediction of each row by a fit that did not see it. A `misspec.Candidate` for those rows alone.

    Its data are the table that was scored, or a bare array of outcomes whose last axis runs over those rows.
    """

    model: Model
    inputs: Mapping[str, Floats]
    mean: Floats
    sigma: Floats
    converged: Mask

    def loss(self, data: Any) -> Any:
        with np.errstate(all="ignore"):
            losses = self.model.noise.loss(self._outcomes(data), self.mean, self.sigma)
        losses = np.where(np.isfinite(losses), losses, np.inf).ravel()
        return pd.Series(losses, index=data.index) if isinstance(data, pd.DataFrame) else losses

    def simulate(self, data: Any, *, rng: Seed = None) -> Any:
        n, rng = self._outcomes(data).shape[-1], np.random.default_rng(rng)
        if isinstance(data, np.ndarray):
            # Calibration asks for thousands of losses a thousand times, so a small table is simulated many times over.
            return self.model.noise.draw(self.mean, self.sigma, (min(64, -(-4096 // n)), n), rng)
        return with_outcomes(data, self.model.y, self.model.noise.draw(self.mean, self.sigma, (n,), rng))

    def _outcomes(self, data: Any) -> Floats:
        if isinstance(data, np.ndarray):
            outcomes, same = data, True
        else:
            rows = self.model.rows(data)
            outcomes = rows.y
            same = all(np.array_equal(column, rows.inputs[name]) for name, column in self.inputs.items())
        if not same or outcomes.shape[-1:] != self.mean.shape:
            raise InputError(
                "Held-out predictions belong to the rows of fits.data, in that order. For other rows, use fits.models."
            )
        return outcomes


@np.errstate(all="ignore")
def hold_out(
    model: Model, rows: Rows, folds: Folds, start: Floats, fallback: Floats, tolerance: float = 1e-10
) -> HeldOut:
    likelihood, training = model.likelihood(rows), folds.training
    found = partial_fits(likelihood, training, start, fallback, tolerance)
    mean, sigma = np.empty((2, rows.y.size))
    for unseen, (_, means, sigmas) in zip(~training, likelihood.each(found.values, training), strict=True):
        mean[unseen], sigma[unseen] = means[unseen], sigmas[unseen]
    scored = folds.scored
    return HeldOut(model, rows.take(scored).inputs, mean[scored], sigma[scored], found.converged)
