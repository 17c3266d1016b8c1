"""Training one start on the likelihood and the nested reconstruction penalty."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from misspec._checks import Floats
from misspec._progress import progress
from misspec.flows.network import CHUNK, FlowNetwork

_PATIENCE_STEPS = 45
# A bend that the start has not foreseen is found only after a plateau, so nothing counts as a stall at first.
_GRACE_STEPS = 300
_MOST_GRACE_EPOCHS = 100
_RATE_CUTS = 2
_CUT = 0.3
# The least fall of the held-out loss that counts as progress, in nats per sample.
_PROGRESS = 0.02
# Widths must shrink by orders of magnitude while the map bends by a little.
_MIXTURE_RATE = 5.0
_ROWS_TO_SORT_BY = 512


@dataclass(frozen=True)
class FlowSchedule:
    n_ordered: int
    penalty: float
    learning_rate: float
    batch_size: int
    max_epochs: int


def objective(network: FlowNetwork, x: Tensor, n_kept: Tensor, penalty: float) -> Tensor:
    """The mean of -log p / D + penalty × squared error / D, with ``n_kept`` (n,) latent coordinates kept.

    The error is in units of the starting variance within states, so that the penalty has no unit.
    One random number of kept coordinates a sample estimates the whole nested penalty in a single inverse pass.
    """
    bijection, mixture = network.bijection(), network.mixture
    y = network.standardise(x)
    z = bijection.encode(y)
    log_densities = mixture.log_densities(z)
    loss = -mixture.joint(log_densities).logsumexp(-1).mean() / x.shape[1]
    if not penalty:
        return loss
    filled = mixture.fill(z, log_densities, torch.arange(x.shape[1]) < n_kept[:, None])
    error = torch.nn.functional.mse_loss(bijection.decode(filled), y)
    return loss + penalty / float(mixture.spread.square().mean()) * error


class FlowTrainer:
    """Adam steps on batches of rows, which are dequantised afresh each time."""

    def __init__(self, network: FlowNetwork, steps: Floats, schedule: FlowSchedule, rng: np.random.Generator) -> None:
        self.network, self.steps, self.schedule, self.rng = network, steps, schedule, rng
        named = dict(network.named_parameters())
        self.parameters = list(named.values())
        mixture = [named.pop(name) for name in list(named) if name.startswith("mixture.")]
        rate = schedule.learning_rate
        groups: list[dict[str, Any]] = [
            {"params": list(named.values())},
            {"params": mixture, "lr": _MIXTURE_RATE * rate},
        ]
        self.optimiser = torch.optim.Adam(groups, lr=rate, betas=(0.9, 0.99), fused=True)

    @torch.enable_grad()
    def step(self, rows: Floats) -> None:
        if self.steps.any():
            rows = rows + self.steps * self.rng.uniform(-0.5, 0.5, rows.shape)
        n_kept = torch.from_numpy(self.rng.integers(1, self.schedule.n_ordered + 1, len(rows)))
        self.optimiser.zero_grad()
        objective(self.network, torch.from_numpy(rows), n_kept, self.schedule.penalty).backward()
        torch.nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self.optimiser.step()

    def slow_down(self) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] *= _CUT


def train(
    network: FlowNetwork,
    rows: Floats,
    held_out: Floats,
    steps: Floats,
    schedule: FlowSchedule,
    rng: np.random.Generator,
) -> tuple[Floats, bool]:
    """Train until the held-out loss has stalled at each of three falling learning rates, and keep the best epoch.

    Returns the held-out loss before training and after each epoch, and whether it stalled within the epochs allowed.
    """
    trainer = FlowTrainer(network, steps, schedule, rng)
    n_batches = math.ceil(len(rows) / schedule.batch_size)
    patience = math.ceil(_PATIENCE_STEPS / n_batches)
    grace = min(_GRACE_STEPS / n_batches, _MOST_GRACE_EPOCHS)
    history = [_held_out_loss(network, held_out, schedule)]
    best = _snapshot(network)
    mark, waited, cuts, least_fall = history[0], 0, 0, _PROGRESS / rows.shape[1]
    with progress("Training a flow") as advance:
        while cuts <= _RATE_CUTS and len(history) <= schedule.max_epochs:
            network.train()
            for batch in np.array_split(rng.permutation(len(rows)), n_batches):
                trainer.step(rows[batch])
            loss = _held_out_loss(network, held_out, schedule)
            if loss < min(history):
                best = _snapshot(network)
            history.append(loss)
            mark, waited = (loss, 0) if loss < mark - least_fall else (mark, waited + 1)
            if waited >= patience and len(history) > grace:
                network.load_state_dict(best)
                # An axis that training has straightened keeps its early place, since no small step swaps two axes.
                network.sort_axes(torch.tensor(rows[:: len(rows) // _ROWS_TO_SORT_BY + 1]))
                if (loss := _held_out_loss(network, held_out, schedule)) < min(history) - least_fall:
                    best, mark, history[-1] = _snapshot(network), loss, loss
                network.load_state_dict(best)
                trainer.slow_down()
                waited, cuts = 0, cuts + 1
            advance(note=f"held-out loss {loss:.4f}")
    network.load_state_dict(best)
    network.zero_grad()
    network.requires_grad_(False)
    return np.array(history), cuts > _RATE_CUTS


@torch.no_grad()
def _held_out_loss(network: FlowNetwork, held_out: Floats, schedule: FlowSchedule) -> float:
    network.eval()
    total = 0.0
    for first in range(0, len(held_out), CHUNK):
        rows = torch.tensor(held_out[first : first + CHUNK])
        n_kept = torch.arange(len(rows)) % schedule.n_ordered + 1
        total += len(rows) * float(objective(network, rows, n_kept, schedule.penalty))
    return total / len(held_out) if math.isfinite(total) else math.inf


def _snapshot(network: FlowNetwork) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}
