"""Models that users call by name, with starting values from the data."""

from misspec.curves.named._catalogue import MODELS, SETS, Entry, Named, entry_of, members
from misspec.curves.named._written_out import UnsuitedError, written_out

__all__ = ["MODELS", "SETS", "Entry", "Named", "UnsuitedError", "entry_of", "members", "written_out"]
