"""Models that neuroscientists compare: the pyloric circuit and effective populations."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.neuro import population, pyloric

__all__ = ["population", "pyloric"]

__getattr__, __dir__ = lazy_members(__name__, ["population", "pyloric"])
