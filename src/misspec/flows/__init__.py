"""Invertible networks whose leading latent dimensions carry the signal: dimension, states and curvature of data."""

from misspec._errors import require

require("torch", "torch", "zuko", "sklearn", "safetensors")

from misspec.flows._curvature import Curvature  # noqa: E402
from misspec.flows._estimator import OrderedFlow  # noqa: E402
from misspec.flows._reconstruction import Reconstruction  # noqa: E402
from misspec.flows._saving import load, save  # noqa: E402
from misspec.flows.surfaces import Geometry, Quadratic  # noqa: E402

__all__ = ["Curvature", "Geometry", "OrderedFlow", "Quadratic", "Reconstruction", "load", "save"]
