"""Image files in a folder or a zip, and images brought to one size."""

import os
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from misspec._errors import InputError, require
from misspec._progress import progress
from misspec.data.datasets import _disk
from misspec.data.datasets._dataset import Contents, Split
from misspec.data.datasets._pixels import IMAGE_SUFFIXES
from misspec.data.datasets._targets import listing, natural_order
from misspec.data.datasets.readers._arrays import SPLIT_WORDS, unpacking

require("torch", "PIL")

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError  # noqa: E402

Opener: TypeAlias = Callable[[str], IO[bytes]]

# Only these decoders see a file, whatever it claims to be: Pillow would hand PostScript to an interpreter.
_FORMATS = ("BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_MAX_DEFAULT_SIDE = 256
_MAX_FILE_BYTES = 512 * 2**20
_GREY_MODES = {"1", "L", "LA", "I", "I;16", "I;16L", "I;16B"}
_QUARTER_TURNS = {5, 6, 7, 8}


def read_images(path: Path, size: tuple[int, int] | None, shape: tuple[int, ...] | None) -> Contents:
    """Read one image, a folder or a zip, at ``shape`` if a model dictates it, and otherwise at ``size``."""
    if path.is_dir():
        return _read(path, _walk(path), lambda name: (path / name).open("rb"), size, shape)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return _read(path, [path.name], lambda name: path.open("rb"), size, shape)
    with unpacking(path), zipfile.ZipFile(path) as archive:
        _disk.check_unpacked(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        # Windows PowerShell writes backslashes.
        members = {member.filename.replace("\\", "/"): member for member in archive.infolist() if not member.is_dir()}

        def opener(name: str) -> IO[bytes]:
            if members[name].file_size > _MAX_FILE_BYTES:
                raise ValueError(f"it would unpack to more than {_MAX_FILE_BYTES // 2**20} MiB")
            return archive.open(members[name])

        return _read(path, members, opener, size, shape)


def conform(images: NDArray[np.uint8], shape: tuple[int, ...], source: object) -> NDArray[np.uint8]:
    """Scale, crop about the centre and convert between grey and colour, so that each image has ``shape``."""
    if images.shape[1:] == shape:
        return images
    pieces = (_fitted(Image.fromarray(image), shape)[None] for _, chunk in _disk.chunks(images) for image in chunk)
    return _disk.gather(pieces, (len(images), *shape), np.uint8, source)


def _walk(folder: Path) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}. Make it readable, or move it.")

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        # Splits are often made of links; one that points back up would never end.
        ancestors = {ancestor.resolve() for ancestor in (Path(parent), *Path(parent).parents)}
        folders[:] = [name for name in folders if not _hidden(name) and Path(parent, name).resolve() not in ancestors]
        yield from (Path(parent, name).relative_to(folder).as_posix() for name in files)


def _hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def _read(
    path: Path, files: Iterable[str], opener: Opener, size: tuple[int, int] | None, shape: tuple[int, ...] | None
) -> Contents:
    visible = [name for name in files if not any(map(_hidden, PurePosixPath(name).parts))]
    names = natural_order([name for name in visible if PurePosixPath(name).suffix.lower() in IMAGE_SUFFIXES])
    if not names:
        raise InputError(f"{path} holds no images or IDX files. Lay images out as class/image.png.")
    folders = {PurePosixPath(name).parent for name in names} - {PurePosixPath()}
    skipped = sorted(name for name in set(visible) - set(names) if PurePosixPath(name).parent in folders)
    doubts = [f"{path}: left out as not being images: {listing(skipped, 3)}."] if skipped else []
    parts = _arrange(path, names)
    if namesakes := sorted(
        {label for label in parts.get("all", {}).values() if label and label.lower() in SPLIT_WORDS}
    ):
        doubts.append(f"{path}: the folder {namesakes[0]!r} is taken as a class, and not as a split.")

    if shape is None:
        shape, notes = _choose_shape(path, names, opener, size)
        doubts += notes

    def decoded(members: Iterable[str], advance: Callable[[], None]) -> Iterator[NDArray[np.uint8]]:
        for name in members:
            with _opened(path, name, opener) as image:
                yield _fitted(_upright_8_bit(image), shape)[None]
            advance()

    splits = {}
    with progress(f"Reading {path.name}", len(names)) as advance:
        for part, labels in parts.items():
            inputs = _disk.gather(decoded(labels, advance), (len(labels), *shape), np.uint8, path)
            targets = None if None in labels.values() else np.array(list(labels.values()))
            splits[part] = Split(inputs, targets, np.array(list(labels)))
    return Contents(splits, task="classification", doubts=tuple(doubts))


def _arrange(path: Path, names: list[str]) -> dict[str, dict[str, str | None]]:
    """Read split and class from each [wrappers/][split/][class/]file."""
    folders = {name: PurePosixPath(name).parent.parts for name in names}
    # A zip usually wraps everything in one folder.
    while len(tops := {parts[:1] for parts in folders.values()}) == 1 and () not in tops:
        innermost = all(len(parts) == 1 for parts in folders.values())
        if next(iter(tops))[0].lower() in SPLIT_WORDS or (innermost and path.is_dir()):
            break
        folders = {name: parts[1:] for name, parts in folders.items()}
    distinct = set(folders.values())
    like_splits = [parts for parts in distinct if parts and parts[0].lower() in SPLIT_WORDS]
    # Beside "bus" or "invalid", one flat folder named "train" or "valid" is a class.
    is_class = len(like_splits) == 1 < len(distinct) and len(like_splits[0]) == 1
    has_splits = bool(like_splits) and not is_class
    arranged: dict[str, dict[str, str | None]] = {}
    for name, parts in folders.items():
        if has_splits and not (parts and parts[0].lower() in SPLIT_WORDS):
            raise InputError(f"{path}: {name} lies outside the train, validation and test folders. Move it.")
        split, inner = (SPLIT_WORDS[parts[0].lower()], parts[1:]) if has_splits else ("all", parts)
        arranged.setdefault(split, {})[name] = inner[0] if inner else None
    for labels in arranged.values():
        loose = [name for name, label in labels.items() if label is None]
        if 0 < len(loose) < len(labels):
            raise InputError(f"{path}: {loose[0]} is in no class folder, while other images are. Move it.")
    return arranged


def _choose_shape(
    path: Path, names: list[str], opener: Opener, size: tuple[int, int] | None
) -> tuple[tuple[int, ...], list[str]]:
    sizes: Counter[tuple[int, int]] = Counter()
    modes = set()
    with progress(f"Measuring {path.name}", len(names)) as advance:
        for name in names:
            with _opened(path, name, opener) as image:
                # Asking a PNG that has no tag would decode it, and Pillow gives a TIFF's size upright already.
                tagged = image.format == "JPEG" or "exif" in image.info
                turned = tagged and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
                sizes[image.size if turned else (image.height, image.width)] += 1
                modes.add(image.mode)
            advance()
    doubts = []
    if size is None:
        height, width = sizes.most_common(1)[0][0]
        scale = min(1, _MAX_DEFAULT_SIDE / min(height, width))
        size = (round(height * scale), round(width * scale))
        if changed := len(names) - sizes[size]:
            doubts.append(
                f"{path}: {changed:,} of {len(names):,} images were scaled and cropped to {size[0]} rows of {size[1]} "
                "pixels. Set the image size to choose another."
            )
    return (size if modes <= _GREY_MODES else (*size, 3)), doubts


@contextmanager
def _opened(path: Path, name: str, opener: Opener) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(), opener(name) as file:
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(file, formats=_FORMATS) as image:
                yield image
    except UnidentifiedImageError:
        raise InputError(f"{path}: {name} is not an image. Replace or remove it.") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise InputError(f"{path}: {name} cannot be read: {str(error).rstrip('.')}. Replace or remove it.") from None


def _upright_8_bit(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    # Pillow's own conversion clips deep pixels at 255, which turns most of such an image white.
    if image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no fixed range, so it must be saved with 8 or 16 bits")
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _fitted(image: Image.Image, shape: tuple[int, ...]) -> NDArray[Any]:
    image = image.convert("RGB" if len(shape) == 3 else "L")
    size = (shape[1], shape[0])
    return np.asarray(image if image.size == size else ImageOps.fit(image, size, Image.Resampling.BICUBIC))
