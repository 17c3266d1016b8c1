"""The reasons to doubt the best optimum of a fit."""

from collections.abc import Iterator

import numpy as np

from misspec.neuro.population.inference._climb import Summit
from misspec.neuro.population.inference._free import FreeParameters
from misspec.neuro.population.inference._results import Optimum
from misspec.neuro.population.mesoscopic import SMALLEST_PROBABILITY, MesoscopicModel, spike_probability
from misspec.neuro.population.recordings import Recording, first_scored

# After three time constants, 5 % of a wrong state is left.
_TIME_CONSTANTS = 3


def fit_doubts(best: Optimum, recordings: list[Recording], n_starts: int) -> Iterator[str]:
    model, network = best.model, best.model.network
    if not best.converged:
        yield "The best start did not converge, so its values and errors are rough. Raise max_passes, or add starts."
    elif best.n_starts == 1 and n_starts > 2:
        yield f"Only one of {n_starts} starts reached the best optimum, so there may be a better one. Add starts."
    if best.undetermined:
        yield (
            f"The data do not determine {', '.join(best.undetermined)}. "
            "Fix some of them, or record for longer or under a stronger input."
        )
    slowest = max(network.tau_m.max(), network.tau_theta[network.j_theta > 0].max(initial=0))
    if (burn_in := min(data.burn_in for data in recordings)) < _TIME_CONSTANTS * slowest:
        yield (
            f"The burn-in of {burn_in:g} s is short beside the slowest time constant, {slowest:.2g} s. Unless the "
            f"record truly began {model.start}, the fit is biased: raise burn_in to about {5 * slowest:.2g} s."
        )
    for name, history, tau_m in zip(network.sizes, model.history, network.tau_m, strict=True):
        if history * model.dt < _TIME_CONSTANTS * tau_m:
            yield (
                f"The history of population {name!r}, {history} bins, is short beside its tau_m of {tau_m:.2g} s. "
                f"Fit again with a history of {5 * tau_m / model.dt:.0f} bins or more."
            )
    if n_impossible := sum(_n_impossible(model, data) for data in recordings):
        yield (
            f"{n_impossible} bins hold spikes where the model expects none at all, and the fit cannot learn from them. "
            "Look for artefacts or synchronous volleys, and check the sizes and the input."
        )


def prior_conflicts(free: FreeParameters, best: Summit) -> Iterator[str]:
    """Name the priors against which the data pull by more than three standard errors."""
    pull = best.curvature.gradient - free.prior_derivatives(best.point.coordinates)[0]
    strained = pull**2 > 9 * np.diag(best.curvature.information) + 1e-6
    if best.converged and strained.any():
        names = ", ".join(np.array(free.names)[strained])
        yield f"The prior holds {names} away from what the data ask for, and the errors leave that out. Widen it."


def _n_impossible(model: MesoscopicModel, data: Recording) -> int:
    clipped = spike_probability(model._dynamics, data) == SMALLEST_PROBABILITY
    return int(np.sum(clipped & (data.counts[first_scored(data) :] > 0)))
