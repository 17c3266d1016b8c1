"""Errors that follow a stationary autoregression along the rows of each group."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from misspec._checks import Floats
from misspec.fitting._rows import Inputs, Rows
from misspec.fitting.correlated._conditional import Conditional
from misspec.fitting.models import Model
from misspec.fitting.optimiser import Parameter

_SERIES, _POSITION = "`series", "`position"
_HIGHEST_CORRELATION = 1 - 1e-6


class Series(Conditional):
    """``sigma`` is the deviation of the errors, not of their innovations. Each group of ``within`` is a series.

    A row is taken given the ``order`` nearest earlier rows that are present. That is exact for a whole table, and for
    order 1 with any rows left out; otherwise it is Vecchia's approximation, which only the fits of folds meet.
    """

    def __init__(self, order: int, within: str | None = None, prefix: str = "") -> None:
        self.order, self._within, self._prefix = order, within, prefix
        self.labels = () if within is None else (within,)
        self.text = f"AR({order}) errors" + ("" if within is None else f" within {within}")
        if order == 1:
            self.parameters = (Parameter(f"{prefix}rho", lower=-_HIGHEST_CORRELATION, upper=_HIGHEST_CORRELATION),)
        else:
            self.parameters = tuple(Parameter(f"{prefix}phi{lag}") for lag in range(1, order + 1))
        self._last: tuple[Any, tuple[Any, Any, Any]] | None = None

    def within(self, groups: str) -> Self:
        return type(self)(self.order, groups, self._prefix)

    def hidden(self, inputs: Inputs, n: int) -> dict[str, Any]:
        series = pd.factorize(inputs[self._within])[0] if self._within else np.zeros(n, dtype=np.intp)
        return {_SERIES: series, _POSITION: pd.Series(series).groupby(series).cumcount().to_numpy()}

    def units(self, rows: Rows) -> Any:
        return rows.inputs[_SERIES] if self._within else None

    def starts(self, model: Model, rows: Rows, values: dict[str, float]) -> dict[str, Any]:
        residuals = model.law.residual(rows.y, model.at(rows.inputs, np.array([values[name] for name in model.names])))
        before, _, _ = self._neighbours(rows)
        correlation = np.nan_to_num(residuals @ np.append(residuals, 0)[before[:, 0]] / (residuals @ residuals))
        first, *others = (parameter.name for parameter in self.parameters)
        return {first: np.clip(correlation, -0.95, 0.95)} | dict.fromkeys(others, 0.0)

    def expected(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats, residuals: Floats) -> tuple[Any, Any]:
        before, weights, deviation = self._regression(rows, symbols)
        return np.vecdot(weights, np.where(before < 0, 0.0, residuals[..., before])), deviation

    def weights(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats) -> tuple[Any, Floats]:
        before, weights, deviation = self._regression(rows, symbols)
        there = before >= 0
        return sparse.csr_array((weights[there], (there.nonzero()[0], before[there])), (len(before),) * 2), deviation

    def _regression(self, rows: Rows, symbols: Mapping[str, Any]) -> tuple[Any, Floats, Floats]:
        """The earlier rows (n, order), their weights (..., n, order), and the deviation that remains (..., n)."""
        before, patterns, pattern = self._neighbours(rows)
        phi = np.stack([np.ravel(symbols[parameter.name]) for parameter in self.parameters], axis=-1)
        there = patterns > 0
        between = np.abs(patterns[:, None] - patterns[:, :, None])
        correlations = _autocorrelations(phi, np.concatenate([patterns[:, None], between], axis=1))
        stationary = np.asarray(np.isfinite(correlations).all(axis=(1, 2, 3)))
        correlations[~stationary] = np.eye(self.order + 1, self.order, -1)
        with_row = np.where(there, correlations[:, :, 0], 0.0)
        among = np.where(there[:, None] & there[:, :, None], correlations[:, :, 1:], np.eye(self.order))
        weights = np.linalg.solve(among, with_row[..., None])[..., 0]
        deviation = np.where(stationary[:, None], np.sqrt(1 - np.vecdot(weights, with_row)), np.nan)
        single = 0 if np.ndim(symbols[self.parameters[0].name]) == 0 else slice(None)
        return before, weights[:, pattern][single], deviation[:, pattern][single]

    def _neighbours(self, rows: Rows) -> tuple[Any, Any, Any]:
        """The nearest earlier rows, or -1; the distinct patterns of their lags, with 0 for none; each row's pattern."""
        position, last = rows.inputs[_POSITION], self._last
        if last is None or last[0] is not position:
            numbers = pd.Series(np.arange(position.size)).groupby(rows.inputs[_SERIES])
            before = np.stack([numbers.shift(lag + 1, fill_value=-1) for lag in range(self.order)], axis=-1)
            lags = np.where(before < 0, 0, position[:, None] - position[before])
            patterns, pattern = np.unique(lags, axis=0, return_inverse=True)
            self._last = last = position, (before, patterns, pattern.ravel())
        return last[1]


def _autocorrelations(phi: Floats, lags: Any) -> Floats:
    """(m, *lags.shape) for coefficients (m, order); NaN where the series is not stationary."""
    m, order = phi.shape
    if order == 1:
        return np.where(np.abs(phi) < 1, phi ** lags.ravel(), np.nan).reshape(m, *lags.shape)
    # Levinson's recursion, run backward, gives the fits of each lower order, and from those the first correlations.
    fits = [phi]
    for _ in range(order - 1):
        last = fits[-1][:, -1:]
        fits.append((fits[-1][:, :-1] + last * fits[-1][:, -2::-1]) / (1 - last**2))
    stationary = np.all([np.abs(fit[:, -1]) < _HIGHEST_CORRELATION for fit in fits], axis=0)
    found = np.ones((m, max(order, lags.max()) + 1))
    for lag in range(1, found.shape[1]):
        fit = fits[max(order - lag, 0)]
        found[:, lag] = np.vecdot(fit[:, ::-1], found[:, lag - fit.shape[1] : lag])
    found[~stationary] = np.nan
    return np.asarray(found[:, lags])
