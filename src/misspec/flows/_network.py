"""The volume-preserving map and its latent mixture."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.distributions import Transform
from zuko.nn import MLP  # type: ignore[import-untyped]
from zuko.transforms import AdditiveTransform, CouplingTransform, RotationTransform  # type: ignore[import-untyped]

from misspec._checks import Floats

# No width falls below this share of the data's scale, so the density stays finite on data without noise.
NARROWEST = 1e-5
CHUNK = 4096


@dataclass(frozen=True, eq=False)
class Start:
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
    def blank(cls, channels: int, states: int) -> "Start":
        """A start of the right shapes, for stored weights to replace."""
        ones = np.ones((states, channels))
        return cls(ones[0], 1.0, np.eye(channels), ones[:, 0], ones, ones, ones[0])


class _SplitCoupling(CouplingTransform):  # type: ignore[misc]
    """A coupling of leading and trailing coordinates. Slices cost far less than zuko's gather and scatter."""

    def __init__(self, coupling: "_Coupling") -> None:
        Transform.__init__(self)
        self.meta = coupling.shift
        self.sizes = coupling.sizes
        self.order = 1 if coupling.moves_trailing else -1

    def split(self, x: Tensor) -> tuple[Tensor, Tensor]:
        fixed, moved = x.split(self.sizes, dim=-1)[:: self.order]
        return fixed, moved

    def merge(self, x_a: Tensor, x_b: Tensor, shape: torch.Size) -> Tensor:
        return torch.cat((x_a, x_b)[:: self.order], dim=-1)


class _Rotation(RotationTransform):  # type: ignore[misc]
    """A rotation whose matrix is already known, so that all blocks share one batched matrix exponential."""

    def __init__(self, matrix: Tensor) -> None:
        Transform.__init__(self)
        self.R = matrix

    def _call(self, x: Tensor) -> Tensor:
        return x @ self.R.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return y @ self.R


class _Coupling(nn.Module):
    """Shifts one side of a split by a smooth function of the other. It starts as the identity.

    Each state has hidden units of its own, centred on it and faded out near other states. Shared units would be
    curved only between the states, and leave each of them flat.
    """

    gain_in: Tensor
    gain_out: Tensor
    centres: Tensor
    gate_bias: Tensor

    def __init__(
        self, means: Tensor, spread: Tensor, split: int, *, moves_trailing: bool, hidden: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.sizes = [split, len(spread) - split]
        self.moves_trailing = moves_trailing
        lead, trail = slice(0, split), slice(split, len(spread))
        fixed, moved = (lead, trail) if moves_trailing else (trail, lead)
        # A step then moves each coordinate in proportion to its width, while narrow inputs, the noise, stay small.
        self.register_buffer("gain_in", 1 / spread[fixed].clamp(min=0.5 * float(spread.max())))
        self.register_buffer("gain_out", spread[moved].clone())
        centres = means[:, fixed] * self.gain_in
        self.register_buffer("centres", centres)
        self.register_buffer("gate_bias", -0.5 * centres.square().sum(-1))

        states, inputs, outputs = *centres.shape, len(self.gain_out)
        # On the meta device, zuko's initialisation draws nothing from the global generator.
        with torch.device("meta"):
            self.network = MLP(inputs, outputs, [states * hidden], activation=nn.SiLU)
        first, _, last = self.network
        # SiLU bends only near 0. Wide biases spread the bends over the data; narrow ones exaggerate the centre's.
        for layer, weight, bias in ((first, 1.5 * inputs**-0.5, 3.0), (last, 0.0, 0.0)):
            layer.weight = nn.Parameter(torch.from_numpy(rng.uniform(-weight, weight, layer.weight.shape)))
            layer.bias = nn.Parameter(torch.from_numpy(rng.uniform(-bias, bias, layer.bias.shape)))

    def shift(self, fixed: Tensor) -> AdditiveTransform:
        inputs = fixed * self.gain_in
        if len(self.gate_bias) == 1:
            return AdditiveTransform(self.network(inputs) * self.gain_out)
        first, activation, last = self.network
        gates = nn.functional.linear(inputs, self.centres, self.gate_bias).softmax(-1)
        units = activation(first(inputs - gates @ self.centres)).unflatten(-1, (len(self.gate_bias), -1))
        return AdditiveTransform(last((units * gates[..., None]).flatten(-2)) * self.gain_out)


class Bijection:
    """The map at the present weights, between standardised coordinates y and latent coordinates z."""

    def __init__(self, layers: Sequence[Transform], tail: _Coupling | None) -> None:
        self._layers = layers
        self._tail = tail

    def encode(self, y: Tensor) -> Tensor:
        core, rest = y.split(self._tail.sizes, dim=-1) if self._tail else (y, y)
        for layer in self._layers:
            core = layer(core)
        return torch.cat([core, self._tail.shift(core)(rest)], dim=-1) if self._tail else core

    def decode(self, z: Tensor) -> Tensor:
        core, rest = z.split(self._tail.sizes, dim=-1) if self._tail else (z, z)
        if self._tail:
            rest = self._tail.shift(core).inv(rest)
        for layer in reversed(self._layers):
            core = layer.inv(core)
        return torch.cat([core, rest], dim=-1) if self._tail else core


class Mixture(nn.Module):
    """Gaussians with diagonal covariances, whose widths are set directly."""

    spread: Tensor
    inflation: Tensor

    def __init__(self, start: Start, spread: Tensor) -> None:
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


class Network(nn.Module):
    """Blocks of two additive couplings and a rotation on the ``core`` leading axes; one coupling for all the rest.

    The many trailing axes thus cost one layer, and no (D, D) matrix is exponentiated.
    """

    mean: Tensor
    scale: Tensor
    axes: Tensor
    angle_gain: Tensor

    def __init__(
        self, start: Start, *, core: int, splits: Sequence[int], hidden: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.core, self.splits, self.hidden = core, tuple(splits), hidden
        self.register_buffer("mean", torch.tensor(start.mean))
        self.register_buffer("scale", torch.tensor(start.scale, dtype=torch.float64))
        self.register_buffer("axes", torch.tensor(start.axes))
        spread = torch.tensor(start.weights @ start.widths**2).sqrt()
        self.mixture = Mixture(start, spread)
        means = torch.tensor(start.means)
        self.couplings = nn.ModuleList(
            _Coupling(means, spread[:core], split, moves_trailing=moves_trailing, hidden=hidden, rng=rng)
            for split in splits
            for moves_trailing in (False, True)
        )
        self.tail = (
            _Coupling(means, spread, core, moves_trailing=True, hidden=hidden, rng=rng) if core < len(spread) else None
        )
        self.angles = nn.Parameter(torch.zeros(len(splits), core, core, dtype=torch.float64))
        # A turn by the ratio of two widths already spills the wide axis over the narrow one.
        ratios = spread[:core, None] / spread[:core]
        self.register_buffer("angle_gain", 0.5 * torch.minimum(ratios, 1 / ratios))

    def bijection(self) -> Bijection:
        couplings = [_SplitCoupling(coupling) for coupling in self.couplings if isinstance(coupling, _Coupling)]
        layers: list[Transform] = []
        for block, matrix in enumerate(RotationTransform(self.angles * self.angle_gain).R):
            layers += [*couplings[2 * block : 2 * block + 2], _Rotation(matrix)]
        return Bijection(layers, self.tail)

    def standardise(self, x: Tensor) -> Tensor:
        return (x - self.mean) @ self.axes / self.scale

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
