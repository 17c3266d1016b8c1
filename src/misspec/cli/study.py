"""``misspec study``."""

from pathlib import Path
from typing import Annotated

import typer

from misspec._errors import InputError
from misspec.cli._common import JobsOption, JsonOption, ReportOption, SchedulerOption, show, write_report
from misspec.cli.evaluate import ExamplesOption


def command(
    file: Annotated[Path, typer.Argument(help="A study file; or a study's folder, to report what has finished.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", file_okay=False, help="For the runs; by default NAME-study, for NAME.toml."),
    ] = None,
    data: Annotated[str | None, typer.Option(metavar="PATH", help="Read the study's data from here.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", min=1, help="Replace the number of seeds.")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Replace the number of epochs.")] = None,
    examples: ExamplesOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Train and examine a grid of networks over data, objectives and seeds. The same command again resumes it."""
    from misspec import study
    from misspec._jobs import cluster

    if file.is_dir():
        if any((out, data, seeds, epochs, examples, jobs, scheduler, seed)):
            raise InputError(f"{file} is a folder, which is only read. To train or resume, give the study's TOML file.")
        result = study.load(file)
    else:
        folder = out or Path(f"{file.stem}-study")
        with cluster(scheduler):
            result = study.run(
                file, folder, data=data, seeds=seeds, epochs=epochs, examples=examples, first_seed=seed, n_jobs=jobs
            )
        report = report or folder / "report.html"
    show(str(result), result.to_dict(), as_json=as_json, warnings=result.warnings)
    write_report(report, result)
