"""Pictures of results. Each function returns a Matplotlib figure: show it in a notebook, or call ``savefig``."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.plot import flows, networks, population, pyloric
    from misspec.plot._calibration import calibration
    from misspec.plot._checks import check, finding
    from misspec.plot._comparison import probabilities, quantiles, risks, sensitivity, standing
    from misspec.plot._curves import fits

__all__ = [
    "calibration",
    "check",
    "finding",
    "fits",
    "flows",
    "networks",
    "population",
    "probabilities",
    "pyloric",
    "quantiles",
    "risks",
    "sensitivity",
    "standing",
]

__getattr__, __dir__ = lazy_members(
    __name__,
    ["flows", "networks", "population", "pyloric"],
    _calibration=["calibration"],
    _checks=["check", "finding"],
    _comparison=["probabilities", "quantiles", "risks", "sensitivity", "standing"],
    _curves=["fits"],
)
