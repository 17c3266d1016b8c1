"""The latent density: a mixture of Gaussians, and where it starts."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from misspec._checks import Floats

# No width falls below this share of the data's scale, so the density stays finite on data without noise.
NARROWEST = 1e-5


@dataclass(frozen=True, eq=False)
class Initialisation:
    """Where training begins: the map ``(x - mean) @ axes / scale`` and a mixture in those coordinates.

    ``axes`` is an orthogonal (D, D) matrix, ``weights`` is (K,), and ``means`` and ``widths`` are (K, D).
    ``inflation`` (D,) is the factor by which new samples are wider than the training samples along each axis.
    """

    mean: Floats
    scale: float
    axes: Floats
    weights: Floats
    means: Floats
    widths: Floats
    inflation: Floats

    @classmethod
    def blank(cls, channels: int, states: int) -> "Initialisation":
        """A start of the right shapes, for stored weights to replace."""
        ones = np.ones((states, channels))
        return cls(ones[0], 1.0, np.eye(channels), ones[:, 0], ones, ones, ones[0])


class LatentMixture(nn.Module):
    """Gaussians with diagonal covariances, whose widths are set directly."""

    spread: Tensor
    inflation: Tensor

    def __init__(self, start: Initialisation, spread: Tensor) -> None:
        super().__init__()
        self.register_buffer("spread", spread)
        self.register_buffer("inflation", torch.tensor(start.inflation))
        self.logits = nn.Parameter(torch.tensor(start.weights).log())
        self.centres = nn.Parameter(torch.tensor(start.means) / spread)
        self.log_widths = nn.Parameter(torch.tensor(start.widths).log())

    @property
    def log_weights(self) -> Tensor:
        return self.logits.log_softmax(0)

    @property
    def means(self) -> Tensor:
        return self.centres * self.spread

    @property
    def widths(self) -> Tensor:
        widths = self.log_widths.exp().clamp(min=NARROWEST)
        return widths if self.training else widths * self.inflation

    def log_densities(self, z: Tensor) -> Tensor:
        """The log density of each sample, state and coordinate: (n, K, D)."""
        widths = self.widths
        return -0.5 * ((z[:, None] - self.means) * widths.reciprocal()).square() - (math.sqrt(math.tau) * widths).log()

    def joint(self, log_densities: Tensor) -> Tensor:
        """log p(z, state): (n, K)."""
        return log_densities.sum(-1) + self.log_weights

    def fill(self, z: Tensor, log_densities: Tensor, kept: Tensor) -> Tensor:
        """Replace the coordinates that are not ``kept`` by their expectation given the kept ones."""
        if len(self.logits) == 1:
            return torch.where(kept, z, self.means)
        posterior = self.joint(log_densities * kept[..., None, :]).softmax(-1)
        return torch.where(kept, z, posterior @ self.means)
