"""``misspec train``."""

from pathlib import Path
from typing import Annotated

import typer

from misspec._checks import one_of
from misspec._files import validated
from misspec.cli._common import JsonOption, ReportOption, SeedOption, show, write_report

ColumnsOption = Annotated[str | None, typer.Option(metavar="A,B,...", help="Names for a table with no header.")]
DecimalOption = Annotated[str | None, typer.Option(metavar="MARK", help="The table's decimal mark, if ambiguous.")]
SeparatorOption = Annotated[
    str | None, typer.Option(metavar="MARK", help="The table's separator: a character, tab or space.")
]
HeaderOption = Annotated[int | None, typer.Option(metavar="LINE", help="The line of the table's names; 0 for none.")]
DatesOption = Annotated[str | None, typer.Option(metavar="ORDER", help="day-first or month-first, if ambiguous.")]
SheetOption = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]


def command(
    data: Annotated[
        str,
        typer.Argument(
            help="digits, mnist, fashion-mnist, cifar10 or a MedMNIST name; or a table, .npz, image folder or zip."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", file_okay=False, help="The folder for the run.")],
    objective: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="ml, vi or baseline (one draw); or with no posterior: plain, temperature, dropout, ensemble.",
        ),
    ] = "ml",
    kl_weight: Annotated[
        float | None, typer.Option(metavar="λ", help="The weight of the KL; by default chosen on validation data.")
    ] = None,
    samples: Annotated[int, typer.Option(help="Draws in each training step.")] = 5,
    test_samples: Annotated[int, typer.Option(help="Draws by which λ is chosen and the run is scored.")] = 100,
    architecture: Annotated[str, typer.Option(metavar="mlp|resnet20|dinov2", help="The network.")] = "mlp",
    hidden: Annotated[str, typer.Option(metavar="WIDTHS", help="The hidden layers of mlp and dinov2.")] = "256,128",
    backbone: Annotated[str, typer.Option(help="For dinov2: a hub name or a folder.")] = "facebook/dinov2-small",
    posterior: Annotated[
        str, typer.Option(metavar="mean-field|matrix-normal", help="The weights' distribution.")
    ] = "mean-field",
    prior_std: Annotated[float, typer.Option(help="The prior's standard deviation.")] = 1.0,
    init_std: Annotated[float, typer.Option(help="The posterior's standard deviation at the start.")] = 0.05,
    estimator: Annotated[str, typer.Option(metavar="auto|local|weights", help="Where the noise is drawn.")] = "auto",
    noise: Annotated[
        str, typer.Option(metavar="constant|input-dependent", help="The noise of a regression.")
    ] = "constant",
    epochs: Annotated[int | None, typer.Option(help="By default 20, and more for few examples.")] = None,
    batch_size: Annotated[int, typer.Option(help="Examples in each step, over all processes.")] = 128,
    learning_rate: Annotated[float | None, typer.Option(help="By default 0.001 for many images, else 0.01.")] = None,
    weight_decay: Annotated[float, typer.Option(help="AdamW's.")] = 0.0,
    schedule: Annotated[str, typer.Option(metavar="cosine|constant|steps", help="Of the learning rate.")] = "cosine",
    kl_reduction: Annotated[
        str, typer.Option(metavar="sum|tensor-mean", help="tensor-mean weights the KL as bayesian-torch does.")
    ] = "sum",
    augment: Annotated[bool, typer.Option("--augment", help="Mirror and shift the training images.")] = False,
    patience: Annotated[
        int | None, typer.Option(metavar="EPOCHS", help="Stop early and keep the best epoch; 0 keeps the last.")
    ] = None,
    bins: Annotated[int | None, typer.Option(help="Ramps for each numeric column; by default up to 12.")] = None,
    class_weights: Annotated[str | None, typer.Option(metavar="balanced", help="Even out the classes.")] = None,
    dropout: Annotated[float, typer.Option(help="The rate of the objective dropout.")] = 0.2,
    members: Annotated[int, typer.Option(help="The networks of the objective ensemble.")] = 5,
    target: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="A table's target; repeatable.")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Not an input; repeatable.")] = None,
    task: Annotated[
        str | None, typer.Option(metavar="classification|regression", help="By default told from the target.")
    ] = None,
    image_size: Annotated[int | None, typer.Option(metavar="PIXELS", help="Scale and crop images to this.")] = None,
    validation: Annotated[float, typer.Option(help="The fraction held out, if the data have no such split.")] = 0.1,
    test: Annotated[float, typer.Option(help="The fraction held out, if the data have no such split.")] = 0.2,
    columns: ColumnsOption = None,
    decimal: DecimalOption = None,
    separator: SeparatorOption = None,
    sheet: SheetOption = None,
    header: HeaderOption = None,
    dates: DatesOption = None,
    mixed_precision: Annotated[str | None, typer.Option(metavar="no|bf16|fp16", help="Through Accelerate.")] = None,
    cpu: Annotated[bool, typer.Option("--cpu", help="Leave any GPU alone.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run that is in the folder.")] = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Train a stochastic network and score it on test data. The same command again resumes it."""
    from misspec import data as datasets
    from misspec import nn
    from misspec.nn.training import default_accelerator

    settings = {
        "architecture": architecture,
        "hidden": hidden.replace(",", " ").split(),
        "backbone": backbone,
        "objective": objective,
        "samples": samples,
        "test_samples": test_samples,
        "kl_weight": kl_weight,
        "kl_reduction": kl_reduction,
        "posterior": posterior,
        "prior_std": prior_std,
        "init_std": init_std,
        "estimator": estimator,
        "noise": noise,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "weight_decay": weight_decay,
        "schedule": schedule,
        "augment": augment,
        "seed": seed,
        "patience": patience,
        "bins": bins,
        "class_weights": class_weights,
        "dropout": dropout,
        "members": members,
    }
    recipe = validated(nn.Recipe, settings, "The options")
    if mixed_precision is not None:
        one_of(mixed_precision, "--mixed-precision", ("no", "bf16", "fp16"))
    dataset = datasets.load(
        data,
        target=target,
        ignore=ignore,
        task=task,
        image_size=image_size,
        validation=validation,
        test=test,
        columns=None if columns is None else columns.split(","),
        decimal=decimal,
        separator=separator,
        sheet=sheet,
        header=header,
        dates=dates,
    )
    accelerator = default_accelerator(mixed_precision, cpu=cpu)
    run = nn.train(dataset, out, recipe, overwrite=overwrite, accelerator=accelerator)
    if accelerator.is_main_process:
        show(str(run), run.to_dict(), as_json=as_json, warnings=run.warnings)
        write_report(report, run)
    accelerator.end_training()
