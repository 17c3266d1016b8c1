"""Fit, check and choose models when none of them is true."""

import lazy_loader

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

# Without the subpackages, so that `from misspec import *` needs no extra.
__all__ = [
    "Calibration",
    "Candidate",
    "Check",
    "Comparison",
    "Criteria",
    "Finding",
    "Fittable",
    "InputError",
    "Losses",
    "MisspecWarning",
    "Outcomes",
    "Posterior",
    "Replication",
    "Simulator",
    "calibrate",
    "check",
    "compare",
    "criteria",
]
