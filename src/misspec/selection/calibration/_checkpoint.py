"""A folder that holds a calibration's plan and one small file for each finished experiment.

Each experiment's file carries a digest of what it was computed from, so one that another run left is never reused.
"""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from misspec._errors import InputError
from misspec._files import PathLike
from misspec._store import read_record, write_record
from misspec.selection.calibration._experiment import ExperimentPlan, ExperimentResult

_VERSION = 1
_PLAN, _OUTCOME = "calibration", "calibration experiment"
_ARRAYS = ("truth", "probability", "verdict")


class ExperimentFolder:
    def __init__(self, folder: PathLike, plan: ExperimentPlan, fingerprint: str, *, seeded: bool) -> None:
        """Start the folder, or check that it holds the same run. A run with no seed takes over the stored one."""
        self._folder = Path(folder)
        path = self._folder / "calibration.json"
        fields = asdict(plan) | {"c": list(plan.c), "fingerprint": fingerprint}
        if not path.exists():
            write_record(path, fields | {"origins": True}, kind=_PLAN, version=_VERSION)
        stored = read_record(path, kind=_PLAN, version=_VERSION)
        for key, value in fields.items():
            if stored.get(key) != value and (key != "entropy" or seeded or key not in stored):
                what = {"entropy": "another seed", "fingerprint": "other models or data"}.get(
                    key, f"{key} = {stored.get(key)}"
                )
                raise InputError(
                    f"{folder} holds a calibration made with {what}. Repeat its settings, or choose another folder."
                )
        self.plan = replace(plan, entropy=stored["entropy"])
        self._settings = {key: stored[key] for key in fields}
        # In the oldest folders the experiments carry no origin, and the plan beside them has to vouch for them.
        self._vouches = not stored.get("origins")

    def load(self, distribution: str, index: int) -> ExperimentResult | None:
        path = self._path(distribution, index)
        if not path.exists():
            return None
        stored, origin = read_record(path, kind=_OUTCOME, version=_VERSION), self._origin(distribution, index)
        if stored.get("origin", origin if self._vouches else None) != origin:
            return None
        return ExperimentResult(distribution, index, *(np.array(stored[key], np.float64) for key in _ARRAYS))

    def save(self, outcome: ExperimentResult) -> None:
        fields = asdict(outcome) | {"origin": self._origin(outcome.distribution, outcome.index)}
        write_record(self._path(outcome.distribution, outcome.index), fields, kind=_OUTCOME, version=_VERSION)

    def _origin(self, distribution: str, index: int) -> str:
        return hashlib.sha256(json.dumps([self._settings, distribution, index], sort_keys=True).encode()).hexdigest()

    def _path(self, distribution: str, index: int) -> Path:
        # The user's name for the distribution may not be a valid file name.
        return self._folder / hashlib.sha256(distribution.encode()).hexdigest()[:12] / f"{index}.json"
