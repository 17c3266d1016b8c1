"""A model with random effects, on the rows of some subjects."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting._rows import Rows
from misspec.fitting.correlated import Series
from misspec.fitting.models import Model
from misspec.fitting.optimiser import Arguments
from misspec.fitting.subjects._integral import NODES, Integral
from misspec.fitting.subjects._nesting import Nesting
from misspec.fitting.subjects._spread import Spread

_ELEMENTS_AT_ONCE = 40_000
_REDRAWS = 20


class Cohort:
    """``values`` are (k,) or (b, k), and outcomes (n,) or (b, n). Errors within a subject may form a ``series``."""

    def __init__(self, model: Model, rows: Rows, spread: Spread, outer: str, series: Series | None) -> None:
        self._model, self._rows, self._spread, self._series = model, rows, spread, series
        self.nesting = Nesting(rows.inputs[outer], [rows.inputs[column] for _, column in spread.effects])
        # Each node of an equation that must be solved numerically is dear.
        self.nodes = min(NODES.get(self.nesting.size, 1), (7 if self.nesting.size == 1 else 3) if model.costly else 99)
        moving = {"mean", *(symbol for symbol, _ in spread.effects)}
        stated = [name for name, predictor in model.arguments.items() if moving & set(predictor.names)]
        self._varying = ("mean", *stated)

    def subject_losses(self, values: Floats, y: Floats, nodes: int | None = None) -> Floats:
        return self._in_batches(lambda integral: integral.losses, values, y, nodes)

    def row_losses(self, values: Floats, y: Floats) -> Floats:
        return self._in_batches(Integral.row_losses, values, y, None)

    def symbols(self, values: Floats, y: Floats) -> dict[str, Any]:
        """The model's symbols, with each subject at its most likely effects."""
        effects = self._integral(values[None], y[None], self.nodes).mode.effects[0]
        return self._spread.shifted(self._model.symbols(self._rows.inputs, values), self.nesting.on_rows(effects))

    def moments(self, values: Floats, y: Floats) -> Floats:
        """The curve and the width of each row (2, n), given its subject's earlier rows."""
        centre, root = self._beliefs(values, y)
        at = self._arguments(values[None], y[None], centre + np.concatenate([0 * root[:1], root, -root])[None])
        mean, count = at["mean"][0], len(root)
        width = np.broadcast_to(self._model.law.width(at), at["mean"].shape)[0, 0]
        changes = np.nan_to_num(mean[1 : count + 1] - mean[count + 1 :]) / 2
        return np.stack([mean[0], np.sqrt(width**2 + (changes**2).sum(axis=0))])

    def normal_scores(self, values: Floats, y: Floats) -> Floats:
        """Those of P(Y < y) and P(Y ≤ y) for each row (2, n), given its subject's earlier rows."""
        if self._model.law.least_squares:
            mean, width = self.moments(values, y)
            return np.tile((y - mean) / width, (2, 1))
        centre, root = self._beliefs(values, y)
        points = _even_normals(len(root))
        sums, counts = np.zeros((2, y.size)), np.zeros(y.size)
        for some in np.array_split(points, min(len(points), -(-len(points) * y.size // (10 * _ELEMENTS_AT_ONCE)))):
            at = self._arguments(values[None], y[None], (centre + np.tensordot(some, root, 1))[None])
            ranges = np.array(self._model.law.cdf_range(y, at))[:, 0]
            possible = np.isfinite(ranges).all(axis=0)
            sums, counts = sums + np.where(possible, ranges, 0.0).sum(axis=1), counts + possible.sum(axis=0)
        return np.asarray(special.ndtri(np.clip(sums / counts, 0, 1)))

    def draw(self, values: Floats, rng: np.random.Generator, size: tuple[int, ...]) -> Floats:
        shape = (int(np.prod(size)), self.nesting.subject.size)
        if self._series is None:
            drawn = self._model.law.draw(self._drawn_arguments(values, rng, shape[0]), shape, rng)
        else:
            drawn = self.perturbed(values, np.zeros(()), 1.0, rng.standard_normal(shape), rng)
        return np.asarray(drawn).reshape(*size, -1)

    def perturbed(
        self, values: Floats, bias: Floats, level: float, scatter: Floats, rng: np.random.Generator
    ) -> Floats:
        at = self._drawn_arguments(values, rng, len(scatter))
        if self._series is not None:
            scatter = self._series.coloured(
                self._rows, self._model.symbols(self._rows.inputs, values), at["sigma"], scatter
            )
        return np.asarray(self._model.law.perturbed(at, bias, level, scatter, rng))

    def _drawn_arguments(self, values: Floats, rng: np.random.Generator, count: int) -> Arguments:
        """The law's arguments for new subjects. One that the law rules out is drawn again, and at last made typical."""
        model, nesting = self._model, self.nesting
        symbols = model.symbols(self._rows.inputs, values)
        normals = rng.standard_normal((count, nesting.count, nesting.size))
        for attempt in range(_REDRAWS + 1):
            at = model.evaluate(self._spread.shifted(symbols, nesting.on_rows(normals)))
            impossible = np.broadcast_to(~model.law.possible(at), (count, nesting.subject.size))
            again = nesting.totals(impossible.astype(np.float64)) > 0
            if not again.any():
                break
            normals[again] = rng.standard_normal((again.sum(), nesting.size)) * (attempt < _REDRAWS - 1)
        return at

    def _beliefs(self, values: Floats, y: Floats) -> tuple[Floats, Floats]:
        """For each row, given the earlier ones: the mean of its effects (n, e), and their axes of spread (e, n, e)."""
        count = len(self._spread.effects)
        centre, covariance = np.empty((y.size, count)), np.empty((y.size, count, count))
        for rows, mean, spread, _ in self._integral(values[None], y[None], self.nodes).filtered():
            centre[rows], covariance[rows] = mean[0], spread[0]
        variances, axes = np.linalg.eigh(np.nan_to_num(covariance))
        return centre, (axes * np.sqrt(np.abs(variances))[:, None]).transpose(2, 0, 1)

    def _in_batches(self, result: Callable[[Integral], Floats], values: Floats, y: Floats, nodes: int | None) -> Floats:
        shape = np.broadcast_shapes(values.shape[:-1], y.shape[:-1])
        starts = None
        if values.ndim > 1 and values.shape[-2] > 2 and y.shape[-2:-1] in ((), (1,)):
            # Sets of parameters for the same outcomes lie close together, so the first finds the effects for all.
            pilot = self._in_batches(lambda integral: integral.mode.effects, values[..., :1, :], y, nodes)
            starts = pilot.reshape(-1, self.nesting.count, self.nesting.size).repeat(shape[-1], axis=0)
        values, y = (
            np.broadcast_to(part, (*shape, part.shape[-1])).reshape(-1, part.shape[-1]) for part in (values, y)
        )
        size = max(1, _ELEMENTS_AT_ONCE // (y.shape[1] * self.nesting.size))
        found = [
            result(self._integral(values[part], y[part], nodes or self.nodes, None if starts is None else starts[part]))
            for part in (slice(first, first + size) for first in range(0, len(y), size))
        ]
        return np.concatenate(found).reshape(*shape, -1)

    def _integral(self, values: Floats, y: Floats, nodes: int, start: Floats | None = None) -> Integral:
        arguments = functools.partial(self._arguments, values, y)
        return Integral(self._model.law, y[:, None], arguments, self._varying, self.nesting, nodes, start)

    def _arguments(self, values: Floats, y: Floats, normals: Floats) -> Arguments:
        b, m, n, _ = normals.shape
        symbols = self._model.symbols(self._rows.inputs, values.repeat(m, axis=0))
        symbols = self._spread.shifted(symbols, normals.reshape(b * m, n, -1))
        at = self._model.evaluate(symbols)
        if self._series is not None:
            at = self._series.given(self._model.law, Rows(self._rows.inputs, y.repeat(m, axis=0)), symbols, at)
        for name, value in at.items():
            if name in self._varying:
                at[name] = np.broadcast_to(value, (b * m, n)).reshape(b, m, n)
            elif np.ndim(value) == 2:
                at[name] = value[::m, None]
        return at


@functools.cache
def _even_normals(size: int) -> Floats:
    """Standard normal points that are spread evenly: Sobol's, moved off the edges."""
    from scipy.stats import qmc

    count = 512
    rest = qmc.Sobol(size, scramble=False).random(count) + 0.5 / count
    return np.asarray(special.ndtri(rest))
