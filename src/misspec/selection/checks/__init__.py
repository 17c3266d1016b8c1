"""How a model is wrong: tests of its quantile residuals, and the findings that they make."""

from misspec.selection.checks._axes import Axis
from misspec.selection.checks._examine import Columns, check
from misspec.selection.checks._finding import Finding, View, rounded
from misspec.selection.checks._result import Check

__all__ = ["Axis", "Check", "Columns", "Finding", "View", "check", "rounded"]
