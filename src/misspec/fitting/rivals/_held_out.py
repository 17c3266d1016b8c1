"""Scoring every observation by a fit that did not see it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec.fitting._rows import Rows, with_outcomes
from misspec.fitting.models import Estimate, outcomes_of
from misspec.fitting.optimiser import Mask
from misspec.fitting.rivals._comparable import count_doubts
from misspec.fitting.scoring import Folds, Scores, fold_scores
from misspec.selection import Outcomes


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The prediction of each of ``rows`` by a fit that did not see it. A `misspec.Candidate` for those rows alone.

    Its data are the table that was scored, or a bare array of outcomes whose last axis runs over those rows.
    ``estimate`` is the fit to all rows, and ``unconverged`` marks the rows whose own fit failed.
    """

    estimate: Estimate
    rows: Rows
    scores: Scores
    unconverged: Mask

    @property
    def n_parameters(self) -> int:
        return len(self.estimate.model.names)

    @property
    def mean(self) -> Floats:
        return self.scores.mean

    @np.errstate(all="ignore")
    def loss(self, data: Any) -> Any:
        losses = self.scores.loss(self._outcomes(data))
        losses = np.where(np.isfinite(losses), losses, np.inf).ravel()
        return pd.Series(losses, index=data.index) if isinstance(data, pd.DataFrame) else losses

    @np.errstate(all="ignore")
    def cdf(self, data: Any) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y) for each row."""
        return self.scores.cdf(self._outcomes(data))

    @np.errstate(all="ignore")
    def residuals(self, data: Any) -> Floats:
        """Each row's distance from its prediction, in widths of the noise."""
        return self.scores.residuals(self._outcomes(data))

    @np.errstate(all="ignore")
    def simulate(self, data: Any, *, rng: Seed = None) -> Any:
        n, rng = self._outcomes(data).shape[-1], np.random.default_rng(rng)
        if isinstance(data, np.ndarray):
            # Calibration asks for thousands of losses a thousand times, so a small table is simulated many times over.
            return self.scores.draw(rng, (min(64, -(-4096 // n)),))
        return with_outcomes(data, self.estimate.model.y, self.scores.draw(rng, ()))

    @np.errstate(all="ignore")
    def _own_losses(self, count: int, rng: np.random.Generator) -> Floats:
        """At least ``count`` losses of outcomes that it simulates."""
        return np.ravel(self.loss(self.scores.draw(rng, (-(-count // self.rows.y.size),))))

    def outcomes_of(self, data: Any) -> Outcomes:
        return outcomes_of(self.estimate, data)

    def _outcomes(self, data: Any) -> Floats:
        if isinstance(data, np.ndarray):
            outcomes, same = data, True
        else:
            model = self.estimate.model
            rows = model.rows(data)
            outcomes = rows.y
            same = all(np.array_equal(rows.inputs[name], self.rows.inputs[name]) for name in model.inputs)
        if not same or outcomes.shape[-1:] != self.rows.y.shape:
            raise InputError(
                "Held-out predictions belong to the rows of fits.data, in that order. For other rows, use fits.models."
            )
        return outcomes


@np.errstate(all="ignore")
def hold_out(estimate: Estimate, folds: Folds | None, *, test: Rows | None = None, tolerance: float = 1e-6) -> HeldOut:
    """Predict each of the ``folds`` from the others, or else the rows of ``test`` from all of the estimate's."""
    model = estimate.model
    scores = model.dependence.hold_out(model, estimate.rows, folds, estimate.values, test=test, tolerance=tolerance)
    rows = test or estimate.rows
    fold = np.zeros(rows.y.size, dtype=int) if folds is None else folds.fold
    return HeldOut(estimate, rows, scores, ~scores.converged[fold] | (not estimate.converged))


@np.errstate(all="ignore")
def hold_out_many(estimate: Estimate, folds: Folds, outcomes: Floats, tolerance: float) -> list[HeldOut]:
    """`hold_out` of independent rows for each of other ``outcomes`` (tables, n), with all fits in one batch."""
    likelihood = estimate.model.likelihood(Rows(estimate.rows.inputs, outcomes))
    found = fold_scores(likelihood, folds, estimate.values[: len(likelihood.names)], tolerance)
    held = []
    for y, scores in zip(outcomes, found, strict=True):
        rows, failed = Rows(estimate.rows.inputs, y), ~scores.converged[folds.fold] | (not estimate.converged)
        held.append(HeldOut(replace(estimate, rows=rows), rows, scores, failed))
    return held


def rivalry_doubts(models: Mapping[str, HeldOut]) -> Iterator[str]:
    """The doubts about each fit, and about comparing them."""
    for name, held in models.items():
        yield from (f"Model {name!r}: {doubt}" for doubt in held.estimate.warnings)
        converged = held.scores.converged
        if held.estimate.converged and not converged.all():
            yield (
                f"Model {name!r}: {(~converged).sum()} of the {converged.size} fits that hold rows out did not "
                "converge, so it may look worse than it is. Try other starting values, or bounds."
            )
    densities = [name for name, held in models.items() if not held.estimate.model.law.discrete]
    if len(densities) < len(models):
        yield from count_doubts({name: float(np.min(models[name].scores.width)) for name in densities})
