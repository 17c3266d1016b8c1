"""A study's folder: one record that lists the runs, and in each run's folder one record for each measurement.

Folders and records are named by a digest of what decides their content. So whatever exists is finished and valid,
and an edited study file repeats only what the edit touches.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from misspec._store import read_record, write_record

MANIFEST = "study.json"
_STUDY, _MEASUREMENT, _VERSION = "study", "measurement", 1


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def write_manifest(folder: Path, fields: Mapping[str, Any]) -> None:
    write_record(folder / MANIFEST, fields, kind=_STUDY, version=_VERSION)


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_record(folder / MANIFEST, kind=_STUDY, version=_VERSION)


def write_measurement(path: Path, value: object) -> None:
    write_record(path, {"value": value}, kind=_MEASUREMENT, version=_VERSION)


def read_measurement(path: Path) -> Any:
    return read_record(path, kind=_MEASUREMENT, version=_VERSION)["value"]
