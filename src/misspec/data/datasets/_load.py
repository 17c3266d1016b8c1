"""`load`: one entrance for every kind of data set."""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from misspec._checks import Seed, integer, one_of
from misspec._errors import InputError, warn
from misspec._files import PathLike
from misspec.data.datasets._dataset import Contents, Dataset, Split
from misspec.data.datasets._pixels import IMAGE_SUFFIXES
from misspec.data.datasets._splitting import complete_splits
from misspec.data.datasets._targets import encode_targets, listing, lookalikes
from misspec.data.datasets.readers import (
    HINT,
    canonical,
    idx_files,
    read_cifar10,
    read_idx,
    read_named,
    read_npy,
    read_npz,
    with_known_names,
)

_MAX_IMAGE_SIDE = 8192


def load(
    source: PathLike,
    *,
    target: str | Sequence[str] | None = None,
    task: str | None = None,
    ignore: str | Sequence[str] | None = None,
    image_size: int | Sequence[int] | None = None,
    validation: float = 0.1,
    test: float = 0.2,
    like: Mapping[str, Any] | None = None,
    labels: bool = True,
    columns: Sequence[str] | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    dates: str | None = None,
    rng: Seed = 0,
) -> Dataset:
    """Read a data set by name or from files, as training, validation and test examples.

    Parameters
    ----------
    source
        "digits", "mnist", "fashion-mnist", "cifar10" or a MedMNIST name such as "pathmnist_224"; a folder of IDX
        files; a .npz or .npy file; an image, or a folder or zip of them laid out as ``[split/][class/]file``; or a
        table. A `Path` is never taken for a name.
    target
        The table's column to predict, or several for regression. The other columns are the inputs, with one
        indicator for each category of a text column.
    task
        "classification" or "regression". By default text, and whole numbers with at most 20 values, are classes.
    ignore
        Columns of the table that are not inputs.
    image_size
        A side, or (height, width), to scale and crop images to. Image files default to their commonest size, with
        the shorter side at most 256.
    validation, test
        Used only where the source lacks that split: ``test`` is the fraction of the examples set aside first, and
        ``validation`` the fraction of the rest. Each class is split in those proportions. 0 gives an empty split.
    like
        The ``layout`` of the data that a model was trained on. Columns are then matched by name, images are brought
        to the model's size and colours, labels are numbered as it numbers them, and targets may be absent. Nothing is
        cut: a source with no test split of its own is returned whole and in order as ``test``.
    labels
        With ``like``, False disregards the source's targets, as out-of-distribution data need.
    columns, decimal, separator, sheet, header, dates
        As in `read_table`.
    rng
        Decides the splits. It is fixed by default, so that models with different seeds share one test split.
    """
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"source must be a name or a path, not a {type(source).__name__}. Save it as .npz or .csv.")
    fractions = {"validation": _fraction(validation, "validation"), "test": _fraction(test, "test")}
    if task is not None:
        one_of(task, "task", ("classification", "regression"))
    size = _size(image_size)
    seed = integer(rng, "rng", minimum=0) if isinstance(rng, int) else int(np.random.default_rng(rng).integers(2**53))
    table_options: dict[str, Any] = {"target": _names(target), "ignore": _names(ignore), "columns": _names(columns)}
    table_options |= {"decimal": decimal, "separator": separator, "sheet": sheet, "header": header, "dates": dates}
    options = {name: value for name, value in table_options.items() if value is not None}
    _check_like(like, labels, {"target": target, "task": task, "ignore": ignore, "image_size": size})

    name = canonical(source) if isinstance(source, str) else None
    path = Path(source).expanduser()
    contents = _read(name, path, options, task, size, like, labels)
    contents = replace(contents, parts={key: part for key, part in contents.parts.items() if len(part)})
    if not contents.parts:
        raise InputError(f"{source} holds no examples.")
    if not labels:
        contents = replace(contents, parts={key: replace(part, targets=None) for key, part in contents.parts.items()})
    contents = _shaped(contents, size, like, source)

    doubts = contents.doubts
    if name and path.exists():
        doubts += (f"{source!r} is taken as the name of a data set. For the one in this folder, write ./{source}",)
    if like is None:
        parts, classes = encode_targets(contents, task, None, source)
        splits, notes = complete_splits(parts, classes, fractions, np.random.default_rng(seed), source)
        doubts += (*notes, *lookalikes(classes or [], f"{source}, classes"))
    else:
        parts, classes = encode_targets(contents, like["task"], like["classes"], source)
        _check_target_shape(parts, like, source)
        splits = _uncut(parts, source)

    recipe = {"source": name or str(path if str(path) == "-" else path.absolute()), **options, **fractions, "rng": seed}
    recipe |= {"task": task, "image_size": size and list(size), "like": like, "labels": None if labels else False}
    return Dataset(
        name or (path.resolve().name if path.is_dir() else path.stem),
        **splits,
        classes=classes,
        layout=like or _layout(contents, splits["train"], classes),
        recipe={key: value for key, value in recipe.items() if value is not None},
        warnings=contents.warned + warn(doubts),
    )


def _read(
    name: str | None,
    path: Path,
    table_options: dict[str, Any],
    task: str | None,
    size: tuple[int, int] | None,
    like: Mapping[str, Any] | None,
    labels: bool,
) -> Contents:
    from misspec.data.tables import STANDARD_INPUT, is_packed_table

    if name is None and (str(path) == STANDARD_INPUT or (path.is_file() and is_packed_table(path))):
        return _read_table(path, table_options, task, like, labels)
    if name is None and not path.exists():
        raise InputError(f"{path}: there is no such file or folder, and no data set of that name. {HINT}")
    suffix = "" if name or path.is_dir() else path.suffix.lower()
    if not (name or path.is_dir() or suffix in {".npz", ".npy", ".gz", ".tgz", ".zip", *IMAGE_SUFFIXES}):
        return _read_table(path, table_options, task, like, labels)
    if table_options:
        raise InputError(f"{name or path} is not a table, so {listing(list(table_options))} cannot apply to it.")
    if name:
        return read_named(name)
    if suffix == ".npz":
        return with_known_names(read_npz(path), path)
    if suffix == ".npy":
        return read_npy(path)
    if suffix in (".gz", ".tgz") or (path / "data_batch_1").is_file():
        return read_cifar10(path)
    # torchvision keeps them in raw/.
    if files := idx_files(path) or idx_files(path / "raw"):
        return with_known_names(read_idx(files), path)
    if like is not None and like["kind"] != "images":
        raise InputError(f"{path} is read as images, but the model was not trained on images.")
    from misspec.data.datasets.readers import read_images

    return read_images(path, size, None if like is None else tuple(like["input_shape"]))


def _read_table(
    path: Path, options: dict[str, Any], task: str | None, like: Mapping[str, Any] | None, labels: bool
) -> Contents:
    from misspec.data.datasets.readers import from_table, from_table_like
    from misspec.data.tables import TimeAxis, open_table, plain_number_doubts

    reading = {key: value for key, value in options.items() if key not in ("target", "ignore")}
    table = open_table(path, expected=options.get("target", ()) if like is None else like.get("targets", ()), **reading)
    if like is None:
        contents = from_table(table, options.get("target", []), options.get("ignore", []), task)
    else:
        contents = from_table_like(table, like, labels)
        axes = {column["name"]: TimeAxis(**column["time"]) for column in like["inputs"] if "time" in column}
        contents = replace(contents, doubts=(*contents.doubts, *plain_number_doubts(table, axes)))
    return replace(contents, warned=table.attrs["warnings"])


def _shaped(
    contents: Contents, size: tuple[int, int] | None, like: Mapping[str, Any] | None, source: object
) -> Contents:
    """Bring images to the size asked for, and check that all inputs have one form, which is the model's."""
    found = {key: (part.inputs.dtype == np.uint8, part.inputs.shape[1:]) for key, part in contents.parts.items()}
    if len(set(found.values())) > 1:
        forms = {key: f"{part.inputs.dtype} {part.inputs.shape[1:]}" for key, part in contents.parts.items()}
        raise InputError(f"{source}: the splits' inputs differ in type or shape: {forms}.")
    images, shape = next(iter(found.values()))
    if size is not None and not images:
        raise InputError(f"{source} holds no 8-bit images, so an image size cannot apply to it.")
    wanted = tuple(like["input_shape"]) if like else (*size, *shape[2:]) if size else shape
    if like and (images != (like["kind"] == "images") or (not images and shape != wanted)):
        kinds = {True: "uint8 images", False: "numbers"}
        raise InputError(
            f"{source} holds {kinds[images]} of shape {shape}, "
            f"but the model takes {kinds[like['kind'] == 'images']} of shape {wanted}."
        )
    if shape == wanted:
        return contents
    from misspec.data.datasets.readers import conform

    parts = {key: replace(part, inputs=conform(part.inputs, wanted, source)) for key, part in contents.parts.items()}
    doubt = f"{source}: images of shape {shape} were converted to the model's {wanted}."
    return replace(contents, parts=parts, doubts=(*contents.doubts, doubt) if like else contents.doubts)


def _uncut(parts: dict[str, Split], source: object) -> dict[str, Split]:
    if len(parts) == 1:
        parts = {"test": next(iter(parts.values()))}
    if "test" not in parts:
        raise InputError(f"{source} has train and validation splits but no test split. Give one of them alone.")
    whole = parts["test"]
    empty = Split(whole.inputs[:0], None if whole.targets is None else whole.targets[:0], whole.ids[:0])
    return {"train": empty, "validation": empty} | parts


def _layout(contents: Contents, train: Split, classes: tuple[str, ...] | None) -> dict[str, Any]:
    return {
        "kind": "table" if contents.columns else "images" if train.inputs.dtype == np.uint8 else "arrays",
        "input_shape": list(train.inputs.shape[1:]),
        "task": None if train.targets is None else "regression" if classes is None else "classification",
        "target_shape": None if train.targets is None else list(train.targets.shape[1:]),
        "classes": None if classes is None else list(classes),
        **contents.columns,
    }


def _check_like(like: Mapping[str, Any] | None, labels: bool, overridden: Mapping[str, object]) -> None:
    if like is None:
        if not labels:
            raise InputError("labels=False applies only together with like=.")
        return
    if not isinstance(like, Mapping) or not like.keys() >= {"kind", "input_shape", "task", "target_shape", "classes"}:
        raise InputError(f"like must be the layout of a data set (dataset.layout), not {like!r}.")
    if given := [name for name, value in overridden.items() if value is not None]:
        raise InputError(f"like already decides {listing(given)}. Leave that out.")


def _check_target_shape(parts: dict[str, Split], like: Mapping[str, Any], source: object) -> None:
    for part in parts.values():
        if part.targets is not None and like["target_shape"] not in (None, list(part.targets.shape[1:])):
            raise InputError(
                f"{source}: the targets have the shape {part.targets.shape}, "
                f"but the model predicts {(len(part), *like['target_shape'])}."
            )


def _fraction(value: object, name: str) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 <= float(value) < 1:
        return float(value)
    raise InputError(f"{name} must be a fraction of at least 0 and below 1, not {value!r}.")


def _size(size: int | Sequence[int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = list(size) if isinstance(size, Sequence) and len(size) == 2 else [size, size]
    height, width = (integer(side, "image_size", maximum=_MAX_IMAGE_SIDE) for side in sides)
    return height, width


def _names(names: str | Sequence[str] | None) -> list[str] | None:
    if not isinstance(names, Iterable | None):
        raise InputError(f"Columns go by name, not as {names!r}. In a table with no header, the first is 'column1'.")
    return None if names is None else [names] if isinstance(names, str) else [str(name) for name in names] or None
