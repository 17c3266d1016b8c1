"""The classical criteria: AIC, BIC, evidence, description length, WAIC and LOO."""

from misspec.selection.criteria._rank import criteria
from misspec.selection.criteria._result import (
    DIFFERENCES_TITLE,
    Criteria,
    available,
    headline,
    need_lines,
    preference_lines,
    readable_differences,
    readable_values,
    settings_line,
)

__all__ = [
    "DIFFERENCES_TITLE",
    "Criteria",
    "available",
    "criteria",
    "headline",
    "need_lines",
    "preference_lines",
    "readable_differences",
    "readable_values",
    "settings_line",
]
