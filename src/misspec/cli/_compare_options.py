"""The options of ``misspec compare``, for the other commands that fit the same models."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misspec._errors import InputError
from misspec.cli import compare

if TYPE_CHECKING:
    from misspec.curves import Fits

_OF_THE_VERDICT = (
    "sources simulated replicated replications c process n_paths sensitivity criteria evidence experiments jobs "
    "scheduler checkpoint improve"
)


def borrow_options(command: Callable[..., None], *, without: str) -> None:
    """Put them in place of the command's ``**options``, but for the verdict's and those named in ``without``."""
    own, omitted = inspect.signature(command), f"{_OF_THE_VERDICT} {without}".split()
    borrowed = [each for name, each in inspect.signature(compare.command).parameters.items() if name not in omitted]
    command.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:-1], *borrowed])  # type: ignore[attr-defined]


def as_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    fields = {{"sets": "try", "settings": "set"}.get(name, name): value for name, value in options.items()}
    for name, read in (("columns", lambda text: text.split(",")), ("sheet", compare.name_or_position)):
        if name in fields:
            fields[name] = read(fields[name])
    return fields


def fits_of(source: Path, options: Mapping[str, Any], seed: int) -> "Fits":
    if source.suffix.lower() != ".toml" and not options.keys() & {"model", "sets"}:
        raise InputError(
            f"{source}: a table needs --y, and --model NAME=FORMULA or --try SET. A file of models must end in .toml."
        )
    return compare.fitted(source, as_fields(options), seed)
