"""A result as one self-contained HTML page that opens with its conclusion."""

from misspec.report._write import write

__all__ = ["write"]
