"""Data sets that are known by name: their addresses, checksums and class names."""

import hashlib
import importlib.util
import io
import pickle
import re
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from misspec._errors import InputError, require
from misspec.data.datasets._dataset import Contents, Split
from misspec.data.datasets.readers import _arrays, _catalogue
from misspec.data.datasets.readers._download import fetch

HINT = "The names are digits, mnist, fashion-mnist, cifar10 and those of MedMNIST, such as pathmnist or dermamnist_224."

_MAX_CIFAR10_BYTES = 2**28


def canonical(name: str) -> str | None:
    """The catalogue's spelling of ``name``, whatever its letter case, hyphens and underscores."""
    known = ("digits", "cifar10", *_catalogue.IDX, *_catalogue.MEDMNIST)
    return next((candidate for candidate in known if _bare(candidate) == _bare(name)), None)


def read_named(name: str) -> Contents:
    if name == "digits":
        return _read_digits()
    if name == "cifar10":
        return read_cifar10(fetch(name, _catalogue.CIFAR10))
    if name in _catalogue.MEDMNIST:
        path = fetch(name, _catalogue.MEDMNIST[name])
        return with_known_names(_arrays.read_npz(path), path)
    paths = [fetch(name, download) for download in _catalogue.IDX[name]]
    return with_known_names(_arrays.read_idx(_arrays.idx_files(paths[0].parent)), paths[0].parent)


def with_known_names(contents: Contents, path: Path) -> Contents:
    """Name the classes of FashionMNIST, known by its test labels, and of MedMNIST, known by its file name."""
    test = contents.parts.get("test")
    if contents.names or test is None or test.targets is None:
        return contents
    if hashlib.sha256(test.targets.tobytes()).hexdigest() == _catalogue.FASHION_TEST_LABELS_SHA256:
        return replace(contents, names=_catalogue.FASHION_CLASSES)
    if path.stem in _catalogue.MEDMNIST:
        return replace(contents, names=_catalogue.MEDMNIST_CLASSES[path.stem.partition("_")[0]])
    return contents


def read_cifar10(path: Path) -> Contents:
    """Read the official archive, or its folder. They hold pickles, so no other file may get past the checksums."""
    if path.is_dir():
        pickles = {name: _verified(path / name, md5) for name, md5 in _catalogue.CIFAR10_BATCHES.items()}
    else:
        with tarfile.open(fileobj=_verified(path, _catalogue.CIFAR10.md5), mode="r|gz") as archive:
            streams = ((Path(member.name).name, archive.extractfile(member)) for member in archive)
            pickles = {name: io.BytesIO(stream.read()) for name, stream in streams if stream}
    batches = {
        name: _ArrayUnpickler(pickles.pop(name), encoding="latin1").load() for name in _catalogue.CIFAR10_BATCHES
    }

    def joined(names: Sequence[str]) -> Split:
        planes = np.concatenate([batches[name]["data"] for name in names]).reshape(-1, 3, 32, 32)
        return _arrays.as_split(planes, np.concatenate([batches[name]["labels"] for name in names]), path)

    parts = {"train": joined([f"data_batch_{number}" for number in range(1, 6)]), "test": joined(["test_batch"])}
    return Contents(parts, _catalogue.CIFAR10_CLASSES, task="classification")


def _verified(path: Path, md5: str) -> io.BytesIO:
    """The bytes that were checked, and not the file, which could change."""
    content = path.read_bytes() if path.is_file() and path.stat().st_size <= _MAX_CIFAR10_BYTES else b""
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != md5:
        raise InputError(
            f"{path} does not have the checksum of the official CIFAR-10, so it is not opened. "
            "If it is another compressed file, unpack it; for IDX files, give their folder."
        )
    return io.BytesIO(content)


class _ArrayUnpickler(pickle.Unpickler):
    """MD5 is a weak guard, so the pickles may also build nothing but arrays."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}
        if module.partition(".")[0] != "numpy" or name not in allowed:
            raise InputError(f"The CIFAR-10 archive asks for {module}.{name}, which the official one does not.")
        return allowed[name]


def _read_digits() -> Contents:
    require("torch", "sklearn")
    # The file that sklearn.datasets.load_digits reads. Importing that would take as long as training on it.
    home = Path(str(importlib.util.find_spec("sklearn").origin)).parent  # type: ignore[union-attr]
    rows = np.loadtxt(home / "datasets" / "data" / "digits.csv.gz", delimiter=",", dtype=np.int64)
    # The originals count the ink in a cell, from 0 to 16.
    images = np.round(rows[:, :-1].reshape(-1, 8, 8) * 255 / 16).astype(np.uint8)
    return Contents({"all": Split(images, rows[:, -1].copy(), np.arange(len(images)))}, task="classification")


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
