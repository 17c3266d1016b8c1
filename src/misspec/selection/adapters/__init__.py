"""Other libraries' fitted models and posterior draws, as candidates."""

from misspec.selection.adapters._chains import is_posterior_file, read_posteriors
from misspec.selection.adapters._posterior import DrawMatrix, Posterior
from misspec.selection.adapters._predictive import MIN_LOO_DRAWS, labelled, predictive, reliability_doubts, unreliable
from misspec.selection.adapters._recognise import adapt_all, recognise, recognise_all
from misspec.selection.adapters._sklearn import from_estimator
from misspec.selection.adapters.regressions import from_library, on_one_table
from misspec.selection.adapters.simulators import Simulator

__all__ = [
    "MIN_LOO_DRAWS",
    "DrawMatrix",
    "Posterior",
    "Simulator",
    "adapt_all",
    "from_estimator",
    "from_library",
    "is_posterior_file",
    "labelled",
    "on_one_table",
    "predictive",
    "read_posteriors",
    "recognise",
    "recognise_all",
    "reliability_doubts",
    "unreliable",
]
