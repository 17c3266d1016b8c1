"""Predictions of independent rows by fits that did not see them, with the uncertainty of those fits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.fitting._differences import Differences
from misspec.fitting.optimiser import Arguments, Likelihood, Mask, best_plateaus, partial_fits
from misspec.fitting.scoring._folds import Folds
from misspec.fitting.scoring._predictive import Predictive, Uncertainty

# In a longer table, the few rows beside a step weigh too little to pay for finding them.
_MOST_ROWS_FOR_STEPS = 20_000


class _Forecast(NamedTuple):
    """For each fit and row (fits, n). A fit is ``blind`` to a row that it can say next to nothing of."""

    at: Arguments
    uncertainty: Uncertainty
    blind: Mask


def fold_scores(likelihood: Likelihood, folds: Folds, best: Floats, tolerance: float) -> list[Predictive]:
    """Each fold as the others predict it, for each row of the outcomes (tables, n). All fits begin at ``best``."""
    outcomes, n_folds = np.atleast_2d(likelihood.y), len(folds.training)
    training = np.tile(folds.training, (len(outcomes), 1))
    y = likelihood.y if likelihood.y.ndim == 1 else np.repeat(outcomes, n_folds, axis=0)
    batch, start = replace(likelihood, y=y, used=training), np.where(np.isnan(likelihood.start), best, likelihood.start)
    found = partial_fits(batch, np.tile(best, (len(training), 1)), start, tolerance)
    differences = _differences(likelihood)
    spacing = differences.spacing(best) if best.size else best
    at: Arguments = {}
    uncertainty, blind = np.empty((3, *outcomes.shape)), np.zeros(outcomes.shape, dtype=bool)

    def predict(fits: np.ndarray) -> None:
        for part, some in batch.select(fits).parts(fits.size, 2 * best.size + 1):
            values = found.values[fits[part]]
            forecast = _forecast(some, values, differences, spacing)
            unseen = np.nonzero(~training[fits[part]])
            table, row = fits[part][unseen[0]] // n_folds, unseen[1]
            for name, value in forecast.at.items():
                at.setdefault(name, np.empty(outcomes.shape))[table, row] = value[unseen]
            uncertainty[:, table, row] = [term[unseen] for term in forecast.uncertainty]
            blind[table, row] = forecast.blind[unseen]

    predict(np.arange(len(training)))
    if blind.any():
        # A parameter that only the held-out rows determine would keep the value that they gave it.
        tables, rows = blind.nonzero()
        again = np.unique(tables * n_folds + folds.fold[rows])
        afresh = partial_fits(batch.select(again), np.tile(start, (again.size, 1)), best, tolerance)
        for old, new in zip(found, afresh, strict=True):
            old[again] = new
        predict(again)
    by_table = (np.split(part, len(outcomes)) for part in (batch.complete(found.values), found.converged))
    return [
        Predictive(batch.law, {name: at[name][i] for name in at}, values, converged, Uncertainty(*uncertainty[:, i]))
        for i, (values, converged) in enumerate(zip(*by_table, strict=True))
    ]


def forecast_of(likelihood: Likelihood, other: Likelihood, values: Floats, converged: bool = True) -> Predictive:
    """The rows of ``other``, as the fit to those of ``likelihood`` predicts them. Each table is evaluated alone."""
    n = likelihood.n_rows

    def arguments(points: Floats) -> Arguments:
        both = [(part.arguments(points), part.n_rows) for part in (likelihood, other)]
        count = {name: len(points) if name in likelihood.varying else 1 for name in both[0][0]}
        joined = {
            name: np.hstack([np.broadcast_to(at[name], (m, size)) for at, size in both]) for name, m in count.items()
        }
        return {name: value if name in likelihood.varying else value[0] for name, value in joined.items()}

    used = np.arange(n + other.n_rows)[None] < n
    joined = replace(likelihood, arguments=arguments, y=np.append(likelihood.y, other.y), used=used, columns={})
    differences = _differences(joined)
    forecast = _forecast(joined, values[None], differences, differences.spacing(values) if values.size else values)
    at = {name: value[0, n:] for name, value in forecast.at.items()}
    uncertainty = Uncertainty(*(term[0, n:] for term in forecast.uncertainty))
    return Predictive(other.law, at, likelihood.complete(values[None]), np.array([converged]), uncertainty)


def test_scores(likelihood: Likelihood, test: Likelihood, best: Floats, tolerance: float) -> Predictive:
    found = partial_fits(likelihood, best[None], best, tolerance)
    return forecast_of(likelihood, test, found.values[0], bool(found.converged[0]))


def _differences(likelihood: Likelihood) -> Differences:
    """Of the varying arguments, end to end."""

    def arguments(points: Floats) -> Floats:
        at = likelihood.at(points[None])
        return np.concatenate([at[name][0] for name in likelihood.varying], axis=-1)

    return Differences(arguments, likelihood.lower, likelihood.upper, likelihood.precision)


def _forecast(batch: Likelihood, values: Floats, differences: Differences, spacing: Floats) -> _Forecast:
    law, varying, used, shape = batch.law, batch.varying, batch.mask, (len(values), 1, batch.n_rows)
    at = batch.evaluate(values[:, None])[1]
    width, n = law.width(at), used.sum(axis=-1, keepdims=True)
    leverage, k, rows_behind_width = np.zeros(shape), np.zeros(n.shape), np.full(n.shape, np.inf)
    between_steps = np.zeros(shape)
    if values.size:
        slopes = np.split(differences.slopes(values, spacing), len(varying), axis=-1)
        changes = law.scoring(batch.outcomes, at, varying, expected=True).changes(slopes)
        seen = np.concatenate([np.where(used & np.isfinite(part), part, 0.0) for part in changes], axis=-1)
        # The largest slope, since squares overflow for the amplitude of an exponential in calendar years.
        lengths = np.abs(seen).max(axis=-1, keepdims=True)
        for index in np.flatnonzero(~lengths.any(axis=(0, 2))).tolist():
            between_steps = between_steps + _across_plateau(batch, values, index) / width**2
        lengths = np.where((lengths > 0) & (lengths < np.inf), lengths, 1e-100)
        directions, strengths, _ = np.linalg.svd(np.nan_to_num(seen / lengths), full_matrices=False)
        # A direction that moves no row, as in a * b, must add nothing; one that moves unseen rows alone adds all.
        axes = (directions / np.sqrt(strengths**2 + batch.precision)[:, None] / lengths).mT
        leverage = ((axes @ slopes[0] / width) ** 2).sum(axis=1, keepdims=True)
        k = np.where(used, leverage, 0.0).sum(axis=-1, keepdims=True)
        if len(varying) > 1:
            rates = law.slopes(lambda moved: np.log(law.width(moved)), at, varying[1:])
            widening = sum(np.nan_to_num(rate) * slope for rate, slope in zip(rates, slopes[1:], strict=True))
            rows_behind_width = np.fmax(0.5 / ((axes @ widening) ** 2).sum(axis=1, keepdims=True), 2.0)
    if batch.scale_bounds is not None:
        rows_behind_width = np.where(np.isin(at[law.scale or ""], batch.scale_bounds[1:]), np.inf, n)
    degrees = np.maximum(rows_behind_width - k * np.minimum(rows_behind_width / n, 1), 1.0)
    inflation = np.where(np.isfinite(degrees), rows_behind_width / degrees, 1.0)
    # Slopes hold only near the fit. No prediction is taken to be vaguer than the curve's whole range.
    span = np.fmax.reduce(at["mean"], axis=-1, keepdims=True) - np.fmin.reduce(at["mean"], axis=-1, keepdims=True)
    most = np.fmin(np.fmax((span / width) ** 2, 100.0), 1e30)
    terms = np.fmin(leverage + between_steps, most), degrees, inflation, leverage > 100
    *uncertainty, blind = (np.broadcast_to(term, shape)[:, 0] for term in terms)
    return _Forecast(
        {name: np.broadcast_to(value, shape)[:, 0] for name, value in at.items()}, Uncertainty(*uncertainty), blind
    )


def _across_plateau(batch: Likelihood, values: Floats, index: int) -> Floats:
    """The variance of each row's prediction when the position of a step is known only to lie between two rows."""
    if batch.costly or batch.n_rows > _MOST_ROWS_FOR_STEPS:
        return np.zeros(1)
    low, high, _ = best_plateaus(batch, values, index, 2)
    points = np.repeat(values[:, None], 3, axis=1)
    points[:, 1:, index] = np.where(np.isfinite(high - low)[:, None], np.column_stack([low, high]), values[:, [index]])
    mean = batch.at(points)["mean"]
    return np.asarray(np.nan_to_num(((mean[:, 1:] - mean[:, :1]) ** 2).mean(axis=1, keepdims=True), posinf=0))
