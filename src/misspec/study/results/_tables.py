"""The fields of a `Study`, which documents them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from misspec.study.results._evaluation import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class StudyTables:
    title: str
    folder: Path
    runs: pd.DataFrame
    tests: pd.DataFrame
    corruptions: pd.DataFrame
    verdicts: pd.DataFrame
    costs: pd.DataFrame
    recommendations: pd.DataFrame
    evaluations: dict[str, dict[str, list[Evaluation]]]
    histories: dict[str, dict[str, list[pd.DataFrame]]]
    unfinished: int
    warnings: tuple[str, ...]
    _manifest: Mapping[str, Any] = field(kw_only=True)
