"""The formulas of a training step, each also with a backward pass written by hand.

On a CPU, a step is bound by passes over the weights and by the number of operations as much as by its matrix products.
The hand-written forms need about half of both. Compilers, function transforms, second derivatives, low precision and
other devices get the plain formulas, which are also what the tests hold the others against.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional


def is_eager(like: Tensor) -> bool:
    """Whether tensors such as this are ordinary numbers in the CPU's memory."""
    if torch.compiler.is_compiling():
        return False
    transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    return like.is_cpu and not (transformed or torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def precise(values: Tensor) -> Tensor:
    """A sum over a million weights overflows float16, and has three digits in bfloat16."""
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def fuses(like: Tensor) -> bool:
    full = like.dtype in (torch.float32, torch.float64)
    return full and is_eager(like) and torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def deviation(variance: Tensor) -> Tensor:
    # Without a bias, a row of zeros has no variance, and the square root no gradient.
    return variance.clamp_min(torch.finfo(variance.dtype).tiny).sqrt()


def scattered(mean: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
    """mean + exp(log_std) × noise, for noise with one more leading dimension."""
    weights: Tensor = (_Scattered.apply if fuses(mean) else _scattered)(mean, log_std, noise)
    return weights


def local_outputs(
    inputs: Tensor, noise: Tensor, weight: Tensor, bias: Tensor | None, log_std: Tensor, bias_log_std: Tensor | None
) -> Tensor:
    """The outputs of a mean-field linear layer, for ``inputs`` (rows, in) and ``noise`` (copies, rows, out)."""
    outputs: Tensor = _LocalReparameterisation.apply(inputs, noise, weight, bias, log_std, bias_log_std)  # type: ignore[no-untyped-call]
    return outputs


def batched_linear(inputs: Tensor, weights: Tensor, biases: Tensor | None) -> Tensor:
    """``inputs`` (draws, rows, in) through ``weights`` (draws, out, in)."""
    return torch.bmm(inputs, weights.mT) if biases is None else torch.baddbmm(biases, inputs, weights.mT)


def drawn_outputs(
    inputs: Tensor, means: Sequence[Tensor], log_stds: Sequence[Tensor], noise: Sequence[Tensor]
) -> Tensor:
    """`batched_linear` under a weight and a bias that are both `scattered`."""
    outputs: Tensor = _Drawn.apply(inputs, *means, *log_stds, *noise)  # type: ignore[no-untyped-call]
    return outputs


def summed_kl(offsets: Sequence[Tensor], log_stds: Sequence[Tensor], prior_stds: Sequence[Tensor]) -> Tensor:
    """Σ KL[N(offset, exp(2 log_std)) ‖ N(0, prior_std²)], over all weights of all tensors."""
    kl: Tensor = (_SummedKL.apply if fuses(offsets[0]) else _summed_kl)(prior_stds, *offsets, *log_stds)
    return kl


def _scattered(mean: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
    return torch.addcmul(mean, log_std.exp(), noise)


def _local(
    inputs: Tensor, noise: Tensor, weight: Tensor, bias: Tensor | None, log_std: Tensor, bias_log_std: Tensor | None
) -> Tensor:
    floor = None if bias_log_std is None else (2 * bias_log_std).exp()
    variance = functional.linear(inputs * inputs, (2 * log_std).exp(), floor)
    return functional.linear(inputs, weight, bias) + deviation(variance) * noise


def _drawn(inputs: Tensor, *given: Tensor) -> Tensor:
    return batched_linear(inputs, _scattered(*given[::2]), _scattered(*given[1::2]).unsqueeze(1))


def _summed_kl(prior_stds: Sequence[Tensor], *tensors: Tensor) -> Tensor:
    terms = [
        ((2 * log_std).exp().sum() + offset.square().sum()) / (2 * prior_std**2)
        + (offset.numel() * (prior_std.log() - 0.5) - log_std.sum())
        for prior_std, offset, log_std in zip(prior_stds, tensors, tensors[len(prior_stds) :], strict=False)
    ]
    return torch.stack(terms).sum()


class _Scattered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mean: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
        std = log_std.exp()
        ctx.save_for_backward(mean, log_std, noise, std)
        return torch.addcmul(mean, std, noise)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *given, std = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _by_autograd(_scattered, given, grad)
        return _over_draws(grad), _over_draws(grad * given[2]).mul_(std), None


class _LocalReparameterisation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> Tensor:
        inputs, noise, weight, bias, log_std, bias_log_std = given
        squares, variances = inputs * inputs, _exp_twice(log_std)
        floor = None if bias_log_std is None else _exp_twice(bias_log_std)
        std = functional.linear(squares, variances, floor).clamp_min_(torch.finfo(inputs.dtype).tiny).sqrt_()
        ctx.save_for_backward(*given, squares, variances, floor, std)
        return torch.addcmul(functional.linear(inputs, weight, bias), std, noise)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *given, squares, variances, floor, std = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _by_autograd(_local, given, grad)
        inputs, noise, weight = given[:3]
        wanted = ctx.needs_input_grad
        # `spread` is twice the gradient of the variance: the 2 is that of both x² and exp(2 log_std).
        centre, spread = _over_draws(grad), _over_draws(grad * noise).div_(std)
        return (
            (centre @ weight).addcmul_(spread @ variances, inputs) if wanted[0] else None,
            None,
            centre.T @ inputs if wanted[2] else None,
            centre.sum(0) if wanted[3] else None,
            (spread.T @ squares).mul_(variances) if wanted[4] else None,
            spread.sum(0).mul_(floor) if wanted[5] else None,
        )


class _Drawn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> Tensor:
        inputs, weight, bias, log_std, bias_log_std, noise, bias_noise = given
        std, bias_std = log_std.exp(), bias_log_std.exp()
        weights = torch.addcmul(weight, std, noise)
        ctx.save_for_backward(*given, weights, std, bias_std)
        return batched_linear(inputs, weights, torch.addcmul(bias, bias_std, bias_noise).unsqueeze(1))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        *given, weights, std, bias_std = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _by_autograd(_drawn, given, grad)
        inputs, noise, bias_noise = given[0], given[5], given[6]
        of_weights, of_biases = torch.bmm(grad.mT, inputs), grad.sum(1)
        of_means = _over_draws(of_weights), of_biases.sum(0)
        # One draw is its own sum, and must then be left as it is.
        of_noise = of_weights.mul_(noise) if len(noise) > 1 else of_weights * noise
        of_spreads = _over_draws(of_noise).mul_(std), (of_biases * bias_noise).sum(0).mul_(bias_std)
        return torch.bmm(grad, weights) if ctx.needs_input_grad[0] else None, *of_means, *of_spreads, None, None


class _SummedKL(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, prior_stds: Sequence[Tensor], *tensors: Tensor) -> Tensor:
        offsets, log_stds = tensors[: len(prior_stds)], tensors[len(prior_stds) :]
        stds, total = [log_std.exp() for log_std in log_stds], 0.0
        for prior, offset, log_std, std in zip(map(float, prior_stds), offsets, log_stds, stds, strict=True):
            total += (_sum_of_squares(std) + _sum_of_squares(offset)) / (2 * prior**2)
            total += offset.numel() * (math.log(prior) - 0.5) - float(log_std.sum())
        ctx.prior_stds = prior_stds
        ctx.save_for_backward(*tensors, *stds)
        return offsets[0].new_tensor(total)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        saved, count = ctx.saved_tensors, len(ctx.prior_stds)
        if torch.is_grad_enabled():
            return None, *_by_autograd(partial(_summed_kl, ctx.prior_stds), saved[:-count], grad)
        scales, shift = [float(grad) / float(prior) ** 2 for prior in ctx.prior_stds], -grad
        return (
            None,
            *(offset * scale for offset, scale in zip(saved[:count], scales, strict=True)),
            *(torch.addcmul(shift, std, std, value=scale) for std, scale in zip(saved[-count:], scales, strict=True)),
        )


def _by_autograd(formula: Callable[..., Tensor], given: Sequence[Any], grad: Tensor) -> tuple[Tensor | None, ...]:
    """Gradients that can be differentiated again."""
    wanted = [tensor is not None and tensor.requires_grad for tensor in given]
    leaves = [tensor for tensor, want in zip(given, wanted, strict=True) if want]
    found = iter(torch.autograd.grad(formula(*given), leaves, grad, create_graph=True))
    return tuple(next(found) if want else None for want in wanted)


def _over_draws(values: Tensor) -> Tensor:
    if len(values) == 1:
        return values[0]
    # A product with ones takes two thirds of the time of a sum.
    return (values.new_ones(1, len(values)) @ values.reshape(len(values), -1)).view(values.shape[1:])


def _exp_twice(values: Tensor) -> Tensor:
    return (values + values).exp_()


def _sum_of_squares(values: Tensor) -> float:
    flat = values.reshape(-1)
    return float(flat.dot(flat))
