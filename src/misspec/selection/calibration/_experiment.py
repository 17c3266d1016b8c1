"""One experiment of a calibration: its losses once, then the verdict at every c, beside the truth."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.emd import Grid, checked_losses, win_probabilities_by_c
from misspec.selection._candidate import Losses, Replication
from misspec.selection._inputs import by_name, child_seed, observed_losses
from misspec.selection.adapters import adapt_all
from misspec.selection.verdict import draw_risks, paired_tests, score

Experiment: TypeAlias = Callable[[np.random.Generator], Replication]

# Risks held at once: all values of c are drawn together, unless there are very many paths.
_MOST_RISKS = 1 << 22


@runtime_checkable
class Batched(Protocol):
    """An experiment that makes ``batch_size`` replications together faster than one by one."""

    @property
    def batch_size(self) -> int: ...
    def many(self, rngs: Sequence[np.random.Generator]) -> list[Replication]: ...


@dataclass(frozen=True)
class ExperimentPlan:
    c: tuple[float, ...]
    threshold: float
    process: str
    n_paths: int
    entropy: int


@dataclass(frozen=True)
class Failure:
    """An experiment that raised. ``experiment(numpy.random.default_rng(seed))`` repeats it."""

    distribution: str
    index: int
    seed: int
    message: str


@dataclass(frozen=True, eq=False)
class ExperimentResult:
    """For each pair (A, B) of candidates, in the order given.

    ``truth`` is 1 where A is better on the reference, 0 where B is, and ½ for a tie. ``probability`` is P(R_A < R_B)
    and ``verdict`` is 1 where A rejects B, -1 for the reverse, and otherwise 0; both are (values of c, pairs).
    """

    distribution: str
    index: int
    truth: Floats
    probability: Floats
    verdict: Floats


def batches(experiment: Experiment, indexes: Iterable[int]) -> Iterator[list[int]]:
    """Rising ``indexes``, grouped into the jobs that `run_experiments` takes."""
    size = _batch_size(experiment)
    return (list(batch) for _, batch in groupby(indexes, lambda index: index // size))


def run_experiments(
    plan: ExperimentPlan, experiments: Mapping[str, Experiment], task: tuple[str, list[int]]
) -> list[ExperimentResult | Failure]:
    distribution, indexes = task
    experiment, size = experiments[distribution], _batch_size(experiments[distribution])
    # A batch is always made whole, so that its rounding cannot depend on which experiments were finished or asked for.
    first = indexes[0] // size * size
    seeds = {index: child_seed(plan.entropy, "experiment", distribution, index) for index in range(first, first + size)}
    made: dict[int, Replication] = {}
    if isinstance(experiment, Batched) and size > 1:
        # If the batch fails, its experiments run alone, so that only the one at fault is lost.
        with suppress(Exception):
            made = dict(zip(seeds, experiment.many(list(map(np.random.default_rng, seeds.values()))), strict=True))
    outcomes: list[ExperimentResult | Failure] = []
    for index in indexes:
        try:
            replication = made[index] if made else experiment(np.random.default_rng(seeds[index]))
            outcomes.append(ExperimentResult(distribution, index, *_judge(replication, plan, seeds[index])))
        except Exception as error:  # Whatever the user's code raises is reported, and the other experiments go on.
            outcomes.append(Failure(distribution, index, seeds[index], f"{type(error).__name__}: {error}"))
    return outcomes


def _batch_size(experiment: Experiment) -> int:
    return experiment.batch_size if isinstance(experiment, Batched) else 1


def _judge(replication: Replication, plan: ExperimentPlan, seed: int) -> tuple[Floats, Floats, Floats]:
    if not isinstance(replication, Replication):
        raise InputError(f"An experiment must return a misspec.Replication, not a {type(replication).__name__}.")
    scored = score(replication.candidates, replication.data, replication.groups, plan.process, seed)
    true_risks = _true_risks(by_name(replication.candidates), replication.reference, scored.names)
    given = np.array([scored.names.index(str(name)) for name in replication.candidates])
    first, second = (given[side] for side in np.triu_indices(len(given), 1))

    tests = paired_tests(scored)
    probability, verdict = np.empty((2, len(plan.c), len(first)))
    for row, wins in enumerate(_wins_at_each_c(scored.names, scored.grids, plan, seed)):
        beats = tests.beats(wins, plan.threshold).astype(np.float64)
        probability[row], verdict[row] = wins[first, second], beats[first, second] - beats[second, first]
    return (1 + np.sign(true_risks[second] - true_risks[first])) / 2, probability, verdict


def _wins_at_each_c(names: Sequence[str], grids: Sequence[Grid], plan: ExperimentPlan, seed: int) -> Iterator[Floats]:
    step = max(_MOST_RISKS // (len(names) * plan.n_paths), 1)
    for start in range(0, len(plan.c), step):
        risks = draw_risks(names, grids, plan.c[start : start + step], plan.n_paths, seed)
        yield from win_probabilities_by_c(np.array(risks), grids)


def _true_risks(candidates: Mapping[str, Any], reference: Any, names: Sequence[str]) -> Floats:
    adapted, data, _ = adapt_all(candidates, reference)
    risks = []
    for name in names:
        if not isinstance(adapted[name], Losses):
            losses = observed_losses(name, adapted[name], data)
        elif isinstance(reference, Mapping) and name in reference:
            losses = reference[name]
        else:
            raise InputError(
                f"Model {name!r} is given by its losses, so the reference must map its name to losses too."
            )
        risks.append(checked_losses(losses, f"Losses of model {name!r} on the reference").mean())
    return np.array(risks)
