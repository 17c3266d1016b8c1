import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import misspec
from misspec import InputError
from misspec.nn import StochasticClassifier, StochasticRegressor
from misspec.nn.presets import search_kl_weight

QUICK = {"hidden": (), "samples": 2, "kl_weight": 0.1, "epochs": 12, "batch_size": 512, "learning_rate": 0.2}


@parametrize_with_checks([kind(**QUICK, test_samples=5) for kind in (StochasticClassifier, StochasticRegressor)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("best", "tried"), [(0.1, 3), (0.01, 4), (1, 5), (1e-9, 5)])
def test_the_search_stops_when_both_neighbours_are_worse(best, tried):
    search = search_kl_weight(lambda weight: abs(np.log(weight / best)))
    assert min(search, key=search.get) == max(best, 0.001)
    assert len(search) == tried


def test_the_search_stops_where_less_weight_gains_next_to_nothing():
    assert list(search_kl_weight(lambda weight: weight / 2)) == [0.1, 0.03, 0.01, 0.003]


def test_a_classifier_chooses_lambda_and_keeps_names(blobs):
    x, y = pd.DataFrame(blobs[0] * 1e4 + 1e12, columns=list("abcd")), np.array(["ant", "bee", "cat"])[blobs[1]]
    model = StochasticClassifier(hidden=(8,), epochs=25, learning_rate=0.1, random_state=0).fit(x, y)
    assert len(model.search_) >= 3
    assert model.kl_weight_ == min(model.search_, key=model.search_.get)
    assert model.score(x, y) > 0.9
    np.testing.assert_allclose(model.loss((x, y)), -np.log(model.predict_proba(x)[np.arange(90), blobs[1]]))
    assert (model.simulate((x, y), rng=0)[1] == y).mean() > 0.7
    with pytest.raises(InputError, match="row 0 is 'dog'"):
        model.loss((x[:1], ["dog"]))
    x.loc[7, "b"] = 9.97e36
    with pytest.raises(InputError, match=r"row 7 holds 9\.97e\+36"):
        model.predict(x)


@pytest.mark.parametrize("noise", ["constant", "input-dependent"])
def test_a_regressor_speaks_in_the_targets_units_and_is_a_candidate(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, size=(1800, 1))
    y = 5000 + 100 * np.abs(x[:, 0]) + 10 * rng.normal(size=1800)
    options = {"hidden": (16,), "kl_weight": 0.1, "epochs": 250, "learning_rate": 0.05, "test_samples": 20}
    model = StochasticRegressor(noise=noise, random_state=0, **options).fit(x[:256], y[:256])
    test = x[256:], y[256:]
    prediction = model.predict_distribution(test[0], level=0.8)
    assert ((prediction.lower < test[1]) & (test[1] < prediction.upper)).mean() == pytest.approx(0.8, abs=0.1)
    np.testing.assert_allclose(prediction.std**2, prediction.aleatoric + prediction.epistemic)
    assert model.loss(test).mean() == pytest.approx(np.log(10 * np.sqrt(2 * np.pi * np.e)), abs=0.15)
    assert np.std(model.simulate(test, rng=0)[1] - prediction.mean) == pytest.approx(prediction.std.mean(), rel=0.15)
    untrained = StochasticRegressor(**options | {"epochs": 1}, random_state=0).fit(x[:256], y[:256])
    assert misspec.compare({"trained": model, "untrained": untrained}, test, n_paths=512, rng=0).kept == ["trained"]
