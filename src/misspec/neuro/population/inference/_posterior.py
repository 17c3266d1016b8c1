"""Draws from the posterior round one optimum, by emcee."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from misspec._checks import Floats, integer
from misspec._progress import progress
from misspec.neuro.population.inference._climb import Summit, square_root_of_inverse
from misspec.neuro.population.inference._free import FreeParameters
from misspec.neuro.population.inference._objective import LogPosterior

# Chains shorter than this many autocorrelation times underestimate that time itself.
_AUTOCORRELATION_TIMES = 20
_DRAWS_PER_WALKER = 8


@dataclass(frozen=True, eq=False)
class PosteriorSample:
    """The result of `Fit.sample_posterior`.

    Attributes
    ----------
    draws
        A column for each free parameter, in its own unit; rows are indexed by (step, walker).
    effective_size
        By parameter: the number of draws over their integrated autocorrelation time.
    acceptance
        The share of proposals that were accepted.
    warnings
        Doubts about the sample.
    """

    draws: pd.DataFrame
    effective_size: dict[str, float]
    acceptance: float
    warnings: tuple[str, ...]


def run_ensemble(
    posterior: LogPosterior, summit: Summit, n_steps: int, n_walkers: int | None, rng: np.random.Generator
) -> PosteriorSample:
    import emcee

    free = posterior.free
    n_steps, n_free = integer(n_steps, "n_steps", minimum=12), len(free.names)
    n_walkers = integer(max(4 * n_free, 16) if n_walkers is None else n_walkers, "n_walkers", minimum=2 * n_free + 2)
    # Walkers move in coordinates in which the weights' ridges are straight and the Laplace approximation is round.
    centre, bend = summit.point.coordinates, _bend(free)
    basis = (np.eye(n_free) + centre[:, None] * bend) @ square_root_of_inverse(summit.curvature.precision)
    laplace = stats.multivariate_t(np.zeros(n_free), df=8)

    def unbent(whitened: Floats) -> tuple[Floats, Floats]:
        """The free coordinates, and the log Jacobian of that map, which is triangular."""
        offsets = whitened @ basis.T
        log_factors = -offsets @ bend.T
        return (centre + offsets) * np.exp(log_factors), log_factors.sum(axis=-1)

    def log_posteriors(whitened: Floats) -> Floats:
        coordinates, log_jacobian = unbent(whitened)
        densities = free.log_priors(coordinates).sum(axis=1) + log_jacobian
        for walker in np.flatnonzero(np.isfinite(densities)):
            densities[walker] += posterior.log_likelihood(posterior.probability(coordinates[walker]))
        return np.asarray(densities)

    def from_laplace(whitened: Floats, _: object) -> tuple[Floats, Floats]:
        proposed = laplace.rvs(len(whitened), random_state=rng).reshape(whitened.shape)
        return proposed, laplace.logpdf(whitened) - laplace.logpdf(proposed)

    # Independent proposals mix at once where the posterior is nearly normal; the ensemble's follow curved ridges.
    moves = [(emcee.moves.MHMove(from_laplace), 0.3), (emcee.moves.DEMove(), 0.7)]
    sampler = emcee.EnsembleSampler(n_walkers, n_free, log_posteriors, moves=moves, vectorize=True)
    seeded = np.random.RandomState(rng.integers(2**32)).get_state()
    # Walkers start at draws from the approximation, picked by importance weight (Gumbel's trick, with no repeats).
    drawn = rng.standard_normal((_DRAWS_PER_WALKER * n_walkers, n_free))
    weights = log_posteriors(drawn) + (drawn**2).sum(axis=1) / 2 + rng.gumbel(size=len(drawn))
    start = emcee.State(drawn[np.argsort(-weights)[:n_walkers]], random_state=seeded)
    with progress("Sampling the posterior", n_steps) as advance:
        for _ in sampler.sample(start, iterations=n_steps):
            advance()

    chain = unbent(sampler.get_chain(discard=n_steps // 3))[0]
    with np.errstate(invalid="ignore"):  # a walker that never moved has no autocorrelation
        times = np.maximum(np.nan_to_num(emcee.autocorr.integrated_time(chain, tol=0), nan=len(chain)), 1)
    doubts = []
    if len(chain) < (needed := _AUTOCORRELATION_TIMES * max(times.max(), 3)):
        doubts.append(
            f"Only {len(chain)} steps were kept, and {free.names[times.argmax()]} needs {needed:.0f} or more, "
            "so the effective sizes are too hopeful. Raise n_steps."
        )
    rows = pd.MultiIndex.from_product([range(len(chain)), range(n_walkers)], names=["step", "walker"])
    return PosteriorSample(
        draws=pd.DataFrame(free.values(chain).reshape(-1, n_free), index=rows, columns=free.names),
        effective_size=dict(zip(free.names, (len(rows) / times).tolist(), strict=True)),
        acceptance=float(sampler.acceptance_fraction.mean()),
        warnings=tuple(doubts),
    )


def _bend(free: FreeParameters) -> Floats:
    """The data fix w · tau_m / delta_u of a target far better than w. These are the powers, (weight, other)."""
    powers = {"tau_m": 1.0, "delta_u": -1.0}
    return np.array(
        [
            [powers.get(other, 0.0) * (kind == "w" and own[0] == index[0]) for other, own in free.places]
            for kind, index in free.places
        ]
    )
