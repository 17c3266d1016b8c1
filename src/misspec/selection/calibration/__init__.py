"""Choosing c, by setting verdicts on simulated experiments against the truth."""

from misspec.selection.calibration._result import Calibration, headline, readable_tables
from misspec.selection.calibration._run import calibrate

__all__ = ["Calibration", "calibrate", "headline", "readable_tables"]
