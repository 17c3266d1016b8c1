"""Devices, and processes that train one network together."""

import os
from typing import TYPE_CHECKING, TypeVar

import torch

from misspec.nn.model import StochasticModule

if TYPE_CHECKING:
    from accelerate import Accelerator

T = TypeVar("T")


def default_accelerator(mixed_precision: str | None = None, *, cpu: bool = False) -> "Accelerator":
    from accelerate import Accelerator

    # Accelerate joins the processes of torchrun on CPUs only when it is told to.
    joined = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not torch.accelerator.is_available()
    return Accelerator(cpu=cpu or joined, mixed_precision=mixed_precision)


def agreed(value: T, accelerator: "Accelerator") -> T:
    """The first process's value. Processes that decide by figures of their own part ways, and wait for ever."""
    if accelerator.num_processes == 1:
        return value
    from accelerate.utils import broadcast_object_list

    first: T = broadcast_object_list([value])[0]
    return first


def share_statistics(model: StochasticModule, accelerator: "Accelerator") -> None:
    """Each process has updated the buffers by its own rows. All take the first one's."""
    if accelerator.num_processes > 1:
        weights = {name for name, _ in model.named_parameters(remove_duplicate=False)}
        own = {name: tensor.cpu() for name, tensor in model.state_dict().items() if name not in weights}
        model.load_state_dict(agreed(own, accelerator), strict=False)
