"""Gaussian posteriors over one layer's weight and bias. The means stay in the user's network; the spreads live here."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from misspec.nn.weights._fused import deviation, fuses, local_outputs, precise, summed_kl


def member(module: nn.Module, path: str) -> object:
    return functools.reduce(getattr, path.split("."), module) if path else module


class WeightPosterior(nn.Module):
    """Independent Gaussians over a few tensors, with their prior N(centre, prior_std²).

    ``names`` holds, for each tensor, every name under which the network knows it: tied weights have several.
    Spreads are stored as logarithms, so that the KL needs no logarithm and stays finite when a variance underflows.
    """

    prior_std: Tensor

    def __init__(self, names: Sequence[Sequence[str]], means: Sequence[Tensor], prior_std: float, centred: bool):
        super().__init__()
        self.names = [list(aliases) for aliases in names]
        self.centred = centred
        self.register_buffer("prior_std", precise(means[0].detach()).new_tensor(prior_std))
        if centred:
            for index, mean in enumerate(means):
                self.register_buffer(f"prior_mean{index}", mean.detach().clone())

    def means(self, network: nn.Module) -> list[Tensor]:
        """Looked up at every use, so that a parameter that the user replaces takes effect."""
        return [member(network, aliases[0]) for aliases in self.names]  # type: ignore[misc]

    def log_stds(self) -> list[Tensor]:
        raise NotImplementedError

    def stds(self) -> list[Tensor]:
        return [log_std.exp() for log_std in self.log_stds()]

    def output_variance(self, inputs: Tensor) -> Tensor:
        """The variance of each output of a linear layer with these weights, (rows, out)."""
        raise NotImplementedError

    def output_std(self, inputs: Tensor) -> Tensor:
        """In float32 at least, since variances leave float16's range at both ends."""
        with torch.autocast(inputs.device.type, enabled=False):
            return deviation(self.output_variance(precise(inputs)))

    def local_outputs(self, layer: nn.Linear, inputs: Tensor, noise: Tensor) -> Tensor:
        """The layer's outputs for ``inputs`` (rows, in) under ``noise`` (copies, rows, out)."""
        mean = functional.linear(inputs, layer.weight, layer.bias)
        return torch.addcmul(mean, self.output_std(inputs), noise).to(mean.dtype)

    def kl_by_tensor(self, network: nn.Module) -> list[Tensor]:
        raise NotImplementedError

    def add_kl_gradient(self, network: nn.Module, factor: float, per_tensor: bool) -> None:
        """Add the gradient of factor × KL to the parameters'. With ``per_tensor``, each tensor's KL is its mean."""
        terms = zip(self.kl_by_tensor(network), self.means(network), strict=True)
        total = factor * torch.stack([term / mean.numel() if per_tensor else term for term, mean in terms]).sum()
        total.backward()

    def centres(self, network: nn.Module) -> list[Tensor]:
        return [
            getattr(self, f"prior_mean{index}").clone() if self.centred else torch.zeros_like(mean)
            for index, mean in enumerate(self.means(network))
        ]

    def offsets(self, network: nn.Module) -> list[Tensor]:
        means = [precise(mean) for mean in self.means(network)]
        return [mean - getattr(self, f"prior_mean{i}") for i, mean in enumerate(means)] if self.centred else means

    def kl_by_weight(self, network: nn.Module) -> list[Tensor]:
        ratios = [2 * (precise(log_std) - self.prior_std.log()) for log_std in self.log_stds()]
        return [
            (ratio.expm1() - ratio + (offset / self.prior_std) ** 2) / 2
            for offset, ratio in zip(self.offsets(network), ratios, strict=True)
        ]


class MeanField(WeightPosterior):
    """One deviation for each weight."""

    def __init__(
        self, names: Sequence[Sequence[str]], means: Sequence[Tensor], prior_std: float, centred: bool, init_std: float
    ):
        super().__init__(names, means, prior_std, centred)
        self.log_std = nn.ParameterList(torch.full_like(mean, math.log(init_std)) for mean in means)

    def log_stds(self) -> list[Tensor]:
        return list(self.log_std._parameters.values())  # type: ignore[arg-type]  # indexing the list is slow

    def output_variance(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs * inputs, *(_variance(log_std) for log_std in self.log_stds()))

    def local_outputs(self, layer: nn.Linear, inputs: Tensor, noise: Tensor) -> Tensor:
        if not fuses(inputs):
            return super().local_outputs(layer, inputs, noise)
        weight, *bias = self.log_stds()
        return local_outputs(inputs, noise, layer.weight, layer.bias, weight, bias[0] if bias else None)

    def kl_by_tensor(self, network: nn.Module) -> list[Tensor]:
        pairs = zip(self.offsets(network), self.log_stds(), strict=True)
        return [summed_kl([offset], [precise(log_std)], [self.prior_std]) for offset, log_std in pairs]

    @torch.no_grad()
    def add_kl_gradient(self, network: nn.Module, factor: float, per_tensor: bool) -> None:
        precision = float(self.prior_std) ** -2
        for mean, offset, log_std in zip(self.means(network), self.offsets(network), self.log_stds(), strict=True):
            weight = factor / mean.numel() if per_tensor else factor
            if mean.requires_grad:
                _gradient(mean).add_(offset, alpha=weight * precision)
            if log_std.requires_grad:
                std = log_std.exp()
                _gradient(log_std).addcmul_(std, std, value=weight * precision).sub_(weight)


class MatrixNormal(WeightPosterior):
    """The deviation of a weight is that of its input times that of its output. The bias is one more input."""

    def __init__(
        self, names: Sequence[Sequence[str]], means: Sequence[Tensor], prior_std: float, centred: bool, init_std: float
    ):
        super().__init__(names, means, prior_std, centred)
        weight, half = means[0], math.log(init_std) / 2
        self.shapes = [tuple(mean.shape) for mean in means]
        self.widths = [math.prod(shape[1:]) for shape in self.shapes]
        self.log_std_in = nn.Parameter(weight.new_full((sum(self.widths),), half))
        self.log_std_out = nn.Parameter(weight.new_full((len(weight),), half))

    def log_stds(self) -> list[Tensor]:
        parts = zip(self.log_std_in.split(self.widths), self.shapes, strict=True)
        return [(self.log_std_out[:, None] + part).view(shape) for part, shape in parts]

    def output_variance(self, inputs: Tensor) -> Tensor:
        weight, *bias = _variance(self.log_std_in).split(self.widths)
        return functional.linear(inputs * inputs, weight[None], *bias) * _variance(self.log_std_out)

    def kl_by_tensor(self, network: nn.Module) -> list[Tensor]:
        out = precise(self.log_std_out)
        terms = []
        for offset, part in zip(self.offsets(network), precise(self.log_std_in).split(self.widths), strict=True):
            squares = _variance(out).sum() * _variance(part).sum() + (offset * offset).sum()
            log_ratios = offset.numel() * (self.prior_std.log() - 0.5 - out.mean() - part.mean())
            terms.append(squares / (2 * self.prior_std**2) + log_ratios)
        return terms


def total_kl(posteriors: Sequence[WeightPosterior], network: nn.Module) -> Tensor:
    """The mean-field tensors share one node of the graph."""
    fields = [posterior for posterior in posteriors if isinstance(posterior, MeanField)]
    terms = [term for other in posteriors if not isinstance(other, MeanField) for term in other.kl_by_tensor(network)]
    if fields:
        offsets = [offset for field in fields for offset in field.offsets(network)]
        log_stds = [precise(log_std) for field in fields for log_std in field.log_stds()]
        terms.append(summed_kl(offsets, log_stds, [field.prior_std for field in fields for _ in field.names]))
    return terms[0] if len(terms) == 1 else torch.stack(terms).sum()


def _gradient(parameter: Tensor) -> Tensor:
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


def _variance(log_std: Tensor) -> Tensor:
    return (2 * precise(log_std)).exp_()
