"""Fit a mesoscopic model from several starts, and sort where they end into distinct optima."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, integer, one_of, positive
from misspec._errors import InputError, warn
from misspec._jobs import run_jobs
from misspec.neuro.population.inference._choice import choice_covariance
from misspec.neuro.population.inference._climb import Summit, back_propagation, fisher_scoring, square_root_of_inverse
from misspec.neuro.population.inference._doubts import fit_doubts, prior_conflicts
from misspec.neuro.population.inference._free import USUALLY_FREE, FreeParameters
from misspec.neuro.population.inference._miscount import size_doubts
from misspec.neuro.population.inference._objective import LogPosterior
from misspec.neuro.population.inference._results import Fit, Optimum
from misspec.neuro.population.mesoscopic import MesoscopicModel, as_fitted, check_recording
from misspec.neuro.population.recordings import Recording, trials_of

_METHODS = {"fisher": fisher_scoring, "backprop": back_propagation}


def fit(
    model: MesoscopicModel,
    data: Recording | Sequence[Recording],
    *,
    free: Iterable[str] = USUALLY_FREE,
    fixed: Iterable[str] = (),
    priors: Mapping[str, Any] | None = None,
    starts: int | Sequence[Mapping[str, float]] = 8,
    spread: float = 1.0,
    method: str = "fisher",
    max_passes: int = 500,
    n_jobs: int | None = None,
    rng: Seed = None,
) -> Fit:
    """Find the local maxima of the posterior of a mesoscopic model.

    Parameters
    ----------
    model
        Supplies the fixed values, the first start, the bin width and the history length.
    data
        One recording, or several independent trials. They may see only some of the model's neurons.
    free, fixed
        Names (``"tau_m[E]"``) or whole kinds (``"tau_m"``). What is in ``free`` and not in ``fixed`` is fitted. A kind
        leaves out weights where p is 0, and adaptation where j_theta is 0.
    priors
        A frozen SciPy distribution by name or kind, in place of the broad default. Its support bounds the parameter.
        None means no prior, so ``dict.fromkeys(free)`` gives maximum likelihood.
    starts
        How many: the model's own values, then random ones round them. Or the starting values of each, by name.
    spread
        The standard deviation of random starts, in units of a factor e (3 mV for weights, 5 mV for potentials).
    method
        ``"fisher"`` is Fisher scoring. ``"backprop"`` is L-BFGS with gradients from PyTorch.
    max_passes
        The passes over the data after which a start gives up.
    n_jobs
        How many starts run at once, through joblib. It does not change the result.
    """
    if not isinstance(model, MesoscopicModel):
        raise InputError(f"model must be a MesoscopicModel, not {type(model).__name__}. Use MesoscopicModel(network).")
    recordings = trials_of(data)
    for recording in recordings:
        check_recording(model._dynamics, recording)
    parameters = FreeParameters(model.network, free, fixed, {} if priors is None else priors)
    posterior = LogPosterior(model, recordings, parameters)
    points = _starting_points(model, parameters, starts, positive(spread, "spread"), np.random.default_rng(rng))
    limit = integer(max_passes, "max_passes", minimum=posterior.passes_per_curvature + 1)
    work = partial(_climb, model, recordings, parameters, one_of(method, "method", _METHODS), limit)
    summits = list(run_jobs(work, points, n_jobs=n_jobs, description="Fitting", total=len(points)))

    distinct, reached = _distinct(posterior, summits)
    optima = tuple(_optimum(posterior, summit, reached.count(index)) for index, summit in enumerate(distinct))
    table = pd.DataFrame(
        {
            "optimum": pd.array(reached, dtype="Int64"),
            "log_posterior": [summit.point.log_posterior for summit in summits],
            "converged": [summit.converged for summit in summits],
            "n_passes": [summit.n_passes for summit in summits],
        }
    ).rename_axis("start")
    doubts = [
        *size_doubts(posterior, distinct[0]),
        *fit_doubts(optima[0], recordings, len(summits)),
        *prior_conflicts(parameters, distinct[0]),
    ]
    return Fit(optima, table, warn(doubts), posterior, tuple(distinct))


def _climb(
    model: MesoscopicModel, recordings: list[Recording], free: FreeParameters, method: str, limit: int, start: Floats
) -> Summit:
    return _METHODS[method](LogPosterior(model, recordings, free), start, limit)


def _starting_points(
    model: MesoscopicModel,
    free: FreeParameters,
    starts: int | Sequence[Mapping[str, float]],
    spread: float,
    rng: np.random.Generator,
) -> list[Floats]:
    if isinstance(starts, Sequence) and starts and all(isinstance(values, Mapping) for values in starts):
        networks = [model.network.with_parameters(values) for values in starts]
        held = {name: value for name, value in model.network.parameters.items() if name not in free.names}
        for index, network in enumerate(networks):
            if moved := held.items() - network.parameters.items():
                raise InputError(f"Start {index} sets {min(moved)[0]}, which is not free. Set it in the model instead.")
        return [free.coordinates(network) for network in networks]
    centre = free.coordinates(model.network)
    count = integer(starts, "starts, unless it is a list of starting values,")
    return [centre, *rng.normal(centre, spread, (count - 1, len(centre)))]


def _distinct(posterior: LogPosterior, summits: list[Summit]) -> tuple[list[Summit], list[int | None]]:
    """The optima, best first, and which one each start reached. Only the best may be unconverged."""
    distinct: list[Summit] = []
    reached: list[int | None] = [None] * len(summits)
    for start, summit in sorted(enumerate(summits), key=lambda pair: -pair[1].point.log_posterior):
        near = [index for index, known in enumerate(distinct) if posterior.separation(known.point, summit.point) < 1]
        if near:
            reached[start] = near[0]
            if summit.converged and not distinct[near[0]].converged:
                distinct[near[0]] = summit
        elif summit.converged or not distinct:
            reached[start] = len(distinct)
            distinct.append(summit)
    return distinct, reached


def _optimum(posterior: LogPosterior, summit: Summit, n_starts: int) -> Optimum:
    free, point = posterior.free, summit.point
    root, slopes = square_root_of_inverse(summit.curvature.precision), free.slopes(point.coordinates)
    laplace = root @ root.T
    choice = choice_covariance(posterior, point, laplace) * np.outer(slopes, slopes)
    covariance = laplace * np.outer(slopes, slopes) + choice
    large = free.large_changes(point.coordinates)
    left_open = (
        np.linalg.norm(square_root_of_inverse(summit.curvature.information * np.outer(large, large)), axis=1) > 1
    )
    return Optimum(
        model=as_fitted(posterior.model_at(point.coordinates), len(free.names), posterior.recordings),
        parameters=free.named_values(point.coordinates),
        errors=dict(zip(free.names, np.sqrt(np.diag(covariance)).tolist(), strict=True)),
        choice_errors=dict(zip(free.names, np.sqrt(np.diag(choice)).tolist(), strict=True)),
        covariance=pd.DataFrame(covariance, index=free.names, columns=free.names),
        undetermined=tuple(name for name, is_open in zip(free.names, left_open, strict=True) if is_open),
        log_likelihood=point.log_likelihood,
        log_posterior=point.log_posterior,
        n_starts=n_starts,
        converged=summit.converged,
    )
