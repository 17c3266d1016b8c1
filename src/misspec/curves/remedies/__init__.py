"""From a check's findings to the settings that mend them, and the trial of those."""

from misspec.curves.remedies._improve import advised_outcomes, check_model, improve, ranked
from misspec.curves.remedies._improvement import Improvement

__all__ = ["Improvement", "advised_outcomes", "check_model", "improve", "ranked"]
