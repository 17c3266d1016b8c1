"""Replications of an experiment, made from its fitted curves, for people who write no simulator."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, one_of, positive
from misspec._errors import InputError
from misspec.curves._fit import Fit
from misspec.curves._held_out import Folds, hold_out
from misspec.curves._noise import LogNormal, Poisson
from misspec.curves._rows import Rows
from misspec.curves.formulas import suggestion
from misspec.selection import Replication

FAMILIES = ("gaussian", "student-t", "skewed", "uniform")
_REFERENCE_SIZE, _FEWEST_REPEATS = 16_384, 8
_BIAS_TERMS = 4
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


@dataclass(frozen=True, eq=False)
class Design:
    """All rows of an experiment, those of a test table last. ``groups`` labels the scored rows alone."""

    rows: Mapping[str, Rows]
    folds: Folds
    x: Floats
    groups: NDArray[Any] | None


class Replicator:
    """``replicator(rng)`` simulates the experiment anew, and refits and scores every model as the real data were."""

    def __init__(self, models: Mapping[str, Fit], design: Design, variation: Variation) -> None:
        for name in variation.truths or ():
            if name not in models:
                raise InputError(f"truths names {name!r}, which is no model.{suggestion(name, models)}")
        self._models, self._design, self._variation = dict(sorted(models.items())), design, variation
        self._truths = sorted(variation.truths or models)
        along = (pd.Series(design.x).rank().to_numpy() - 0.5) / design.x.size
        self._waves = np.cos(np.pi * np.arange(_BIAS_TERMS)[:, None] * along)
        noises = [fit.curve._model.noise for fit in models.values()]
        self._counts = any(isinstance(noise, Poisson) for noise in noises)
        self._positive = any(isinstance(noise, LogNormal) for noise in noises)
        self._group = None if design.groups is None else pd.factorize(design.groups)[0]
        self._shared = 0.0 if self._group is None else self._share_of_groups(self._group)

    @np.errstate(all="ignore")
    def __call__(self, rng: np.random.Generator) -> Replication:
        design, variation = self._design, self._variation
        truth = self._truths[rng.integers(len(self._truths))]
        noise = self._models[truth].curve._model.noise
        mean, sigma = self._varied(truth, rng)
        level = math.exp(rng.uniform(*np.log(variation.noise_level)))
        family = variation.noise_families[int(rng.integers(len(variation.noise_families)))]
        wave = rng.standard_normal(_BIAS_TERMS) @ self._waves
        bias = rng.uniform(0, variation.bias) * wave / np.sqrt(np.mean(wave**2))

        scored = design.folds.scored
        repeats = max(_FEWEST_REPEATS, -(-_REFERENCE_SIZE // int(scored.sum())))
        scatter = _standard_noise(family, (1 + repeats, scored.size), rng)
        if self._group is not None:
            shared = rng.standard_normal((1 + repeats, self._group.max() + 1))[:, self._group]
            scatter[:, scored] = math.sqrt(1 - self._shared) * scatter[:, scored] + math.sqrt(self._shared) * shared
        if isinstance(noise, Poisson):
            # Counts cannot scatter less than Poisson's, so only a level above 1 adds to them, through their rate.
            rate = noise.outcome(mean, sigma, bias + math.sqrt(max(level**2 - 1, 0)) * scatter)
            outcomes = noise.draw(np.maximum(rate, 0), sigma, scatter.shape, rng)
        else:
            outcomes = noise.outcome(mean, sigma, bias + level * scatter)
        # Every rival must be able to score what the truth gives.
        if self._counts:
            outcomes = np.maximum(np.round(outcomes), float(self._positive))
        elif self._positive:
            outcomes = np.maximum(np.abs(outcomes), np.finfo(float).tiny)

        candidates = {}
        # Which of two models comes first is arbitrary. In a fixed order, the Monte Carlo noise of a near-tie
        # (0.51 for a model that loses by a hair) would count as overconfidence at every c.
        for name in rng.permuted(np.array(list(self._models), dtype=object)):
            fit = self._models[name]
            model, rows = fit.curve._model, Rows(design.rows[name].inputs, outcomes[0])
            candidates[name] = hold_out(model, rows, design.folds, fit._vector(), model.start, _TOLERANCE)
        return Replication(candidates, outcomes[0, scored], outcomes[1:, scored], design.groups)

    def fingerprint(self) -> str:
        """A digest of the problem and its data, so that a checkpoint is never resumed with another."""
        digest = hashlib.sha256(repr((self._variation, self._truths)).encode())
        arrays: list[Any] = [self._design.folds.fold, self._design.x, [] if self._group is None else self._group]
        for name, fit in self._models.items():
            model, rows = fit.curve._model, self._design.rows[name]
            described = name, model.mean.text, model.sigma and model.sigma.text, model.noise, model.bounds
            digest.update(repr((described, {key: float(value) for key, value in model.constants.items()})).encode())
            # The fitted curve stands for the body of a Python function. Its last digits may differ between machines.
            with np.errstate(all="ignore"):
                digest.update(f"{np.abs(fit._moments(rows.inputs)[0]).sum():.5g}".encode())
            arrays += [model.start, rows.y, *rows.inputs.values()]
        for array in arrays:
            digest.update(np.asarray(array, dtype="<f8").tobytes())
        return digest.hexdigest()

    def _varied(self, name: str, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The truth's mean and sigma, at parameters that keep to the bounds and to what the noise allows."""
        fit, rows = self._models[name], self._design.rows[name]
        model, k = fit.curve._model, len(fit.curve._model.names)
        spread = np.nan_to_num(fit.covariance[:k, :k], posinf=0, neginf=0)
        errors = np.sqrt(np.diag(spread))
        variances, axes = np.linalg.eigh(np.nan_to_num(spread / errors / errors[:, None]))
        step = self._variation.parameters * errors * (axes @ (np.sqrt(np.abs(variances)) * rng.standard_normal(k)))
        fitted_mean, fitted_sigma = fit._moments(rows.inputs)
        # To first order the curve moves this far. In a curved valley, a straight step can move it vastly further.
        expected = self._variation.parameters * math.sqrt(k)
        for _ in range(20):
            values = np.clip(fit._vector() + step, model.lower, model.upper)
            mean, sigma = fit.with_parameters(dict(zip(model.names, values, strict=True)))._moments(rows.inputs)
            moved = np.broadcast_to(model.noise.residual(mean, fitted_mean, fitted_sigma), rows.y.shape)
            if np.isfinite(model.noise.loss(rows.y, mean, sigma)).all() and np.linalg.norm(moved) <= 5 * expected:
                return mean, sigma
            step /= 2
        return fitted_mean, fitted_sigma

    @np.errstate(all="ignore")
    def _share_of_groups(self, group: NDArray[np.intp]) -> float:
        """The correlation between the best model's residuals within a group."""
        scored = self._design.folds.scored
        scores = []
        for name, fit in self._models.items():
            noise, rows = fit.curve._model.noise, self._design.rows[name]
            moments = fit._moments(rows.inputs)
            scores.append((noise.loss(rows.y, *moments).sum(), noise.residual(rows.y, *moments)[scored]))
        residuals = min(scores, key=lambda score: score[0])[1]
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
