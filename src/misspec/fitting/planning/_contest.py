"""What new rows would do to one model, if another were right. The caller silences NumPy's warnings."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting._rows import Rows
from misspec.fitting.models import Estimate
from misspec.fitting.optimiser import Objective

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(9)
_COUNTS, _STRATA = 40, 32
# The rows so far are stood for by at most this many of them.
_OLD_ROWS = 200
# In nats. A row that rules a model out outright counts for this much, since one row alone never decides a verdict.
_MOST = 30.0


class Outlook(NamedTuple):
    """The refitted ``rival``, and each site's expected excess of its loss over the truth's.

    The rest describe that excess summed over all rows: its mean, its variance, and the sum of its squares.
    """

    rival: Floats
    excess: Floats
    gain: float
    variance: float
    squares: float


class Contest:
    """``truth`` is taken to be right as fitted. ``sites`` holds each model's inputs there, the truth's first."""

    def __init__(self, truth: Estimate, rival: Estimate, sites: tuple[Rows, Rows]) -> None:
        self.truth, self.rival = truth, rival
        n = self.truth.rows.y.size
        old = np.linspace(0, n - 1, min(n, _OLD_ROWS)).astype(np.intp)
        inputs = [
            {name: np.concatenate([column[old], new.inputs[name]]) for name, column in fit.rows.inputs.items()}
            for fit, new in zip((self.truth, self.rival), sites, strict=True)
        ]
        at = self.truth.model.at(inputs[0], self.truth.values)
        self._y, self._weights = _outcomes(self.truth.model.law, at, old.size + sites[0].y.size)
        self._observed = self.rival.losses(self.rival.rows) - self.truth.losses(self.truth.rows)
        self._inputs, self._old, self._before = inputs, np.full(old.size, n / old.size), 0.0
        self._before = self.outlook(np.zeros(sites[0].y.size)).gain - float(self._observed.sum())

    def outlook(self, counts: Floats, start: Floats | None = None) -> Outlook:
        """With ``counts`` new rows at the sites, after both models are refitted to the old rows and the new."""
        sizes = np.concatenate([self._old, counts])
        rival = self._refit(1, self.rival, sizes, self.rival.values if start is None else start)
        # Quadrature leaves the truth a hair from its own best fit, which would count for something over many rows.
        truth = self._refit(0, self.truth, sizes, self.truth.values)
        own, other = self._losses(0, self.truth, truth[None]), self._losses(1, self.rival, rival[None])
        excess = np.where(np.isfinite(own), np.fmin(other - own, _MOST), 0.0)[:, 0]
        mean, square = ((self._weights * excess**power).sum(axis=0) for power in (1, 2))
        new, n_old = slice(self._old.size, None), self._old.size
        # The old rows keep their luck, but the rival now misses them differently.
        squares = max(float(self._observed @ self._observed), float(sizes[:n_old] @ square[:n_old]))
        return Outlook(
            rival,
            mean[new],
            float(sizes @ mean - self._before),
            float(counts @ (square - mean**2)[new]),
            squares + float(counts @ square[new]),
        )

    def _losses(self, side: int, fit: Estimate, points: Floats, chosen: Any = slice(None)) -> Floats:
        """(outcomes, points, rows)."""
        inputs = {name: column[chosen] for name, column in self._inputs[side].items()}
        y = self._y[:, None, chosen]
        losses = fit.model.law.loss(y, fit.model.at(inputs, points))
        return np.broadcast_to(losses, (len(y), len(points), y.shape[-1]))

    def _refit(self, side: int, fit: Estimate, sizes: Floats, start: Floats) -> Floats:
        chosen = np.flatnonzero(sizes)
        weights = (self._weights * sizes)[:, None, chosen]

        def losses(points: Floats) -> Floats:
            found = self._losses(side, fit, points, chosen)
            return np.asarray((weights * np.where(np.isfinite(found), found, 10 * _MOST)).sum(axis=0))

        found = Objective(losses, fit.model.parameters).descend(start[None], tolerance=1e-3, max_steps=40)
        return np.asarray(found.values[0])


def _outcomes(law: Any, at: Any, n: int) -> tuple[Floats, Floats]:
    """Outcomes (nodes, n) and their weights, which stand for the law's distribution on each row."""
    at = {name: np.broadcast_to(value, n) for name, value in at.items()}
    if law.discrete:
        low, high = law.quantile(np.array([[1e-4], [1 - 1e-4]]), at)
        nodes = int(min(np.nan_to_num(np.nanmax(high - low)) + 1, _COUNTS))
        edges = low - 1 + np.ceil((high - low + 1) / nodes) * np.arange(nodes + 1)[:, None]
        y, weights = np.minimum(np.round((edges[:-1] + 1 + edges[1:]) / 2), high), np.diff(law.cdf(edges, at), axis=0)
    else:
        levels, weights = special.ndtr(_NODES), _WEIGHTS[:, None]
        if law.adds_atoms and law.atoms(law.quantile(levels[:, None], at), at).any():
            levels, weights = (np.arange(_STRATA) + 0.5) / _STRATA, np.ones((_STRATA, 1))
        y = law.quantile(levels[:, None], at)
    weights = np.where(np.isfinite(law.loss(y, at)), weights, 0.0)
    return y, np.nan_to_num(weights / weights.sum(axis=0))


def power(outlook: Outlook, *, extra: int, nested: bool, n: float, k: int, level: float) -> float:
    """The chance that the verdict on ``n`` rows puts the rival behind a truth with ``k`` parameters, ``extra`` more.

    It follows the verdict's tests: the likelihood ratio where the rival is ``nested`` in the truth, and otherwise the
    gain against its scatter over the rows.
    """
    gain, free = max(outlook.gain, 1e-12), max(n - k + 1, 2)
    if nested:
        needed = n * np.log1p(extra * special.fdtri(extra, free, 1 - 0.9 * level) / free)
        shrunk = min(1.0, 2 * gain / outlook.squares)
        margin, spread = np.sqrt(2 * gain * shrunk) - np.sqrt(needed), np.sqrt(outlook.variance * shrunk / (2 * gain))
    else:
        # Either model could have come out ahead, so the verdict's test is two-sided.
        needed = special.stdtrit(free, 1 - level / 2)
        margin = gain - max(extra, 0) - needed * np.sqrt(outlook.squares + max(abs(extra), 1))
        spread = np.sqrt(outlook.variance)
    return float(special.ndtr(margin / max(spread, 1e-12)))
