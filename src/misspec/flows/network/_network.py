"""All that one start learns: the map and its latent mixture, applied to samples in the data's unit."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from misspec._checks import Floats
from misspec.flows.network._layers import Bijection, Coupling
from misspec.flows.network._mixture import Initialisation, LatentMixture

CHUNK = 4096


class FlowNetwork(nn.Module):
    """Blocks of two additive couplings and a rotation on the ``core`` leading axes; one coupling for all the rest.

    The many trailing axes thus cost one layer, and no (D, D) matrix is exponentiated.
    """

    mean: Tensor
    scale: Tensor
    axes: Tensor
    angle_gain: Tensor
    order: Tensor

    def __init__(
        self, start: Initialisation, *, core: int, splits: Sequence[int], hidden: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.core, self.splits, self.hidden = core, tuple(splits), hidden
        self.register_buffer("mean", torch.tensor(start.mean))
        self.register_buffer("scale", torch.tensor(start.scale, dtype=torch.float64))
        self.register_buffer("axes", torch.tensor(start.axes))
        spread = torch.tensor(start.weights @ start.widths**2).sqrt()
        self.mixture = LatentMixture(start, spread)
        means = torch.tensor(start.means)
        self.couplings = nn.ModuleList(
            Coupling(means, spread[:core], split, moves_trailing=moves_trailing, hidden=hidden, rng=rng)
            for split in splits
            for moves_trailing in (False, True)
        )
        self.tail = (
            Coupling(means, spread, core, moves_trailing=True, hidden=hidden, rng=rng) if core < len(spread) else None
        )
        self.angles = nn.Parameter(torch.zeros(len(splits), core, core, dtype=torch.float64))
        # A turn by the ratio of two widths already spills the wide axis over the narrow one.
        ratios = spread[:core, None] / spread[:core]
        self.register_buffer("angle_gain", 0.5 * torch.minimum(ratios, 1 / ratios))
        self.register_buffer("order", torch.arange(core))

    def bijection(self) -> Bijection:
        couplings = [coupling for coupling in self.couplings if isinstance(coupling, Coupling)]
        return Bijection(couplings, self.angles * self.angle_gain, self.tail, self.order)

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.axes / self.scale

    @torch.no_grad()
    def sort_axes(self, x: Tensor) -> None:
        """Renumber the core's latent axes by the error that dropping each alone causes in ``x``. The density stays."""
        bijection, mixture, y = self.bijection(), self.mixture, self.standardise(x)
        z, axes = bijection.encode(y), torch.arange(len(self.mean))
        centres = mixture.means[mixture.joint(mixture.log_densities(z)).argmax(-1)]
        errors = [torch.dist(bijection.decode(torch.where(axes == axis, centres, z)), y) for axis in range(self.core)]
        order = torch.stack(errors).argsort(descending=True, stable=True)
        for values in (self.order, mixture.centres, mixture.log_widths, mixture.spread, mixture.inflation):
            values[..., : self.core] = values[..., order]

    # From here on: arrays in the data's unit, for a network that is no longer trained.

    def encode(self, x: Floats) -> Floats:
        bijection = self.bijection()
        return _in_chunks(lambda rows: self.scale * bijection.encode(self.standardise(rows)), x, x.shape[1])

    def decode(self, z: Floats) -> Floats:
        bijection = self.bijection()
        return _in_chunks(
            lambda rows: self.scale * bijection.decode(rows / self.scale) @ self.axes.mT + self.mean, z, z.shape[1]
        )

    def complete(self, leading: Floats) -> Floats:
        """Add the missing latent coordinates, at their expectation given the ``leading`` ones."""
        kept = torch.arange(len(self.mean)) < leading.shape[1]

        def fill(rows: Tensor) -> Tensor:
            z = nn.functional.pad(rows / self.scale, (0, len(kept) - rows.shape[1]))
            return self.scale * self.mixture.fill(z, self.mixture.log_densities(z), kept)

        return leading if kept.all() else _in_chunks(fill, leading, len(kept))

    def log_density(self, x: Floats) -> Floats:
        return np.asarray(np.logaddexp.reduce(self._joint(x), axis=1) - len(self.mean) * math.log(self.scale))

    def log_posterior(self, x: Floats) -> Floats:
        joint = self._joint(x)
        return np.asarray(joint - np.logaddexp.reduce(joint, axis=1, keepdims=True))

    def latent_moments(self) -> tuple[Floats, Floats]:
        """The means and the standard deviations of the states, each (K, D)."""
        return (self.scale * self.mixture.means).numpy(), (self.scale * self.mixture.widths).numpy()

    def reorder_states(self, order: NDArray[np.intp]) -> None:
        for parameter in self.mixture.parameters():
            parameter.copy_(parameter[order])

    def _joint(self, x: Floats) -> Floats:
        bijection, mixture = self.bijection(), self.mixture
        return _in_chunks(
            lambda rows: mixture.joint(mixture.log_densities(bijection.encode(self.standardise(rows)))),
            x,
            len(mixture.logits),
        )


def _in_chunks(work: Callable[[Tensor], Tensor], rows: Floats, width: int) -> Floats:
    result = np.empty((len(rows), width))
    for first in range(0, len(rows), CHUNK):
        result[first : first + CHUNK] = work(torch.from_numpy(np.array(rows[first : first + CHUNK]))).numpy()
    return result
