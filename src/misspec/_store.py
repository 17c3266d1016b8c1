"""What is stored to be read again: JSON records and safetensors files that carry their kind and format version."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misspec._errors import InputError
from misspec._files import PathLike, json_text, replacing, write_text

if TYPE_CHECKING:
    from torch import Tensor

_RECORD = "record.json"
_TENSORS = "weights.safetensors"
_CHECKSUM = "sha256"


def write_record(path: PathLike, fields: Mapping[str, Any], *, kind: str, version: int) -> None:
    write_text(path, _stamped(fields, kind, version))


def read_record(path: PathLike, *, kind: str, version: int) -> dict[str, Any]:
    """Read a record of this ``kind`` whose format is ``version`` or older."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Expected a stored {kind}.") from None
    return _checked(content, path, kind, version)


def write_tensors(
    path: PathLike, tensors: Mapping[str, "Tensor"], fields: Mapping[str, Any], *, kind: str, version: int
) -> None:
    """Write tensors, a record and the checksum of both as one file, so that they can never be out of step."""
    from safetensors.torch import save

    # safetensors refuses tensors that share memory, as tied weights do.
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    record = json.loads(_stamped(fields, kind, version))
    record[_CHECKSUM] = _checksum(copies, record)
    with replacing(path) as temporary:
        # save_file would ignore the umask, and make a run unreadable for colleagues on a shared disk.
        temporary.write_bytes(save(copies, metadata={"misspec": json_text(record)}))


def read_tensors(path: PathLike, *, kind: str, version: int) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    """Read what `write_tensors` wrote, unless it has changed since. The oldest files have no checksum."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(str(path), framework="pt") as stored:
            fields = _checked((stored.metadata() or {}).get("misspec", ""), path, kind, version)
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 - not a dict
    except OSError as error:
        raise InputError(f"{path}: cannot be read as a stored {kind}: {error}") from None
    except SafetensorError as error:
        raise InputError(f"{path} cannot be read: it is damaged, or is not a stored {kind} ({error}).") from None
    if _CHECKSUM in fields and fields.pop(_CHECKSUM) != _checksum(tensors, fields):
        raise InputError(
            f"{path} is damaged: its content does not match its checksum. Restore it from a copy, or delete it and "
            "make it again."
        )
    return tensors, fields


def save_model(
    folder: PathLike,
    tensors: Mapping[str, "Tensor"],
    fields: Mapping[str, Any],
    *,
    kind: str,
    version: int,
    overwrite: bool = False,
) -> None:
    """Store a model as a folder. The weights file is whole by itself; the JSON beside it is a copy for people."""
    folder = Path(folder)
    if holds_model(folder) and not overwrite:
        raise InputError(f"{folder} already holds a model. Choose another folder, or ask to overwrite it.")
    write_tensors(folder / _TENSORS, tensors, fields, kind=kind, version=version)
    write_record(folder / _RECORD, fields, kind=kind, version=version)


def load_model(folder: PathLike, *, kind: str, version: int) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    if not holds_model(folder):
        raise InputError(f"{folder} holds no finished {kind}: it has no {_TENSORS}.")
    return read_tensors(Path(folder) / _TENSORS, kind=kind, version=version)


def holds_model(folder: PathLike) -> bool:
    return (Path(folder) / _TENSORS).is_file()


def model_checksum(folder: PathLike) -> str | None:
    """The checksum that the model in ``folder`` states, if any. It needs neither the weights nor PyTorch."""
    path = Path(folder) / _TENSORS
    try:
        with path.open("rb") as file:
            header = file.read(min(int.from_bytes(file.read(8), "little"), path.stat().st_size))
        return str(json.loads(json.loads(header)["__metadata__"]["misspec"])[_CHECKSUM])
    except (OSError, ValueError, KeyError):
        return None


def _checksum(tensors: Mapping[str, "Tensor"], record: Mapping[str, Any]) -> str:
    import torch

    names = sorted(tensors)
    layout = [[name, str(tensors[name].dtype), list(tensors[name].shape)] for name in names]
    digest = hashlib.sha256(json.dumps([record, layout], sort_keys=True).encode())
    for name in names:
        if tensors[name].numel():
            digest.update(tensors[name].as_strided([tensors[name].numel()], [1]).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _stamped(fields: Mapping[str, Any], kind: str, version: int) -> str:
    return json_text({"kind": kind, "format_version": version, **fields})


def _checked(content: str | bytes, path: PathLike, kind: str, version: int) -> dict[str, Any]:
    try:
        fields = json.loads(content)
    except ValueError as error:
        raise InputError(f"{path} is damaged, or is not a stored {kind}: {error}.") from None
    if not isinstance(fields, dict) or fields.get("kind") != kind or not isinstance(fields.get("format_version"), int):
        raise InputError(f"{path} is not a stored {kind}, or is damaged.")
    if fields["format_version"] > version:
        raise InputError(
            f"{path} has format version {fields['format_version']}, and this misspec reads up to {version}. "
            "Upgrade misspec."
        )
    return fields
