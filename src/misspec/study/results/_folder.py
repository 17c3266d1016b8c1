"""A study's folder: one record that lists the runs, and in each run's folder one record for each measurement.

Folders and records are named by a digest of what decides their content. So an edited study file repeats only what the
edit touches. A measurement also carries that name and the checksum of its weights, so a stale one is never reused.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from misspec._store import model_checksum, read_record, write_record

MANIFEST, COST = "study.json", "cost.json"
_STUDY, _MEASUREMENT, _VERSION = "study", "measurement", 1


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def write_manifest(folder: Path, fields: Mapping[str, Any]) -> None:
    write_record(folder / MANIFEST, fields, kind=_STUDY, version=_VERSION)


def read_manifest(folder: Path) -> dict[str, Any]:
    return read_record(folder / MANIFEST, kind=_STUDY, version=_VERSION)


def write_measurement(path: Path, value: object) -> None:
    write_record(path, {"value": value, "origin": _origin(path)}, kind=_MEASUREMENT, version=_VERSION)


def read_measurement(path: Path) -> Any:
    return read_record(path, kind=_MEASUREMENT, version=_VERSION)["value"]


def is_current(path: Path) -> bool:
    """Whether the measurement exists, and was made here, from the weights beside it.

    The oldest measurements name no origin, and weights may have been deleted to save room. Neither counts as a change.
    """
    if not path.exists():
        return False
    stored = read_record(path, kind=_MEASUREMENT, version=_VERSION).get("origin", {})
    return all(stored.get(key, value) == value for key, value in _origin(path).items() if value is not None)


def _origin(path: Path) -> dict[str, str | None]:
    return {"place": "/".join(path.parts[-3:]), "weights": model_checksum(path.parent)}
