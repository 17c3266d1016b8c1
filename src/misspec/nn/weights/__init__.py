"""Gaussian posteriors over weights, and the arithmetic of drawing from them."""

from misspec.nn.weights._fused import batched_linear, is_eager, precise, scattered
from misspec.nn.weights._noise import standard_normal
from misspec.nn.weights._posteriors import MatrixNormal, MeanField, Posterior, member, total_kl

__all__ = [
    "MatrixNormal",
    "MeanField",
    "Posterior",
    "batched_linear",
    "is_eager",
    "member",
    "precise",
    "scattered",
    "standard_normal",
    "total_kl",
]
