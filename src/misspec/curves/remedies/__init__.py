"""From a check's findings to the settings that would mend them."""

from misspec.curves.remedies._adviser import Adviser, advised_outcomes
from misspec.curves.remedies._changes import Change
from misspec.curves.remedies._toml import model_table

__all__ = ["Adviser", "Change", "advised_outcomes", "model_table"]
