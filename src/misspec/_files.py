"""Reading text and settings, and writing files so that a crash leaves either the old one or the new one."""

import json
import math
import os
import re
import unicodedata
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from misspec._errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from pydantic import BaseModel

PathLike: TypeAlias = str | os.PathLike[str]
Schema = TypeVar("Schema", bound="BaseModel")

_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def read_text(path: PathLike) -> str:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    return decode(content, path)


def decode(content: bytes, source: object) -> str:
    """The text of a file saved as UTF-8, UTF-16 or Windows-1252."""
    from ftfy import guess_bytes

    try:
        return guess_bytes(content)[0].removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{source}: this text is cut short or damaged. Save it again, as UTF-8.") from None


def read_toml(path: PathLike) -> dict[str, Any]:
    # Before Python 3.14, the errors of tomllib give their line only in words.
    import tomli

    lines = re.split(r"\r\n|\r|\n", read_text(path))
    try:
        return tomli.loads("\n".join(lines))
    except tomli.TOMLDecodeError as error:
        line = lines[error.lineno - 1].strip(" ")[:200]
        # Text from a web page or a word processor brings characters that look like the right ones.
        culprit = error.doc[error.pos : error.pos + 1]
        advice = "Text goes in straight quotes, a Windows path in single ones, and numbers take a decimal point."
        if not culprit.isascii():
            advice = f"{culprit!a} is a {unicodedata.name(culprit, 'character').lower()}. {advice}"
        raise InputError(f"{path}: this is not valid TOML: {error}, in: {line!a}. {advice}") from None
    except RecursionError:
        raise InputError(f"{path}: its arrays or tables are nested too deeply.") from None


def path_from(folder: Path, name: str) -> Path:
    """A path that a settings file in ``folder`` gives. The file may have been written on Windows."""
    return folder / Path(PureWindowsPath(name.strip()).as_posix()).expanduser()


def validated(schema: type[Schema], fields: Mapping[str, Any], source: object) -> Schema:
    """Check ``fields`` against a pydantic model, naming ``source`` and each field that is wrong."""
    from pydantic import ValidationError

    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            cause = problem["ctx"]["error"] if problem["type"] == "value_error" else problem["msg"]
            if problem["type"] == "extra_forbidden":
                cause = "no such setting; check its spelling and its table"
            place = ".".join(map(str, problem["loc"]))
            problems.append((f"{place}: {cause}" if place else str(cause)).rstrip("."))
        raise InputError(f"{source}: {'; '.join(problems)}.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes ``path`` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from None
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_csv(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a table without its index."""
    with replacing(path) as temporary:
        temporary.write_bytes(csv_text(table).encode())


def csv_text(table: "pd.DataFrame") -> str:
    """A table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) and not _SIGNED_NUMBER.fullmatch(cell)
        return f"'{cell}" if risky else cell

    return str(table.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n"))


def json_text(value: object) -> str:
    """Strict JSON: arrays become lists, and numbers that are not finite become null."""

    def plain(item: object) -> object:
        if hasattr(item, "tolist"):
            item = item.tolist()
        if isinstance(item, Mapping):
            return {str(key): plain(member) for key, member in item.items()}
        if isinstance(item, list | tuple):
            return [plain(member) for member in item]
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), indent=2)
