"""Models that predict one column from others, in any library, brought together on one table."""

from misspec.selection.adapters.regressions._one_table import from_library, on_one_table

__all__ = ["from_library", "on_one_table"]
