import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.io import loadmat
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture

import misspec
from misspec import InputError, MisspecWarning
from misspec.flows import OrderedFlow

RATES = np.array([0.2, 1, 3, 8, 20])


@pytest.fixture
def counts():
    return np.random.default_rng(0).poisson(RATES, (1500, 5))


@pytest.mark.parametrize(
    ("saved", "step"),
    [
        (lambda n: n.astype(np.uint8), 1),
        (lambda n: n / 0.2, 5),
        (lambda n: (n / 0.03).astype(np.float32), 1 / 0.03),
        (lambda n: (n / 0.03).round(2), 1 / 0.03),
        (lambda n: n * [2, 1, 1, 1, 1], 1),
        (stats.zscore, 1 / np.sqrt(RATES)),
    ],
    ids=["counts", "rates", "single precision", "rounded rates", "only pairs", "z-scores"],
)
def test_the_grid_is_found(counts, brief, saved, step):
    assert brief(saved(counts), max_epochs=0).steps_ == pytest.approx(step * np.ones(5), rel=0.06)


def test_continuous_channels_are_left_alone(counts, brief):
    x = np.column_stack([counts, np.random.default_rng(1).normal(size=1500)])
    assert list(brief(x, max_epochs=0).steps_) == [1, 1, 1, 1, 1, 0]
    assert not brief(x, max_epochs=0, dequantise=False).steps_.any()


def test_dequantised_counts_cannot_beat_their_true_probability(counts, brief):
    flow = brief(counts[:1000], n_states=2, max_epochs=15)
    test = counts[1000:]
    truth = stats.poisson(RATES).logpmf(test).sum(axis=1).mean()
    assert truth - 0.6 < flow.score(test) < truth
    assert np.array_equal(flow.score_samples(test), flow.score_samples(test))
    np.testing.assert_allclose(flow.inverse_transform(flow.transform(test)), test, atol=1e-10)


def test_counts_fill_their_cells_and_samples_are_not_dequantised_again(counts, brief):
    flow = brief(counts, max_epochs=0)
    noise = flow._channels.dequantise(counts.astype(float)) - counts
    assert stats.kstest(noise.ravel(), stats.uniform(-0.5, 1).cdf).pvalue > 0.01
    fitted_on = flow._channels.dequantise(counts.astype(float), to_fit=True) - counts
    assert abs(np.corrcoef(noise.ravel(), fitted_on.ravel())[0, 1]) < 0.05
    draws = flow.sample(500, rng=0)
    assert np.array_equal(flow._channels.dequantise(draws), draws)


def test_what_makes_a_density_meaningless_is_warned_of(counts, brief):
    assert "unevenly spaced" in brief(np.sqrt(counts), max_epochs=0).warnings_[0]
    x = np.random.default_rng(0).normal(size=(300, 4))
    assert "do not vary along 1 of 4" in brief(x - x.mean(axis=1, keepdims=True), max_epochs=0).warnings_[0]
    assert "Only 6 samples are held out" in brief(x[:30], max_epochs=0).warnings_[0]


def test_constant_channels_are_named_ignored_and_restored(counts, brief):
    table = pd.DataFrame(counts, columns=list("abcde"))
    table.insert(1, "dead", 7)
    with pytest.warns(MisspecWarning):
        flow = OrderedFlow(max_epochs=2, n_starts=1, random_state=0).fit(table)
    assert flow.constant_channels_ == ["dead"]
    assert "1 of 6 channels are constant and are set aside: 'dead'" in flow.warnings_[0]
    assert np.array_equal(flow.score_samples(table), brief(counts).score_samples(counts))
    np.testing.assert_allclose(flow.inverse_transform(flow.transform(table)), table, atol=1e-10)
    assert (flow.sample(3, rng=0)[:, 1] == 7).all()
    with pytest.warns(MisspecWarning):
        surface = flow.quadratic(dimension=2)
    assert surface([0.3, -1])[1] == 7
    assert surface.cumulants(1)[[0, 2, 3, 4, 5]] == pytest.approx(RATES, abs=0.3)


def test_numbered_units_are_named_by_their_number(counts, brief, tmp_path):
    flow = brief(pd.DataFrame(counts * [1, 1, 0, 1, 1], columns=[4, 9, 11, 2, 30]), max_epochs=0)
    misspec.flows.save(flow, tmp_path)
    assert flow.constant_channels_ == misspec.flows.load(tmp_path).constant_channels_ == [11]


def test_rows_are_held_out_in_runs_spread_over_the_recording(counts, brief):
    held = brief(counts, max_epochs=0).held_out_
    assert np.bincount(held // 150).tolist() == [30] * 10
    assert (np.diff(held) > 1).sum() <= 9


def test_groups_are_held_out_whole(counts, brief):
    trials = np.array([f"trial {row % 50}" for row in range(1500)])
    held = brief(counts, groups=trials, max_epochs=0).held_out_
    assert len(held) == 300
    assert not set(trials[held]) & set(np.delete(trials, held))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.mask((x.index == 17)[:, None] & (x.columns == "c")), "row 17, channel 'c' is nan, and 1 of 1500"),
        (lambda x: np.ma.masked_equal(x.to_numpy(), 0), "masked"),
        (lambda x: x[3:10], "too few samples"),
        (lambda x: x.to_numpy().T, "rows are samples"),
        (lambda x: x * [1, 0, 0, 0, 0], "at least 2 channels that vary"),
        (lambda x: x.assign(side="left"), "'left'"),
    ],
)
def test_unusable_data_get_a_clear_error(counts, spoil, message):
    with pytest.raises(InputError, match=message):
        OrderedFlow().fit(spoil(pd.DataFrame(counts, columns=list("abcde"))))


@pytest.mark.parametrize(
    ("groups", "message"), [([0, 1], "one label for each"), ([0] * 1500, "one group"), ([None] * 1500, "missing")]
)
def test_unusable_groups_get_a_clear_error(counts, groups, message):
    with pytest.raises(InputError, match=message):
        OrderedFlow().fit(counts, groups=groups)


def test_a_flow_beats_its_linear_rivals_on_a_curved_surface(bowl):
    flow, x = bowl
    models = {"PCA": flow.rival(PCA(3), x[:500]), "flow": flow}
    models["mixture"] = flow.rival(GaussianMixture(2, random_state=0), x[:500])
    np.testing.assert_allclose(models["PCA"].loss(x), -PCA(3).fit(x[:500]).score_samples(x))
    result = misspec.compare(models, x[500:], rng=0)
    assert result.kept[0] == "flow"
    rivals = result.table.drop("flow")
    assert (rivals["difference"] > 10 * rivals["difference_se"]).all()


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_rivals_and_starts_score_the_same_dequantised_values(counts, brief):
    table = pd.DataFrame(counts, columns=list("abcde")).assign(dead=0)
    flow = brief(table[:1000], max_epochs=0, n_starts=2)
    rival, test = flow.rival(FactorAnalysis(1), table[:1000]), table[1000:]
    # Both are then nearly the same Gaussian, row by row; other noise would leave differences of 0.9 nats.
    assert np.std(rival.loss(test) - flow.loss(test)) < 0.3
    assert list(rival.simulate(test, rng=np.random.default_rng(0)).columns) == list(table.columns)
    result = misspec.compare({"rival": rival} | dict(enumerate(flow.starts_)), test, rng=0)
    assert result.table.loc["1", "risk"] == pytest.approx(-flow.starts_[1].score(test))
    with pytest.raises(InputError, match="A rival is a PCA"):
        flow.rival(LinearRegression(), table)


def test_motor_cortex_as_it_comes(shared, brief):
    session = loadmat(shared / "data" / "neural" / "dad_mihi_demo.mat")
    flow = brief(session["Yte"], max_epochs=5)
    assert len(flow.constant_channels_) == 33
    assert flow.steps_[flow.steps_ > 0] == pytest.approx(np.full(154, 5))
    assert abs(np.corrcoef(flow.transform(session["Yte"])[:, 0], session["Xte"][:, 1])[0, 1]) > 0.8
