"""The results of a study, read from its folder."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from misspec._errors import warn
from misspec._files import PathLike
from misspec._progress import printable
from misspec.selection import Losses
from misspec.study.results import _advice, _folder, _statistics, _wording
from misspec.study.results._evaluation import Evaluation, mean_disagreement
from misspec.study.results._tables import StudyTables

_TABLES = ("runs", "tests", "corruptions", "verdicts", "costs", "recommendations")


@dataclass(frozen=True, eq=False, repr=False)
class Study(StudyTables):
    """A grid of networks, examined. A *setting* names all that is held fixed while objective and seed vary.

    The tables are unrounded, and each has the columns ``setting`` and ``objective``.

    Attributes
    ----------
    title, folder
        What the study is called, and where it is stored.
    runs
        One row for each finished run: its ``seed``, ``folder``, ``kl_weight`` and scores, with ``jensen_gap``,
        ``disagreement``, ``kl`` and ``collapsed``.
    tests
        For each ``score``, the mean ``difference`` of ``objective`` less ``against`` over ``seeds`` seeds, and the
        two-sided Wilcoxon ``p_value``: NaN if the seeds are too few for it to fall under 0.05.
    corruptions
        Means over the 75 sets and the seeds, and in ``beats_ml`` and the like the number of sets on which the
        entropy's AUROC is significantly the higher (one-sided, p < 0.05): NaN if the seeds are too few.
    verdicts
        Of ``seeds`` calls of `misspec.compare`, in how many the objective was ``rejected``, ``behind`` and ``best``;
        its mean ``nll``; the mean ``probability`` that its strongest rival has the lower risk; and its ``standing``:
        ``"best"`` by that NLL, ``"rejected"`` or ``"behind"`` for more than half of the seeds, or ``"contender"``.
    costs
        For each ``seed``, the seconds of ``training``, with any search for λ, and of the ``prediction`` of the test
        split. The former is NaN for a run that was resumed.
    recommendations
        For each setting that has a verdict, the ``objective`` to use, and the ``text`` that says why.
    evaluations, histories
        By setting and then objective, a list with one `Evaluation`, or one training history, for each seed.
    unfinished
        The number of runs that still lack their training or a measurement.
    warnings
        Doubts about the runs and their comparison.
    """

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``misspec study --json`` prints them: each table is a list of rows."""
        tables = {name: getattr(self, name).to_dict("records") for name in _TABLES}
        measured = [result for setting in self.evaluations.values() for runs in setting.values() for result in runs]
        for row, result in zip(tables["runs"], measured, strict=True):
            row |= {"attack": result.attack, "ood": result.ood}
        about = {"title": self.title, "folder": self.folder, "unfinished": self.unfinished}
        return about | tables | {"warnings": list(self.warnings)}

    def __str__(self) -> str:
        return printable(_wording.text(self))

    def __repr__(self) -> str:
        return f"Study({self.title!r}: {len(self.runs):,} runs in {str(self.folder)!r})"


def load(folder: PathLike) -> Study:
    """Read what a study has finished, even while it runs or after it was stopped. This needs no PyTorch."""
    study = gather(Path(folder))
    warn(study.warnings)
    return study


def gather(folder: Path) -> Study:
    manifest = _folder.read_manifest(folder)
    tables: dict[str, list[dict[str, Any]]] = {name: [] for name in _TABLES}
    evaluations, histories, doubts = {}, {}, list(manifest["warnings"])
    entries = [entry for setting in manifest["settings"] for entry in setting["runs"]]
    unfinished = sum(
        not all(_folder.is_current(folder / run["folder"] / name) for name in run["records"]) for run in entries
    )
    for setting in manifest["settings"]:
        name = _wording.setting_name(setting)
        stored = _stored_runs(folder, setting)
        if not stored:
            continue
        measured = {key: {seed: run.evaluation for seed, run in runs.items()} for key, runs in stored.items()}
        losses = {key: {seed: run.losses for seed, run in runs.items()} for key, runs in stored.items()}
        # A verdict among fewer objectives than were asked for would read as one among all.
        complete = len(stored) == len(setting["objectives"])
        verdicts, verdict_doubts = _statistics.verdicts(losses if complete else {}, manifest["c"])
        costs = _costs(folder, setting)
        found = {
            "runs": [run.row(key, seed) for key, runs in stored.items() for seed, run in runs.items()],
            "tests": _statistics.score_tests(measured, manifest["test"]),
            "corruptions": _statistics.corruption_tests(measured, manifest["test"]),
            "verdicts": verdicts,
            "costs": costs,
            "recommendations": [_advice.recommendation(*map(pd.DataFrame, (verdicts, costs)))] if verdicts else [],
        }
        for key, rows in found.items():
            tables[key] += [{"setting": name} | row for row in rows]
        evaluations[name] = {key: list(runs.values()) for key, runs in measured.items()}
        histories[name] = {key: [run.history for run in runs.values()] for key, runs in stored.items()}
        own = [doubt for runs in measured.values() for result in runs.values() for doubt in result.warnings]
        doubts += [f"{name}: {doubt}" for doubt in [*own, *verdict_doubts] if doubt not in manifest["warnings"]]
    if unfinished:
        doubts.insert(0, f"{unfinished:,} of {len(entries):,} runs are unfinished. Run the study again to resume it.")
    frames = {key: pd.DataFrame(rows or {"setting": [], "objective": []}) for key, rows in tables.items()}
    return Study(
        manifest["title"],
        folder,
        **frames,
        evaluations=evaluations,
        histories=histories,
        unfinished=unfinished,
        warnings=tuple(dict.fromkeys(doubts)),
        _manifest=manifest,
    )


@dataclass(frozen=True)
class _Stored:
    evaluation: Evaluation
    losses: Losses
    history: pd.DataFrame
    kl_weight: float

    def row(self, objective: str, seed: int) -> dict[str, Any]:
        result = self.evaluation
        return (
            {"objective": objective, "seed": seed, "folder": result.run, "kl_weight": self.kl_weight, **result.scores}
            | {"jensen_gap": result.diversity["jensen_gap"]["gap"]}
            | ({"disagreement": mean_disagreement(result)} if "disagreement" in result.diversity else {})
            | {key: result.weights[key] for key in ("kl", "collapsed") if result.weights}
        )


def _costs(folder: Path, setting: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"objective": entry["objective"], "seed": entry["seed"]}
        | {key: math.nan if value is None else value for key, value in _folder.read_measurement(path).items()}
        for entry in setting["runs"]
        if _folder.is_current(path := folder / entry["folder"] / _folder.COST)
    ]


def _stored_runs(folder: Path, setting: Mapping[str, Any]) -> dict[str, dict[int, _Stored]]:
    stored: dict[str, dict[int, _Stored]] = {objective: {} for objective in setting["objectives"]}
    for entry in setting["runs"]:
        home = folder / entry["folder"]
        parts: dict[str, list[Any]] = {"basics": [], "attack": [], "corruptions": [], "ood": []}
        for name in entry["records"]:
            if _folder.is_current(home / name):
                parts[name.partition("-")[0]].append(_with_infinities(_folder.read_measurement(home / name)))
        for basics in parts["basics"]:
            evaluation = Evaluation(
                str(home),
                setting["data"],
                **basics["evaluation"],
                attack=next(iter(parts["attack"]), None),
                corruptions=next(iter(parts["corruptions"]), []),
                ood=parts["ood"],
                warnings=tuple(basics["warnings"]),
            )
            losses = Losses(*(np.array(basics["losses"][key]) for key in ("observed", "simulated")))
            history = pd.DataFrame(basics["history"]).set_index("epoch")
            stored[entry["objective"]][entry["seed"]] = _Stored(evaluation, losses, history, basics["kl_weight"])
    return {objective: runs for objective, runs in stored.items() if runs}


def _with_infinities(value: Any) -> Any:
    """JSON holds an infinite bound or loss as null."""
    if isinstance(value, dict):
        return {key: _with_infinities(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_infinities(member) for member in value]
    return math.inf if value is None else value
