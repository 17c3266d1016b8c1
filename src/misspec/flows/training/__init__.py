"""From samples to trained starts and their held-out errors."""

from misspec.flows.training._epochs import FlowSchedule
from misspec.flows.training._held_out import check_enough, hold_out
from misspec.flows.training._initialisation import principal_axes
from misspec.flows.training._residuals import ReconstructionErrors, measure_errors
from misspec.flows.training._restarts import FlowSettings, TrainedStart, fit_starts

__all__ = [
    "FlowSchedule",
    "FlowSettings",
    "ReconstructionErrors",
    "TrainedStart",
    "check_enough",
    "fit_starts",
    "hold_out",
    "measure_errors",
    "principal_axes",
]
