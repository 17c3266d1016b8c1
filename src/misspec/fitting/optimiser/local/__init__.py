"""From a start to the optimum that lies downhill of it, and what the data determine there."""

from misspec.fitting.optimiser.local._descent import descend
from misspec.fitting.optimiser.local._glide import glide
from misspec.fitting.optimiser.local._inspection import Inspection, inspect
from misspec.fitting.optimiser.local._linearisation import Linearisation, first_spacing
from misspec.fitting.optimiser.local._plateaus import best_plateaus
from misspec.fitting.optimiser.local._separable import Separable, at, find_linear

__all__ = [
    "Inspection",
    "Linearisation",
    "Separable",
    "at",
    "best_plateaus",
    "descend",
    "find_linear",
    "first_spacing",
    "glide",
    "inspect",
]
