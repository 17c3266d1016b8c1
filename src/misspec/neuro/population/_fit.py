"""Fit a mesoscopic model from several starts, and sort where they end into distinct optima."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from misspec._checks import Floats, Seed, integer, one_of, positive
from misspec._errors import InputError, warn
from misspec._jobs import run_jobs
from misspec._progress import printable
from misspec.neuro.population._climb import Summit, back_propagation, fisher_scoring, square_root_of_inverse
from misspec.neuro.population._free import USUALLY_FREE, FreeParameters
from misspec.neuro.population._mesoscopic import (
    SMALLEST_PROBABILITY,
    MesoscopicModel,
    check_recording,
    spike_probability,
)
from misspec.neuro.population._network import KINDS, locate
from misspec.neuro.population._objective import LogPosterior
from misspec.neuro.population._posterior import PosteriorSample, run_ensemble
from misspec.neuro.population._recording import Recording, first_scored

_METHODS = {"fisher": fisher_scoring, "backprop": back_propagation}
# After three time constants, 5 % of a wrong state is left.
_TIME_CONSTANTS = 3


@dataclass(frozen=True, eq=False)
class Optimum:
    """One local maximum of the posterior.

    Attributes
    ----------
    model
        The model at this optimum.
    values, errors
        Each free parameter and its Laplace standard error, in the parameter's own unit.
    covariance
        The Laplace covariance of the values: the inverse of Fisher's information plus the priors' precision.
    undetermined
        Parameters that the data alone leave open by more than a factor e, or by 3 mV for a weight and 5 mV for a
        potential. Their values and errors owe much to the priors.
    log_likelihood, log_posterior
        In nats. The posterior is unnormalised, and is a density of the logarithms of positive parameters.
    n_starts
        How many starts ended here.
    converged
        Whether a further full step promised less than 0.005 nats.
    """

    model: MesoscopicModel = field(repr=False)
    values: dict[str, float]
    errors: dict[str, float]
    covariance: pd.DataFrame = field(repr=False)
    undetermined: tuple[str, ...]
    log_likelihood: float
    log_posterior: float
    n_starts: int
    converged: bool


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The result of `fit`. It prints as a table.

    Attributes
    ----------
    optima
        All distinct optima, best first.
    starts
        A row for each start: ``optimum`` (its index in ``optima``, or missing if it stopped short of any),
        ``log_posterior``, ``converged``, and ``n_passes`` over the data.
    warnings
        Doubts about the best optimum.
    """

    optima: tuple[Optimum, ...]
    starts: pd.DataFrame
    warnings: tuple[str, ...]
    _posterior: LogPosterior
    _summits: tuple[Summit, ...]

    @property
    def model(self) -> MesoscopicModel:
        """The model at the best optimum."""
        return self.optima[0].model

    @property
    def models(self) -> dict[str, MesoscopicModel]:
        """The model at each optimum, by name, as `misspec.compare` takes them."""
        return {f"optimum {index}": optimum.model for index, optimum in enumerate(self.optima)}

    def sample_posterior(
        self, *, optimum: int = 0, n_steps: int = 500, n_walkers: int | None = None, rng: Seed = None
    ) -> PosteriorSample:
        """Sample the posterior round one optimum with emcee. Walkers seldom cross to another optimum.

        Every step costs each walker one pass over the data. There are four walkers for each parameter by default, and
        at least 16. The first third of the steps is dropped.
        """
        summit = self._summits[integer(optimum, "optimum", minimum=0, maximum=len(self.optima) - 1)]
        sample = run_ensemble(self._posterior, summit, n_steps, n_walkers, np.random.default_rng(rng))
        warn(sample.warnings)
        return sample

    def __repr__(self) -> str:
        columns = {}
        for title, optimum in zip(self.models, self.optima, strict=True):
            cells = {}
            for name, value in optimum.values.items():
                unit = KINDS[locate(optimum.model.network, name)[0]].unit
                mark = " ?" if name in optimum.undetermined else ""
                cells[f"{name} ({unit})".removesuffix(" ()")] = f"{value:.4g} ± {optimum.errors[name]:.2g}{mark}"
            cells["log posterior"] = f"{optimum.log_posterior:.1f}"
            cells["starts"] = f"{optimum.n_starts} of {len(self.starts)}"
            columns[title] = cells
        legend = ["? marks what the data do not determine."] * any(optimum.undetermined for optimum in self.optima)
        return printable("\n".join([pd.DataFrame(columns).to_string(), *legend, *self.warnings]))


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
        One recording, or several independent trials.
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
    recordings: list[Any] = list(data) if isinstance(data, Sequence) and len(data) else [data]
    for recording in recordings:
        check_recording(model, recording)
    parameters = FreeParameters(model.network, free, fixed, priors or {})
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
    doubts = [*_doubts(optima[0], recordings, len(summits)), *_conflicts(parameters, distinct[0])]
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
    root = free.slopes(point.coordinates)[:, None] * square_root_of_inverse(summit.curvature.precision)
    large = free.large_changes(point.coordinates)
    left_open = (
        np.linalg.norm(square_root_of_inverse(summit.curvature.information * np.outer(large, large)), axis=1) > 1
    )
    return Optimum(
        model=posterior.model_at(point.coordinates),
        values=free.named_values(point.coordinates),
        errors=dict(zip(free.names, np.linalg.norm(root, axis=1).tolist(), strict=True)),
        covariance=pd.DataFrame(root @ root.T, index=free.names, columns=free.names),
        undetermined=tuple(name for name, is_open in zip(free.names, left_open, strict=True) if is_open),
        log_likelihood=point.log_likelihood,
        log_posterior=point.log_posterior,
        n_starts=n_starts,
        converged=summit.converged,
    )


def _doubts(best: Optimum, recordings: list[Recording], n_starts: int) -> Iterator[str]:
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


def _conflicts(free: FreeParameters, best: Summit) -> Iterator[str]:
    """Name the priors against which the data pull by more than three standard errors."""
    pull = best.curvature.gradient - free.prior_derivatives(best.point.coordinates)[0]
    strained = pull**2 > 9 * np.diag(best.curvature.information) + 1e-6
    if best.converged and strained.any():
        names = ", ".join(np.array(free.names)[strained])
        yield f"The prior holds {names} away from what the data ask for, and the errors leave that out. Widen it."


def _n_impossible(model: MesoscopicModel, data: Recording) -> int:
    clipped = spike_probability(model, data) == SMALLEST_PROBABILITY
    return int(np.sum(clipped & (data.counts[first_scored(data) :] > 0)))
