"""Passes through a user's network under many draws, and the shortcuts that keep their law."""

from misspec.nn.passes._draws import repeated
from misspec.nn.passes._network import DrawnNetwork, check_model
from misspec.nn.passes._overrides import copied, evaluating, exclusive, overridden
from misspec.nn.passes._reference import DEFAULT_ROWS, measured_statistics
from misspec.nn.passes._replay import Replay
from misspec.nn.passes._shortcuts import Shortcuts

__all__ = [
    "DEFAULT_ROWS",
    "DrawnNetwork",
    "Replay",
    "Shortcuts",
    "check_model",
    "copied",
    "evaluating",
    "exclusive",
    "measured_statistics",
    "overridden",
    "repeated",
]
