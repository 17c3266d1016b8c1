"""The public functions: check two arrays of losses, then ask the process."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, integer, one_of
from misspec._errors import warn
from misspec.emd._grid import PROCESSES, Grid, checked_losses, grid_doubts, make_grid
from misspec.emd._process import Process, checked_c, checked_paths

_MAX_STORED_PATHS = 10**5
_MOST_UNPOOLED = 512


@dataclass(frozen=True)
class Moments:
    """The exact ``mean`` and standard deviation ``std`` of a risk distribution."""

    mean: float
    std: float


@dataclass(frozen=True, eq=False)
class Paths:
    """Quantile functions of the loss, at the N + 1 ``levels`` from 0 to 1.

    ``observed`` and ``simulated`` have shape (N + 1,), and ``draws`` has shape (n_paths, N + 1).
    """

    levels: Floats
    observed: Floats
    simulated: Floats
    draws: Floats


def sample_risk(
    observed: ArrayLike,
    simulated: ArrayLike,
    *,
    c: float,
    n_paths: int = 4096,
    process: str = "cell-mean",
    rng: Seed = None,
) -> Floats:
    """Draw the risk that a model might have on replications of the experiment.

    Each draw is the integral of a random quantile function of the loss. These scatter about the observed one with
    metric variance c δ², where δ is its distance from the simulated one (René and Longtin, 2025).

    Parameters
    ----------
    observed, simulated
        The model's pointwise losses on real data and on its own simulations; 1-D, of any two lengths.
    c
        How much uncertainty a discrepancy stands for. At 0, ``"cell-mean"`` gives the mean observed loss.
    process
        ``"cell-mean"``, whose end points come from tail means, or ``"published"``, as in emdcmp.

    Returns
    -------
    An array of ``n_paths`` risks, each with exactly the law of the process. Up to 512 are independent. Beyond that,
    some share those fine details of their paths that hardly move the risk, which adds about 1% to the Monte Carlo error
    at most.
    """
    grid, doubts = _grid(observed, simulated, process)
    warn(doubts)
    n_paths = checked_paths(n_paths)
    return Process(grid, checked_c(c)).risks(n_paths, np.random.default_rng(rng), pooled=n_paths > _MOST_UNPOOLED)


def sample_paths(
    observed: ArrayLike,
    simulated: ArrayLike,
    *,
    c: float,
    n_paths: int = 32,
    process: str = "cell-mean",
    rng: Seed = None,
) -> Paths:
    """Draw the quantile functions themselves, independently. `sample_risk` has the law of their integrals.

    For up to 512 paths and the same arguments, it gives those very integrals.
    """
    grid, doubts = _grid(observed, simulated, process)
    warn(doubts)
    n_paths = integer(n_paths, "n_paths", maximum=_MAX_STORED_PATHS)
    return paths_on(grid, checked_c(c), n_paths, np.random.default_rng(rng))


def risk_moments(observed: ArrayLike, simulated: ArrayLike, *, c: float, process: str = "cell-mean") -> Moments:
    """The mean and standard deviation of what `sample_risk` draws, computed without drawing."""
    grid, doubts = _grid(observed, simulated, process)
    warn(doubts)
    return Moments(*Process(grid, checked_c(c)).moments())


def paths_on(grid: Grid, c: float, n_paths: int, rng: np.random.Generator) -> Paths:
    draws = Process(grid, c).paths(n_paths, rng)
    return Paths(grid.levels, grid.offset + grid.observed, grid.offset + grid.simulated, draws)


def _grid(observed: ArrayLike, simulated: ArrayLike, process: str) -> tuple[Grid, list[str]]:
    one_of(process, "process", PROCESSES)
    observed, simulated = checked_losses(observed, "Observed losses"), checked_losses(simulated, "Simulated losses")
    grid = make_grid(observed, simulated, process)
    return grid, [f"{doubt[0].upper()}{doubt[1:]}." for doubt in grid_doubts(grid, len(simulated))]
