"""emdcmp's functions under their own names and arguments, on the published process with its limits corrected.

Replace ``from emdcmp import ...`` by ``from misspec.emdcmp import ...``. The arguments for progress bars and
multiprocessing are accepted and have no effect, since a call takes milliseconds.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from misspec._checks import Floats, Seed, finite_array, integer, positive
from misspec._errors import InputError, warn
from misspec.emd import (
    MAX_PATHS,
    Grid,
    Process,
    checked_c,
    checked_losses,
    published_grid,
    quantiles,
    win_probabilities,
)

__all__ = ["Bemd", "draw_R_samples", "make_empirical_risk", "make_empirical_risk_ppf"]

_Ppf: TypeAlias = Callable[[Floats], ArrayLike]
_MAX_RES = 16


def make_empirical_risk_ppf(risk_samples: ArrayLike) -> Callable[[ArrayLike], Floats]:
    """The quantile function of pointwise losses: the k-th of L lies at k / (L + 1), joined and prolonged by lines."""
    return partial(_evaluate, np.sort(checked_losses(risk_samples, "risk_samples")))


make_empirical_risk = make_empirical_risk_ppf
"""Another name for `make_empirical_risk_ppf`, which emdcmp's documentation uses."""


def draw_R_samples(
    mixed_risk_ppf: _Ppf,
    synth_risk_ppf: _Ppf,
    c: float,
    *,
    res: int = 8,
    M: int = 128,
    max_M: int = 1024,
    relstderr_tol: float = 2**-5,
    path_progbar: object = None,
    print_relstderr: bool = False,
    rng: Seed = None,
) -> Floats:
    """Draw risks from the quantile functions of the observed ("mixed") and the simulated ("synth") losses.

    Paths have 2^``res`` cells. ``M`` are drawn, then more, up to ``max_M``, until the standard error of their mean
    is below ``relstderr_tol`` times that mean.
    """
    grid = _grid(mixed_risk_ppf, synth_risk_ppf, res, "")
    (risks,), error = _draw([grid], c, M, max_M, relstderr_tol, rng)
    if print_relstderr:
        print(f"Relative standard error {error:.3g} from {len(risks)} paths.")
    if error > relstderr_tol:
        warn([f"After {len(risks)} paths the mean risk has a relative standard error of {error:.2g}. Raise max_M."])
    return risks


def Bemd(
    mixed_risk_ppfA: _Ppf,
    mixed_risk_ppfB: _Ppf,
    synth_risk_ppfA: _Ppf,
    synth_risk_ppfB: _Ppf,
    c: float,
    *,
    res: int = 7,
    M: int = 4096,
    max_M: int = 4096,
    relstderr_tol: float = 2**-5,
    progbarA: object = "auto",
    progbarB: object = "auto",
    use_multiprocessing: bool = True,
    rng: Seed = None,
) -> np.float64:
    """P(R_A < R_B), with ties counting ½. It draws 4,096 paths a model by default, where emdcmp starts from 32."""
    grids = [_grid(mixed_risk_ppfA, synth_risk_ppfA, res, "A"), _grid(mixed_risk_ppfB, synth_risk_ppfB, res, "B")]
    risks, _ = _draw(grids, c, M, max_M, relstderr_tol, rng)
    return np.float64(win_probabilities(risks, grids)[0][0, 1])


def _evaluate(ordered: Floats, levels: ArrayLike) -> Floats:
    return quantiles(ordered, finite_array(levels, "The levels"))


def _grid(mixed: _Ppf, synth: _Ppf, res: int, suffix: str) -> Grid:
    levels = np.linspace(0, 1, 2 ** integer(res, "res", maximum=_MAX_RES) + 1)

    def nodes(ppf: _Ppf, what: str) -> Floats:
        if not callable(ppf):
            raise InputError(f"{what} must be a quantile function. Make one with make_empirical_risk_ppf(losses).")
        values = finite_array(ppf(levels), f"{what} on {len(levels)} levels from 0 to 1", item="level")
        rising = np.maximum.accumulate(values) if values.shape == levels.shape else None
        if rising is None or (rising - values).max() > 1e-9 * np.abs(values).max():
            raise InputError(f"{what} must give one value for each level, and never decrease.")
        return rising

    return published_grid(nodes(mixed, f"mixed_risk_ppf{suffix}"), nodes(synth, f"synth_risk_ppf{suffix}"))


def _draw(
    grids: Sequence[Grid], c: float, first: int, most: int, tolerance: float, rng: Seed
) -> tuple[list[Floats], float]:
    """Equally many risks for each grid, and the largest relative standard error of their means."""
    wanted, most = integer(first, "M", maximum=MAX_PATHS), integer(most, "max_M", maximum=MAX_PATHS)
    tolerance, generator = positive(tolerance, "relstderr_tol"), np.random.default_rng(rng)
    processes = [Process(grid, checked_c(c)) for grid in grids]
    risks = np.empty((len(grids), 0))
    while True:
        risks = np.hstack([risks, [process.risks(wanted - risks.shape[1], generator) for process in processes]])
        level = np.maximum(np.abs(risks.mean(axis=1, keepdims=True)), 1e-8)
        error = float((risks / level).std(axis=1).max() / np.sqrt(wanted))
        if error <= tolerance or wanted >= most:
            return list(risks), error
        wanted = min(int(wanted * min((error / tolerance) ** 2, 2)) + 1, 2 * wanted, most)
