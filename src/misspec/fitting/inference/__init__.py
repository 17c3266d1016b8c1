"""How well a fit is known: sandwich errors, profile intervals, derived quantities and bands."""

from misspec.fitting.inference._bands import confidence_band, prediction_band
from misspec.fitting.inference._quantities import Inference

__all__ = ["Inference", "confidence_band", "prediction_band"]
