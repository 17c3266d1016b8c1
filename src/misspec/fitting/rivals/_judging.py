"""Hand the verdict what the fits know: their held-out scores, their failures, and their likelihoods."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misspec._checks import Floats, Seed
from misspec._errors import InputError
from misspec._progress import progress
from misspec.data.tables import label_column
from misspec.fitting.optimiser import Mask
from misspec.fitting.rivals._design import Design
from misspec.fitting.rivals._held_out import HeldOut
from misspec.fitting.rivals._likelihood_ratio import likelihood_ratio
from misspec.selection import child_seed, draw_entropy
from misspec.selection.verdict import Comparison, Fitted, compare

_BATCH = 512


class Rivals(Protocol):
    @property
    def held_out(self) -> Mapping[str, HeldOut]: ...
    @property
    def failures(self) -> Mapping[str, str]: ...


@dataclass(frozen=True, eq=False)
class Assembled:
    """A model's held-out scores from one fit for each replication, whose rows are at ``positions``.

    A candidate for the whole table. It simulates bare outcomes, many tables at once.
    """

    parts: Sequence[HeldOut]
    positions: Sequence[NDArray[np.intp]]

    @property
    def n_parameters(self) -> int:
        return max(part.n_parameters for part in self.parts)

    @property
    def unconverged(self) -> Mask:
        return self._joined([part.unconverged for part in self.parts])

    def loss(self, data: Any) -> Any:
        if isinstance(data, pd.DataFrame):
            return pd.Series(self._joined([part.loss(part.rows.y) for part in self.parts]), index=data.index)
        pieces = zip(self.parts, self.positions, strict=True)
        return self._joined([part.loss(data[:, rows]).reshape(len(data), -1) for part, rows in pieces]).ravel()

    @np.errstate(all="ignore")
    def simulate(self, data: pd.DataFrame, *, rng: np.random.Generator) -> Floats:
        return self._joined([part.scores.draw(rng, (-(-_BATCH // len(data)),)) for part in self.parts])

    def _joined(self, pieces: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(pieces, axis=-1)[..., np.argsort(np.concatenate(self.positions), kind="stable")]


def judge(
    rivals: Rivals,
    design: Design,
    refit: Callable[[pd.DataFrame, int], Rivals],
    *,
    rng: Seed,
    replications: Any = None,
    **options: Any,
) -> Comparison:
    """`misspec.compare` on held-out losses. ``replications`` may name a column; ``refit`` fits a part of the table."""
    models: Mapping[str, Any] = rivals.held_out
    estimates = {name: held.estimate for name, held in rivals.held_out.items()}
    loose = {name: found.undetermined for name, found in estimates.items()}
    fitted = Fitted(rivals.failures, undetermined=loose)
    if design.folds is not None:
        aic = {name: 2 * (found.values.size - found.log_likelihood) for name, found in estimates.items()}
        ratio = partial(likelihood_ratio, estimates, design.options["restarts"])
        fitted = replace(fitted, n_experiments=1, ratio=ratio, aic=aic)
    if isinstance(replications, str):
        replications = label_column(design.scored, replications)
    if replications is not None and design.folds is not None:
        rng = np.random.default_rng(rng)
        parts = _positions(design.training, replications)
        try:
            models, fitted = _fit_each(design.training, parts, refit, draw_entropy(rng))
        except InputError as error:
            note = f"The replications share one fit, since they cannot each have their own. {error}"
            fitted = replace(fitted, notes=(note,))
    return compare(
        models, design.scored, groups=design.labels, replications=replications, rng=rng, _fitted=fitted, **options
    )


def _positions(table: pd.DataFrame, labels: Any) -> Mapping[Any, NDArray[np.intp]]:
    if np.shape(labels) != (len(table),):
        raise InputError(f"replications must name a column, or give a label for each of the {len(table):,} rows.")
    return dict(table.groupby(labels if isinstance(labels, pd.Series) else np.asarray(labels), sort=False).indices)


def _fit_each(
    table: pd.DataFrame,
    parts: Mapping[Any, NDArray[np.intp]],
    refit: Callable[[pd.DataFrame, int], Rivals],
    entropy: int,
) -> tuple[dict[str, Assembled], Fitted]:
    found, failures = [], dict[str, str]()
    with progress("Fitting each replication", len(parts)) as advance:
        for label, rows in parts.items():
            try:
                found.append(refit(table.iloc[rows], child_seed(entropy, str(label))))
            except InputError as error:
                raise InputError(f"In replication {label}: {error}") from None
            failures = {name: f"In replication {label}: {why}" for name, why in found[-1].failures.items()} | failures
            advance()
    names = [name for name in found[0].held_out if name not in failures]
    if len(names) < 2 and failures:
        raise InputError(next(iter(failures.values())))
    models = {name: Assembled([each.held_out[name] for each in found], list(parts.values())) for name in names}
    note = "For this verdict, each replication is fitted on its own, as a new one would be."
    return models, Fitted(failures, len(parts), None, (note,))
