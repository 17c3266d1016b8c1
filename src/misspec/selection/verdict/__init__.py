"""Which model is better on these data, would it win again, and can any be ruled out?"""

from misspec.selection.verdict._compare import compare
from misspec.selection.verdict._result import Comparison, headline, readable_table, reason_lines, settings_line
from misspec.selection.verdict._rule import checked_c_values, checked_threshold, draw_risks, paired_tests
from misspec.selection.verdict._scoring import score
from misspec.selection.verdict._sensitivity import Sensitivity, describe_ranges

__all__ = [
    "Comparison",
    "Sensitivity",
    "checked_c_values",
    "checked_threshold",
    "compare",
    "describe_ranges",
    "draw_risks",
    "headline",
    "paired_tests",
    "readable_table",
    "reason_lines",
    "score",
    "settings_line",
]
