"""What all likelihoods share. Outputs are (draws, batch, ...), and targets (batch, ...)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from misspec._errors import InputError


class OutputLikelihood(nn.Module):
    """Called on outputs and targets, it gives ln p(y | x, θ) as (draws, batch), summed over each example's outputs.

    The model tells it the function that the network's outputs came from (``ending``), and whether a linear layer
    made their last axis (``features_last``).
    """

    ending: str | None = None
    features_last = False

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        """The target in the shape that goes with one example's ``output_shape``, if it is fit to use."""
        raise NotImplementedError

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        raise NotImplementedError


class Numeric(OutputLikelihood):
    """A law of numbers, whose mixture over draws has a mean and an interval."""

    def moments(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean of the target under each draw, (draws, batch, ...), and its deviation, which broadcasts to that."""
        raise NotImplementedError

    def interval(self, outputs: Tensor, tail: Any) -> tuple[Tensor, Tensor]:
        """The mixture's interval that leaves the probability ``tail`` on each side."""
        raise NotImplementedError


def main_output(outputs: Any) -> Any:
    """Hugging Face's models return their logits among other things."""
    if isinstance(outputs, Tensor):
        return outputs
    return outputs.get("logits", outputs) if isinstance(outputs, Mapping) else getattr(outputs, "logits", outputs)


def one_tensor(outputs: object) -> Tensor:
    found = main_output(outputs)
    if not isinstance(found, Tensor):
        raise InputError(
            f"The network returns a {type(outputs).__name__}, and a likelihood needs one tensor, or something with "
            "logits. Wrap it in a module that returns the logits or the means alone."
        )
    return found


def with_batch(outputs: object) -> Tensor:
    """A network that ends in squeeze() drops the batch when it has one example."""
    values = one_tensor(outputs)
    return values if values.ndim > 1 else values[:, None]


def same_but_for_ones(first: Sequence[int], second: Sequence[int]) -> bool:
    return [size for size in first if size != 1] == [size for size in second if size != 1]


def reshaped(target: Tensor, shape: tuple[int, ...], advice: str = "") -> Tensor:
    """Allow only dimensions of size one to differ, so that nothing is ever broadcast."""
    if not target.ndim or len(target) != shape[0] or not same_but_for_ones(target.shape[1:], shape[1:]):
        raise InputError(
            f"The target has shape {tuple(target.shape)}, but the network's outputs call for {tuple(shape)}. "
            f"Give one label, or one value for each output, per example.{advice}"
        )
    return target.reshape(shape)


def by_example(terms: Tensor) -> Tensor:
    return terms.flatten(2).sum(2) if terms.ndim > 2 else terms
