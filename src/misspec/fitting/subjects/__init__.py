"""Parameters that differ between subjects: random effects."""

from misspec.fitting.subjects._effects import Subjects
from misspec.fitting.subjects._nesting import outermost

__all__ = ["Subjects", "outermost"]
