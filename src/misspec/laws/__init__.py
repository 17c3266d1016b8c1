"""Noise laws and priors, each defined once."""

from misspec.laws._law import Argument, At, Law, LimitingArgument, Scoring
from misspec.laws._priors import cut_prior, prior_of
from misspec.laws._table import LAWS, law_of

__all__ = ["LAWS", "Argument", "At", "Law", "LimitingArgument", "Scoring", "cut_prior", "law_of", "prior_of"]
