"""``misspec check``"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misspec._errors import InputError
from misspec.cli import compare
from misspec.cli._common import show, write_report
from misspec.cli._compare_options import as_fields, borrow_options, fits_of
from misspec.cli._model_options import given

if TYPE_CHECKING:
    from misspec.selection import Check

_OF_POSTERIORS = ("variable", "unit", "held_out")


def command(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE", help="See above.")],
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A model to check. [default: all]")] = None,
    along: Annotated[str | None, typer.Option(metavar="A,B,...", help="The columns to examine. [default: all]")] = None,
    **options: Any,
) -> None:
    """Say how each model is wrong, and what to try.

    \b
    misspec check MODELS.toml                       formulas fitted to a table
    misspec check DATA.csv --y COLUMN --model ...   the same, as options
    misspec check RUN ...                           trained networks, on their test split
    misspec check A.nc ... [--data TABLE]           ArviZ or CmdStan files
    """
    from misspec.selection.adapters import is_posterior_file

    seed, as_json, report = options.pop("seed"), options.pop("as_json"), options.pop("report")
    options["y"] = options["y"] and ",".join(options["y"])
    options, columns = given(**options), None if along is None else [name.strip() for name in along.split(",")]
    for source in sources:
        if not source.exists() and str(source) != "-":
            raise InputError(f"{source}: there is no such file or folder. Check the path.")
    doubts: tuple[str, ...] = ()
    if all(source.is_dir() for source in sources):
        _allow(options | given(only=only), "run folders", "data")
        from misspec.nn.runs import check_run

        checks = {
            str(source): check_run(source, data=options.get("data"), columns=columns, rng=seed) for source in sources
        }
    elif all(map(is_posterior_file, sources)):
        _allow(options | given(only=only), "posterior files", *_OF_POSTERIORS, "data", "y")
        checks = _posteriors(sources, options, columns, seed)
    elif len(sources) > 1:
        raise InputError(
            f"Expected one TOML file or table, run folders, or posterior files, not {', '.join(map(str, sources))}."
        )
    else:
        _allow(options, "formulas", *options.keys() - set(_OF_POSTERIORS))
        fits = fits_of(sources[0], options, seed)
        checks = {name: fits.check(name, columns=columns, rng=seed) for name in only or fits._ranked()}
        doubts = fits.warnings
    results = [replace(result, model=name) for name, result in checks.items()]
    doubts = tuple(dict.fromkeys([*doubts, *(doubt for result in results for doubt in result.warnings)]))
    fields = results[0].to_dict() | {"checks": {each.model: each.to_dict() for each in results}, "warnings": doubts}
    # What could not be examined is the same for every model of a table, and is said once.
    later = [replace(each, notes=tuple(set(each.notes) - set(results[0].notes))) for each in results[1:]]
    show("\n\n".join(map(str, [results[0], *later])), fields, as_json=as_json, warnings=doubts)
    write_report(report, *results)


borrow_options(command, without="threshold folds split")


def _allow(options: Mapping[str, Any], form: str, *names: str) -> None:
    if extra := [
        f"--{name.replace('_', '-')}" for name in as_fields({k: v for k, v in options.items() if k not in names})
    ]:
        raise InputError(f"{', '.join(extra)} cannot be used with {form}. See misspec check --help.")


def _posteriors(paths: list[Path], options: dict[str, Any], columns: list[str] | None, seed: int) -> dict[str, "Check"]:
    import misspec
    from misspec.data.tables import find_column, finite_column, read_table
    from misspec.selection.adapters import read_posteriors

    table = read_table(options.pop("data")) if "data" in options else None
    if (y := options.pop("y", None)) is not None:
        if table is None:
            raise InputError("--y names a column of the table of observations. Give that with --data.")
        options["outcomes"], table = finite_column(table, y), table.drop(columns=find_column(table, y))
    if "unit" in options:
        options["unit"] = [compare.name_or_position(part.strip()) for part in options["unit"].split(",")]
    posteriors = read_posteriors(paths, **options)
    return {name: misspec.check(posterior, table, columns=columns, rng=seed) for name, posterior in posteriors.items()}
