"""Choosing among models. Its public names stand in the top-level namespace."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members
from misspec.selection._candidate import Candidate, Fittable, Losses, Replication

if TYPE_CHECKING:
    from misspec.selection._calibrate import calibrate
    from misspec.selection._calibration import Calibration
    from misspec.selection._compare import compare
    from misspec.selection._comparison import Comparison
    from misspec.selection._criteria import Criteria, criteria
    from misspec.selection._posterior import Posterior

__all__ = [
    "Calibration",
    "Candidate",
    "Comparison",
    "Criteria",
    "Fittable",
    "Losses",
    "Posterior",
    "Replication",
    "calibrate",
    "compare",
    "criteria",
]

__getattr__, __dir__ = lazy_members(
    __name__,
    _calibrate=["calibrate"],
    _calibration=["Calibration"],
    _compare=["compare"],
    _comparison=["Comparison"],
    _criteria=["Criteria", "criteria"],
    _posterior=["Posterior"],
)
