"""The stochastic process on quantile functions behind the EMD criterion, on plain arrays.

``__all__`` is public. The other names here are for the rest of misspec.
"""

from misspec.emd._from_losses import Moments, Paths, risk_moments, sample_paths, sample_risk
from misspec.emd._from_losses import paths_on as paths_on
from misspec.emd._grid import PROCESSES as PROCESSES
from misspec.emd._grid import Grid as Grid
from misspec.emd._grid import checked_losses as checked_losses
from misspec.emd._grid import count_cells as count_cells
from misspec.emd._grid import grid_doubts as grid_doubts
from misspec.emd._grid import make_grid as make_grid
from misspec.emd._grid import published_grid as published_grid
from misspec.emd._grid import quantiles as quantiles
from misspec.emd._probability import win_probabilities as win_probabilities
from misspec.emd._probability import win_probabilities_by_c as win_probabilities_by_c
from misspec.emd._process import MAX_PATHS as MAX_PATHS
from misspec.emd._process import Process as Process
from misspec.emd._process import checked_c as checked_c
from misspec.emd._process import checked_paths as checked_paths
from misspec.emd._process import saturates as saturates

__all__ = ["Moments", "Paths", "risk_moments", "sample_paths", "sample_risk"]
