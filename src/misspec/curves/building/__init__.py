"""From a curve's settings to a model for the engine, one file for each group of settings."""

from misspec.curves.building._model import build
from misspec.curves.building._parameters import DECLARING, starts_of

__all__ = ["DECLARING", "build", "starts_of"]
