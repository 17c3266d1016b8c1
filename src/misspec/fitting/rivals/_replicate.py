"""Replications of an experiment, made from its fitted models, for people who write no simulator."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, one_of, positive
from misspec._errors import InputError
from misspec.fitting._rows import Rows
from misspec.fitting._words import suggestion
from misspec.fitting.models import Independent, Perturbation
from misspec.fitting.rivals._design import Design
from misspec.fitting.rivals._held_out import HeldOut, hold_out, hold_out_many
from misspec.selection import Replication

FAMILIES = ("gaussian", "student-t", "skewed", "uniform")
_REFERENCE_SIZE, _FEWEST_REPEATS = 16_384, 8
_BIAS_TERMS = 4
# Replications whose refits share a batch, and the rows that all their folds may have together.
_LARGEST_BATCH, _BATCH_ROWS = 64, 20_000
# In nats: a refit stops about a hundredth of a standard error from its optimum.
_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Variation:
    """How the replications of `Fits.calibrate` differ from the fitted curves.

    Attributes
    ----------
    truths
        The models of which each replication takes one as the truth, with equal chances. By default, all.
    parameters
        The truth's parameters are drawn around the fitted ones, with this multiple of their standard errors.
    noise_level
        The truth's noise is multiplied by a factor drawn log-uniformly between these two.
    noise_families
        The shape of the noise is one of these, each with variance 1: ``"gaussian"``, ``"student-t"`` (5 degrees of
        freedom), ``"skewed"`` (a centred gamma of shape 4) and ``"uniform"``.
    bias
        A smooth random curve is added, whose root mean square is uniform between 0 and this many widths of the noise.
    """

    truths: Sequence[str] | None = None
    parameters: float = 3.0
    noise_level: tuple[float, float] = (0.5, 2.0)
    noise_families: Sequence[str] = ("gaussian", "student-t", "skewed")
    bias: float = 1.0

    def __post_init__(self) -> None:
        positive(self.parameters, "parameters", or_zero=True)
        positive(self.bias, "bias", or_zero=True)
        levels = [positive(level, "noise_level") for level in np.ravel(self.noise_level).tolist()]
        if len(levels) != 2 or levels[0] > levels[1]:
            raise InputError(f"noise_level must be a low and a high factor, as in [0.5, 2], not {self.noise_level!r}.")
        for setting, names in (("truths", self.truths), ("noise_families", self.noise_families)):
            if names is not None and (isinstance(names, str) or not names):
                raise InputError(f"{setting} must be a list of at least one name, not {names!r}.")
        for family in self.noise_families:
            one_of(family, "Each of noise_families", FAMILIES)


class Replicator:
    """``replicator(rng)`` simulates the experiment anew, and refits and scores every model as the real data were.

    Vectors over rows hold those that are fitted, and then those of any test table.
    """

    def __init__(self, models: Mapping[str, HeldOut], design: Design, variation: Variation) -> None:
        for name in variation.truths or ():
            if name not in models:
                raise InputError(f"truths names {name!r}, which is no model.{suggestion(name, models)}")
        self._estimates = {name: models[name].estimate for name in sorted(models)}
        self._folds, self._groups, self._variation = design.folds, design.labels, variation
        self._truths = sorted(variation.truths or models)
        n, tested = len(design.training), design.folds is None
        self._tables = {
            name: [(held.estimate.rows, slice(0, n))] + [(held.rows, slice(n, None))] * tested
            for name, held in models.items()
        }
        self._scored = slice(n, None) if tested else slice(0, n)
        self._x = np.concatenate([design.along(table) for table in [design.training] + [design.scored] * tested])
        along = (pd.Series(self._x).rank().to_numpy() - 0.5) / self._x.size
        self._waves = np.cos(np.pi * np.arange(_BIAS_TERMS)[:, None] * along)
        laws = [estimate.model.law for estimate in self._estimates.values()]
        self._counts = any(law.discrete for law in laws)
        self._without_zero = any(law.positive and not law.allows(np.zeros(1))[0] for law in laws)
        self._positive = any(law.positive for law in laws)
        self._most: Any = np.inf
        for name, estimate in self._estimates.items():
            trials = [
                np.broadcast_to(estimate.model.given(rows.inputs).get("trials", np.inf), rows.y.shape)
                for rows, _ in self._tables[name]
            ]
            self._most = np.minimum(self._most, np.concatenate(trials))
        self._group = None if self._groups is None else pd.factorize(self._groups)[0]
        self._shared = 0.0 if self._group is None else self._share_of_groups(self._group)

    @property
    def batch_size(self) -> int:
        """How many replications `many` should get. Small fits of formulas cost little more together than alone."""
        models = [estimate.model for estimate in self._estimates.values()]
        plain = all(type(model.dependence) is Independent and not model.costly for model in models)
        formulas = all(getattr(predictor, "row_wise", True) for model in models for predictor in model.predictors)
        if self._folds is None or not (plain and formulas):
            return 1
        return min(max(_BATCH_ROWS // self._folds.training.size, 1), _LARGEST_BATCH)

    def __call__(self, rng: np.random.Generator) -> Replication:
        return self.many([rng])[0]

    @np.errstate(all="ignore")
    def many(self, rngs: Sequence[np.random.Generator]) -> list[Replication]:
        """One replication for each stream."""
        drawn = [self._outcomes(rng) for rng in rngs]
        held = {name: self._refits(name, np.array([outcomes[0] for outcomes in drawn])) for name in self._estimates}
        replications = []
        for index, (rng, outcomes) in enumerate(zip(rngs, drawn, strict=True)):
            # Which of two models comes first is arbitrary. In a fixed order, the Monte Carlo noise of a near-tie
            # (0.51 for a model that loses by a hair) would count as overconfidence at every c.
            candidates = {name: held[name][index] for name in rng.permuted(np.array(list(held), dtype=object))}
            scored = outcomes[:, self._scored]
            replications.append(Replication(candidates, scored[0], scored[1:], self._groups))
        return replications

    def _refits(self, name: str, outcomes: Floats) -> list[HeldOut]:
        if self._folds is not None and len(outcomes) > 1 and self.batch_size > 1:
            return hold_out_many(self._estimates[name], self._folds, outcomes, _TOLERANCE)
        held = []
        for y in outcomes:
            training, *test = (Rows(rows.inputs, y[part]) for rows, part in self._tables[name])
            estimate = replace(self._estimates[name], rows=training)
            held.append(hold_out(estimate, self._folds, test=test[0] if test else None, tolerance=_TOLERANCE))
        return held

    def _outcomes(self, rng: np.random.Generator) -> Floats:
        """The outcomes of the experiment, and below them those of its many repeats."""
        variation, scored = self._variation, self._scored
        truth = self._truths[rng.integers(len(self._truths))]
        model, values = self._estimates[truth].model, self._varied(truth, rng)
        level = math.exp(rng.uniform(*np.log(variation.noise_level)))
        family = variation.noise_families[int(rng.integers(len(variation.noise_families)))]
        wave = rng.standard_normal(_BIAS_TERMS) @ self._waves
        bias = rng.uniform(0, variation.bias) * wave / np.sqrt(np.mean(wave**2))

        repeats = max(_FEWEST_REPEATS, -(-_REFERENCE_SIZE // self._x[scored].size))
        scatter = _standard_noise(family, (1 + repeats, self._x.size), rng)
        # A model of dependent rows draws what they share by itself.
        if self._group is not None and not model.dependence.parameters:
            shared = rng.standard_normal((1 + repeats, self._group.max() + 1))[:, self._group]
            scatter[:, scored] = math.sqrt(1 - self._shared) * scatter[:, scored] + math.sqrt(self._shared) * shared
        outcomes = np.hstack(
            [
                model.dependence.perturbed(model, rows, values, Perturbation(bias[part], level, scatter[:, part]), rng)
                for rows, part in self._tables[truth]
            ]
        )
        # Every rival must be able to score what the truth gives.
        if self._counts:
            return np.asarray(np.clip(np.round(outcomes), float(self._without_zero), self._most))
        if self._positive:
            return np.asarray(np.maximum(np.abs(outcomes), np.finfo(float).tiny * self._without_zero))
        return np.asarray(outcomes)

    def _varied(self, name: str, rng: np.random.Generator) -> Floats:
        """The truth's parameters, which keep to the bounds and to what the law allows."""
        estimate = self._estimates[name]
        model, law = estimate.model, estimate.model.law
        # The width of the noise varies by noise_level instead.
        moving = ~model.of_law
        spread = np.nan_to_num(estimate.covariance, posinf=0, neginf=0) * moving * moving[:, None]
        errors = np.sqrt(np.diag(spread))
        variances, axes = np.linalg.eigh(np.nan_to_num(spread / errors / errors[:, None]))
        scores = np.sqrt(np.abs(variances)) * rng.standard_normal(errors.size)
        step = self._variation.parameters * errors * (axes @ scores)
        fitted = model.at(estimate.rows.inputs, estimate.values)
        # To first order the curve moves this far. In a curved valley, a straight step can move it vastly further.
        expected = self._variation.parameters * math.sqrt(moving.sum())
        for _ in range(20):
            values = np.clip(estimate.values + step, model.lower, model.upper)
            varied = [model.at(rows.inputs, values) for rows, _ in self._tables[name]]
            moved = np.broadcast_to((varied[0]["mean"] - fitted["mean"]) / law.width(fitted), estimate.rows.y.shape)
            if all(law.possible(at).all() for at in varied) and np.linalg.norm(moved) <= 5 * expected:
                return np.asarray(values)
            step /= 2
        return estimate.values

    @np.errstate(all="ignore")
    def _share_of_groups(self, group: Any) -> float:
        """The correlation between the best model's residuals within a group."""
        name = min(self._estimates, key=lambda name: -self._estimates[name].log_likelihood)
        estimate, rows = self._estimates[name], self._tables[name][-1][0]
        residuals = estimate.model.law.residual(rows.y, estimate.model.at(rows.inputs, estimate.values))
        sizes, squares = np.bincount(group), (residuals**2).sum()
        products = (np.bincount(group, residuals) ** 2).sum() - squares
        return float(
            np.clip(np.nan_to_num(products / (sizes * (sizes - 1)).sum() / (squares / group.size), posinf=0), 0, 1)
        )


def _standard_noise(family: str, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    if family == "student-t":
        return rng.standard_t(5, shape) * math.sqrt(3 / 5)
    if family == "skewed":
        return (rng.standard_gamma(4, shape) - 4) / 2
    if family == "uniform":
        return rng.uniform(-math.sqrt(3), math.sqrt(3), shape)
    return rng.standard_normal(shape)
