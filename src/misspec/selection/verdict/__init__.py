"""Which model is better on these data, would it win again, and can any be ruled out?

`_scoring` scores the data and the models' simulations. `_signflip` tests the paired differences, and `_rule` joins the
two conditions of a rejection. `_confidence` finds the models that are behind, `_standing` adds what the fits know, and
`_forecast` the chance of winning again. `_reasons`, `_doubts` and `_printing` put the outcome into words.
"""

from misspec.selection.verdict._compare import compare
from misspec.selection.verdict._confidence import lags
from misspec.selection.verdict._forecast import pooled, strength
from misspec.selection.verdict._printing import TITLES, VerdictWords
from misspec.selection.verdict._reasons import percent, rounded
from misspec.selection.verdict._result import Comparison
from misspec.selection.verdict._rule import checked_c_values, checked_threshold, draw_risks, paired_tests
from misspec.selection.verdict._scoring import score
from misspec.selection.verdict._sensitivity import Sensitivity, describe_ranges, scan
from misspec.selection.verdict._signflip import sign_flip_p
from misspec.selection.verdict._standing import Fitted, Ratio
from misspec.selection.verdict._widths import WindowSensitivity

__all__ = [
    "TITLES",
    "Comparison",
    "Fitted",
    "Ratio",
    "Sensitivity",
    "VerdictWords",
    "WindowSensitivity",
    "checked_c_values",
    "checked_threshold",
    "compare",
    "describe_ranges",
    "draw_risks",
    "lags",
    "paired_tests",
    "percent",
    "pooled",
    "rounded",
    "scan",
    "score",
    "sign_flip_p",
    "strength",
]
