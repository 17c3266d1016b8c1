"""``misspec compare``"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misspec._errors import InputError
from misspec.cli._common import (
    JobsOption,
    JsonOption,
    ReportOption,
    SchedulerOption,
    SeedOption,
    show,
    write_report,
)
from misspec.cli._model_options import (
    CheckpointOption,
    ExperimentsOption,
    ProcessOption,
    ThresholdOption,
    given,
    number,
    with_options,
)

if TYPE_CHECKING:
    from misspec.curves import Fits

Text = str | None
Texts = list[str] | None


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE", help="See above.")],
    model: Annotated[Texts, _option("NAME=FORMULA", "A rival formula or named model; repeat for each.")] = None,
    sets: Annotated[
        Texts, typer.Option("--try", metavar="SET", help="Named models, such as growth: see misspec models.")
    ] = None,
    y: Annotated[
        Texts, typer.Option("--y", metavar="COLUMN", help="The measured column; for replicates A,B or 'A*'.")
    ] = None,
    start: Annotated[Texts, _option("[MODEL.]P=VALUE", "Parameters and any starting values, as in T=3,mu.")] = None,
    bounds: Annotated[Texts, _option("[MODEL.]P=LOW:HIGH", "Bounds; either side may be empty.")] = None,
    constant: Annotated[Texts, _option("[MODEL.]P=VALUE", "Values that are not fitted.")] = None,
    prior: Annotated[Texts, _option("[MODEL.]P=PRIOR", "For --criteria, as in 'T=uniform(1,5)'.")] = None,
    per: Annotated[Texts, _option("[MODEL.]P=COLUMN", "A value of P for each level of the column.")] = None,
    settings: Annotated[
        Texts, typer.Option("--set", metavar="[MODEL.]SETTING=VALUE", help="Any setting of a models file.")
    ] = None,
    noise: Annotated[Texts, _option("[MODEL=]NAME", "gaussian (default), poisson, gamma, weibull and more.")] = None,
    sigma: Annotated[Texts, _option("[MODEL=]FORMULA", "The width of the noise; fitted if left out.")] = None,
    df: Annotated[Texts, _option("[MODEL=]NUMBER", "Degrees of freedom of student-t. [default: 4]")] = None,
    x: Annotated[
        Text, typer.Option("--x", metavar="COLUMN", help="The input of named models, and the axis of plots.")
    ] = None,
    folds: Annotated[int | None, _option("K", "Parts that are held out in turn. [default: 10]")] = None,
    split: Annotated[Text, _option("NAME", "interleaved (default) or blocks.")] = None,
    test: Annotated[Text, _option("FILE", "A table to score, in place of folds.")] = None,
    restarts: Annotated[int | None, _option("N", "Fits from other starting values. [default: 16]")] = None,
    data: Annotated[Text, _option("DATA", "Data in place of those that the TOML file or the runs name.")] = None,
    columns: Annotated[Text, _option("A,B,...", "Names for a table with no header.")] = None,
    decimal: Annotated[Text, _option("MARK", "The table's decimal mark, if it is ambiguous.")] = None,
    separator: Annotated[Text, _option("MARK", "The table's separator: a character, tab or space.")] = None,
    sheet: Annotated[Text, _option("NAME", "The sheet of a workbook.")] = None,
    header: Annotated[int | None, _option("LINE", "The line that names the table's columns; 0 for none.")] = None,
    dates: Annotated[Text, _option("ORDER", "day-first or month-first, if the table's dates are ambiguous.")] = None,
    simulated: Annotated[Path | None, _option("FILE", "The losses of data that the models simulated.")] = None,
    variable: Annotated[Text, _option("NAME", "The log likelihood in posterior files.")] = None,
    replicated: Annotated[Text, _option("NAME", "The log likelihood of replicated data in posterior files.")] = None,
    unit: Annotated[Text, _option("A,B,...", "The dimensions of posterior files that count observations.")] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="The posteriors were fitted without these observations.")
    ] = False,
    groups: Annotated[Text, _option("COLUMN", "Labels of observations that depend on each other.")] = None,
    replications: Annotated[
        Text, _option("COLUMN", "Labels of the runs, years or sites that repeat the experiment.")
    ] = None,
    c: Annotated[
        Text, typer.Option("--c", metavar="C", help="A number, or auto to calibrate it. [default: 0.5]")
    ] = None,
    threshold: ThresholdOption = None,
    process: ProcessOption = None,
    n_paths: Annotated[int | None, _option("N", "Draws of each model's risk. [default: 4096]")] = None,
    sensitivity: Annotated[
        bool, typer.Option("--sensitivity", help="Also show where in c each rejection holds.")
    ] = False,
    criteria: Annotated[
        bool, typer.Option("--criteria", help="Also show AIC, BIC, Bayes factors, MDL and elpd.")
    ] = False,
    improve: Annotated[
        bool, typer.Option("--improve", help="Try the remedies for the best model, and enter those that help.")
    ] = False,
    evidence: Annotated[Text, _option("METHOD", "For --criteria: laplace (default) or nested.")] = None,
    experiments: ExperimentsOption = None,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    checkpoint: CheckpointOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    report: ReportOption = None,
) -> None:
    """Say which of several rival models is best, which are still possible, and which are ruled out.

    \b
    misspec compare MODELS.toml                       formulas fitted to a table
    misspec compare DATA.csv --y COLUMN --model ...   the same, as options
    misspec compare LOSSES.csv [--simulated OWN.csv]  losses, one column a model
    misspec compare RUN RUN ...                       trained networks
    misspec compare A.nc B.nc ...                     ArviZ or CmdStan files
    """
    formulas = given(
        model=model, y=y and ",".join(y), start=start, bounds=bounds, constant=constant, prior=prior, noise=noise
    )
    formulas |= given(sigma=sigma, df=df, x=x, folds=folds, split=split, test=test, restarts=restarts)
    formulas |= given(per=per, **{"try": sets, "set": settings})
    reading = given(
        columns=None if columns is None else columns.split(","),
        decimal=decimal,
        separator=separator,
        header=header,
        dates=dates,
        sheet=None if sheet is None else name_or_position(sheet),
        groups=groups,
        replications=replications,
    )
    calibrating = given(experiments=experiments, jobs=jobs, scheduler=scheduler, checkpoint=checkpoint)
    units = None if unit is None else [name_or_position(part.strip()) for part in unit.split(",")]
    posterior = given(variable=variable, replicated=replicated, unit=units, held_out=held_out)
    classical = given(criteria=criteria or evidence is not None, evidence=evidence)
    auto = c is not None and c.lower() == "auto"
    rule = given(c=None if c is None else "auto" if auto else number(c, "--c"))
    rule |= given(threshold=threshold, process=process, n_paths=n_paths)
    every = formulas | reading | calibrating | posterior | classical | given(data=data, simulated=simulated)
    every |= given(improve=improve)
    every |= {"c auto": True} if auto else {}

    def allow(form: str, *names: str) -> None:
        if extra := [f"--{name.replace('_', '-')}" for name in every if name not in names]:
            raise InputError(f"{', '.join(extra)} cannot be used with {form}. See misspec compare --help.")

    from misspec.selection.adapters import is_posterior_file

    for source in sources:
        if not source.exists() and str(source) != "-":
            raise InputError(f"{source}: there is no such file or folder. Check the path.")
    if all(source.is_dir() for source in sources):
        allow("run folders", "data")
        from misspec.nn.runs import compare_runs

        results = {"verdict": compare_runs(sources, data=data, rng=seed, **rule)}
    elif all(map(is_posterior_file, sources)):
        allow("posterior files", *posterior, "criteria")
        results = _posteriors(sources, posterior, rule, criteria, seed)
    elif len(sources) > 1:
        raise InputError(
            f"Expected one TOML file or table, several run folders, or several posterior files, not "
            f"{', '.join(map(str, sources))}. For losses, write: misspec compare OBSERVED --simulated SIMULATED"
        )
    elif simulated is not None or not (formulas or data or sources[0].suffix.lower() == ".toml"):
        allow("tables of losses", *reading, "simulated", "criteria")
        results = _losses(sources[0], simulated, reading, rule, criteria, seed)
    else:
        allow("formulas", *formulas, *reading, *calibrating, *classical, "data", "c auto", "improve")
        fits = fitted(sources[0], formulas | reading | rule | given(data=data), seed)
        results = _formulas(fits.improve(rng=seed) if improve else fits, calibrating, classical, seed)
    _present(results, sensitivity=sensitivity, as_json=as_json, report=report)


def name_or_position(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def fitted(source: Path, options: Mapping[str, Any], seed: int) -> "Fits":
    from misspec.curves.models_file import fit_fields, read_problem

    if source.suffix.lower() == ".toml":
        return fit_fields(with_options(read_problem(source), options), source, seed)
    if options.keys() & {"model", "try"} and "data" not in options:
        return fit_fields(with_options({"data": source}, options), None, seed)
    raise InputError(
        f"{source}: a table needs either --y and --model NAME=FORMULA or --try SET, to fit models to it, or "
        "no such options, if it holds losses. A file of models must end in .toml, and only it takes --data."
    )


def _formulas(fits: "Fits", calibrating: Mapping[str, Any], classical: Mapping[str, Any], seed: int) -> dict[str, Any]:
    from misspec._jobs import cluster
    from misspec.curves.rivals import verdict

    if calibrating and fits._defaults.compare.get("c") != "auto":
        raise InputError(f"--{next(iter(calibrating))} concerns the calibration of c. Add --c auto, or leave it out.")
    get, comparison, calibration = calibrating.get, None, None
    # One model has its fit and no verdict.
    if len(fits.models) + len(fits.failures) > 1:
        with cluster(get("scheduler")):
            running = given(n_experiments=get("experiments"), n_jobs=get("jobs"), checkpoint=get("checkpoint"))
            comparison, calibration = verdict(fits, {}, seed, **running)
    criteria = fits.criteria(rng=seed, **given(evidence=classical.get("evidence"))) if classical else None
    check = fits.check(None if comparison is None else comparison.best, rng=seed) if len(fits.data) > 1 else None
    ordered = given(fits=fits, check=check) if comparison is None else given(verdict=comparison, check=check, fits=fits)
    return ordered | given(criteria=criteria, calibration=calibration)


def _losses(
    observed: Path,
    simulated: Path | None,
    reading: Mapping[str, Any],
    rule: Mapping[str, Any],
    criteria: bool,
    seed: int,
) -> dict[str, Any]:
    import warnings
    from dataclasses import replace

    import misspec
    from misspec.data.tables import read_losses

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", misspec.MisspecWarning)
        losses, groups, replications = read_losses(observed, simulated, **reading)
    doubts = [str(doubt.message) for doubt in caught]
    if simulated is None:
        remedy = "To fit models to a table, give either --y and --model NAME=FORMULA, or --try SET."
        for name, (values, _) in losses.items():
            if len(values) >= 8 and (values[1:] > values[:-1]).sum() > 4 + 6 * (values[1:] < values[:-1]).sum():
                raise InputError(f"{observed}: {name!r} rises from row to row, as an input does and no loss. {remedy}")
        doubts.append(f"Each column of {observed} is taken as one model's losses, lower being better. {remedy}")
    models = {name: misspec.Losses(*pair) for name, pair in losses.items()}
    result = misspec.compare(models, groups=groups, replications=replications, rng=seed, **rule)
    result = replace(result, warnings=(*doubts, *result.warnings))
    held_out = {name: pair[0] for name, pair in losses.items()}
    return given(verdict=result, criteria=misspec.criteria(held_out=held_out, rng=seed) if criteria else None)


def _posteriors(
    paths: list[Path], options: Mapping[str, Any], rule: Mapping[str, Any], criteria: bool, seed: int
) -> dict[str, Any]:
    import misspec
    from misspec.selection.adapters import read_posteriors

    posteriors = read_posteriors(paths, **options)
    results: dict[str, Any] = {"verdict": misspec.compare(posteriors, rng=seed, **rule)}
    if criteria:
        results["criteria"] = misspec.criteria(posteriors, rng=seed)
    return results


def _present(results: Mapping[str, Any], *, sensitivity: bool, as_json: bool, report: Path | None) -> None:
    """Print the verdict and then whatever goes with it; in JSON, each of those is one more key."""
    doubts = list(dict.fromkeys(doubt for result in results.values() for doubt in result.warnings))
    printed = dict(results)
    if sensitivity and "verdict" in results:
        printed["sensitivity"] = results["verdict"].sensitivity()
    if "fits" in results and results["fits"].improvement:
        printed["improve"] = results["fits"].improvement
    fields = {key: result.to_dict() for key, result in printed.items() if as_json}
    fields = fields.pop("verdict", {}) | fields | {"warnings": doubts}
    text = "\n\n".join(result._brief() if key == "check" else str(result) for key, result in printed.items())
    show(text, fields, as_json=as_json, warnings=doubts)
    write_report(report, *results.values())
