"""Fitting a mesoscopic model: its optima, their errors, and the posterior."""

from misspec.neuro.population.inference._fit import fit
from misspec.neuro.population.inference._posterior import PosteriorSample
from misspec.neuro.population.inference._results import Fit, Optimum

__all__ = ["Fit", "Optimum", "PosteriorSample", "fit"]
