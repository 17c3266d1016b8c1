"""From examples to the mixture of many draws, a chunk at a time."""

from misspec.nn.prediction._batches import Batches, Examples, as_tensor
from misspec.nn.prediction._candidate import pair, pointwise_loss, positions, simulated
from misspec.nn.prediction._chunks import joined, output_chunks
from misspec.nn.prediction._outcomes import network_outcomes
from misspec.nn.prediction._predict import Classification, Regression, check_level, predict, summarised

__all__ = [
    "Batches",
    "Classification",
    "Examples",
    "Regression",
    "as_tensor",
    "check_level",
    "joined",
    "network_outcomes",
    "output_chunks",
    "pair",
    "pointwise_loss",
    "positions",
    "predict",
    "simulated",
    "summarised",
]
