"""Readers of array files: .npz, .npy and the IDX files of MNIST."""

import gzip
import hashlib
import math
import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from misspec._errors import InputError
from misspec._files import replacing
from misspec._progress import progress
from misspec.data.datasets import _disk
from misspec.data.datasets._dataset import Contents, Split
from misspec.data.datasets._targets import listing

SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}
_ROLES = {
    **dict.fromkeys(["x", "images", "inputs", "features", "data"], "inputs"),
    **dict.fromkeys(["y", "labels", "targets", "target"], "targets"),
}
_CLASS_KEYS = ("classes", "class_names", "target_names")
_IDX_NAME = re.compile(r"(?:.*-)?(train|t10k|test)-(images|labels)[-.]idx[13]-ubyte(?:\.gz)?")
_IDX_UNSIGNED_BYTE = b"\0\0\x08"


@contextmanager
def unpacking(source: object) -> Iterator[None]:
    """Turn the many ways in which a damaged archive fails into one message."""
    try:
        yield
    except InputError:
        raise
    # zipfile raises RuntimeError for a password and NotImplementedError, a kind of it, for an unknown compression.
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise InputError(f"{source} cannot be read: {error}. If it is damaged or cut short, copy it again.") from None


def read_npz(path: Path) -> Contents:
    with unpacking(path), zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        _disk.check_unpacked(path, sum(member.file_size for member in members.values()), path.stat().st_size)
        keys = _sort_keys(path, list(members))

        def read(key: str) -> NDArray[Any]:
            return _read_member(archive, members[key], f"{path}: {key}")

        parts = {}
        for part, roles in keys.items():
            if "inputs" not in roles:
                raise InputError(f"{path} has {roles['targets']!r} but no inputs to go with it.")
            targets = read(roles["targets"]) if "targets" in roles else None
            parts[part] = as_split(read(roles["inputs"]), targets, f"{path}: {roles['inputs']}")
        names = next((tuple(read(key).astype(str).ravel().tolist()) for key in _CLASS_KEYS if key in members), None)
    labelled = any("labels" in roles.get("targets", "").lower() for roles in keys.values())
    unused = sorted(members.keys() - {*_CLASS_KEYS, *(key for roles in keys.values() for key in roles.values())})
    doubt = f"{path}: left out {listing(unused)}. Only names such as x, y, x_train and y_test are read."
    return Contents(parts, names, "classification" if labelled or names else None, doubts=(doubt,) if unused else ())


def read_npy(path: Path) -> Contents:
    with unpacking(path):
        with path.open("rb") as file:
            _check_header(file, path.stat().st_size, path)
        inputs = np.load(path, mmap_mode="r" if path.stat().st_size > _disk.MAX_MEMORY_BYTES else None)
    return Contents({"all": as_split(inputs, None, path)})


def idx_files(folder: Path) -> dict[tuple[str, str], Path]:
    """The IDX files in a folder, by (split, "images" or "labels")."""
    matches = ((_IDX_NAME.fullmatch(file.name), file) for file in sorted(folder.glob("*")) if file.is_file())
    found: dict[tuple[str, str], Path] = {}
    for match, file in matches:
        if match:
            first = found.setdefault((SPLIT_WORDS[match[1]], match[2]), file)
            if first.name.removesuffix(".gz") != file.name.removesuffix(".gz"):
                raise InputError(f"{folder} holds both {first.name} and {file.name}. Keep one data set in a folder.")
    return found


def read_idx(files: Mapping[tuple[str, str], Path]) -> Contents:
    parts = {}
    for part in sorted({part for part, _ in files}):
        images, labels = files.get((part, "images")), files.get((part, "labels"))
        if images is None:
            raise InputError(f"{labels} has no file of images beside it.")
        parts[part] = as_split(_read_idx_file(images), _read_idx_file(labels) if labels else None, images)
    return Contents(parts, task="classification")


def as_split(inputs: NDArray[Any], targets: NDArray[Any] | None, source: object) -> Split:
    """Check arrays from a file, and put the inputs in the form that `Split` promises."""
    if inputs.ndim == 0 or inputs.dtype.kind not in "biuf" or 0 in inputs.shape[1:]:
        raise InputError(f"{source}: expected real numbers, one row per example, not {inputs.dtype} {inputs.shape}.")
    if targets is not None and targets.shape[:1] != inputs.shape[:1]:
        raise InputError(f"{source} has {len(inputs):,} examples, but its targets have the shape {targets.shape}.")
    return Split(_as_inputs(inputs, source), targets, np.arange(len(inputs)))


def _as_inputs(array: NDArray[Any], source: object) -> NDArray[Any]:
    if array.ndim == 1:
        array = array[:, None]
    if _holds_images(array):
        if array.ndim == 4 and array.shape[-1] not in (1, 3):
            array = np.moveaxis(array, 1, -1)
        if array.ndim == 4 and array.shape[-1] == 1:
            array = array[..., 0]
        return _cast(array, np.dtype(np.uint8), source)
    for start, chunk in _disk.chunks(array):
        if not np.isfinite(chunk).all():
            place = np.argwhere(~np.isfinite(chunk))[0]
            raise InputError(f"{source}: example {start + place[0]} holds {chunk[tuple(place)]}. Remove or fill it.")
    return _cast(array, np.result_type(array.dtype, np.float32), source)


def _holds_images(array: NDArray[Any]) -> bool:
    has_channels = array.ndim == 4 and bool({array.shape[1], array.shape[3]} & {1, 3})
    if array.dtype.kind not in "iu" or not (array.ndim == 3 or has_channels):
        return False
    return array.dtype == np.uint8 or all(chunk.min() >= 0 and chunk.max() <= 255 for _, chunk in _disk.chunks(array))


def _cast(array: NDArray[Any], dtype: np.dtype[Any], source: object) -> NDArray[Any]:
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    return _disk.gather((chunk for _, chunk in _disk.chunks(array)), array.shape, dtype, source)


def _sort_keys(path: Path, keys: list[str]) -> dict[str, dict[str, str]]:
    """Group keys such as train_images and x_test by split and role."""
    if len(keys) == 1:
        return {"all": {"inputs": keys[0]}}
    found: dict[str, dict[str, str]] = {}
    for key in keys:
        words = key.lower().split("_")
        roles = [_ROLES[word] for word in words if word in _ROLES]
        splits = [SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS]
        if len(roles) == 1 and len(words) == 1 + len(splits):
            first = found.setdefault(splits[0] if splits else "all", {}).setdefault(roles[0], key)
            if first != key:
                raise InputError(f"{path}: both {first!r} and {key!r} could be the {roles[0]}. Keep one of them.")
    if not found or ("all" in found and len(found) > 1):
        raise InputError(
            f"{path} holds {', '.join(map(repr, keys)) or 'no arrays'}. Name the arrays x and y; or else x_train, "
            "y_train, x_test and y_test."
        )
    return found


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, source: str) -> NDArray[Any]:
    with archive.open(member) as stream:
        _check_header(stream, member.file_size, source)
        stream.seek(0)
        if member.file_size <= _disk.MAX_MEMORY_BYTES:
            return npy.read_array(stream, allow_pickle=False)
        # A compressed stream has no random access, so a large one is unpacked once and then mapped.
        identity = f"{member.filename}:{member.CRC}:{member.file_size}:{member.compress_size}"
        unpacked = _disk.cache_folder("unpacked") / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npy"
        if not unpacked.is_file() or unpacked.stat().st_size != member.file_size:
            _disk.check_room(unpacked.parent, member.file_size, source)
            with progress(f"Unpacking {source}"), replacing(unpacked) as temporary, temporary.open("wb") as file:
                shutil.copyfileobj(stream, file, _disk.CHUNK_BYTES)
    mapped: NDArray[Any] = np.load(unpacked, mmap_mode="r")
    return mapped


def _check_header(stream: IO[bytes], size: int, source: object) -> None:
    """NumPy would allocate whatever the header claims."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{source} holds pickled Python objects, which could run code. Save numbers, or text by .astype(str)."
        )
    if math.prod(shape) * dtype.itemsize > size - stream.tell():
        raise InputError(f"{source} is too short for its shape {shape}. Copy it again.")


def _read_idx_file(path: Path) -> NDArray[np.uint8]:
    with unpacking(path), gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:

        def exactly(size: int) -> bytes:
            content = file.read(size)
            if len(content) < size:
                raise EOFError("it ends before the size that its header gives")
            return content

        magic = exactly(4)
        if magic[:3] != _IDX_UNSIGNED_BYTE or magic[3] not in (1, 3):
            raise InputError(f"{path} is not an IDX file of images or labels: it starts with {magic.hex()}.")
        shape = struct.unpack(f">{magic[3]}I", exactly(4 * magic[3]))
        _disk.check_unpacked(path, math.prod(shape), path.stat().st_size)
        row = math.prod(shape[1:])
        step = max(1, _disk.CHUNK_BYTES // max(1, row))
        pieces = (
            np.frombuffer(exactly(min(step, shape[0] - start) * row), np.uint8).reshape(-1, *shape[1:])
            for start in range(0, shape[0], step)
        )
        array = _disk.gather(pieces, shape, np.uint8, path)
        # Reading to the end is also what makes gzip verify its checksum.
        if file.read(1):
            raise InputError(f"{path} is longer than its header says. Copy it again.")
        return array
