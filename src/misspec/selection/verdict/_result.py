"""The result of `compare`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from misspec._checks import Floats
from misspec._errors import warn
from misspec.selection.verdict._forecast import Replications
from misspec.selection.verdict._printing import VerdictWords
from misspec.selection.verdict._sensitivity import KeptInput, Sensitivity, scan
from misspec.selection.verdict._widths import WindowSensitivity


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The verdict on rival models. Everything is ordered by mean loss, best first, and nothing is rounded.

    Attributes
    ----------
    best, contenders, behind
        The model with the lowest mean loss; it and those that these data cannot tell from it; and those that are
        worse on these data by more than sampling error, but not ruled out.
    simplest
        The contender with the fewest parameters, or None if one of them does not say how many it has.
    kept, rejected
        The models that the EMD criterion does not rule out, those that are not judged included; and the others.
    reasons
        For each name, why it stands where it does.
    table
        By name: ``standing``; ``kept``; ``n_parameters``; ``risk``, the mean observed loss (lower is better);
        ``difference`` from the best model's, with its paired standard error ``difference_se``, both per observation;
        the risk distribution's ``risk_mean``, ``risk_std`` and central 95% interval ``risk_low`` to ``risk_high``; and
        ``discrepancy``, the mean distance between the quantiles of the observed and the simulated losses. What is not
        known is NaN, here and in the matrices.
    forecast
        ``.loc[a, b]`` is the chance that a has the lower mean loss in a new experiment of this size.
    replications
        Who won each replication and by how much, or None if none were labelled.
    windows
        The rejections at other widths of window, or None unless the observations are windows or bins of time.
    probability, probability_error
        ``.loc[a, b]`` is the criterion's figure P(R_a < R_b), which is no frequency, and its Monte Carlo error.
    p_value
        The sign-flip test of equal mean losses for each pair, after Holm's correction.
    risks
        For each model that has simulated losses, the draws of its risk.
    c, threshold, process
        The settings that `compare` was given.
    n_observations, n_groups
        How many observations were scored, and how many ``groups`` they formed.
    warnings
        Doubts about the result. Each was also raised as a `MisspecWarning`.
    """

    kept: list[str]
    rejected: list[str]
    reasons: dict[str, str]
    table: pd.DataFrame
    probability: pd.DataFrame
    probability_error: pd.DataFrame
    p_value: pd.DataFrame
    risks: dict[str, Floats]
    warnings: tuple[str, ...]
    c: float
    threshold: float
    process: str
    n_observations: int
    n_groups: int | None
    best: str
    contenders: list[str]
    behind: list[str]
    simplest: str | None
    forecast: pd.DataFrame
    replications: Replications | None
    windows: WindowSensitivity | None = field(default=None, kw_only=True)
    _evidence: KeptInput = field(kw_only=True)
    _notes: tuple[str, ...] = field(kw_only=True)
    _n_experiments: int = field(kw_only=True)
    _bins_per_window: int = field(default=1, kw_only=True)
    _undetermined: Mapping[str, Sequence[str]] = field(default_factory=dict, kw_only=True)

    def sensitivity(self, c: Iterable[float] | None = None) -> Sensitivity:
        """Redo the rejections at other values of c: by default, the powers of 2 from 1/256 to 256."""
        result = scan(self._evidence, list(self.reasons), c)
        warn(result.warnings)
        return result

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec compare --json`` prints them. ``["forecast"][a][b]`` is the chance that a wins."""

        def plain(table: pd.DataFrame) -> Any:
            return table.astype(object).where(table.notna(), None).to_dict("index")

        return {
            **{key: getattr(self, key) for key in ("best", "contenders", "behind", "simplest", "kept", "rejected")},
            "models": {name: row | {"reason": self.reasons[name]} for name, row in plain(self.table).items()},
            **{key: plain(getattr(self, key)) for key in ("forecast", "probability", "probability_error", "p_value")},
            "replications": self.replications and self.replications.to_dict(),
            "windows": self.windows and self.windows.to_dict(),
            "warnings": list(self.warnings),
            "notes": list(self._notes),
            **{key: getattr(self, key) for key in ("c", "threshold", "process", "n_observations", "n_groups")},
        }

    def __str__(self) -> str:
        return str(VerdictWords(self))

    __repr__ = __str__
