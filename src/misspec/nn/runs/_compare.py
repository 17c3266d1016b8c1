"""The verdict on stored runs, and their checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from misspec import data as datasets
from misspec._checks import Floats
from misspec._errors import InputError
from misspec._files import PathLike
from misspec.nn.runs._run import Run

if TYPE_CHECKING:
    from misspec.data import Split
    from misspec.selection import Check, Comparison

_OUTCOME = ("task", "classes", "target_shape", "targets")


def compare_runs(folders: Sequence[PathLike], *, data: PathLike | None = None, **options: Any) -> "Comparison":
    """The verdict on runs, on their common test split or on ``data``. ``options`` go to `misspec.compare`."""
    from misspec.selection import compare

    runs = [Run.load(folder) for folder in folders]
    first, tests = runs[0], [_test_split(run, data) for run in runs]
    for run, test in zip(runs[1:], tests[1:], strict=True):
        both = f"{first.folder} and {run.folder}"
        if any(run.data["layout"].get(key) != first.data["layout"].get(key) for key in _OUTCOME):
            raise InputError(
                f"{both} were trained on different data and predict different things, so neither is better."
            )
        # Runs may read other columns or image sizes of the same examples.
        same_inputs = run.data["layout"] != first.data["layout"] or np.array_equal(
            test.inputs, tests[0].inputs, equal_nan=True
        )
        same_rows = all(np.array_equal(getattr(test, part), getattr(tests[0], part)) for part in ("ids", "targets"))
        if not (same_inputs and same_rows):
            raise InputError(
                f"{both} were trained on different data, so they share no test split. Give data that neither has seen."
            )
    candidates = [_OnInputs(run, test.inputs) for run, test in zip(runs, tests, strict=True)]
    return compare(dict(zip(_names(folders), candidates, strict=True)), tests[0].targets, **options)


def check_run(folder: PathLike, *, data: PathLike | None = None, **options: Any) -> "Check":
    """The check of a run, on its test split or on ``data``. ``options`` go to `misspec.check`."""
    from misspec.selection import check

    test = _test_split(run := Run.load(folder), data)
    return check(run, (test.inputs, test.targets), **options)


@dataclass(frozen=True, eq=False)
class _OnInputs:
    """A run with its own inputs, as a candidate on the targets alone."""

    run: Run
    x: NDArray[Any]

    def loss(self, data: NDArray[Any]) -> Floats:
        return self.run.loss((self.x, data))

    def simulate(self, data: NDArray[Any], *, rng: np.random.Generator) -> NDArray[Any]:
        return self.run.simulate((self.x, data), rng=rng)[1]


def _test_split(run: Run, data: PathLike | None) -> "Split":
    test = (run.dataset() if data is None else datasets.load(data, like=run.data["layout"])).test
    if not len(test) or test.targets is None:
        raise InputError(f"{data or run.folder} has no labelled test examples to score. Give some with --data.")
    return test


def _names(folders: Sequence[PathLike]) -> list[str]:
    """As few of the paths' last parts as tell them apart."""
    paths = [Path(folder).resolve() for folder in folders]
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError(f"{max(paths, key=paths.count)} is given twice. Name each run once.")
