"""One JSON file that holds what a fit was asked, and where each of its finished starts ended."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from misspec._errors import InputError
from misspec._files import PathLike, json_text
from misspec._store import read_record, write_record
from misspec.neuro.pyloric._circuit import Circuit
from misspec.neuro.pyloric.search._start import CircuitSearch, DescentEnd

_KIND, _VERSION = "circuit fit", 1
_SETTINGS = {
    "circuit": "another circuit",
    "target": "another target",
    "bounds": "other free parameters or bounds",
    "within": "another value of within",
}


def resume(path: PathLike, search: CircuitSearch, *, seeded: bool) -> tuple[CircuitSearch, dict[int, DescentEnd]]:
    """Start the file, or check that it holds the same fit. A fit with no seed takes over the stored one."""
    if not Path(path).exists():
        save(path, search, {})
    stored, settings = read_record(path, kind=_KIND, version=_VERSION), _settings(search)
    try:
        for key, what in (_SETTINGS | {"seed": "another seed"} if seeded else _SETTINGS).items():
            if stored[key] != settings[key]:
                raise InputError(f"{path} holds a fit made with {what}. Repeat its settings, or choose another file.")
        endings = [_ending(fields, search) for fields in stored["starts"]]
        return replace(search, entropy=int(stored["seed"])), {ending.start: ending for ending in endings}
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Restore it from a copy, or choose another file.") from None


def save(path: PathLike, search: CircuitSearch, endings: Mapping[int, DescentEnd]) -> None:
    starts = [
        endings[start]._asdict()
        | {
            "values": dict(zip(search.space.names, endings[start].values.tolist(), strict=True)),
            "effects": dict(zip(search.space.names, endings[start].effects.tolist(), strict=True)),
            "features": dict(zip(search.target.features, endings[start].features.tolist(), strict=True)),
        }
        for start in sorted(endings)
    ]
    write_record(path, _settings(search) | {"starts": starts}, kind=_KIND, version=_VERSION)


def _ending(fields: Mapping[str, Any], search: CircuitSearch) -> DescentEnd:
    """JSON has one null for NaN and for infinity."""
    values, effects = (
        np.array([fields[key][name] for name in search.space.names], float) for key in ("values", "effects")
    )
    features = np.array([fields["features"][name] for name in search.target.features], float)
    misfit = math.inf if fields["misfit"] is None else float(fields["misfit"])
    effects[np.isnan(effects)] = math.inf
    return DescentEnd(
        int(fields["start"]), values, features, misfit, effects, int(fields["simulations"]), float(fields["seconds"])
    )


def _settings(search: CircuitSearch) -> dict[str, Any]:
    return {
        "circuit": _digest(search.space.circuit),
        "target": dict(search.target.features),
        "bounds": {parameter.name: [parameter.lower, parameter.upper] for parameter in search.space.parameters},
        "within": search.within,
        # As text, since other programs round large numbers in JSON.
        "seed": str(search.entropy),
    }


def _digest(circuit: Circuit) -> str:
    synapses = [asdict(synapse) | {"strength": float(synapse.strength)} for synapse in circuit.synapses]
    currents = {cell: np.array(circuit.current[cell]) for cell in sorted(circuit.current)}
    parts = [list(circuit.cells), circuit.conductances, synapses, currents, circuit.initial, circuit.variant]
    return hashlib.sha256(json_text(parts).encode()).hexdigest()
