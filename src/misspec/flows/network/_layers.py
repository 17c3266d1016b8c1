"""The volume-preserving map: additive couplings and rotations, from zuko's parts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Transform
from zuko.nn import MLP  # type: ignore[import-untyped]
from zuko.transforms import AdditiveTransform, CouplingTransform, RotationTransform  # type: ignore[import-untyped]


class _SplitCoupling(CouplingTransform):  # type: ignore[misc]
    """A coupling of leading and trailing coordinates. Slices cost far less than zuko's gather and scatter."""

    def __init__(self, coupling: "Coupling") -> None:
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


class Coupling(nn.Module):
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

    def __init__(self, couplings: Sequence[Coupling], angles: Tensor, tail: Coupling | None, order: Tensor) -> None:
        self._layers: list[Transform] = []
        for block, matrix in enumerate(RotationTransform(angles).R):
            self._layers += [*map(_SplitCoupling, couplings[2 * block : 2 * block + 2]), _Rotation(matrix)]
        self._tail, self._order = tail, order

    def encode(self, y: Tensor) -> Tensor:
        core, rest = y.split(self._tail.sizes, dim=-1) if self._tail else (y, y)
        for layer in self._layers:
            core = layer(core)
        ordered = core.index_select(-1, self._order)
        return torch.cat([ordered, self._tail.shift(core)(rest)], dim=-1) if self._tail else ordered

    def decode(self, z: Tensor) -> Tensor:
        ordered, rest = z.split(self._tail.sizes, dim=-1) if self._tail else (z, z)
        core = ordered.index_select(-1, self._order.argsort())
        if self._tail:
            rest = self._tail.shift(core).inv(rest)
        for layer in reversed(self._layers):
            core = layer.inv(core)
        return torch.cat([core, rest], dim=-1) if self._tail else core
