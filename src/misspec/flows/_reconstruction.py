"""Reconstruction error against the number of dimensions, the noise floor, and the dimension read from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.flows._network import NARROWEST, Network
from misspec.flows._quadratic import unexplained_variance

_MOST_ROWS = 4096
_NUDGE = 1e-6
_ENTRIES_AT_ONCE = 2**22
# A dimension is signal when it removes this many times the error that a noise dimension does.
_SIGNAL = 3.0
# What is left of a bend that the flow has straightened to this share of its variance is no dimension of its own.
_REMNANT = 0.02
_NEAR_FLOOR = 2.0


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """How well samples are rebuilt from their first l latent dimensions.

    Attributes
    ----------
    table
        Mean squared error per channel, in (the data's unit)², for l from 0 to ``n_ordered``. Counts are dequantised
        first, and constant channels are left out. The columns are ``flow``, from the l numbers alone; ``pca``, from
        l principal components of the same training rows; ``distance``, the part of the error that is normal to the
        manifold when the state is known too; and ``noise_floor``, σ²(D − l)/D, with σ² the median ``distance`` that
        one of the later dimensions removes.
    dimension
        Where the dimensions end that remove over three times as much ``distance`` as the later ones typically do.
        None if no dimension stands out so.
    warnings
        Doubts about the dimension.
    """

    table: pd.DataFrame
    dimension: int | None
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Errors:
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


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The error that is ``left`` after each number of dimensions, and what it says about signal and noise."""

    left: Floats
    gains: Floats
    dimension: int | None

    @property
    def floor(self) -> Floats:
        noise = np.median(self.gains[min(self.dimension or 0, len(self.gains) - 1) :])
        return np.asarray(noise * np.arange(len(self.left))[::-1])

    def near_floor(self, dimension: int) -> bool:
        if self.dimension is None or dimension < self.dimension:
            return False
        return bool(self.left[dimension] <= _NEAR_FLOOR * self.floor[dimension] + NARROWEST**2 * self.left[0])


def measure_errors(network: Network, rows: Floats, pca_axes: Floats, n_ordered: int) -> Errors:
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
    return Errors(flow, pca, by_state, counts, np.array([_bent(leading[states == state]) for state in range(n_states)]))


def read_spectrum(network: Network, errors: Errors, state: int | None = None) -> Spectrum:
    left = errors.given_state(state)
    gains = np.maximum(-np.diff(left), 0)
    at_start = (network.scale * network.mixture.spread).square().numpy()
    # A common reference or a copied channel leaves a few empty directions, which say nothing about the noise.
    filled = at_start > (2 * NARROWEST * float(network.scale)) ** 2
    if filled.mean() > 0.5:
        gains, at_start = gains[filled], at_start[filled]
    signal, sharp = [], []
    for dimension in range(1, min(max(len(errors.flow), len(gains) // 2 + 1), len(gains))):
        gain, later = gains[dimension - 1], gains[dimension:] + (NARROWEST * float(network.scale)) ** 2
        # Weighting by size sets the level by the louder channels, where noise differs from one to the next.
        if gain > max(_SIGNAL * (later @ later) / later.sum(), _REMNANT * at_start[dimension - 1]):
            signal.append(dimension)
            sharp += [dimension] * bool(gain > _SIGNAL * later.max())
    # After the first run of signal, only a sharp elbow counts: a lone dimension there stands out by chance.
    first_run = [dimension for rank, dimension in enumerate(signal) if dimension - rank == signal[0]]
    return Spectrum(left, gains, max(first_run + sharp, default=None))


def tabulate(errors: Errors, spectrum: Spectrum) -> pd.DataFrame:
    size = len(errors.flow)
    columns = {"flow": errors.flow, "pca": errors.pca, "distance": spectrum.left, "noise_floor": spectrum.floor}
    table = pd.DataFrame({name: values[:size] for name, values in columns.items()})
    return table.rename_axis("dimensions") / (len(spectrum.left) - 1)


def doubts_about_dimension(spectrum: Spectrum, n_ordered: int) -> list[str]:
    found = spectrum.dimension
    if found is None:
        return ["No dimension stands out from the noise: the error falls evenly, so there is no estimate."]
    if found > n_ordered:
        return [f"The signal fills about {found} dimensions, but only {n_ordered} are ordered. Raise n_ordered."]
    last, following = spectrum.gains[found - 1], spectrum.gains[found:].max()
    if last < _SIGNAL * following:
        return [
            f"The error has no sharp elbow: dimension {found} removes only {last / following:.1f} times as much as "
            f"a later one. Take {found} as a rough count of the strongest dimensions."
        ]
    return []


def _distances(network: Network, rows: Floats, states: NDArray[np.intp], n_ordered: int) -> Floats:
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
