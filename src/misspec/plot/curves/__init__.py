"""Pictures of fitted curves."""

from misspec.plot.curves._distributions import distributions, with_distribution
from misspec.plot.curves._fits import MOST_DOTS, fits, residuals
from misspec.plot.curves._subjects import MOST_SUBJECTS, subjects, with_subjects

__all__ = [
    "MOST_DOTS",
    "MOST_SUBJECTS",
    "distributions",
    "fits",
    "residuals",
    "subjects",
    "with_distribution",
    "with_subjects",
]
