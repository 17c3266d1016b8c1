import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from misspec import InputError, MisspecWarning
from misspec.flows import OrderedFlow


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@parametrize_with_checks([OrderedFlow(max_epochs=1, n_starts=1, n_blocks=1, dequantise=False)])
def test_scikit_learn_s_own_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_it_stands_in_a_pipeline_with_named_output(rough):
    x, labels = pd.DataFrame(rough[1]).add_prefix("unit "), np.arange(500) >= 300
    flow = OrderedFlow(2, max_epochs=1, n_starts=1, random_state=np.random.RandomState(0))
    pipeline = make_pipeline(flow, LogisticRegression()).set_output(transform="pandas").fit(x, labels)
    assert pipeline.score(x, labels) == 1
    assert list(flow.transform(x).columns) == ["orderedflow0", "orderedflow1"]
    assert flow.inverse_transform(flow.transform(x)).shape == x.shape


def test_it_stops_early_at_its_best_epoch_and_keeps_the_best_start(bowl, rough):
    flow = bowl[0]
    assert flow.converged_
    assert flow.history_.min() < flow.history_[0]
    assert flow.n_iter_ < 100
    best, other = rough[0].starts_
    assert best.history_.min() < other.history_.min()
    assert np.array_equal(rough[0].score_samples(rough[1]), best.score_samples(rough[1]))


def test_overfitting_epochs_are_undone(brief):
    x = np.random.default_rng(0).normal(size=(100, 10))
    flow = brief(x, max_epochs=12, penalty=0, learning_rate=0.05)
    assert flow.history_[-1] > flow.history_.min()
    scale = np.sqrt(np.delete(x, flow.held_out_, axis=0).var(axis=0).mean())
    assert -flow.score(x[flow.held_out_]) / 10 - np.log(scale) == pytest.approx(flow.history_.min())


def test_a_diverging_fit_keeps_finite_weights(quadric, brief):
    x = quadric(0.5, 0.5, n=300)
    assert np.isfinite(brief(x, learning_rate=1e6).score_samples(x)).all()


def test_the_seed_alone_decides_and_global_generators_are_untouched(quadric, brief):
    x = quadric(0.5, 0.5, n=300)
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    first = brief(x, n_states=2, n_starts=2)
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])  # noqa: NPY002
    with joblib.parallel_config(backend="threading"), torch.no_grad():
        assert np.array_equal(first.transform(x), brief(x, n_states=2, n_starts=2, n_jobs=2).transform(x))
    assert not np.allclose(first.transform(x), brief(x, n_states=2, n_starts=2, random_state=1).transform(x))


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("unit", [1e-6, 1e4])
def test_results_follow_the_unit_of_the_data(quadric, brief, unit):
    x = quadric(0.5, 0.5, n=600)
    plain, scaled = brief(x), brief(unit * (x + 100))
    assert scaled.score(unit * (x + 100)) == pytest.approx(plain.score(x) - 6 * np.log(unit))
    for width in (None, 0.5):
        one, other = plain.curvature(dimension=2, width=width), scaled.curvature(dimension=2, width=width)
        assert [other.sectional * unit**2, other.mean * unit] == pytest.approx([one.sectional, one.mean], rel=1e-3)


def test_a_given_state_fills_the_missing_dimensions(rough):
    flow, _ = rough
    centres = flow.inverse_transform(flow.means_)
    np.testing.assert_allclose(flow.inverse_transform(flow.means_[:, :1], states=[0, 1]), centres)
    np.testing.assert_allclose(flow.inverse_transform(np.empty((1, 0)), states=1), centres[1:])


def test_an_unfinished_fit_warns(quadric):
    with pytest.warns(MisspecWarning, match="max_epochs=1") as caught:
        flow = OrderedFlow(max_epochs=1, n_starts=1).fit(quadric(0, 0, n=200))
    assert flow.warnings_ == (str(caught[0].message),)
    assert not flow.converged_


@pytest.mark.parametrize(
    "option",
    [
        {"n_components": 7},
        {"n_components": 0.9},
        {"n_states": 0},
        {"n_starts": 0},
        {"penalty": -1},
        {"validation_fraction": 1},
        {"dequantise": "no"},
        {"random_state": "seed"},
    ],
    ids=str,
)
def test_a_bad_option_is_named(quadric, option):
    with pytest.raises(InputError, match=next(iter(option))):
        OrderedFlow(**option).fit(quadric(0, 0, n=200))


def test_bad_calls_are_refused_and_lose_nothing(rough):
    flow, x = rough
    before = flow.transform(x)
    for call, message in [
        (lambda: flow.fit(x[:5, :4]), "too few samples"),
        (lambda: flow.transform(x[:, :5]), "5 features"),
        (lambda: flow.inverse_transform(np.zeros((1, 21))), "20 latent dimensions"),
        (lambda: flow.inverse_transform(np.zeros((2, 1)), states=[0, 2]), "state must be"),
        (lambda: flow.curvature(2), "state must be"),
        (lambda: flow.curvature(dimension=9), "from 1 to 8"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert np.array_equal(flow.transform(x), before)
    with pytest.raises(NotFittedError):
        OrderedFlow().sample()
