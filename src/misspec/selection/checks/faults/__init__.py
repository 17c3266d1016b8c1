"""The tests, one file for each family of faults."""

from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks._scene import Scene
from misspec.selection.checks.faults._chances import MOST_LEVELS, chance_tests
from misspec.selection.checks.faults._diagnosis import Diagnosis, Test
from misspec.selection.checks.faults._dispersion import dispersion_tests, zero_tests
from misspec.selection.checks.faults._groups import group_tests
from misspec.selection.checks.faults._order import order_tests
from misspec.selection.checks.faults._shape import shape_tests
from misspec.selection.checks.faults._spread import spread_tests
from misspec.selection.checks.faults._tails import outlier_tests, quantiles_view, tail_tests

__all__ = ["Diagnosis", "Test", "all_tests", "quantiles_view"]


def all_tests(residuals: Residuals, scene: Scene) -> list[Test]:
    if residuals.chances is not None:
        many_levels = [axis for axis in scene.grouped if axis.size > MOST_LEVELS]
        return [
            *chance_tests(residuals, scene),
            *group_tests(residuals, many_levels, scene),
            *order_tests(residuals, scene),
        ]
    return [
        *shape_tests(residuals, scene),
        *group_tests(residuals, scene.grouped, scene),
        *order_tests(residuals, scene),
        *spread_tests(residuals, scene),
        *tail_tests(residuals),
        *outlier_tests(residuals),
        *dispersion_tests(residuals),
        *zero_tests(residuals),
    ]
