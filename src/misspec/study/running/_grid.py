"""Carry out a study: train and measure whatever its folder still lacks."""

import os
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from misspec import data as datasets
from misspec import nn
from misspec._checks import integer
from misspec._errors import MisspecWarning, warn
from misspec._files import PathLike
from misspec._jobs import run_jobs
from misspec.data import Dataset
from misspec.nn.runs import check_trainable
from misspec.nn.training import default_accelerator
from misspec.study.results import (
    COST,
    MANIFEST,
    Study,
    digest,
    gather,
    is_current,
    read_manifest,
    write_manifest,
    write_measurement,
)
from misspec.study.running._measures import EvaluationOptions, Examiner, open_run
from misspec.study.running._study_file import DataSource, Setting, names, read_plan
from misspec.study.running._threads import alone_on


def run(
    file: PathLike,
    folder: PathLike,
    *,
    data: PathLike | None = None,
    seeds: int | None = None,
    epochs: int | None = None,
    examples: int | None = None,
    first_seed: int = 0,
    n_jobs: int | None = None,
) -> Study:
    """Train and evaluate every combination that a study file names, and keep the results in ``folder``.

    The same call again does only what is unfinished, also after more seeds, values or measurements have been added
    to the file. Nothing that was finished is overwritten.

    Parameters
    ----------
    data, seeds, epochs, examples
        Replace the file's data source, number of seeds, epochs, and examples to attack and corrupt.
    first_seed
        The seeds count up from this one. A seed gives every objective the same initial weights.
    n_jobs
        Runs at a time, through joblib, each on the file's ``threads``: by default one. The workers of a cluster must
        see the data and ``folder`` at the same paths.
    """
    given = {"data": data and os.fspath(data), "seeds": seeds, "epochs": epochs, "examples": examples}
    header, settings = read_plan(Path(file), {key: value for key, value in given.items() if value is not None})
    first_seed, root = integer(first_seed, "first_seed", minimum=0), Path(folder).resolve()
    edition = nn.Recipe().edition
    if (root / MANIFEST).exists():
        edition = read_manifest(root).get("edition", 1)
    with _quietly():
        found = {source: _Data.of(source, settings) for source in dict.fromkeys(each.source for each in settings)}

    listed, trials = [], []
    labels = names(settings, {source: data.name for source, data in found.items()})
    for setting, (network, regularisation) in zip(settings, labels, strict=True):
        own = [
            _GridRun.of(setting, found[setting.source], objective, seed, root, edition)
            for seed in range(first_seed, first_seed + header.seeds)
            for objective in setting.objectives
        ]
        trials += own
        listed.append(
            {"network": network, "regularisation": regularisation, "data": found[setting.source].name}
            | {"recipe": setting.recipe.model_dump(exclude={"objective", "seed", "edition"})}
            | {"objectives": setting.objectives, "runs": [trial.entry(root) for trial in own]}
        )
    doubts = [doubt for data in found.values() for doubt in data.warnings]
    manifest = {"title": header.title or Path(file).stem, "test": header.test, "c": header.c, "edition": edition}
    write_manifest(root, manifest | {"settings": listed, "warnings": doubts})

    # Seed by seed, so that a study that is stopped early has the same seeds everywhere.
    waiting = sorted({trial.folder: trial for trial in trials if trial.missing()}.values(), key=lambda t: t.recipe.seed)
    _share_features(waiting, header.threads, n_jobs)
    work = partial(_complete, header.threads)
    resume = f"Then repeat the command to resume: the finished runs are kept in {folder}."
    outcomes = run_jobs(
        work, waiting, n_jobs=n_jobs, description="Runs", total=len(waiting), ordered=False, resume=resume
    )
    failures = sorted(failure for failure in outcomes if failure)
    study = gather(Path(folder))
    return replace(study, warnings=warn([*failures, *study.warnings]))


@dataclass(frozen=True)
class _Data:
    """A data set that has been read and checked, small enough to send to a worker."""

    name: str
    recipe: dict[str, Any]
    digest: str
    ood_digests: dict[str, str]
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, source: DataSource, settings: list[Setting]) -> "_Data":
        dataset = datasets.load(**source.model_dump(exclude={"name"}, exclude_none=True))
        own = [setting for setting in settings if setting.source == source]
        for setting in own:
            for objective in setting.objectives:
                check_trainable(dataset, setting.recipe.model_copy(update={"objective": objective}))
            setting.options.check_fits(dataset, setting.recipe.architecture)
        doubts, ood_digests = list(dataset.warnings), {}
        for path in dict.fromkeys(path for setting in own for path in setting.ood):
            other = datasets.load(path, like=dataset.layout, labels=False)
            ood_digests[path] = other.test.digest()
            doubts += other.warnings
        own_digest = digest([split.digest() for split in (dataset.train, dataset.validation, dataset.test)])
        return cls(source.name or dataset.name, dict(dataset.recipe), own_digest, ood_digests, tuple(doubts))


@dataclass(frozen=True)
class _GridRun:
    """One network. ``records`` maps the file name of each measurement to the path of its other data, if it has any."""

    folder: Path
    data: dict[str, Any]
    recipe: nn.Recipe
    options: EvaluationOptions
    records: dict[str, str | None]

    @classmethod
    def of(cls, setting: Setting, data: _Data, objective: str, seed: int, root: Path, edition: int) -> "_GridRun":
        options = setting.options
        wanted: list[tuple[str, object, str | None]] = [("basics", None, None)]
        if options.attack:
            wanted.append(("attack", [options.method, options.epsilons, options.examples], None))
        if options.corruptions:
            wanted.append(("corruptions", options.examples, None))
        wanted += [("ood", data.ood_digests[path], path) for path in setting.ood]
        samples = options.samples or setting.recipe.test_samples
        records = {f"{kind}-{digest(samples, key)}.json": path for kind, key, path in wanted}
        # Defaults are left out, so that a setting added by a later release does not rename old folders.
        key = digest(data.digest, setting.recipe.model_dump(exclude_defaults=True))
        folder = root / f"{setting.recipe.architecture}-{key}" / f"{objective}-{seed}"
        recipe = setting.recipe.model_copy(update={"objective": objective, "seed": seed, "edition": edition})
        return cls(folder, data.recipe, recipe, options, records)

    def entry(self, root: Path) -> dict[str, Any]:
        where = self.folder.relative_to(root).as_posix()
        return {
            "objective": self.recipe.objective,
            "seed": self.recipe.seed,
            "folder": where,
            "records": [*self.records],
        }

    def missing(self) -> list[str]:
        return [name for name in self.records if not is_current(self.folder / name)]


def _share_features(trials: list[_GridRun], threads: int, n_jobs: int | None) -> None:
    needed = {(digest(t.data), t.recipe.backbone): t for t in trials if t.recipe.architecture == "dinov2"}
    for trial in needed.values():
        from misspec.study.running._features import compute_features

        with _quietly():
            compute_features(trial.data, trial.recipe.backbone, threads, n_jobs)


def _complete(threads: int, trial: _GridRun) -> str | None:
    """Finish one trial, or say why its training failed."""
    with alone_on(threads), _quietly():
        dataset = datasets.load(**trial.data)
        unbroken, accelerator = not trial.folder.exists(), default_accelerator()
        # On one thread of the CPU, the time that other programs take need not count.
        clock = time.process_time if threads == 1 and accelerator.device.type == "cpu" else time.perf_counter
        started = clock()
        try:
            trained = nn.train(dataset, trial.folder, trial.recipe)
        except nn.DivergenceError as error:
            return f"{trial.folder} is left out. {error}"
        training = clock() - started if unbroken else None
        if not is_current(trial.folder / COST):
            cost = {"training": training, "prediction": _prediction_time(trained, dataset, trial, clock)}
            write_measurement(trial.folder / COST, cost)
        _measure(trial, dataset)
    return None


def _prediction_time(network: nn.Run, dataset: Dataset, trial: _GridRun, clock: Callable[[], float]) -> float:
    """For the whole test split. A first few rows leave out what is done only once."""
    samples = trial.options.samples or trial.recipe.test_samples
    inputs = network._prepared(dataset.test.inputs)
    nn.predict(network.model, inputs[:2], samples=1, rng=0)
    started = clock()
    nn.predict(network.model, inputs, samples=samples, rng=0)
    return clock() - started


def _measure(trial: _GridRun, dataset: Dataset) -> None:
    network = open_run(trial.folder)
    examiner = Examiner(network, dataset.test, trial.options, trial.recipe.seed)
    for name in trial.missing():
        value: object
        match name.partition("-")[0]:
            case "basics":
                value = {
                    "evaluation": examiner.basics(),
                    "losses": examiner.losses(),
                    "history": network.history.reset_index().to_dict("list"),
                    "kl_weight": network.kl_weight,
                    "warnings": network.warnings,
                }
            case "attack":
                value = examiner.attack()
            case "corruptions":
                value = examiner.corruptions()
            case _:
                value = examiner.ood(datasets.load(str(trial.records[name]), like=dataset.layout, labels=False))
        write_measurement(trial.folder / name, value)


def _quietly() -> AbstractContextManager[object]:
    """Doubts go into the study's result, once, and not into every worker's output."""
    return warnings.catch_warnings(action="ignore", category=MisspecWarning)
