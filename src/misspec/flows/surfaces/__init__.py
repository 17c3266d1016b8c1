"""Quadratic maps and their geometry, on plain arrays."""

from misspec.flows.surfaces._geometry import FIGURES, Geometry, figures, geometry_of_chart
from misspec.flows.surfaces._quadratic import Quadratic, fit_quadratic, unexplained_variance

__all__ = ["FIGURES", "Geometry", "Quadratic", "figures", "fit_quadratic", "geometry_of_chart", "unexplained_variance"]
