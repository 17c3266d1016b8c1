"""Monomials in a few variables, for fits to neighbourhoods."""

import itertools
from functools import cache

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats


@cache
def _factors(n_variables: int, degree: int) -> NDArray[np.intp]:
    """Each monomial's factors, with 0 for the constant 1. Those of the first d variables precede all others."""
    rising = itertools.combinations_with_replacement(range(n_variables + 1), degree)
    return np.array(sorted(factors[::-1] for factors in rising))


def monomials(x: Floats, degree: int) -> Floats:
    """All monomials up to ``degree`` in the last axis of ``x``. The first is 1."""
    padded = np.concatenate([np.ones_like(x[..., :1]), x], axis=-1)
    first, *others = _factors(x.shape[-1], degree).T
    terms = padded[..., first]
    for factor in others:
        terms *= padded[..., factor]
    return terms


@cache
def differentiation(n_variables: int, degree: int) -> Floats:
    """Matrices (variables, terms, terms) that turn a polynomial's coefficients into those of its derivatives."""
    factors = _factors(n_variables, degree).tolist()
    places = {tuple(term): place for place, term in enumerate(factors)}
    matrices = np.zeros((n_variables, len(factors), len(factors)))
    for place, term in enumerate(factors):
        for position, variable in enumerate(term):
            if variable:
                matrices[variable - 1, places[(*term[:position], *term[position + 1 :], 0)], place] += 1
    return matrices
