"""Formulas and Python functions, fitted to a table by maximum likelihood and scored on rows they did not see."""

from misspec.curves._curve import Curve, Fit
from misspec.curves._named_sets import named_models
from misspec.curves.models_file import fit_file
from misspec.curves.rivals import Average, Fits, Improvement, fit
from misspec.fitting import Variation
from misspec.fitting.planning import Plan
from misspec.laws import Argument, Law

__all__ = [
    "Argument",
    "Average",
    "Curve",
    "Fit",
    "Fits",
    "Improvement",
    "Law",
    "Plan",
    "Variation",
    "fit",
    "fit_file",
    "named_models",
]
