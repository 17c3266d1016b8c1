"""``misspec calibrate``"""

from pathlib import Path
from typing import Annotated

import typer

from misspec._errors import InputError
from misspec.cli._common import JobsOption, JsonOption, ReportOption, SchedulerOption, SeedOption, show, write_report
from misspec.cli._model_options import (
    CheckpointOption,
    ExperimentsOption,
    ProcessOption,
    ThresholdOption,
    given,
    number,
)


def command(
    file: Annotated[Path, typer.Argument(metavar="MODELS.toml", help="The same file as for `misspec compare`.")],
    c: Annotated[
        list[str] | None,
        typer.Option("--c", metavar="C,C,...", help="The values to try. [default: the powers of 2 from 1/16 to 16]"),
    ] = None,
    experiments: ExperimentsOption = None,
    threshold: ThresholdOption = None,
    process: ProcessOption = None,
    data: Annotated[str | None, typer.Option(metavar="FILE", help="A table in place of the file's own.")] = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    checkpoint: CheckpointOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Choose c by simulated replications of the experiment.

    Each replication takes one fitted model as the truth, and varies its parameters, noise and bias. A [calibration]
    table in the file changes how.
    """
    if file.suffix.lower() != ".toml":
        raise InputError(f"{file}: calibration needs a .toml file of formulas, since it simulates and refits them.")
    from misspec._jobs import cluster
    from misspec.curves import fit_file

    values = [number(part, "--c") for text in c or () for part in text.split(",")] or None
    fits = fit_file(file, rng=seed, **given(data=data, threshold=threshold, process=process))
    with cluster(scheduler):
        result = fits.calibrate(
            rng=seed, **given(c=values, n_experiments=experiments, n_jobs=jobs, checkpoint=checkpoint)
        )
    doubts = [*fits.warnings, *result.warnings]
    show(str(result), result.to_dict() | {"warnings": doubts}, as_json=as_json, warnings=doubts)
    write_report(report, result, fits)
