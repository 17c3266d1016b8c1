"""Fitting several starts and putting them in order."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import linear_sum_assignment

from misspec._checks import Floats
from misspec._jobs import run_jobs
from misspec.flows.network import FlowNetwork
from misspec.flows.training._epochs import FlowSchedule, train
from misspec.flows.training._initialisation import Principal, choose_start
from misspec.flows.training._residuals import ReconstructionErrors, measure_errors

_LEAST_CORE = 16


@dataclass(frozen=True)
class FlowSettings:
    n_states: int
    n_blocks: int
    n_hidden: int
    schedule: FlowSchedule


@dataclass(frozen=True, eq=False)
class TrainedStart:
    """One start at its best epoch. ``history`` is the held-out loss before training and after each epoch."""

    network: FlowNetwork
    history: Floats
    converged: bool
    errors: ReconstructionErrors


def untrained(
    rows: Floats, steps: Floats, principal: Principal, design: FlowSettings, rng: np.random.Generator
) -> FlowNetwork:
    # The core has room for the ordered axes, the directions in which they bend, and the offsets between states.
    core = min(rows.shape[1], max(_LEAST_CORE, 2 * design.schedule.n_ordered) + design.n_states - 1)
    start, splits = choose_start(
        rows, steps, principal, states=design.n_states, core=core, blocks=design.n_blocks, rng=rng
    )
    return FlowNetwork(start, core=core, splits=splits, hidden=design.n_hidden, rng=rng)


def fit_starts(
    rows: Floats,
    held_out: Floats,
    steps: Floats,
    principal: Principal,
    design: FlowSettings,
    streams: list[np.random.Generator],
    n_jobs: int | None,
) -> list[TrainedStart]:
    """One fit for each stream, best first. States are numbered by the best fit's weights, and alike in all fits."""
    work = partial(_fit_one, rows, held_out, steps, principal, design)
    if len(streams) == 1:  # its own bar then shows the epochs
        trained = [work(streams[0])]
    else:
        trained = list(run_jobs(work, streams, n_jobs=n_jobs, description="Fitting flows", total=len(streams)))
    trained.sort(key=lambda outcome: outcome[1].min())

    best = trained[0][0]
    best.reorder_states(np.argsort(-best.mixture.logits.numpy(), kind="stable"))
    reference = np.exp(best.log_posterior(held_out))
    for network, _, _ in trained[1:]:
        overlap = reference.T @ np.exp(network.log_posterior(held_out))
        network.reorder_states(linear_sum_assignment(overlap, maximize=True)[1])
    return [
        TrainedStart(
            network, history, converged, measure_errors(network, held_out, principal.axes, design.schedule.n_ordered)
        )
        for network, history, converged in trained
    ]


def _fit_one(
    rows: Floats, held_out: Floats, steps: Floats, principal: Principal, design: FlowSettings, rng: np.random.Generator
) -> tuple[FlowNetwork, Floats, bool]:
    network = untrained(rows, steps, principal, design, rng)
    return network, *train(network, rows, held_out, steps, design.schedule, rng)
