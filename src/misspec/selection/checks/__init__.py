"""How a model is wrong: tests of its quantile residuals, and the findings that they make.

`_draws` gives the outcomes of models that only simulate. `_scene` picks the columns, `_axes` bins them, and
`_residuals` sets aside what the parameters could absorb. A test in `faults` that fails gives a diagnosis: its words,
its picture, its gain, and the residuals once it is allowed for. `_causes` shares out the error rate and
orders them.
"""

from misspec.selection.checks._axes import Axis
from misspec.selection.checks._examine import Columns, check
from misspec.selection.checks._finding import Finding, View, rounded
from misspec.selection.checks._result import Check

__all__ = ["Axis", "Check", "Columns", "Finding", "View", "check", "rounded"]
