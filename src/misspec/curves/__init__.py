"""Formulas and Python functions, fitted to a table by maximum likelihood and scored on rows they did not see."""

from misspec.curves._average import Average
from misspec.curves._curve import Curve
from misspec.curves._file import fit_file
from misspec.curves._fit import Fit
from misspec.curves._rivals import Fits, fit
from misspec.curves._sets import named_models
from misspec.curves.remedies import Improvement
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
