"""The noise floor and the dimension, read from the reconstruction errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from misspec._checks import Floats
from misspec.flows._cross_check import cross_check, tabulate_neighbourhoods
from misspec.flows.local import Survey
from misspec.flows.network import NARROWEST, FlowNetwork
from misspec.flows.training import ReconstructionErrors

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
        The estimated dimension of the manifold: the lower of the next two, or None if both are.
    latent_dimension
        Where the dimensions end that remove over three times as much ``distance`` as the later ones typically do.
        None if no dimension stands out so. A ring needs two.
    local_dimension
        The dimension of the samples' neighbourhoods, which owes nothing to the flow. None if they show none.
    neighbourhoods
        By state and by the ``size`` of a neighbourhood in samples: the ``dimension`` that it shows, whether that was
        ``used``, and the variance along each of its axes. Beyond the dimension, that is around a quadratic.
    warnings
        Doubts about the dimension.
    """

    table: pd.DataFrame
    dimension: int | None
    warnings: tuple[str, ...]
    latent_dimension: int | None
    local_dimension: int | None
    neighbourhoods: pd.DataFrame

    def __str__(self) -> str:
        found = "no dimension stands out" if self.dimension is None else f"the estimated dimension is {self.dimension}"
        lines = [f"Mean squared error per channel; {found}.", self.table.to_string(float_format="{:.3g}".format)]
        lines.append(
            f"By these errors: {self.latent_dimension or 'no estimate'}. "
            f"By the samples' neighbourhoods: {self.local_dimension or 'no estimate'}."
        )
        return "\n".join([*lines, *(f"Warning: {doubt}" for doubt in self.warnings)])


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


def read_spectrum(network: FlowNetwork, errors: ReconstructionErrors, state: int | None = None) -> Spectrum:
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


def reconstruct(network: FlowNetwork, errors: ReconstructionErrors, surveys: Sequence[Survey]) -> Reconstruction:
    spectrum = read_spectrum(network, errors)
    both = cross_check(spectrum.dimension, surveys)
    doubts = both.doubts() or doubts_about_dimension(spectrum, len(errors.flow) - 1)
    if both.traces_path and both.settled != 1 and (both.differ or both.local is None):
        doubts.append(
            "In their order, the rows trace a curve, of dimension 1, as a smooth time series does. The estimate is "
            "that of the space through which the curve winds; shuffle the rows to take the curve itself."
        )
    table, neighbourhoods = _tabulate(errors, spectrum), tabulate_neighbourhoods(surveys)
    return Reconstruction(table, both.settled, tuple(doubts), both.latent, both.local, neighbourhoods)


def _tabulate(errors: ReconstructionErrors, spectrum: Spectrum) -> pd.DataFrame:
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
