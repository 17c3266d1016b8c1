"""``misspec plan``"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from misspec._errors import InputError
from misspec.cli._common import show
from misspec.cli._compare_options import borrow_options, fits_of
from misspec.cli._model_options import given, number


def command(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A file of models, or a table.")],
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="COLUMN=LOW:HIGH", help="Or COLUMN=A,B,... [default: as in the data]"),
    ] = None,
    power: Annotated[
        float, typer.Option(metavar="P", help="The chance with which a wrong model should fall behind.")
    ] = 0.8,
    between: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The models to tell apart. [default: the contenders]")
    ] = None,
    **options: Any,
) -> None:
    """Say where to measure next, and how many rows it should take to tell the contenders apart.

    \b
    misspec plan MODELS.toml --range conc=0.01:2
    misspec plan DATA.csv --x conc --y rate --try saturation
    """
    seed, as_json = options.pop("seed"), options.pop("as_json")
    options["y"] = options["y"] and ",".join(options["y"])
    allowed = dict(map(_range, ranges or ()))
    fits = fits_of(source, given(**options), seed)
    models = None if between is None else [name.strip() for name in between.split(",")]
    plan = fits.plan(allowed, models=models, power=power, rng=seed)
    show(str(plan), plan.to_dict() | {"warnings": fits.warnings}, as_json=as_json, warnings=fits.warnings)


borrow_options(command, without="variable unit held_out report")


def _range(text: str) -> tuple[str, Any]:
    column, equals, values = (part.strip() for part in text.rpartition("="))
    if not (equals and column and values):
        raise InputError(f"--range takes COLUMN=LOW:HIGH or COLUMN=A,B,..., not {text!r}.")
    if values.count(":") == 1:
        return column, tuple(number(end, "--range") for end in values.split(":"))
    labels = {value.strip() for value in values.split(",")}
    with suppress(ValueError):
        return column, set(map(float, labels))
    return column, sorted(labels)
