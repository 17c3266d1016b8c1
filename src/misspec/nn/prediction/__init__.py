"""From examples to the mixture of many draws, a chunk at a time."""

from misspec.nn.prediction._batches import Batches, Examples, as_tensor
from misspec.nn.prediction._candidate import pair, pointwise_loss, positions, simulated
from misspec.nn.prediction._chunks import output_chunks
from misspec.nn.prediction._outcomes import network_outcomes
from misspec.nn.prediction._predict import Classification, Regression, predict

__all__ = [
    "Batches",
    "Classification",
    "Examples",
    "Regression",
    "as_tensor",
    "network_outcomes",
    "output_chunks",
    "pair",
    "pointwise_loss",
    "positions",
    "predict",
    "simulated",
]
