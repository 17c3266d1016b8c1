"""Rival curves on one table: their fits, and all that is done with them."""

from misspec.curves.rivals._average import Average
from misspec.curves.rivals._fits import Fits, fit, verdict
from misspec.curves.rivals._improvement import Improvement
from misspec.curves.rivals._lineup import Defaults

__all__ = ["Average", "Defaults", "Fits", "Improvement", "fit", "verdict"]
