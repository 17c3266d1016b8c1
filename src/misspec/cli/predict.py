"""``misspec predict``."""

from pathlib import Path
from typing import Annotated

import typer

from misspec._errors import InputError
from misspec._files import csv_text, write_csv
from misspec.cli._common import JsonOption, ReportOption, SeedOption, note, show, write_report
from misspec.cli.train import ColumnsOption, DatesOption, DecimalOption, HeaderOption, SeparatorOption, SheetOption


def command(
    run: Annotated[Path, typer.Argument(help="A folder that misspec train wrote.")],
    data: Annotated[str, typer.Argument(help="A data set's name, a table, an .npz, or images; targets are optional.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", dir_okay=False, help="Write the table here instead of printing it."),
    ] = None,
    samples: Annotated[int, typer.Option(min=1, max=100_000, help="Draws of the network.")] = 100,
    level: Annotated[float, typer.Option(help="The probability of the intervals, or of the sets of classes.")] = 0.95,
    columns: ColumnsOption = None,
    decimal: DecimalOption = None,
    separator: SeparatorOption = None,
    sheet: SheetOption = None,
    header: HeaderOption = None,
    dates: DatesOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Predict with a trained network: probabilities or intervals, and both kinds of uncertainty, as CSV."""
    from misspec import nn
    from misspec.nn.runs import described, predict_file

    if out is not None and out.exists() and Path(data).exists() and out.samefile(data):
        raise InputError(f"--out {out} would replace the data. Choose another file.")
    result = predict_file(
        nn.Run.load(run),
        data,
        samples=samples,
        level=level,
        seed=seed,
        columns=None if columns is None else columns.split(","),
        decimal=decimal,
        separator=separator,
        sheet=sheet,
        header=header,
        dates=dates,
    )
    if out is not None:
        write_csv(out, result.table)
    text = csv_text(result.table).rstrip("\n") if out is None else f"{len(result.table):,} predictions are in {out}."
    show(text, result.to_dict() if as_json else {}, as_json=as_json, warnings=result.warnings)
    if result.scores and not as_json:
        note(f"Against the targets in {result.source}: {described(result.scores, level)}.")
    if report is not None:
        from misspec.report.networks import predictions_page

        write_report(report, predictions_page(result))
