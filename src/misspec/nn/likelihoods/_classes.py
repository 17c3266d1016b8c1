"""Labels: one of several classes, or a yes or no for each output."""

import torch
from torch import Tensor

from misspec._errors import InputError, warn
from misspec.nn.likelihoods._likelihood import OutputLikelihood, by_example, reshaped, same_but_for_ones, with_batch
from misspec.nn.weights import is_eager, precise

IGNORED = -100


class Categorical(OutputLikelihood):
    """Outputs are logits, or the probabilities of a last softmax. A single one is the log odds of class 1.

    ``class_axis`` counts the batch as 0. While it is None, the first target that tells it sets it.
    """

    def __init__(self, class_axis: int | None = None, ignore_label: int = IGNORED):
        super().__init__()
        self.class_axis, self.ignore_label = class_axis, ignore_label

    def forward(self, outputs: Tensor, target: Tensor) -> Tensor:
        return by_example(self.by_label(outputs, target)[0])

    def by_label(self, outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """ln p of each label, (draws, batch, ...), and the labels. An ignored one gives 0, and becomes −1."""
        values = with_batch(outputs)
        labels = self.checked(target, values.shape[2:], values.shape[1])
        padded = not is_eager(labels) or (labels.numel() > 0 and int(labels.min()) < 0)
        index = (labels.clamp_min(0) if padded else labels).unsqueeze(1).expand(len(values), -1, -1, *labels.shape[1:])
        terms = self.log_probabilities(values).gather(2, index).squeeze(2)
        return terms.where(labels >= 0, 0) if padded else terms, labels

    def log_probabilities(self, outputs: Tensor) -> Tensor:
        """(draws, batch, classes, ...), wherever the network has its classes."""
        logits = self._logits(precise(with_batch(outputs)))
        if logits.ndim == 3 and logits.shape[2] < 16 and is_eager(logits):
            return logits.mT.log_softmax(1).mT  # a short last axis does not fill the processor's vectors
        return logits.log_softmax(2)

    def arranged(self, probabilities: Tensor) -> Tensor:
        """(batch, classes, ...) in the order of the network's outputs."""
        return probabilities.movedim(1, -1) if self._axis() == -1 else probabilities

    def sample(self, outputs: Tensor, generator: torch.Generator) -> Tensor:
        """By the Gumbel-max trick."""
        logs = self.log_probabilities(outputs)
        return (logs - logs.new_empty(logs.shape).exponential_(generator=generator).log()).argmax(2)

    def checked(self, target: Tensor, output_shape: tuple[int, ...], batch: int) -> Tensor:
        classes, positions = self._layout(tuple(output_shape), tuple(target.shape[1:]))
        several = tuple(target.shape[1:]) == tuple(output_shape)
        advice = " For a yes or no to each output, pass likelihood='bernoulli'." if several else ""
        target = reshaped(target, (batch, *positions), advice)
        if target.dtype == torch.long and len(target) and is_eager(target) and not 0 <= self.ignore_label < classes:
            least, greatest = map(int, target.aminmax())
            if least >= 0 and greatest < classes:
                return target
        labels, ignored = target.long(), target.long() == self.ignore_label
        if not torch.compiler.is_compiling():
            allowed = torch.where(ignored, labels, labels.clamp(0, classes - 1))
            if not torch.equal(allowed, target):
                place = (allowed != target).nonzero()[0]
                raise InputError(
                    f"The label in row {int(place[0])} is {target[tuple(place)].item():g}, but the network has "
                    f"{classes} classes, so labels are whole numbers from 0 to {classes - 1}, or {self.ignore_label} "
                    "to be ignored."
                    + (" For regression, pass likelihood='gaussian'." if target.is_floating_point() else "")
                )
        return labels.masked_fill(ignored, -1)

    def count_classes(self, output_shape: tuple[int, ...]) -> int:
        return max(2, output_shape[0 if self._axis() == 1 else -1]) if output_shape else 2

    def _axis(self) -> int:
        return self.class_axis or (-1 if self.features_last else 1)

    def _layout(self, shape: tuple[int, ...], target: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        """The number of classes, and the shape of one example's labels."""
        if len(shape) > 1 and self.class_axis is None:
            fitting = [axis for axis, rest in ((1, shape[1:]), (-1, shape[:-1])) if same_but_for_ones(rest, target)]
            if fitting:
                self.class_axis = fitting[0] if len(fitting) == 1 else self._axis()
            if len(fitting) > 1 and shape[0] > 1:
                taken, other = ("last", 1) if self.class_axis == -1 else ("first", -1)
                warn(
                    [
                        f"An example's outputs have shape {shape}, so its labels fit classes on the first axis and on "
                        f"the last. The {taken} was taken: say so with stochastic(module, class_axis={-other}), or "
                        f"choose the other with class_axis={other}."
                    ]
                )
        return self.count_classes(shape), shape[1:] if self._axis() == 1 else shape[:-1]

    def _logits(self, values: Tensor) -> Tensor:
        values = values.unsqueeze(2) if values.ndim == 2 else values.movedim(-1, 2) if self._axis() == -1 else values
        if values.shape[2] == 1:
            return _two_classes(values.squeeze(2), self.ending)
        if self.ending == "sigmoid":
            raise InputError(
                f"The network ends in a sigmoid on each of {values.shape[2]} outputs. For one class per example, "
                "remove the sigmoid. For a yes or no to each output, pass likelihood='bernoulli'."
            )
        if self.ending != "softmax":
            return values
        if not torch.compiler.is_compiling() and ((values.sum(2) - 1).abs() > 0.05).any():
            raise InputError(
                "The network ends in a softmax, but its outputs do not sum to 1 over the classes. Remove the softmax, "
                "or check its dim and the class_axis of stochastic."
            )
        return values.clamp_min(torch.finfo(values.dtype).tiny).log()


class Bernoulli(Categorical):
    """Each output is the log odds of a label of its own, or its probability after a last sigmoid."""

    def arranged(self, probabilities: Tensor) -> Tensor:
        return probabilities[:, 1]

    def count_classes(self, output_shape: tuple[int, ...]) -> int:
        return 2

    def _layout(self, shape: tuple[int, ...], target: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
        return 2, shape

    def _logits(self, values: Tensor) -> Tensor:
        return _two_classes(values, self.ending)


def _two_classes(values: Tensor, ending: str | None) -> Tensor:
    if ending not in ("sigmoid", "softmax"):
        return torch.stack([torch.zeros_like(values), values], dim=2)
    return torch.stack([1 - values, values], dim=2).clamp_min(torch.finfo(values.dtype).tiny).log()
