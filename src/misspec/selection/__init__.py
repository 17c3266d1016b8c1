"""Choosing among models. Its public names stand in the top-level namespace."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members
from misspec.selection._candidate import Candidate, Fittable, Losses, Replication
from misspec.selection._overlap import shares_rows
from misspec.selection._words import c_text, listed

if TYPE_CHECKING:
    from misspec.selection._inputs import MAX_MODELS, by_name, child_seed, draw_entropy
    from misspec.selection._outcomes import Outcomes, input_table, normal_scores
    from misspec.selection.adapters import Posterior
    from misspec.selection.calibration import Calibration, calibrate
    from misspec.selection.checks import Check, Finding, check
    from misspec.selection.criteria import Criteria
    from misspec.selection.verdict import Comparison, compare

# The function `criteria` shares its name with its folder, so it is taken from there.
__all__ = [
    "MAX_MODELS",
    "Calibration",
    "Candidate",
    "Check",
    "Comparison",
    "Criteria",
    "Finding",
    "Fittable",
    "Losses",
    "Outcomes",
    "Posterior",
    "Replication",
    "by_name",
    "c_text",
    "calibrate",
    "check",
    "child_seed",
    "compare",
    "draw_entropy",
    "input_table",
    "listed",
    "normal_scores",
    "shares_rows",
]

__getattr__, __dir__ = lazy_members(
    __name__,
    _inputs=["MAX_MODELS", "by_name", "child_seed", "draw_entropy"],
    _outcomes=["Outcomes", "input_table", "normal_scores"],
    adapters=["Posterior"],
    calibration=["Calibration", "calibrate"],
    checks=["Check", "Finding", "check"],
    criteria=["Criteria"],
    verdict=["Comparison", "compare"],
)
