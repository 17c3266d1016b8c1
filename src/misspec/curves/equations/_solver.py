"""Many initial value problems of one system, solved by SciPy's LSODA in bounded time.

A call of the rates costs Python far more than arithmetic, so the problems are stacked into one system with a banded
Jacobian. They then share their steps, which also makes their differences smooth in the parameters. LSODA's error
norm is the largest of the components', so each problem meets the tolerance by itself.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from misspec._checks import Floats
from misspec.curves.equations._rates import ALLOWED, ALLOWED_PER_TIME, FASTEST, HEAD, LAST, ORIGIN, Rates

TOLERANCE = 1e-9
PRECISION = 1e-8

# Below this share of its size, a state's error is absolute.
_FLOOR = 1e-3
_EQUATIONS_AT_ONCE = 2_000
_ELEMENTS_AT_ONCE = 10_000_000
_CALLS_PER_SPAN = 300


class _Patience(NamedTuple):
    """The calls of the rates that a solution may take, and the factor by which its states may grow.

    ``overall`` and ``per_output`` are released as time passes, so that a crawl is stopped early.
    """

    at_once: int
    overall: int
    per_output: int
    growth: float


# Problems of all sorts in one stack get the least, since one may hold up the rest.
_MIXED = _Patience(1_000, 2_000, 0, 1e12)
_ALIKE = _Patience(2_500, 15_000, 100, 1e20)
_PATIENT = _Patience(50_000, 500_000, 100, np.inf)


def solve(rates: Rates, problems: Floats, which: Any, times: Floats, *, patient: bool) -> Floats:
    """The states (e, n) of problem ``which[e]`` at ``times[e]``: the initial ones before 0, and NaN where it fails.

    A row of ``problems`` holds the initial values, and then the settings of the rates.
    """
    states = np.full((which.size, rates.n), np.nan)
    grid, places = np.unique(np.maximum(times, 0.0), return_inverse=True)
    possible = np.asarray(np.isfinite(problems[:, : rates.n]).all(axis=1))
    possible[which[~np.isfinite(times)]] = False

    def attempt(members: Any, patience: _Patience) -> bool:
        position = np.full(len(problems), -1)
        position[members] = np.arange(members.size)
        wanted = np.flatnonzero(position[which] >= 0)
        own, place = np.unique(places[wanted], return_inverse=True)
        path = _solve_stack(rates, problems[members], grid[own], patience)
        if path is not None:
            states[wanted] = path[place, position[which[wanted]]]
        return path is not None

    size = max(1, min(_EQUATIONS_AT_ONCE, _ELEMENTS_AT_ONCE // grid.size) // rates.n)
    candidates, patience = np.flatnonzero(possible), _PATIENT if patient else _ALIKE
    for first in range(0, candidates.size, size):
        stack = candidates[first : first + size]
        groups = [stack[group] for group in _alike(problems[stack])]
        if len(groups) > 1 and attempt(stack, _MIXED):
            continue
        for group in groups:
            if not attempt(group, patience) and group.size > 1:
                for member in group:
                    attempt(member[None], patience)
    return states


def _alike(problems: Floats) -> Iterator[Any]:
    """Groups of rows whose numbers are within a factor of about 2 of their group's first."""
    left = np.arange(len(problems))
    while left.size:
        rows = problems[left]
        near = ~(np.abs(rows - rows[0]) > (np.abs(rows) + np.abs(rows[0])) / 3).any(axis=1)
        yield left[near]
        left = left[~near]


def _solve_stack(rates: Rates, problems: Floats, times: Floats, patience: _Patience) -> Floats | None:
    """The states (times, problems, n) at rising ``times``, or None if any problem fails."""
    from scipy.integrate import ODEintWarning, odeint

    n, end, kernel = rates.n, float(times[-1]), rates.kernel()
    y, settings = problems[:, :n], problems[:, n:]
    path = np.tile(y, (times.size, 1, 1))
    work, out = np.concatenate([np.zeros(HEAD), settings.ravel()]), np.empty(y.size)
    # Each Jacobian takes calls in proportion to the number of states.
    at_once, overall = (1 + n / 10) * np.array([patience.at_once, patience.overall + patience.per_output * times.size])
    band = {"ml": n - 1, "mu": n - 1} if len(problems) > 1 else {}
    for first, last in rates.switches.spans(settings, end) if end > 0 else ():
        at_once += _CALLS_PER_SPAN
        work[[ALLOWED, ALLOWED_PER_TIME, ORIGIN, LAST]] = at_once + overall * first / end, overall / end, first, last
        inside = slice(*np.searchsorted(times, [first + 1e-14 * (last - first), last], side="right"))
        speeds = np.abs(rates.at((first + last) / 2, y, settings, np.empty_like(y)))
        sizes = _sizes(y, speeds * (last - first))
        floor = TOLERANCE * _FLOOR * sizes
        work[FASTEST] = patience.growth * np.fmax(speeds, sizes / (last - first)).sum()
        try:
            with warnings.catch_warnings(action="error", category=ODEintWarning):
                found = odeint(
                    kernel,
                    y.ravel(),
                    np.concatenate([[first], times[inside], [last]]) - first,
                    args=(work, out),
                    tfirst=True,
                    rtol=TOLERANCE,
                    atol=floor.ravel(),
                    tcrit=[last - first],
                    # Rates that follow the clock can change while the states give no warning of it.
                    hmax=end / 100 if rates.uses_time else 0.0,
                    mxstep=2**31 - 1,
                    **band,
                ).reshape(-1, *y.shape)
        except (FloatingPointError, ODEintWarning):
            return None
        # A state that has died away is left with a random sign, which would make its logarithm or root NaN.
        found = np.where(found > -100 * floor, np.abs(found), found)
        y = found[-1]
        path[inside], path[inside.stop :] = found[1:-1], y
    return path


def _sizes(y: Floats, reach: Floats) -> Floats:
    """A size for each state, in its units. One that starts from 0 takes it from its ``reach``, or the others."""
    sizes = np.abs(y)
    if not sizes.all():
        largest = sizes.max(axis=1, keepdims=True)
        sizes = np.where(sizes > 0, sizes, np.where(largest > 0, np.minimum(reach, largest), reach))
        smallest = np.where(sizes > 0, sizes, np.inf).min(axis=1, keepdims=True)
        sizes = np.where(sizes > 0, sizes, np.where(np.isfinite(smallest), smallest, 1.0))
    return np.maximum(sizes, 1e-200)
