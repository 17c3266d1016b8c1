"""Whether a rival fits so much better that a model is behind, where held-out signs say too little.

Against a rival that contains the model, the ratio is calibrated on data simulated from the model, so for linear models
with Gaussian noise it is the F test. Against any other rival that would only show that the model is not true, which is
no news; there the ratio is set against its own scatter over the rows, as in Vuong's test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from misspec._checks import Floats
from misspec.fitting._rows import Rows
from misspec.fitting.models import Estimate
from misspec.selection import child_seed
from misspec.selection.verdict import Ratio

# Simulations stop after the first of these totals at which the answer is plain.
_SIMULATIONS = (39, 119, 399)
# With more rows the F law is near enough, and it must do for costly models and beyond this much work, counted as data
# sets times rows times parameters. A few simulations then only tell whether the rival contains the model.
_FEW_ROWS, _MOST_WORK, _PROBES = 100, 100_000, 3
# Beyond this many units the signs are as powerful as Vuong's test, and a second test would only add errors.
_FEW_UNITS = 60
# A search over periods or breakpoints is taken to try at most this many independent places for each row.
_PLACES_PER_ROW = 10
# Searches are simulated only up to this many rows times parameters.
_MOST_SEARCHED = 3_000
# A rival that can imitate the model never fits its data worse by more than this many nats.
_SLACK = 0.25
_OTHER_OPTIMA = 2


@dataclass(frozen=True, eq=False)
class _Gains:
    """Statistics of the rival's gain on each row, of shape (data sets, rows)."""

    name: str
    model: Estimate
    rival: Estimate

    @property
    def extra(self) -> int:
        return len(self.rival.values) - len(self.model.values)

    @cached_property
    def observed(self) -> Floats:
        return (self.model.losses(self.model.rows) - self.rival.losses(self.rival.rows))[None]

    @cached_property
    def units(self) -> NDArray[np.intp] | None:
        return None if self.model.groups is None else pd.factorize(self.model.groups)[0]

    @property
    def n_units(self) -> int:
        return self.observed.size if self.units is None else int(self.units.max()) + 1

    @property
    def dependent(self) -> bool:
        """Whether the rival's likelihood itself allows for rows that depend on each other."""
        return bool(self.rival.model.dependence.text)

    @property
    def searchable(self) -> bool:
        return self.observed.size * len(self.rival.values) <= _MOST_SEARCHED

    def scatter(self, gains: Floats) -> Floats:
        centred = gains - gains.mean(axis=1, keepdims=True)
        if self.units is not None:
            centred = np.array([np.bincount(self.units, row) for row in centred])
        return np.asarray((centred**2).sum(axis=1))

    def deviance(self, gains: Floats) -> Floats:
        """Twice the gain, less where the noise law understates its scatter, as with uneven noise or an outlier.

        If the law is right, the squared scatter of a small gain is about twice that gain.
        """
        twice = np.maximum(2 * gains.sum(axis=1), 0)
        if self.dependent:
            return np.asarray(np.nan_to_num(twice))
        inflation = self.scatter(gains) / twice
        return np.asarray(np.nan_to_num(twice / (np.maximum(inflation, 1) if self.units is None else inflation)))

    def nested_p(self, gains: Floats) -> Floats:
        """By the F law, which is exact for linear models and near enough to rank the others."""
        deviance, n = self.deviance(gains), gains.shape[1]
        if self.units is not None and not self.dependent:
            df = max(self.n_units - self.extra, 1)
            return np.asarray(special.fdtrc(self.extra, df, deviance * df / self.n_units / self.extra))
        df = max(n - len(self.rival.values) + 1, 1)
        return np.asarray(special.fdtrc(self.extra, df, np.expm1(deviance / n) * df / self.extra))

    def could_be_nested(self, level: float) -> bool:
        # On a bound, such as a variance of zero, the true p-value is half of the χ² law's.
        return self.extra > 0 and special.chdtrc(self.extra, self.deviance(self.observed)[0]) < 2 * level

    def vuong_p(self) -> float:
        """Two-sided, after the corrected AIC's penalties."""
        n, sizes = self.observed.size, np.array([len(self.model.values), len(self.rival.values)])
        if self.n_units > _FEW_UNITS or n < sizes.max() + 2:
            return 1.0
        penalties = sizes * n / (n - sizes - 1)
        df = min(n - sizes.max() + 1, self.n_units - 1)
        variance = self.scatter(self.observed)[0] * self.n_units / df + max(abs(self.extra), 1)
        return float(2 * special.stdtr(df, -(self.observed.sum() + penalties[0] - penalties[1]) / np.sqrt(variance)))


@np.errstate(all="ignore")
def likelihood_ratio(
    estimates: Mapping[str, Estimate], restarts: int, name: str, ahead: Sequence[str], level: float, entropy: int
) -> Ratio | None:
    """The test that puts model ``name`` behind one of the rivals ``ahead`` of it at this ``level``, if there is one."""
    model = estimates[name]
    if not model.converged:
        return None
    pairs = [_Gains(other, model, rival) for other, rival in sorted(estimates.items()) if other != name]
    leading = [pair for pair in pairs if pair.name in ahead and pair.observed.sum() > 0]
    rng = np.random.default_rng(child_seed(entropy, "likelihood ratio", name))
    if suspects := [pair for pair in leading if pair.could_be_nested(level)]:
        # Any larger model could have been the one that leads by chance, so all of them are simulated.
        trial = _Bootstrap(model, [pair for pair in pairs if pair.extra > 0], restarts, rng)
        if found := trial.test(suspects, level):
            return found
    for pair in sorted(leading, key=_Gains.vuong_p)[:1]:
        if (p := pair.vuong_p() * len(pairs)) < level:
            return Ratio(pair.name, p)
    return None


def _places(fit: Estimate) -> int:
    """How many parameters a search picked from many places: frequencies, narrow peaks, steps and breakpoints."""
    problem = fit.model.likelihood(fit.rows)
    values = fit.values[: len(problem.names)]
    if not values.size or (curve := problem.separable()) is None:
        return 0
    seen = problem.inspect(values, np.ones(values.size, dtype=bool))
    nudged = np.clip(values + np.diag(seen.spacing), problem.lower, problem.upper)
    shapes = (problem.curve(nudged) != problem.curve(values[None])).any(axis=1)
    sharp = (seen.reach < 0.1 * np.abs(values)) | np.isinf(seen.reach)
    return int((seen.jumps | (sharp & shapes & ~curve.linear)).sum())


def _refitted(fit: Estimate, outcomes: Floats) -> Floats:
    """Each row's loss after a fit to each set of ``outcomes``.

    From a limit, such as a rate of zero, or from one optimum of several, a descent finds less than the real fit's
    restarts would. Chance would then seem to gain less than it does.
    """
    starts = [fit.values, *(values for values, _ in fit.others[:_OTHER_OPTIMA])]
    if fit.undetermined or fit.others or not fit.converged:
        starts.append(fit.model._some_start())
    losses = np.array([fit.moved_to(values).refit_many(outcomes)[1] for values in starts])
    best = np.nan_to_num(losses.sum(axis=2), nan=np.inf).argmin(axis=0)
    return np.asarray(losses[best, np.arange(len(outcomes))])


@dataclass(eq=False)
class _Bootstrap:
    """Data sets simulated from ``model``, to which it and the ``larger`` ones are fitted."""

    model: Estimate
    larger: list[_Gains]
    restarts: int
    rng: np.random.Generator

    def test(self, suspects: Sequence[_Gains], level: float) -> Ratio | None:
        observed = {pair.name: float(pair.nested_p(pair.observed)[0]) for pair in suspects}
        n, fits = self.model.rows.y.size, [self.model, *(pair.rival for pair in self.larger)]
        plain = level / (_PLACES_PER_ROW * n * len(self.larger))
        costly = any(fit.model.costly or fit.model.dependence.text for fit in fits)
        work = n * sum(len(fit.values) for fit in fits)
        totals = [total for total in _SIMULATIONS if total * work <= _MOST_WORK and total > 1 / level]
        if costly or n > _FEW_ROWS or min(observed.values()) < plain:
            totals = []
        searched = set() if costly or min(observed.values()) < plain else self._rugged(suspects)

        gains = self._gains(self.larger, totals[0]) if totals and not searched else self._gains(suspects, _PROBES)
        nested = [name for name in observed if np.quantile(gains[name].sum(axis=1), 0.25, method="lower") > -_SLACK]
        if not (nested := nested or sorted(searched)):
            return None
        rival = min(nested, key=observed.__getitem__)
        if rival in searched:
            p = self._searched_p(next(pair for pair in suspects if pair.name == rival), observed[rival], level)
        elif totals and not searched:
            p = self._simulated_p(gains, totals, observed[rival], level)
        else:
            p = observed[rival] * len(self.larger)
        return Ratio(rival, p) if p < level else None

    def _simulated_p(self, gains: dict[str, Floats], totals: Sequence[int], observed: float, level: float) -> float:
        """How often the surest of the larger models is as sure by chance. ``gains`` are the first simulations'."""
        exceeding = done = 0
        for total in totals:
            gains = self._gains(self.larger, total - done) if done else gains
            smallest = np.min([pair.nested_p(gains[pair.name]) for pair in self.larger], axis=0)
            exceeding, done = exceeding + int((smallest <= observed).sum()), total
            if min(special.bdtr(exceeding, done, level), special.bdtrc(exceeding - 1, done, level)) < 0.02:
                break
        return (exceeding + 1) / (done + 1)

    def _searched_p(self, pair: _Gains, observed: float, level: float) -> float:
        """The smallest exact test: the real ratio must beat every simulated one, so the first to beat it ends it."""
        count = int(1 / level)
        if count > _SIMULATIONS[1] or observed * len(self.larger) > level or not pair.searchable:
            return 1.0
        outcomes = self.model.simulate(self.rng, count)
        for y, own in zip(outcomes, self.model.refit_many(outcomes)[1], strict=True):
            if pair.nested_p((own - self._searched(pair.rival, y))[None])[0] <= observed * len(self.larger):
                return 1.0
        return 1 / (count + 1)

    def _rugged(self, pairs: Sequence[_Gains]) -> set[str]:
        """The rivals for which a search beats a fit from their own values, as it does for a period or a breakpoint.

        Their real fit had the search, and so must the simulated ones.
        """
        outcomes, rugged = self.model.simulate(self.rng, 4), set()
        for pair in pairs:
            if not pair.searchable:
                rugged |= {pair.name} if _places(pair.rival) > _places(self.model) else set()
                continue
            _, losses, converged = pair.rival.refit_many(outcomes)
            # A fit that runs off towards a limit is in no local optimum, and a search would only follow it at length.
            for index in np.flatnonzero(converged)[:2]:
                if self._searched(pair.rival, outcomes[index]).sum() < losses[index].sum() - 1:
                    rugged.add(pair.name)
                    break
        return rugged

    def _searched(self, fit: Estimate, y: Floats) -> Floats:
        """Each row's loss after a whole fit to the outcomes ``y``."""
        model, rows = fit.model, Rows(fit.rows.inputs, y)
        problem, optimum = model.dependence.optimise(model, rows, restarts=self.restarts, rng=self.rng, warm=None)
        if not np.isfinite(optimum.total):
            return np.full(y.shape, np.inf)
        return model.losses(rows, problem.complete(optimum.values[None])[0])

    def _gains(self, pairs: Sequence[_Gains], count: int) -> dict[str, Floats]:
        outcomes = self.model.simulate(self.rng, count)
        own = self.model.refit_many(outcomes)[1]
        gains = {pair.name: own - _refitted(pair.rival, outcomes) for pair in pairs}
        # A rival that cannot be fitted to such data does not contain the model.
        return {name: np.where(np.isfinite(gain).all(1, keepdims=True), gain, -1.0) for name, gain in gains.items()}
