"""A data set and its splits."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec.data.datasets._disk import chunks


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """The examples of one part of a data set, which may be empty.

    Attributes
    ----------
    inputs
        Images are uint8 from 0 to 255, (N, H, W) or (N, H, W, 3). Everything else is floating point and unscaled,
        (N, ...), with NaN for a table's gaps. Large inputs are a read-only map of a file, so take slices of them.
    targets
        int64 indices into the data set's ``classes``, (N,); or float64 values, (N,) or (N, K); or None.
    ids
        Where each example came from: a file name, or its position in the table or array, counted from 0.
    """

    inputs: NDArray[Any]
    targets: NDArray[Any] | None
    ids: NDArray[Any]

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"Split({len(self):,} examples of shape {self.inputs.shape[1:]})"

    def digest(self) -> str:
        """The SHA-256 of inputs and targets: equal only for the same examples in the same order."""
        return digest(self.inputs) if self.targets is None else digest(self.inputs, self.targets)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `load` returns.

    Attributes
    ----------
    name
        A short name for reports.
    train, validation, test
        The splits.
    classes
        The class names, or None for regression and for unlabelled data.
    layout
        What a model trained on these data expects, as plain JSON values. Give it to ``load(like=...)``.
    recipe
        Plain JSON values such that ``load(**recipe)`` gives the same splits again, from any working directory.
    warnings
        Doubts about the data.
    """

    name: str
    train: Split
    validation: Split
    test: Split
    classes: tuple[str, ...] | None
    layout: Mapping[str, Any]
    recipe: Mapping[str, Any]
    warnings: tuple[str, ...] = ()

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return tuple(self.test.inputs.shape[1:])

    @property
    def has_images(self) -> bool:
        """Whether the inputs are uint8 images."""
        return bool(self.test.inputs.dtype == np.uint8)

    def __repr__(self) -> str:
        outcome = "" if self.classes is None else f", {len(self.classes)} classes"
        sizes = f"{len(self.train):,} train, {len(self.validation):,} validation, {len(self.test):,} test"
        return f"Dataset({self.name!r}: {sizes}; inputs of shape {self.input_shape}{outcome})"


@dataclass(frozen=True)
class Contents:
    """What a reader found, before labels are encoded and missing splits are cut.

    ``parts`` is keyed by "train", "validation" and "test"; a source with no splits of its own has the one key "all".
    ``names`` names the integer labels 0, 1, ... if the source does. ``warned`` are doubts already raised.
    """

    parts: dict[str, Split]
    names: tuple[str, ...] | None = None
    task: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    doubts: tuple[str, ...] = ()
    warned: tuple[str, ...] = ()


def digest(*arrays: NDArray[Any]) -> str:
    summary = hashlib.sha256()
    for array in arrays:
        summary.update(f"{array.dtype.str}{array.shape}".encode())
        for _, chunk in chunks(array):
            summary.update(chunk.tobytes())
    return summary.hexdigest()
