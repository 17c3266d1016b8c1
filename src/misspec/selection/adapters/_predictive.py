"""How well a posterior predicts each observation: its predictive density, WAIC and PSIS-LOO."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from misspec._checks import Floats, finite_array
from misspec._errors import InputError
from misspec._progress import progress
from misspec.selection._candidate import Losses
from misspec.selection.adapters._posterior import DrawMatrix, Posterior

# Above this posterior variance of an observation's log likelihood, WAIC is unreliable (Vehtari et al. 2017).
WAIC_VARIANCE_LIMIT = 0.4
MIN_LOO_DRAWS = 25
_SIMULATED_LOSSES = 2**16


@dataclass(frozen=True, eq=False)
class PredictiveDensities:
    """One value an observation, in nats, with any log-Jacobian added. ``loo`` and ``pareto_k`` come on request."""

    log_density: Floats
    variance: Floats
    loo: Floats | None
    pareto_k: Floats | None

    @property
    def waic(self) -> Floats:
        return self.log_density - self.variance


def predictive(name: str, posterior: Posterior, *, loo: bool = False) -> PredictiveDensities:
    draws = posterior._draws
    efficiency = _relative_efficiency(posterior) if loo else 1.0
    densities, variances, smoothed = [], [], []
    with progress(f"Draws of {name}", draws.n_observations) as advance:
        for block in _checked_blocks(name, draws, "log likelihood", allow_some_zeros=posterior.held_out):
            densities.append(_log_mean_exp(block))
            if posterior.held_out or draws.n_draws == 1:
                variances.append(np.zeros(len(block)))
            else:
                variances.append((block - block[:, :1]).var(axis=1, ddof=1))
            if loo:
                smoothed += [_leave_one_out(row, efficiency) for row in block]
            advance(len(block))
    jacobian = _log_jacobian(posterior)
    elpd, shape = np.array(smoothed).T if loo else (None, None)
    return PredictiveDensities(
        np.concatenate(densities) + jacobian,
        np.concatenate(variances),
        None if elpd is None else elpd + jacobian,
        shape,
    )


def labelled(values: Floats, posterior: Posterior) -> Any:
    if posterior._draws.labels is None:
        return values
    import pandas as pd

    return pd.Series(values, index=posterior._draws.labels)


def posterior_losses(name: str, posterior: Posterior) -> tuple[Losses, dict[str, str]]:
    """Minus each observation's predictive log density, with WAIC's correction unless held out; and where that fails."""
    scores = predictive(name, posterior)
    if posterior.replicated is None:
        return Losses(labelled(-scores.waic, posterior)), unreliable(name, scores, posterior)
    replicated = DrawMatrix(posterior.replicated, posterior.unit, "replicated")
    count = min(replicated.n_draws, -(-_SIMULATED_LOSSES // replicated.n_observations))
    chosen = np.linspace(0, replicated.n_draws - 1, count).round().astype(int)
    blocks = _checked_blocks(name, replicated, "replicated log likelihood", allow_some_zeros=False)
    simulated = np.concatenate([block[:, chosen] for block in blocks])

    if posterior.replicated_log_jacobian is not None:
        jacobian = DrawMatrix(posterior.replicated_log_jacobian, posterior.unit, "replicated_log_jacobian")
        if jacobian.values.shape != replicated.values.shape:
            raise InputError(f"Model {name!r}: replicated_log_jacobian must have the shape of replicated.")
        blocks = _checked_blocks(name, jacobian, "replicated log-Jacobian", allow_some_zeros=False)
        simulated += np.concatenate([block[:, chosen] for block in blocks])
    elif np.ndim(_log_jacobian(posterior)):
        raise InputError(
            f"Model {name!r} has a log_jacobian for its observations, so the verdict needs one for its replicated "
            "data too. Pass replicated_log_jacobian: -ln of each replicated y, if the model describes ln y."
        )
    else:
        simulated += _log_jacobian(posterior)
    return Losses(labelled(-scores.waic, posterior), -simulated.ravel()), unreliable(name, scores, posterior)


def unreliable(name: str, scores: PredictiveDensities, posterior: Posterior) -> dict[str, str]:
    """For each of WAIC and LOO whose diagnostic fails, where it does."""
    k_limit = min(1 - 1 / np.log10(max(posterior._draws.n_draws, MIN_LOO_DRAWS)), 0.7)
    checks = {"elpd_waic": (scores.variance, WAIC_VARIANCE_LIMIT), "elpd_loo": (scores.pareto_k, k_limit)}
    return {
        criterion: f"{(values > limit).sum()} of {values.size} observations of {name!r} "
        f"(worst: {posterior._draws.place(int(values.argmax()))})"
        for criterion, (values, limit) in checks.items()
        if values is not None and values.max() > limit
    }


def reliability_doubts(failures: Sequence[Mapping[str, str]], criteria: Collection[str]) -> list[str]:
    """One warning a criterion, for all the models' results of `unreliable`."""
    causes = {
        "elpd_waic": "WAIC's correction for scoring the fitted data is unreliable where the log likelihood has a "
        f"posterior variance above {WAIC_VARIANCE_LIMIT}",
        "elpd_loo": "PSIS-LOO is unreliable where Pareto k is high",
    }
    places = {key: [each[key] for each in failures if key in each] for key in causes if key in criteria}
    return [f"{causes[key]}: at {'; '.join(found)}. Prefer held-out data." for key, found in places.items() if found]


def _log_jacobian(posterior: Posterior) -> Floats:
    given: Any = 0.0 if posterior.log_jacobian is None else posterior.log_jacobian
    labels = posterior._draws.labels
    given = given.to_series() if hasattr(given, "to_series") and given.ndim else given
    if labels is not None and hasattr(given, "reindex") and not given.index.equals(labels):
        if not (given.index.is_unique and labels.isin(given.index).all()):
            raise InputError("log_jacobian and log_likelihood label their observations differently.")
        given = given.reindex(labels)
    return finite_array(given, "log_jacobian")


def _checked_blocks(name: str, draws: DrawMatrix, what: str, *, allow_some_zeros: bool) -> Iterator[Floats]:
    start = 0
    for block in draws.blocks():
        if not np.isfinite(block).all():
            broken = ~(block < np.inf)
            if broken.any():
                row, draw = np.argwhere(broken)[0]
                count = sum(int((~(each < np.inf)).sum()) for each in draws.blocks())
                raise InputError(
                    f"Model {name!r}: the {what} of {draws.place(start + row)} is {block[row, draw]} at draw {draw}; "
                    f"{count} of {draws.n_draws * draws.n_observations} values are NaN or +inf. Mend their computation."
                )
            zeros = np.isneginf(block).sum(axis=1)
            fatal = np.flatnonzero(zeros == draws.n_draws if allow_some_zeros else zeros)
            if fatal.size:
                raise InputError(
                    f"Model {name!r} gives {draws.place(start + fatal[0])} zero probability: its {what} is -inf in "
                    f"{zeros[fatal[0]]} of {draws.n_draws} draws, so its variance and its expected loss are undefined. "
                    "Leave the model out; or, if the value underflowed, compute it in logarithms."
                )
        start += len(block)
        yield block


def _log_mean_exp(values: Floats) -> Floats:
    top = values.max(axis=-1, keepdims=True)
    result: Floats = top[..., 0] + np.log(np.exp(values - top).mean(axis=-1))
    return result


def _relative_efficiency(posterior: Posterior) -> float:
    """The mean effective sample size of the parameters over the number of draws, as ArviZ takes it."""
    if posterior.parameters is None:
        return 1.0
    from arviz_stats.base import array_stats

    values = np.asarray(posterior.parameters, dtype=np.float64)
    if values.ndim != 3:
        raise InputError(f"parameters must have shape (chains, draws, parameters), not {values.shape}.")
    values = values[:, :, np.isfinite(values).all(axis=(0, 1))]
    if len(values) == 1 or values.shape[1] < 4 or not values.size:
        return 1.0
    sizes = array_stats.ess(values, chain_axis=0, draw_axis=1, method="mean")
    return float(np.mean(sizes) / (values.shape[0] * values.shape[1]))


def _leave_one_out(log_likelihood: Floats, efficiency: float) -> tuple[float, float]:
    """One observation's elpd and Pareto k."""
    from arviz_stats.base import array_stats

    top = float(log_likelihood.max())
    centred = log_likelihood - top
    try:
        with np.errstate(all="ignore"):
            log_weights, shape = array_stats.psislw(centred, r_eff=efficiency)
    except ValueError:
        # The largest ratios are all equal. Bounded ratios need no smoothing.
        return top - float(_log_mean_exp(-centred)), -np.inf
    if not (np.isfinite(shape) and np.all(log_weights < np.inf)):
        return top - float(_log_mean_exp(-centred)), np.inf if np.ptp(centred) > 1 else -np.inf
    return top + float(_log_mean_exp(log_weights + centred) - _log_mean_exp(log_weights)), float(shape)
