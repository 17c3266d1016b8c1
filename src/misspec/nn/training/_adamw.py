"""PyTorch's fused AdamW step without its Optimizer class, which imports the compiler: two seconds of a short run."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

_MOMENTS = ("exp_avg", "exp_avg_sq")


class AdamW:
    """``param_groups`` and ``step`` are what a gradient scaler needs of an optimiser."""

    def __init__(self, parameters: Sequence[nn.Parameter], learning_rate: float, weight_decay: float):
        self.parameters, self.learning_rate, self.weight_decay = parameters, learning_rate, weight_decay
        self.param_groups: list[dict[str, Any]] = [{"params": parameters}]
        # The fused step pairs a weight with its moments by their place in memory, so they share its layout.
        self._state = {key: [torch.zeros_like(weight) for weight in parameters] for key in _MOMENTS}
        self._state["step"] = [torch.zeros((), dtype=torch.float32, device=weight.device) for weight in parameters]

    @torch.no_grad()
    def step(self) -> None:
        used = [index for index, weight in enumerate(self.parameters) if weight.grad is not None]
        weights: list[Any] = [self.parameters[index] for index in used]
        first, second, steps = ([self._state[key][index] for index in used] for key in (*_MOMENTS, "step"))
        adamw(
            *(weights, [weight.grad for weight in weights], first, second, [], steps),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.learning_rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )

    def state(self) -> dict[str, Tensor]:
        return {f"{index}.{key}": value for key, values in self._state.items() for index, value in enumerate(values)}

    def restore(self, stored: Mapping[str, Tensor]) -> None:
        own = self.state()
        for name, tensor in stored.items():
            own[name].copy_(tensor)
