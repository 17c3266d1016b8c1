"""The bytes of a table: from a file or standard input, and out of any compression."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from misspec._errors import InputError, require
from misspec._files import PathLike

STANDARD_INPUT = "-"
MAX_UNPACKED_BYTES = 2**30
MAX_UNPACKED_LINES = 20_000_000
PARQUET_SUFFIXES = frozenset({".parquet", ".pq"})
_TABLE_SUFFIXES = PARQUET_SUFFIXES | {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".xlsx", ".xls", ".ods"}
# What the libraries raise for an archive that is cut short, altered, encrypted or of another kind.
DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)
_STREAMS: dict[str, Callable[[io.BytesIO], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True)
class Unpacked:
    """A table's bytes, the suffix that tells their kind, and what to call them in messages."""

    content: bytes
    suffix: str
    source: str


def unpack(path: PathLike) -> Unpacked:
    if str(path) == STANDARD_INPUT:
        content = sys.stdin.buffer.read(MAX_UNPACKED_BYTES + 1) if sys.stdin else b""
        _check_size(len(content), "Standard input")
        return Unpacked(content, "", "Standard input")
    name, source = Path(path), str(path)
    try:
        content = name.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    suffix = name.suffix.lower()
    try:
        if suffix == ".zip":
            archive = zipfile.ZipFile(io.BytesIO(content))
            member = _only_member(archive, source)
            _check_size(member.file_size, source)
            content, name = archive.read(member), Path(member.filename)
        elif suffix in _STREAMS:
            stream = _STREAMS[suffix](io.BytesIO(content))
            # Seeking unpacks without keeping anything.
            _check_size(stream.seek(MAX_UNPACKED_BYTES + 1), source)
            stream.seek(0)
            content, name = stream.read(), Path(name.stem)
        else:
            return Unpacked(content, suffix, source)
    except DAMAGED as error:
        raise InputError(f"{path}: this cannot be unpacked ({error}). Fetch it again, or unpack it yourself.") from None
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_UNPACKED_LINES:
        raise InputError(f"{path}: it unpacks to more than {MAX_UNPACKED_LINES:,} lines. Unpack it yourself.")
    return Unpacked(content, name.suffix.lower(), source)


def is_packed_table(path: Path) -> bool:
    """Whether a compressed file holds a table, as far as the names tell."""
    names = [path.stem]
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with suppress(*DAMAGED), zipfile.ZipFile(path) as archive:
            names = [member.filename for member in _members(archive)]
    return len(names) == 1 and PurePosixPath(names[0]).suffix.lower() in _TABLE_SUFFIXES


def _check_size(size: int, source: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source}: it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB. Save the table as a plain CSV file."
        )


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The files that could be the table. macOS adds hidden ones to every archive."""
    files = (member for member in archive.infolist() if not member.is_dir())
    return [
        file for file in files if not PurePosixPath(file.filename).name.lower().startswith((".", "readme", "licen"))
    ]


def _only_member(archive: zipfile.ZipFile, source: str) -> zipfile.ZipInfo:
    members = _members(archive)
    if len(members) != 1:
        names = "".join(f", {member.filename!r}" for member in members[:5]) + ", …" * (len(members) > 5)
        raise InputError(f"{source}: it holds {len(members):,} files{names}. Unpack it, and name the table to read.")
    return members[0]


def read_parquet(content: bytes, source: str) -> pd.DataFrame:
    require("parquet", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        layout = pyarrow.parquet.read_metadata(io.BytesIO(content))
        groups = map(layout.row_group, range(layout.num_row_groups))
        _check_size(max(8 * layout.num_rows * layout.num_columns, sum(g.total_byte_size for g in groups)), source)
        table = pd.read_parquet(io.BytesIO(content))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{source}: this cannot be read as Parquet ({error}). Write it again.") from None
    # An index that has a name, such as the time, is a column like the others.
    named = [name for name in table.index.names if name is not None and name not in table.columns]
    return table.reset_index(named or None, drop=not named)
