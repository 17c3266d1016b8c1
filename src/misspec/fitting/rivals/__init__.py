"""Several models on one table: shared folds, held-out scores, the verdict on them, replications and stacking.

`_design` deals out the folds. `_held_out` scores a model on them, and `_replicate` does the same on simulated outcomes.
`_judging` hands the verdict what the fits know.
"""

from misspec.fitting.rivals._design import Design, design_for
from misspec.fitting.rivals._held_out import HeldOut, hold_out, rivalry_doubts
from misspec.fitting.rivals._judging import judge
from misspec.fitting.rivals._replicate import Replicator, Variation
from misspec.fitting.rivals._stacking import mixed_interval, resampled_weights, stacking_weights

__all__ = [
    "Design",
    "HeldOut",
    "Replicator",
    "Variation",
    "design_for",
    "hold_out",
    "judge",
    "mixed_interval",
    "resampled_weights",
    "rivalry_doubts",
    "stacking_weights",
]
