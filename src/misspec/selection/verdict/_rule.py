"""The rejection rule: a model goes when a rival beats it across replications, and by more than sampling error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats, positive
from misspec._errors import InputError
from misspec._progress import progress
from misspec.emd import Grid, Process, checked_c
from misspec.selection._inputs import child_seed
from misspec.selection.verdict._scoring import Scored
from misspec.selection.verdict._signflip import holm, sign_flip_p


@dataclass(frozen=True, eq=False)
class PairedTests:
    """Matrices over models: the row's mean loss less the column's, its standard error, and the sign-flip test.

    ``p_value`` has Holm's correction over all pairs, and ``p_alone`` none.
    """

    difference: Floats
    error: Floats
    p_value: Floats
    p_alone: Floats

    def significant(self, threshold: float) -> NDArray[np.bool_]:
        """Where the row's mean loss is lower than the column's by more than sampling error."""
        return (self.difference < 0) & (self.p_value < 1 - threshold)

    def beats(self, probability: Floats, threshold: float) -> NDArray[np.bool_]:
        """Where the row rejects the column."""
        return (probability > threshold) & self.significant(threshold)

    def rejected(self, probability: Floats, threshold: float) -> NDArray[np.bool_]:
        """The models that a rival beats, and those that trail one of them by more than sampling error."""
        significant = self.significant(threshold)
        rejected = np.asarray(self.beats(probability, threshold).any(axis=0))
        for model in self.order:
            rejected |= rejected[model] & significant[model]
        return rejected

    @property
    def order(self) -> NDArray[np.intp]:
        """Best first. Paired differences rank more finely than the mean losses, which may share a large offset."""
        return np.argsort((self.difference > 0).sum(axis=1), kind="stable")


def checked_threshold(threshold: object) -> float:
    value = positive(threshold, "threshold")
    if not 0.5 < value < 1:
        raise InputError(f"threshold must lie between 0.5 and 1, as 0.95 does, not {threshold!r}.")
    return value


def checked_c_values(c: object) -> tuple[float, ...]:
    """Distinct, and in rising order."""
    if not isinstance(c, Iterable) or not (values := tuple(sorted(set(map(checked_c, c))))):
        raise InputError(f"c must be a list of the values to try, such as [0.25, 0.5, 1], not {c!r}.")
    return values


def paired_tests(scored: Scored) -> PairedTests:
    n_models, n_observed = len(scored.names), len(scored.observed[0])
    share = np.full(1, 1 / n_observed) if scored.groups is None else np.bincount(scored.groups) / n_observed
    difference, error, p_value = np.zeros((3, n_models, n_models))
    upper = np.triu_indices(n_models, 1)
    with progress("Testing pairs", len(upper[0])) as advance:
        for pair in zip(upper[0].tolist(), upper[1].tolist(), strict=True):
            units = scored.differences(*pair)
            total = units.sum()
            difference[pair], p_value[pair] = total / n_observed, sign_flip_p(units)
            units -= total * share
            error[pair] = root_mean_square(units) * len(units) / np.sqrt(len(units) - 1) / n_observed
            advance()
    alone = p_value + p_value.T + np.eye(n_models)
    p_value[upper] = holm(p_value[upper])
    return PairedTests(difference - difference.T, error + error.T, p_value + p_value.T + np.eye(n_models), alone)


def draw_risks(
    names: Sequence[str], grids: Sequence[Grid], c: float | Sequence[float], n_paths: int, entropy: int
) -> list[Floats]:
    """Each model's draws; a row of them for each c, if there are several."""
    risks = []
    with progress("Drawing risks", len(names)) as advance:
        for name, grid in zip(names, grids, strict=True):
            risks.append(Process(grid, c).risks(n_paths, np.random.default_rng(child_seed(entropy, "paths", name))))
            advance()
    return risks


def over_all_models(matrix: Floats, simulated: Sequence[int], n_models: int) -> Floats:
    """Widen a matrix over the models that have simulated losses, with NaN for the others."""
    whole = np.full((n_models, n_models), np.nan)
    whole[np.ix_(simulated, simulated)] = matrix
    return whole


def root_mean_square(values: Floats) -> float:
    """Safe for values whose squares would overflow or vanish."""
    largest = max(values.max(), -values.min())
    scaled = values / (largest or 1)
    return float(largest * np.sqrt(np.einsum("i,i", scaled, scaled) / len(values)))
