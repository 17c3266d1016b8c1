"""Gaussian posteriors over weights, and the arithmetic of drawing from them."""

from misspec.nn.weights._fused import batched_linear, drawn_outputs, fuses, is_eager, precise, scattered
from misspec.nn.weights._noise import noise_for_gradient, standard_normal
from misspec.nn.weights._posteriors import MatrixNormal, MeanField, WeightPosterior, member, total_kl

__all__ = [
    "MatrixNormal",
    "MeanField",
    "WeightPosterior",
    "batched_linear",
    "drawn_outputs",
    "fuses",
    "is_eager",
    "member",
    "noise_for_gradient",
    "precise",
    "scattered",
    "standard_normal",
    "total_kl",
]
