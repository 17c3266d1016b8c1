"""Labels as class indices, and targets as numbers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misspec._checks import finite_array
from misspec._errors import InputError
from misspec.data.datasets._dataset import Contents, Split

# Whole numbers with more distinct values than this are taken to be a quantity.
MAX_INFERRED_CLASSES = 20


def encode_targets(
    contents: Contents, task: str | None, classes: Sequence[str] | None, source: object
) -> tuple[dict[str, Split], tuple[str, ...] | None]:
    """Return the parts with encoded targets, and the class names: ``classes`` if given, else those found."""
    raw = {name: part.targets for name, part in contents.parts.items() if part.targets is not None}
    raw = {name: targets[:, 0] if targets.shape[1:] == (1,) else targets for name, targets in raw.items()}
    places = {name: f"{source}: targets" if name == "all" else f"{source}: {name} targets" for name in raw}
    if not raw:
        return contents.parts, None if classes is None else tuple(classes)
    if len({targets.shape[1:] for targets in raw.values()}) > 1:
        raise InputError(f"{source}: the targets differ in shape: { {name: t.shape for name, t in raw.items()} }.")
    encoded: dict[str, NDArray[Any]]
    if (task or contents.task or _infer_task(list(raw.values()))) == "regression":
        encoded = {name: _as_numbers(targets, places[name]) for name, targets in raw.items()}
        classes = None
    else:
        names = contents.names
        # Bare numbers in a file are positions among the model's classes, unless those are numbers themselves.
        if names is None and classes is not None and not _are_numbers(classes):
            names = tuple(classes)
        labels = {name: _as_labels(targets, names, places[name]) for name, targets in raw.items()}
        if classes is None:
            classes = names or natural_order(np.unique(np.concatenate(list(labels.values()))).tolist())
        encoded = {name: _as_indices(labels[name], classes, places[name]) for name in raw}
    parts = {name: replace(part, targets=encoded.get(name)) for name, part in contents.parts.items()}
    return parts, None if classes is None else tuple(classes)


def natural_order(names: Sequence[str]) -> list[str]:
    """Sort so that "2" comes before "10", and "class 2" before "class 10"."""
    if _are_numbers(names):
        return sorted(names, key=lambda name: (float(name), name))
    return sorted(names, key=lambda name: (re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name))


def as_text(values: NDArray[Any]) -> NDArray[np.str_]:
    """Spell labels so that 1 and 1.0 are one class, and so is an "é" that macOS stored as two characters."""
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8", "replace")
    whole = ".0" if values.dtype.kind == "f" else ""
    distinct, inverse = np.unique(values + 0 if whole else values.astype(str), return_inverse=True)
    spellings = [unicodedata.normalize("NFC", str(value).strip().removesuffix(whole)) for value in distinct]
    return np.array(spellings, dtype=str)[inverse]


def positions(labels: NDArray[np.str_], known: Sequence[str]) -> NDArray[np.int64]:
    """Each label's index in ``known``, or -1. "TRUE" finds "true", unless several are spelt that much alike."""
    exact = {name: index for index, name in enumerate(known)}
    alike = {spelling: exact[names[0]] for spelling, names in _by_spelling(known).items() if len(names) == 1}
    distinct, inverse = np.unique(labels, return_inverse=True)
    indices = [exact.get(label, alike.get(_loosely(label), -1)) for label in distinct.tolist()]
    return np.array(indices, dtype=np.int64)[inverse]


def lookalikes(names: Sequence[str], place: object) -> list[str]:
    """Doubts about names such as "Sand" and "sand": usually a slip, but "Aa" and "aa" are two genotypes."""
    groups = [group for group in _by_spelling(names).values() if len(group) > 1]
    return [f"{place}: {listing(group)} count as different. If they are one, spell them alike." for group in groups[:1]]


def _by_spelling(names: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_loosely(name), []).append(name)
    return groups


def _loosely(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")


def _are_numbers(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", name) for name in names)


def _infer_task(parts: list[NDArray[Any]]) -> str:
    targets = np.concatenate(parts)
    if targets.dtype.kind not in "iuf":
        return "classification"
    few = targets.ndim == 1 and len(np.unique(targets)) <= min(MAX_INFERRED_CLASSES, len(targets) // 2)
    return "classification" if few and (targets == np.round(targets)).all() else "regression"


def _as_numbers(targets: NDArray[Any], place: str) -> NDArray[np.float64]:
    if targets.ndim > 2:
        raise InputError(f"{place} have the shape {targets.shape}, but must be (N,) or (N, K).")
    return finite_array(targets, place, item="example")


def _as_labels(targets: NDArray[Any], names: tuple[str, ...] | None, place: str) -> NDArray[np.str_]:
    numeric = targets.dtype.kind in "iuf"
    if numeric:
        finite_array(targets, place, item="example")
    if targets.ndim == 2 and numeric and np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) == 1).all():
        targets = targets.argmax(axis=1)
    if targets.ndim != 1:
        raise InputError(
            f"{place} have the shape {targets.shape}, but each example needs exactly one label. "
            "For several numbers per example, set the task to regression."
        )
    if names is None or not numeric:
        return as_text(targets)
    outside = ~np.isin(targets, np.arange(len(names)))
    if outside.any():
        raise InputError(
            f"{place}: example {outside.argmax()} has the label {targets[outside][0]}, "
            f"but the {len(names)} named classes are numbered 0 to {len(names) - 1}."
        )
    return np.array(names, dtype=str)[targets.astype(np.intp)]


def _as_indices(labels: NDArray[np.str_], classes: Sequence[str], place: str) -> NDArray[np.int64]:
    if len(set(classes)) < len(classes):
        raise InputError(f"{place}: a class name occurs twice in {listing(classes)}.")
    indices = positions(labels, classes)
    if (indices < 0).any():
        raise InputError(
            f"{place}: example {indices.argmin()} has the label {str(labels[indices.argmin()])!r}, which is not among "
            f"the classes {listing(classes)}. Correct or remove the labels."
        )
    return indices


def listing(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
