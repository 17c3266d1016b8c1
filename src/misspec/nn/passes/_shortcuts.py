"""The parts of a stochastic network, and what is known about a pass through it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from torch import nn

from misspec.nn.weights import WeightPosterior


class Parts(NamedTuple):
    """``linears`` has the plain Linear layers by the index of their posterior, and ``padding_rows`` the row of each
    embedding that stays free of noise."""

    network: nn.Module
    posteriors: Sequence[WeightPosterior]
    linears: Mapping[int, nn.Linear]
    padding_rows: Mapping[str, int]


@dataclass(frozen=True)
class Shortcuts:
    """Stochastic layers are given by the index of their posterior, and other modules by their path.

    Attributes
    ----------
    local
        The layers for which local noise is exact.
    folded
        Whether all draws can go through the network as one batch.
    first
        The layers whose input is the same under every draw.
    width
        The most numbers for one example in any tensor of a folded pass, if nothing is computed before its first
        layers; otherwise None. Such a pass can be repeated for a few draws at a time.
    shared
        The modules that no draw affects, which run once.
    noisy_norms
        The normalisation layers whose statistics depend on the draw. None if that is unknown.
    channels_last
        Whether convolutions may keep their channels last, which is faster on a CPU.
    checkpointed
        Whether a stochastic weight is used under activation checkpointing.
    reads_size
        Whether the network looks at the size of a tensor, so that another batch size may take another path.
    ending
        The function that the outputs come from, if it gives probabilities or rates.
    features_last
        Whether the outputs come from a linear layer, whose units are their last axis.
    work
        About the multiply-adds for one example and one draw.
    """

    local: tuple[int, ...] = ()
    folded: bool = False
    first: tuple[int, ...] = ()
    width: int | None = None
    shared: tuple[str, ...] = ()
    noisy_norms: tuple[str, ...] | None = None
    channels_last: bool = False
    checkpointed: bool = False
    reads_size: bool = False
    ending: Literal["softmax", "sigmoid", "positive"] | None = None
    features_last: bool = False
    work: float = math.inf
