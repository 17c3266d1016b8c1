"""The optimiser and its search. `optimise` is the entry point."""

from misspec.fitting.optimiser._diagnosis import BestFit
from misspec.fitting.optimiser._likelihood import Likelihood
from misspec.fitting.optimiser._objective import Objective, curvature, inverse_hessian
from misspec.fitting.optimiser._optimise import optimise, partial_fits
from misspec.fitting.optimiser._problem import Mask, Optima, Parameter, Parameterised, Problem
from misspec.fitting.optimiser._surface import Arguments, picked
from misspec.fitting.optimiser.local import best_plateaus

__all__ = [
    "Arguments",
    "BestFit",
    "Likelihood",
    "Mask",
    "Objective",
    "Optima",
    "Parameter",
    "Parameterised",
    "Problem",
    "best_plateaus",
    "curvature",
    "inverse_hessian",
    "optimise",
    "partial_fits",
    "picked",
]
