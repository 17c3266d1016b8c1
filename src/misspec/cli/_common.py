"""The options and the output that all commands share."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated

import typer

from misspec._errors import InputError
from misspec._files import json_text
from misspec._progress import printable


def _page_path(path: Path | None) -> Path | None:
    # In `--report a.csv b.csv` the name of the report was forgotten, and the first input would be lost.
    if path is not None and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report would replace {path}, which is no HTML page. Give a name such as report.html.")
    return path


SeedOption = Annotated[int, typer.Option("--seed", min=0, help="Seed of everything that is drawn.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result alone, as JSON.")]
ReportOption = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", dir_okay=False, callback=_page_path, help="Write an HTML report."),
]
JobsOption = Annotated[int | None, typer.Option("--jobs", metavar="N", help="Local processes; -1 for all cores.")]
SchedulerOption = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]


def show(text: str, fields: Mapping[str, object], *, as_json: bool, warnings: Iterable[str] = ()) -> None:
    """Print a result on standard output, and the doubts about it on standard error."""
    print(json_text(fields) if as_json else printable(text), flush=True)
    for warning in warnings:
        note(f"Warning: {warning}")


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def write_report(path: Path | None, result: object, *more: object) -> None:
    if path is not None:
        from misspec import report

        report.write(result, path, *more)
        note(f"Report: {path}")
