"""Fit, check and choose models when none of them is true."""

from typing import TYPE_CHECKING

from misspec._errors import InputError, MisspecWarning
from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec import curves as curves
    from misspec import data as data
    from misspec import diagnostics as diagnostics
    from misspec import emd as emd
    from misspec import emdcmp as emdcmp
    from misspec import flows as flows
    from misspec import neuro as neuro
    from misspec import nn as nn
    from misspec import plot as plot
    from misspec import report as report
    from misspec import robustness as robustness
    from misspec import study as study
    from misspec.selection import (
        Calibration,
        Candidate,
        Check,
        Comparison,
        Criteria,
        Finding,
        Fittable,
        Losses,
        Outcomes,
        Posterior,
        Replication,
        calibrate,
        check,
        compare,
    )
    from misspec.selection.criteria import criteria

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
    "calibrate",
    "check",
    "compare",
    "criteria",
]

_PACKAGES = "curves data diagnostics emd emdcmp flows neuro nn plot report robustness study"

_HOMES = {"selection": [name for name in __all__ if name != "criteria"], "selection.criteria": ["criteria"]}

__getattr__, __dir__ = lazy_members(__name__, _PACKAGES.split(), **_HOMES)
