import itertools
import json
import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import misspec
from misspec import InputError, Losses, MisspecWarning, compare

tolerate_doubts = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
NORMAL_LOSSES = np.random.default_rng(99).normal(size=8192) ** 2 / 2


@dataclass
class Normal:
    mean: float
    calls: int = 0

    def loss(self, data):
        return (data - self.mean) ** 2 / 2

    def simulate(self, data, *, rng):
        self.calls += 1
        return rng.normal(self.mean, 1, len(data))


def sample(size, seed=0):
    return np.random.default_rng(seed).normal(size=size)


def losses(data, **means):
    return {name: Losses((data - mean) ** 2 / 2, NORMAL_LOSSES) for name, mean in means.items()}


def test_verdict_table_and_words():
    data = sample(2000)
    result = compare({"far": Normal(2), "true": Normal(0), "near": Normal(0.03)}, data, rng=0)
    assert (result.kept, result.rejected) == (["true", "near"], ["far"])
    assert list(result.table.index) == list(result.probability.columns) == ["true", "near", "far"]
    assert result.table.loc["far", "risk"] == pytest.approx(Normal(2).loss(data).mean(), rel=1e-14)
    assert result.table.loc["far", "discrepancy"] == pytest.approx(2, abs=0.15)
    assert result.table.loc["far", "risk_mean"] == result.risks["far"].mean()
    assert result.probability.loc["true", "near"] == (result.risks["true"][:, None] < result.risks["near"]).mean()
    np.testing.assert_allclose(result.probability + result.probability.T, 1)
    assert str(result).startswith("Best: true. Also possible: near. Ruled out: far.\n")
    assert "could be chance" in result.reasons["near"]
    assert json.loads(json.dumps(result.to_dict()))["probability"]["true"]["far"] > 0.95
    assert pickle.loads(pickle.dumps(result)).kept == result.kept


@tolerate_doubts
def test_too_few_observations_is_not_too_close_to_call():
    result = compare({"true": Normal(0), "absurd": Normal(30)}, sample(4), rng=0)
    assert result.rejected == []
    assert "4 rows are too few" in result.reasons["absurd"]
    assert "no model can be ruled out, however bad: that takes at least 6" in result.warnings[0]
    assert compare({"true": Normal(0), "absurd": Normal(30)}, sample(6), rng=0).rejected == ["absurd"]


def test_a_real_but_small_lead_rejects_nothing_however_large_the_data():
    result = compare(losses(1.3 * sample(300_000), a=0, b=0.1), rng=0)
    assert result.p_value.loc["a", "b"] < 1e-12
    assert result.rejected == []
    assert result.behind == ["b"]


@tolerate_doubts
def test_small_data_are_simulated_until_there_are_enough():
    model = Normal(0)
    result = compare({"a": model, "b": Normal(1)}, sample(20), rng=0)
    assert model.calls * 20 >= 256 * 4
    assert not any("simulated losses" in warning for warning in result.warnings)


@pytest.mark.parametrize("process", ["cell-mean", "published"])
def test_identical_models_tie(process):
    result = compare({"a": Normal(0.5), "b": Normal(0.5)}, sample(100), process=process, rng=0)
    assert (result.probability == 0.5).all(axis=None)
    assert result.kept == ["a", "b"]
    assert result.reasons["a"].startswith("tied with b")


def test_a_negligible_but_constant_lead_is_a_tie():
    observed = sample(120) ** 2 / 2
    result = compare({"a": Losses(observed, NORMAL_LOSSES), "b": Losses(observed + 1e-6, NORMAL_LOSSES + 1e-6)}, rng=0)
    assert result.rejected == []
    assert result.probability.loc["a", "b"] == pytest.approx(0.5, abs=0.03)


def test_monte_carlo_error_is_the_scatter_over_seeds():
    models = losses(sample(60), a=0.3, b=0.6)
    results = [compare(models, n_paths=256, rng=seed) for seed in range(150)]
    scatter = np.std([result.probability.loc["a", "b"] for result in results])
    assert np.mean([result.probability_error.loc["a", "b"] for result in results]) == pytest.approx(scatter, rel=0.2)


@tolerate_doubts
@pytest.mark.parametrize("seed", range(5))
def test_order_and_a_shared_shift_change_nothing(seed):
    models = losses(sample(80, seed), a=0, b=0.6, c=1.5)
    expected = compare(models, rng=seed)
    for order in itertools.permutations(models):
        result = compare({name: models[name] for name in order}, rng=seed)
        pd.testing.assert_frame_equal(result.table, expected.table, check_exact=True)
    for shift in (-1000, 1e9):
        result = compare({k: Losses(m.observed + shift, m.simulated + shift) for k, m in models.items()}, rng=seed)
        assert (result.kept, result.rejected) == (expected.kept, expected.rejected)
        np.testing.assert_allclose(result.probability, expected.probability, atol=0.01)


@tolerate_doubts
@pytest.mark.parametrize("size", [15, 100])
def test_exchangeable_models_are_rarely_separated(size):
    trials = 400
    results = (compare(losses(sample(size, s), a=-0.5, b=0.5), c=1 / 256, n_paths=128, rng=s) for s in range(trials))
    rejections = sum(bool(result.rejected) for result in results)
    assert stats.binomtest(rejections, trials, 0.05, alternative="greater").pvalue > 0.01
    assert rejections > 0


@tolerate_doubts
def test_groups_keep_the_error_rate_on_dependent_data():
    trials, groups, rejections = 200, np.repeat(np.arange(30), 10), {"with": 0, "without": 0}
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        models = losses(rng.normal(0, 0.9, 30)[groups] + rng.normal(0, 0.4, 300), a=-0.5, b=0.5)
        for key, labels in (("with", groups), ("without", None)):
            rejections[key] += bool(compare(models, c=1 / 256, n_paths=128, groups=labels, rng=seed).rejected)
    assert stats.binomtest(rejections["with"], trials, 0.05, alternative="greater").pvalue > 0.01
    assert rejections["without"] > 0.25 * trials


@tolerate_doubts
@pytest.mark.parametrize("size", [20, 43, 500, 5000])
def test_a_worse_and_worse_model_stays_rejected(size):
    data = sample(size)
    offsets = [0.5, 1, 2, 3, 5, 10, 30, 100, 1e3, 1e6, 1e30]
    rejected = [
        compare(losses(data, true=0, off=offset), n_paths=1024, rng=0).rejected == ["off"] for offset in offsets
    ]
    assert rejected == sorted(rejected)
    assert all(rejected[3:])


@tolerate_doubts
@pytest.mark.parametrize("size", [43, 500, 5000])
def test_an_overconfident_model_is_rejected_or_its_survival_is_flagged(size):
    # From about 1,000 observations, all-or-nothing shares widen the risk of a model that is 10 times too narrow.
    data = sample(size)
    for sd in (0.15, 0.1, 0.07, 0.03, 0.01, 1e-3, 1e-6):
        narrow = Losses((data / sd) ** 2 / 2 + np.log(sd), NORMAL_LOSSES + np.log(sd))
        result = compare(losses(data, true=0) | {"narrow": narrow}, rng=0)
        flagged = any("'narrow' is kept only because" in warning for warning in result.warnings)
        assert (result.rejected == ["narrow"]) != flagged
        assert not flagged or (size >= 1000 and sd > 0.03)


def test_many_equal_models_are_all_kept_with_a_warning():
    rng = np.random.default_rng(0)
    models = {f"m{i}": Losses(rng.normal(1, 1, 100), rng.normal(1, 1, 1000)) for i in range(50)}
    with pytest.warns(MisspecWarning, match="50 models cannot be ruled out"):
        assert compare(models, n_paths=256, rng=0).rejected == []


@tolerate_doubts
def test_single_precision_losses_keep_their_difference():
    a = np.full(10**6, 100, np.float32)
    b = a.copy()
    b[7] += 2
    assert compare({"b": Losses(b, b), "a": Losses(a, a)}, n_paths=8).table.loc["b", "difference"] == 2e-6


@tolerate_doubts
def test_lower_losses_win_and_errors_are_paired_per_observation():
    assert compare({"b": Losses([2, 2, 2], [2, 2]), "a": Losses([1, 1, 1], [1, 1])}).kept[0] == "a"
    result = compare({"a": Losses([5, 1, 7, 0], NORMAL_LOSSES), "b": Losses([6, 0, 8, -1], NORMAL_LOSSES)}, rng=0)
    assert result.table["difference_se"].max() == pytest.approx(0.57735, rel=1e-4)
    assert "only 4 observations" in result.warnings[0]


def test_a_lead_that_rests_on_one_observation_is_flagged():
    observed = sample(100) ** 2 / 2
    spoiled = observed + 50 * (np.arange(100) == 37)
    with pytest.warns(MisspecWarning, match=r"rests on 1 observation of 100 \(at position 37\)"):
        result = compare({"a": Losses(observed, NORMAL_LOSSES), "b": Losses(spoiled, NORMAL_LOSSES)}, rng=0)
    assert result.rejected == []


@pytest.mark.parametrize("scale", [1e-200, 1e-4, 1e4, 1e200])
def test_a_scale_at_which_c_is_meaningless_is_flagged(scale):
    models = {k: Losses(m.observed * scale, m.simulated * scale) for k, m in losses(sample(200), a=0, b=3).items()}
    with pytest.warns(MisspecWarning, match="c is meaningless"):
        assert np.isfinite(
            compare(models, rng=0).table.drop(columns=["standing", "n_parameters"]).to_numpy(float)
        ).all()


def test_a_terrible_model_is_not_mistaken_for_a_wrong_scale():
    assert compare(losses(sample(200), a=0, b=1e4), rng=0).warnings == ()


@pytest.mark.parametrize("labelled", [pd.Series, lambda values, index: xr.DataArray(values, {"trial": index})])
def test_labelled_observations_are_paired_by_label(labelled):
    plain, ids, groups = losses(sample(64), a=0, b=0.4), np.arange(64) + 100, np.arange(64) // 3
    expected = compare(plain, groups=groups, rng=0)
    shuffle = np.random.default_rng(0).permutation(64)
    models = {
        "a": Losses(labelled(plain["a"].observed, ids), NORMAL_LOSSES),
        "b": Losses(labelled(plain["b"].observed[::-1], ids[::-1]), NORMAL_LOSSES),
    }
    result = compare(models, groups=labelled(groups[shuffle], ids[shuffle]), rng=0)
    pd.testing.assert_frame_equal(result.table, expected.table)
    with pytest.raises(InputError, match="groups has no labels"):
        compare(models, groups=groups)
    with pytest.raises(InputError, match="'b' has no observation 100"):
        compare(models | {"b": Losses(labelled(plain["b"].observed, ids + 1), NORMAL_LOSSES)})


@pytest.mark.parametrize(
    ("observed", "simulated", "message"),
    [
        ([1, 2, 3, np.nan], [1, 2], "Observed losses of model 'b': observation 3 is nan; 1 of 4"),
        ([1, 2, 3, np.inf], [1, 2], "model 'b': observation 3 is inf.*zero probability"),
        ([1, -np.inf, 3, 4], [1, 2], "model 'b': observation 1 is -inf"),
        ([1, 2, 3, 4], [1, np.nan], "Simulated losses of model 'b': observation 1 is nan"),
        ([], [1, 2], "model 'b'.*there are none"),
        ([1, 2, 3, 4], [], "Simulated losses of model 'b'.*there are none"),
        ([1, 2, 3], [1, 2], "'a' has 4, 'b' has 3"),
        (np.ones((4, 3)), [1, 2], r"model 'b'.*\(4, 3\).*Sum over"),
        (["x"] * 4, [1, 2], "model 'b': expected real numbers"),
        (np.ma.masked_equal([1, 2, 3, 4], 2), [1, 2], "model 'b'.*masked"),
        ([1, 2, 3, 1e300], [1, 2], "model 'b': observation 3 is 1e\\+300"),
    ],
)
def test_bad_losses_are_named(observed, simulated, message):
    with pytest.raises(InputError, match=message):
        compare({"a": Losses([1, 2, 3, 4], [1, 2]), "b": Losses(observed, simulated)})


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([Normal(0), Normal(1)], {}, "dict by name"),
        ({"a": Normal(0)}, {}, "from 2 to"),
        ({1: Normal(0), "1": Normal(1)}, {}, "both named '1'"),
        (None, {"data": None}, "needs data"),
        (None, {"threshold": 95}, "threshold"),
        (None, {"groups": [0, 1]}, "each of the 20 observations"),
        (None, {"groups": ["x"] * 20}, "one group"),
        (None, {"groups": ["x", None] * 10}, "observation 1 has no label"),
    ],
)
def test_bad_arguments_are_named(models, options, message):
    with pytest.raises(InputError, match=message):
        compare(models or {"a": Normal(0), "b": Normal(1)}, **{"data": sample(20)} | options)


@tolerate_doubts
def test_sensitivity_agrees_with_comparing_again():
    models = losses(sample(400), a=0, b=0.8, c=0.01)
    scan = compare(models, rng=0).sensitivity()
    ((low, high),) = scan.ranges["b"]
    assert low == 1 / 256
    assert compare(models, c=high / 2, rng=1).rejected == ["b"]
    assert compare(models, c=high * 4, rng=1).rejected == []
    assert scan.ranges["a"] == scan.ranges["c"] == []
    assert "b: rejected for c from 0.003906 to" in str(scan)
    with pytest.raises(InputError, match="list of the values"):
        compare(models, n_paths=8).sensitivity(0.5)


def test_names_cannot_steer_the_terminal():
    assert "\x1b" not in str(compare(losses(sample(50), **{"\x1b[2J": 0, "b": 5}), rng=0))


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys, numpy, misspec
assert not {"torch", "numba", "pandas", "matplotlib"} & set(sys.modules)
state = numpy.random.get_state()[1].copy()
misspec.compare({k: misspec.Losses(numpy.arange(20.) + k, numpy.arange(99.)) for k in (0, 1)})
import misspec.selection.adapters
assert not {"torch", "numba", "matplotlib", "sklearn", "lmfit", "xarray"} & set(sys.modules)
assert (numpy.random.get_state()[1] == state).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "compare" in dir(misspec)
