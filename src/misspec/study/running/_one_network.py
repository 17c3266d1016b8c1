"""Examine one trained network."""

import os
from collections.abc import Sequence

import numpy as np

from misspec._checks import Seed
from misspec._errors import InputError, warn
from misspec._files import PathLike, validated
from misspec.data import Dataset, load
from misspec.nn import Run
from misspec.study.results import Evaluation
from misspec.study.running._measures import EvaluationOptions, Examiner, open_run


def evaluate(
    run: Run | PathLike,
    data: Dataset | PathLike | None = None,
    *,
    samples: int | None = None,
    attack: bool = False,
    method: str = "pgd",
    epsilons: Sequence[float] | None = None,
    corruptions: bool = False,
    ood: Dataset | PathLike | Sequence[Dataset | PathLike] = (),
    examples: int | None = None,
    rng: Seed = None,
) -> Evaluation:
    """Measure a trained network's scores, the diversity of its draws and its weights, and if asked its robustness.

    Parameters
    ----------
    run
        What `misspec.nn.train` returned, or its folder.
    data
        Labelled data, as a name, a path, or loaded with ``like=run.data["layout"]``. By default the run's test split.
    samples
        The draws of each prediction. By default the recipe's ``test_samples``, which is 100 unless it was set.
    attack, method, epsilons
        Find the accuracy under "pgd" (10 steps) or "fgsm", with 10 fresh draws for each gradient. ``epsilons`` are
        the largest changes to a pixel, whose range is 0 to 1; by default eight from 0 to 0.25.
    corruptions
        Score the 15 corruptions at 5 severities, and how well uncertainty tells each from the clean images.
    ood
        Data of another kind, or several, to be told from the test examples by uncertainty. Labels are disregarded.
    examples
        Attack and corrupt only this many test examples, drawn at random. Everything else uses them all.
    rng
        With the same seed, different networks meet the same examples and the same corrupted images.
    """
    asked = {"samples": samples, "attack": attack, "method": method, "epsilons": epsilons}
    options = validated(EvaluationOptions, asked | {"corruptions": corruptions, "examples": examples}, "The options")
    run = run if isinstance(run, Run) else open_run(run)
    dataset = run.dataset() if data is None else _like(run, data, labels=True)
    options.check_fits(dataset, run.recipe.architecture)
    sources = [ood] if isinstance(ood, str | os.PathLike | Dataset) else ood
    others = [_like(run, source, labels=False) for source in sources]

    examiner = Examiner(run, dataset.test, options, int(np.random.default_rng(rng).integers(2**63)))
    doubts = [doubt for found in (dataset, *others) for doubt in found.warnings]
    return Evaluation(
        run=os.fspath(run.folder),
        data=dataset.name,
        **examiner.basics(),
        attack=examiner.attack() if options.attack else None,
        corruptions=examiner.corruptions() if options.corruptions else [],
        ood=[examiner.ood(other) for other in others],
        warnings=(*dict.fromkeys(doubts), *warn(_doubts(run, dataset, examiner.samples))),
    )


def _like(run: Run, source: Dataset | PathLike, *, labels: bool) -> Dataset:
    layout = run.data["layout"]
    if not isinstance(source, Dataset):
        return load(source, like=layout, labels=labels)
    # Loaded by themselves, the same classes or columns may have been numbered in another order.
    if source.layout != layout:
        raise InputError(
            f"{source.name} has other inputs or classes than {run.folder} was trained on. Give its path, or load it "
            "with like=run.data['layout']."
        )
    return source


def _doubts(run: Run, dataset: Dataset, samples: int) -> list[str]:
    doubts = []
    if samples == 1:
        doubts.append("With one draw, the variance, the mutual information and the Jensen gap are 0 by construction.")
    own = run.data["recipe"]["source"] == dataset.recipe["source"]
    if own and dataset.test.digest() != run.data["digests"]["test"]:
        doubts.append(
            f"{run.folder} was trained on part of {dataset.name}, so these scores may flatter it. "
            "Leave the data out to use its test split."
        )
    return doubts
