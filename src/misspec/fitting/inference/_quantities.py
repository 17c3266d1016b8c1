"""The parameters of a fit and what is derived from them, each with its errors and its interval."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from misspec._checks import Floats
from misspec.fitting._differences import Differences
from misspec.fitting._words import with_error
from misspec.fitting.inference._profile import Profile
from misspec.fitting.inference._sandwich import Sandwich, StandardErrors, sandwich
from misspec.fitting.models import Estimate, Independent

LEVEL = 0.95
_MANY_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Inference:
    """Vectors follow ``names``: the parameters, and then the derived quantities."""

    estimate: Estimate

    @cached_property
    def names(self) -> tuple[str, ...]:
        return *self.estimate.model.names, *self.estimate.model.derived

    @cached_property
    @np.errstate(all="ignore")
    def values(self) -> Floats:
        return np.asarray(self._quantities(self.estimate.values[None])[0])

    @cached_property
    @np.errstate(all="ignore")
    def sandwich(self) -> Sandwich:
        return sandwich(self.estimate)

    @cached_property
    @np.errstate(all="ignore")
    def errors(self) -> StandardErrors:
        found, k = self.sandwich.errors(self._slopes), self.estimate.values.size
        own = np.concatenate([np.sqrt(np.diag(self.estimate.covariance)), found.own[k:]])
        # The square of an error as small as 1e-200 is lost, as for the amplitude of an exponential in calendar years.
        own = np.where((own < 1e-150) | (own > 1e150), found.own, own)
        own[~np.isfinite(self.values) | (own == 0)] = np.nan
        return StandardErrors(own, np.where(np.isnan(own), np.nan, found.robust), found.degrees)

    @cached_property
    @np.errstate(all="ignore")
    def misfit(self) -> float | None:
        """How many times the model's own errors the sandwich's are, at most, if they differ much; otherwise None."""
        errors = StandardErrors(*(part[np.flatnonzero(~self.estimate.model.of_law)] for part in self.errors))
        known = np.isfinite(errors.robust)
        if errors.too_small(self.sandwich.clustered).any() or (known.any() and errors.too_large[known].all()):
            return float(np.nanmax(errors.robust / errors.own))
        return None

    def honest(self, errors: StandardErrors) -> tuple[Floats, Floats]:
        """The errors to print, and their degrees of freedom.

        A sandwich error is 0 for a parameter that one row or group alone determines, so where some are larger than the
        model's own, none is taken to be smaller.
        """
        robust = np.zeros(errors.own.shape, dtype=bool)
        if self.misfit is not None:
            robust = errors.robust > errors.own if self.misfit > 1 else errors.too_large
        return np.where(robust, errors.robust, errors.own), np.where(robust, errors.degrees, self.sandwich.degrees)

    @cached_property
    def remark(self) -> str | None:
        """Why the errors that are printed are not the model's own, if they are not."""
        if self.misfit is None:
            return None
        if self.misfit < 1:
            return f"sandwich errors, at most {self.misfit:.2g} of the model's own, since the rows scatter so little"
        cause = "rows of a group vary together" if self.sandwich.clustered else "the rows do not scatter as it says"
        return f"sandwich errors, up to {float(f'{self.misfit:.2g}'):,.10g} times the model's own, since {cause}"

    @cached_property
    def intervals(self) -> Floats:
        """(names, 2), by profile likelihood; NaN where there is no standard error."""
        return self.intervals_of(np.arange(len(self.names)))

    @cached_property
    def derived(self) -> dict[str, dict[str, Any]]:
        places = np.arange(self.estimate.values.size, len(self.names))
        ends = self.intervals[places] if "intervals" in vars(self) else self.intervals_of(places)
        return {
            self.names[place]: {
                "value": float(self.values[place]),
                "error": float(self.errors.own[place]),
                "robust_error": float(self.errors.robust[place]),
                "interval": tuple(interval),
            }
            for place, interval in zip(places, ends.tolist(), strict=True)
        }

    @np.errstate(all="ignore")
    def intervals_of(self, places: Any) -> Floats:
        """Where the sandwich errors are printed, the deviance is divided by their squared ratio to the model's own."""
        found, model = self.estimate, self.estimate.model
        ends = np.full((len(self.names), 2), np.nan)
        wanted = places[np.isfinite(self.errors.own[places])] if places.size else places
        if not wanted.size:
            return np.asarray(ends[places])
        errors, degrees = self.honest(self.errors)
        limits = (special.stdtrit(np.minimum(degrees, 1e12), (1 + LEVEL) / 2) * errors / self.errors.own) ** 2
        problem, n, free = model.problem(found.rows), found.rows.y.size, self.sandwich.degrees
        k = len(problem.names)
        least = problem.totals(found.values[None, :k])[0]

        def deviance(points: Floats) -> Floats:
            rise = 2 * (problem.totals(points) - least)
            # With sigma solved exactly, this is the F statistic of least squares.
            return np.asarray(rise if k == found.values.size else free * np.expm1(rise / n))

        def with_scale(points: Floats) -> Floats:
            return np.asarray(2 * (model.losses(found.rows, points).sum(axis=-1) - least) * free / n)

        def profiled(loss: Callable[[Floats], Floats], axes: Floats, chosen: Any, straight: bool) -> Floats:
            size, units = len(axes), self.errors.own[chosen]

            def quantities(points: Floats) -> Floats:
                whole = np.hstack([points, np.tile(found.values[size:], (len(points), 1))])
                return np.asarray(self._quantities(whole)[:, chosen] / units)

            profile = Profile(loss, quantities, found.values[:size], axes, lower[:size], upper[:size], model.costly)
            reached = profile.intervals(limits[chosen], maybe_straight=straight, confined=bool(found.undetermined))
            return np.asarray(reached * units[:, None])

        scaled = self._slopes[k:, wanted].any(axis=0)
        axes, lower, upper = self.sandwich.axes, model.lower, model.upper
        # Along Wald's straight line nothing shows that the noise could adapt, which matters unless rows are many.
        straight = type(model.dependence) is Independent and (
            n > _MANY_ROWS or model.exact_scale or len(model.varying) == 1
        )
        if (plain := wanted[~scaled]).size:
            ends[plain] = profiled(deviance, _square(axes[:k]), plain, straight)
        if k in wanted[scaled] and model.law.normal_residuals and errors[k] == self.errors.own[k]:
            ends[k] = found.values[k] * np.sqrt(n / special.chdtri(free, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]))
            scaled &= wanted != k
        if (others := wanted[scaled]).size:
            ends[others] = profiled(with_scale, axes, others, n > _MANY_ROWS)
        ends[: lower.size] = np.clip(ends[: lower.size], lower[:, None], upper[:, None])
        return np.asarray(ends[places])

    def texts(self) -> dict[str, str]:
        """Each value with the error to print."""
        return dict(
            zip(self.names, map(with_error, self.values.tolist(), self.honest(self.errors)[0].tolist()), strict=True)
        )

    def __str__(self) -> str:
        text = ", ".join(f"{name} = {value}" for name, value in self.texts().items())
        return f"{text} ({self.remark})" if self.remark else text

    def _quantities(self, points: Floats) -> Floats:
        model = self.estimate.model
        symbols = {**model.constants, **dict(zip(model.names, points.T[..., None], strict=True))}
        columns = [points]
        for name, formula in model.derived.items():
            columns.append(np.broadcast_to(formula(symbols), (len(points), 1)))
            symbols[name] = columns[-1]
        return np.hstack(columns)

    @cached_property
    def _slopes(self) -> Floats:
        found, model = self.estimate, self.estimate.model
        slopes = [np.eye(found.values.size)]
        for place in range(found.values.size, len(self.names)):
            one = Differences(lambda points, at=place: self._quantities(points)[:, [at]], model.lower, model.upper)  # type: ignore[misc]
            slopes.append(one.at(found.values) if found.values.size else np.empty((0, 1)))
        return np.hstack(slopes)


def _square(axes: Floats) -> Floats:
    """A root of the same covariance, without the columns that it does not need."""
    scales = np.hypot.reduce(axes, axis=1)[:, None]
    directions, sizes, _ = np.linalg.svd(np.nan_to_num(axes / scales), full_matrices=False)
    return np.asarray((scales * directions * sizes)[:, sizes > 1e-15])
