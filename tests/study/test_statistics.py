import itertools

import numpy as np
import pytest
from scipy import stats

from misspec import Losses
from misspec.study import Evaluation
from misspec.study.results._statistics import corruption_tests, p_value, score_tests, seeds_needed, verdicts


def evaluation(accuracy=0.5, aurocs=()):
    rows = [{"accuracy": accuracy, "entropy_auroc": auroc, "mutual_information_auroc": 0.5} for auroc in aurocs]
    return Evaluation("run", "data", 1, 1, {"accuracy": accuracy}, {}, {}, corruptions=rows)


def test_the_signed_rank_p_value_is_that_of_all_sign_flips():
    first, second = np.random.default_rng(0).normal(size=(2, 8))
    ranks = stats.rankdata(abs(first - second))
    sums = np.array(list(itertools.product([0, 1], repeat=8))) @ ranks
    assert p_value(first, second, "signed-rank", "greater") == pytest.approx(
        (sums >= ranks[first > second].sum()).mean()
    )
    assert p_value(first, first, "signed-rank", "two-sided") == 1


@pytest.mark.parametrize("test", ["signed-rank", "rank-sum"])
@pytest.mark.parametrize("alternative", ["greater", "two-sided"])
def test_one_seed_fewer_than_is_said_to_be_needed_can_never_be_significant(test, alternative):
    def best_p(seeds):
        return p_value(100.0 + 2 * np.arange(seeds), np.arange(seeds), test, alternative)

    needed = seeds_needed(test, alternative)
    assert best_p(needed) < 0.05 <= best_p(needed - 1)


def test_scores_are_paired_by_seed_even_when_one_is_missing():
    base = np.random.default_rng(0).uniform(0.2, 0.8, 8)
    runs = {
        "vi": {seed: evaluation(base[seed]) for seed in range(8) if seed != 2},
        "ml": {seed: evaluation(base[seed] + 0.001 * (seed + 1)) for seed in range(8)},
    }
    [paired], [unpaired] = score_tests(runs, "signed-rank"), score_tests(runs, "rank-sum")
    assert (paired["objective"], paired["against"], paired["seeds"]) == ("ml", "vi", 7)
    assert paired["difference"] == pytest.approx(0.033 / 7)
    assert paired["p_value"] == pytest.approx(2 / 2**7)
    assert unpaired["p_value"] > 0.5


@pytest.mark.parametrize(("seeds", "wins"), [(5, [1, 2]), (4, [np.nan, np.nan])])
def test_wins_are_counted_set_by_set(seeds, wins):
    def aurocs(seed):
        step = 0.01 * (seed + 1)
        return [0.7 + step, 0.7 + step, 0.7 - step, 0.7 + (-1) ** seed * step]

    runs = {
        "vi": {seed: evaluation(aurocs=[0.7] * 4) for seed in range(seeds)},
        "ml": {seed: evaluation(aurocs=aurocs(seed)) for seed in range(seeds)},
    }
    vi, ml = corruption_tests(runs, "signed-rank")
    np.testing.assert_equal([vi["beats_ml"], ml["beats_vi"]], wins)
    assert vi["entropy_auroc"] == pytest.approx(0.7)


def test_the_verdict_counts_the_seeds_in_which_an_objective_is_ruled_out():
    observed, simulated = np.random.default_rng(0).exponential(size=(2, 4096))

    def losses(*shifts):
        return {seed: Losses(observed + shift, simulated + shift) for seed, shift in enumerate(shifts)}

    rows, _ = verdicts({"vi": losses(1, 1, 0), "ml": losses(0, 0, 1e-4, 0)}, 0.5)
    assert [(row["seeds"], row["rejected"], row["best"]) for row in rows] == [(3, 2, 1), (3, 0, 2)]
