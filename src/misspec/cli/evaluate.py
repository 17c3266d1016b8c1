"""``misspec evaluate``."""

from pathlib import Path
from typing import Annotated

import typer

from misspec.cli._common import JsonOption, ReportOption, SeedOption, show, write_report

ExamplesOption = Annotated[
    int | None, typer.Option(metavar="N", help="Attack and corrupt only this many test examples, drawn at random.")
]


def command(
    run: Annotated[Path, typer.Argument(help="A folder made by misspec train.")],
    data: Annotated[str | None, typer.Argument(help="Labelled data; by default the run's own test split.")] = None,
    samples: Annotated[int | None, typer.Option(help="Draws of each prediction; by default the run's 100.")] = None,
    attack: Annotated[bool, typer.Option("--attack", help="Find the accuracy under adversarial attack.")] = False,
    method: Annotated[str, typer.Option(metavar="pgd|fgsm", help="The attack.")] = "pgd",
    epsilons: Annotated[
        str | None,
        typer.Option(metavar="A,B,...", help="The attack's sizes, for pixels from 0 to 1; by default to 0.25."),
    ] = None,
    corruptions: Annotated[bool, typer.Option("--corruptions", help="Score 15 corruptions at 5 severities.")] = False,
    ood: Annotated[
        list[str] | None, typer.Option(metavar="DATA", help="Data of another kind, to be detected; repeatable.")
    ] = None,
    examples: ExamplesOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Examine a trained network: scores, diversity, weights, and if asked attacks and unfamiliar data."""
    from misspec.study import evaluate

    result = evaluate(
        run,
        data,
        samples=samples,
        attack=attack,
        method=method,
        # The library checks them, and names the one that is not a number.
        epsilons=None if epsilons is None else epsilons.replace(",", " ").split(),  # type: ignore[arg-type]
        corruptions=corruptions,
        ood=ood or (),
        examples=examples,
        rng=seed,
    )
    show(str(result), result.to_dict(), as_json=as_json, warnings=result.warnings)
    write_report(report, result)
