"""Choosing among models. Its public names stand in the top-level namespace."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members
from misspec.selection._candidate import Candidate, Fittable, Losses, Replication
from misspec.selection._overlap import shares_rows
from misspec.selection._words import c_text, listed

if TYPE_CHECKING:
    from misspec.selection._inputs import MAX_MODELS, by_name, child_seed, draw_entropy
    from misspec.selection.adapters import Posterior
    from misspec.selection.calibration import Calibration, calibrate
    from misspec.selection.criteria import Criteria
    from misspec.selection.verdict import Comparison, compare

# The function `criteria` shares its name with its folder, so it is taken from there.
__all__ = [
    "MAX_MODELS",
    "Calibration",
    "Candidate",
    "Comparison",
    "Criteria",
    "Fittable",
    "Losses",
    "Posterior",
    "Replication",
    "by_name",
    "c_text",
    "calibrate",
    "child_seed",
    "compare",
    "draw_entropy",
    "listed",
    "shares_rows",
]

__getattr__, __dir__ = lazy_members(
    __name__,
    _inputs=["MAX_MODELS", "by_name", "child_seed", "draw_entropy"],
    adapters=["Posterior"],
    calibration=["Calibration", "calibrate"],
    criteria=["Criteria"],
    verdict=["Comparison", "compare"],
)
