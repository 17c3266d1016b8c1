"""Labels that count for more or less than one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from misspec._checks import finite_array
from misspec._errors import InputError
from misspec.nn.likelihoods import Bernoulli, Categorical, OutputLikelihood, by_example, with_batch


class ClassWeights:
    """A weight for each class; for a yes or no to each output, also a pair of weights for each."""

    def __init__(
        self, given: Any, likelihood: OutputLikelihood, labels: Tensor | None, output_shape: tuple[int, ...] | None
    ):
        """``labels`` are all of the training set's, as the likelihood checked them, if they are at hand."""
        if not isinstance(likelihood, Categorical):
            raise InputError("class_weights belong to a likelihood of labels: 'categorical' or 'bernoulli'.")
        self.likelihood = likelihood
        if not isinstance(given, str):
            given = given.detach().cpu() if isinstance(given, Tensor) else given
            self.table = torch.tensor(finite_array(given, "class_weights"))
        elif given != "balanced":
            raise InputError(f"class_weights must be 'balanced' or a weight for each class, not {given!r}.")
        elif labels is None or output_shape is None:
            raise InputError("class_weights='balanced' cannot count a DataLoader's labels. Give the weights.")
        else:
            self.table = self._balanced(labels.cpu(), likelihood.count_classes(output_shape))
        if (self.table < 0).any() or not self.table.any():
            raise InputError(f"class_weights must not be negative, nor all 0, but they are {self.table.tolist()}.")

    def __call__(self, outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The log likelihoods (draws, batch), and the weight of each example: the mean of its labels'.

        That weight stays outside the logarithm of ``ml``, so that 2 is the same as giving the example twice. Only how
        an example's several labels differ from their mean goes inside. For ``vi`` each label simply has its weight.
        """
        terms, labels = self.likelihood.by_label(outputs, target)
        classes = self.likelihood.count_classes(with_batch(outputs).shape[2:])
        shapes = [(classes,), *[(*labels.shape[1:], 2)] * isinstance(self.likelihood, Bernoulli)]
        if self.table.shape not in shapes:
            allowed = " or ".join(map(str, dict.fromkeys(shapes)))
            raise InputError(f"class_weights has shape {tuple(self.table.shape)}, but the outputs call for {allowed}.")
        table = self.table.to(terms.dtype).to(terms.device).expand(*labels.shape, classes)
        each = table.gather(-1, labels.clamp_min(0)[..., None]).squeeze(-1) * (labels >= 0)
        mean = by_example(each[None])[0] / by_example((labels >= 0)[None])[0].clamp_min(1)
        return by_example(terms * each) / mean.where(mean > 0, 1), mean

    def _balanced(self, labels: Tensor, classes: int) -> Tensor:
        """Each class that occurs gets the same total, and the mean weight is 1."""
        if isinstance(self.likelihood, Bernoulli):
            counts = torch.stack([(labels == answer).sum(0) for answer in (0, 1)], dim=-1).double()
        else:
            counts = torch.from_numpy(np.bincount(labels[labels >= 0], minlength=classes)).double()
        share = counts.sum(-1, keepdim=True) / (counts > 0).sum(-1, keepdim=True)
        return torch.where(counts > 0, share / counts, 1)
