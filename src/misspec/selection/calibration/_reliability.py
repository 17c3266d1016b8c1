"""Set stated probabilities and verdicts against the truth: calibration curves and error rates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.selection.calibration._experiment import ExperimentPlan, ExperimentResult

LEVEL = 0.05


class Tally:
    """The few numbers kept from each experiment of one distribution, in the order of their indexes."""

    def __init__(self, n_experiments: int) -> None:
        self.finished = np.zeros(n_experiments, bool)

    def add(self, outcome: ExperimentResult) -> None:
        shape = (len(self.finished), *outcome.probability.shape)
        if not self.finished.any():
            self.truth = np.empty((len(self.finished), len(outcome.truth)))
            self.probability, self.verdict = np.empty(shape), np.empty(shape, np.int8)
        if shape != self.probability.shape:
            raise InputError(
                f"The experiments of {outcome.distribution!r} differ in their number of candidates. "
                "Give each such set as a distribution of its own."
            )
        index = outcome.index
        self.finished[index], self.truth[index] = True, outcome.truth
        self.probability[index], self.verdict[index] = outcome.probability, outcome.verdict


def tables(tallies: Mapping[str, Tally], plan: ExperimentPlan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Calibration.table` and `Calibration.curves`."""
    rows, curves = {}, {}
    for name, tally in tallies.items():
        truth = tally.truth[tally.finished]
        for column, c in enumerate(plan.c):
            probability, verdict = tally.probability[tally.finished, column], tally.verdict[tally.finished, column]
            wrong = (verdict != 0) & (verdict != 2 * truth - 1)
            curves[name, c] = curve(probability.ravel(), truth.ravel(), resolution=0.5 / plan.n_paths)
            row = {
                "experiments": len(truth),
                "decided": (verdict != 0).mean(),
                "wrong": wrong.mean(),
                # Counted by experiment, since the comparisons within one are not independent.
                "wrong_experiments": wrong.any(axis=1).mean(),
                "wrong_bound": float(upper_bound(wrong.any(axis=1).sum(), len(truth), LEVEL)),
                "overconfident_bins": int(curves[name, c]["overconfident"].sum()),
                "brier": ((probability - truth) ** 2).mean(),
            }
            rows[name, c] = row | {
                "qualifies": not row["overconfident_bins"] and row["wrong_bound"] < 1 - plan.threshold
            }
    index = pd.MultiIndex.from_tuples(rows, names=["distribution", "c"])
    return pd.DataFrame(list(rows.values()), index=index), pd.concat(curves, names=["distribution", "c", "bin"])


def curve(probability: Floats, truth: Floats, *, resolution: float) -> pd.DataFrame:
    """Bins of equal count. Their bounds share the level, so that a calibrated curve passes 95 times in 100."""
    # A stable sort leaves ties in the order of the experiments, which knows nothing of the truth.
    order = np.argsort(probability, kind="stable")
    bins = np.array_split(order, max(len(order) // min(max(len(order) // 16, 16), 64), 1))
    count = np.array([len(members) for members in bins])
    stated = np.array([probability[members].mean() for members in bins])
    hits = np.array([truth[members].sum() for members in bins])
    low = 1 - upper_bound(count - hits, count, LEVEL / len(bins))
    high = upper_bound(hits, count, LEVEL / len(bins))
    # A probability estimated as 0 or 1 is known only to lie within the resolution of the draws.
    claimed = np.clip(stated, resolution, 1 - resolution)
    overconfident = ((claimed > 0.5) & (high < claimed)) | ((claimed < 0.5) & (low > claimed))
    return pd.DataFrame(
        {
            "probability": stated,
            "frequency": hits / count,
            "low": low,
            "high": high,
            "count": count,
            "overconfident": overconfident,
        }
    )


def upper_bound(hits: ArrayLike, trials: ArrayLike, level: float) -> Floats:
    """Clopper and Pearson's one-sided bound on a binomial share."""
    misses = np.subtract(trials, hits)
    return np.where(misses > 0, betaincinv(np.add(hits, 1), np.where(misses > 0, misses, 1), 1 - level), 1.0)
