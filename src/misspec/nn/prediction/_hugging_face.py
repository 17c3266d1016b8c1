"""Hugging Face's batches: a dict of the network's arguments, with the targets under ``labels``."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from misspec.nn.likelihoods import IGNORED

_LABEL_KEYS = ("labels", "label")


def split_labels(batch: object) -> tuple[dict[str, Any], Any] | None:
    if isinstance(batch, Mapping):
        for key in _LABEL_KEYS:
            if key in batch:
                return {name: value for name, value in batch.items() if name != key}, batch[key]
    return None


def without_labels(network: Any, kwargs: dict[str, Tensor]) -> dict[str, Tensor]:
    """The inputs of a prediction. A network of the user's own that takes ``labels`` gets them."""
    pair = split_labels(kwargs)
    if pair is None:
        return kwargs
    own = not hasattr(network, "config") and kwargs.keys() <= inspect.signature(network.forward).parameters.keys()
    return kwargs if own else as_trained(network, *pair)[0]


def as_trained(network: Any, kwargs: dict[str, Tensor], labels: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """Language models shift their labels themselves when they are given them, and here they are not."""
    if not getattr(network, "can_generate", bool)():
        return kwargs, labels
    if network.config.is_encoder_decoder:
        return {"decoder_input_ids": network.prepare_decoder_input_ids_from_labels(labels)} | kwargs, labels
    return kwargs, nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
