"""What a fitted flow leaves unexplained in a sample, by the number of dimensions kept."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.flows.network import NARROWEST, FlowNetwork
from misspec.flows.surfaces import unexplained_variance

_MOST_ROWS = 4096
_NUDGE = 1e-6
_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class ReconstructionErrors:
    """Squared errors per sample, summed over channels.

    ``flow`` and ``pca`` are by number of dimensions kept, from 0 to the number ordered. ``by_state`` (K, D + 1) is the
    distance from each state's manifold of its ``counts`` (K,) samples. ``bent`` (K, ordered + 1) is the share of each
    latent dimension's variance that a quadratic in the earlier ones explains.
    """

    flow: Floats
    pca: Floats
    by_state: Floats
    counts: Floats
    bent: Floats

    def given_state(self, state: int | None = None) -> Floats:
        if state is not None and self.counts[state]:
            return np.asarray(self.by_state[state])
        return np.asarray(self.counts @ self.by_state / self.counts.sum())


def measure_errors(network: FlowNetwork, rows: Floats, pca_axes: Floats, n_ordered: int) -> ReconstructionErrors:
    """The errors on ``rows``, of which at most 4,096, evenly spaced, are used."""
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS)).astype(int)]
    n_states = len(network.mixture.logits)
    z = network.encode(rows)
    states = network.log_posterior(rows).argmax(axis=1)
    pieces = np.array_split(np.arange(len(rows)), 1 + rows.size * n_ordered // _ENTRIES_AT_ONCE)
    distances = np.vstack([_distances(network, rows[piece], states[piece], n_ordered) for piece in pieces])
    counts = np.bincount(states, minlength=n_states).astype(np.float64)
    by_state = np.eye(n_states)[states].T @ distances / np.maximum(counts, 1)[:, None]
    rebuilt = (network.decode(network.complete(z[:, :kept])) for kept in range(n_ordered + 1))
    flow = np.array([((guess - rows) ** 2).sum(axis=1).mean() for guess in rebuilt])
    variances = (((rows - network.mean.numpy()) @ pca_axes) ** 2).mean(axis=0)
    pca = variances[::-1].cumsum()[::-1][: n_ordered + 1].copy()
    leading = z[:, : n_ordered + 1] / float(network.scale)
    return ReconstructionErrors(
        flow, pca, by_state, counts, np.array([_bent(leading[states == state]) for state in range(n_states)])
    )


def _distances(network: FlowNetwork, rows: Floats, states: NDArray[np.intp], n_ordered: int) -> Floats:
    """Squared distances, to first order, from the manifolds of 0 to D dimensions of each row's state: (n, D + 1).

    A flow may project onto its manifold at a slant. That magnifies the noise, which would pass for one more dimension.
    """
    bijection, y = network.bijection(), network.standardise(torch.from_numpy(rows))
    z, centres, axes = bijection.encode(y), network.mixture.means[states], torch.arange(rows.shape[1])
    nudged = [bijection.decode(z + _NUDGE * (axes == axis).double()) - y for axis in range(n_ordered)]
    tangents = torch.linalg.qr(torch.stack(nudged, dim=-1)).Q
    columns = []
    for kept in range(network.core + 1):
        error = bijection.decode(torch.where(axes < kept, z, centres)) - y
        columns.append(error.square().sum(-1) - (error[:, None] @ tangents[..., :kept]).square().sum((1, 2)))
    # Beyond the core the map only shifts, so dropping a coordinate there costs its own square.
    beyond = columns[-1][:, None] - (z - centres)[:, network.core :].square().cumsum(-1)
    return (network.scale**2 * torch.column_stack([*columns, beyond]).clamp(min=0)).numpy()


def _bent(latents: Floats) -> Floats:
    shares = np.zeros(latents.shape[1])
    for axis in range(1, min(latents.shape[1], int(np.sqrt(len(latents) / 3)) - 1, 16)):
        target = latents[:, axis : axis + 1]
        shares[axis] = 1 - unexplained_variance(latents[:, :axis], target)[0] / max(target.var(), 1e-300)
    return shares * (latents.var(axis=0) > NARROWEST**2) if len(latents) else shares
