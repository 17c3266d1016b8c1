"""Errors whose covariance is known."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.fitting._rows import Inputs, Rows
from misspec.fitting.correlated._conditional import Conditional
from misspec.fitting.models import Model, Predictor

_ROW, _VARIANCE = "`row", "`variance"


@dataclass(frozen=True)
class TotalSigma:
    """Each row's deviation: that of the known covariance, with any ``extra`` one added in quadrature."""

    extra: Predictor | None

    @property
    def text(self) -> str:
        return "the covariance's" + ("" if self.extra is None else f" and {self.extra.text}")

    @property
    def names(self) -> tuple[str, ...]:
        return () if self.extra is None else self.extra.names

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(getattr(self.extra, "labels", ()))

    def __call__(self, values: Mapping[str, Any]) -> Floats:
        return np.asarray(np.sqrt(values[_VARIANCE] + (0.0 if self.extra is None else self.extra(values) ** 2)))


class KnownCovariance(Conditional):
    """``matrix`` follows the rows of one table. Its diagonal gives way to the square of the model's `TotalSigma`."""

    text = "a known covariance"

    def __init__(self, matrix: Floats) -> None:
        self._matrix = matrix
        self._last: tuple[Any, Floats, Floats] | None = None

    def hidden(self, inputs: Inputs, n: int) -> dict[str, Any]:
        # The curve can still be drawn on other rows, whose errors are unknown.
        return {_ROW: np.arange(n), _VARIANCE: np.diag(self._matrix) if n == len(self._matrix) else np.full(n, np.nan)}

    def check(self, model: Model, rows: Rows) -> None:
        if rows.y.size != len(self._matrix):
            raise InputError(
                f"covariance is {len(self._matrix):,} by {len(self._matrix):,}, but the table has {rows.y.size:,} "
                "rows. It belongs to the rows of one table, in their order, so it cannot be combined with a test table "
                "or with leaving rows out."
            )

    def expected(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats, residuals: Floats) -> tuple[Any, Any]:
        if np.ndim(sigma) < 2:
            whitener = self._whitener(rows, sigma)
            deviation = 1 / np.diag(whitener)
            return residuals - deviation * (residuals @ whitener.T), deviation
        # Sets of parameters often differ in the curve alone, and then share a factorisation.
        residuals, sigma = np.broadcast_arrays(residuals, sigma)
        each = [self.expected(rows, symbols, *pair) for pair in zip(sigma, residuals, strict=True)]
        return np.array([mean for mean, _ in each]), np.array([deviation for _, deviation in each])

    def weights(self, rows: Rows, symbols: Mapping[str, Any], sigma: Floats) -> tuple[Any, Floats]:
        whitener = self._whitener(rows, sigma)
        deviation = 1 / np.diag(whitener)
        return sparse.csr_array(np.tril(-whitener * deviation[:, None], -1)), deviation

    def _whitener(self, rows: Rows, sigma: Floats) -> Floats:
        """The inverse of the Cholesky factor of the correlations."""
        row, last = rows.inputs[_ROW], self._last
        if last is None or not (np.array_equal(last[0], row) and np.array_equal(last[1], sigma)):
            correlations = self._matrix[np.ix_(row, row)] / sigma / sigma[:, None]
            np.fill_diagonal(correlations, 1.0)
            root, failed = linalg.lapack.dpotrf(correlations, lower=True)
            whitener = np.full_like(root, np.nan) if failed else linalg.lapack.dtrtri(root, lower=True)[0]
            self._last = last = row, sigma.copy(), whitener
        return last[2]
