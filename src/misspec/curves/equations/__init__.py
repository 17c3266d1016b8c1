"""Ordinary differential equations as predictors."""

from misspec.curves.equations._predictor import Equations

__all__ = ["Equations"]
