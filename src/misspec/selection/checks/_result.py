"""The result of a check."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from misspec._checks import Floats
from misspec._progress import printable
from misspec.selection._words import listed
from misspec.selection.checks._finding import Finding, View

# Up to so many rows, what was found is a small part of what may be wrong.
_FEW_ROWS = 50


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    """How a model is wrong. Print it to read the findings.

    Attributes
    ----------
    findings
        Most important first: the causes, and then their echoes. A true model has any in at most 5% of data sets.
    residuals
        The quantile residual of each row, or of each row and output. Under a true model they are standard normal.
    columns
        The columns that were examined.
    unseen
        How large a fault could have been missed, at least one time in five.
    notes
        What was not examined, and why.
    model
        The model's name, if it has one.
    warnings
        Doubts about the check.
    """

    findings: tuple[Finding, ...]
    residuals: Floats
    columns: tuple[str, ...]
    unseen: str
    notes: tuple[str, ...]
    model: str | None = None
    warnings: tuple[str, ...] = ()
    _overview: tuple[View, ...] = field(kw_only=True)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each finding."""
        names = ["kind", "column", "p_value", "text", "remedy", "gain", "echo"]
        return pd.DataFrame([finding.to_dict() for finding in self.findings], columns=names)

    @property
    def summary(self) -> str:
        """The first finding, in a short paragraph."""
        subject = "the model" if self.model is None else self.model
        if not self.findings:
            few = f" {self.unseen}" if len(self.residuals) <= _FEW_ROWS else ""
            return f"A check of {subject} found nothing wrong.{few}"
        return f"What is wrong with {subject}: {self.findings[0]}"

    def _brief(self) -> str:
        """The summary, wrapped for a terminal, with a count of the further findings."""
        more = sum(not finding.echo for finding in self.findings) - 1
        return printable(_wrapped(self.summary + f" misspec check shows {more} more." * (more > 0)))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        return {
            "model": self.model,
            "n_observations": len(self.residuals),
            "findings": [finding.to_dict() for finding in self.findings],
            "columns": list(self.columns),
            "unseen": self.unseen,
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }

    def __str__(self) -> str:
        causes = [finding for finding in self.findings if not finding.echo]
        count = f"{len(causes)} finding{'s' * (len(causes) > 1)}" if causes else "nothing found"
        lines = [
            f"Check of {'the model' if self.model is None else self.model} on {len(self.residuals):,} rows: {count}."
        ]
        for number, finding in enumerate(causes, 1):
            p = "p < 1e-15" if finding.p_value < 1e-15 else f"p = {finding.p_value:.2g}"
            lines += [
                _wrapped(f"{finding.text} ({finding.kind}, {p})", f"  {number}. "),
                _wrapped(finding.remedy, " " * 5),
            ]
        if echoes := [finding.kind for finding in self.findings if finding.echo]:
            lines.append(
                _wrapped(
                    f"The test{'s' * (len(echoes) > 1)} of {listed(echoes, most=8)} failed too, probably as an "
                    "echo of the "
                    "above. Mend that first, and check again."
                )
            )
        if not causes or len(self.residuals) <= _FEW_ROWS / 2:
            lines.append(_wrapped(self.unseen))
        return printable("\n".join([*lines, *map(_wrapped, self.notes)]))

    __repr__ = __str__


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        100,
        initial_indent=indent,
        subsequent_indent=" " * len(indent),
        break_on_hyphens=False,
        break_long_words=False,
    )
