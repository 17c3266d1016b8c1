import lmfit
import numpy as np
import pytest
from sklearn import (
    decomposition,
    ensemble,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    pipeline,
    preprocessing,
    tree,
)

import misspec
from misspec import MisspecWarning
from misspec.selection import shares_rows
from misspec.selection.adapters import adapt_all

RNG = np.random.default_rng(0)
X, NEW_X = RNG.normal(1, 2, size=(2, 120, 3))
LABELS, NEW_LABELS = RNG.integers(3, size=(2, 120))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(3, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=2),
        tree.DecisionTreeClassifier(max_depth=4),
        linear_model.LogisticRegression(),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        pipeline.make_pipeline(preprocessing.StandardScaler(), ensemble.HistGradientBoostingClassifier(max_iter=2)),
        pipeline.make_pipeline(decomposition.PCA(2), linear_model.LogisticRegression()),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_classifiers_know_their_training_rows(estimator):
    model = adapt_all({"m": estimator.fit(X, LABELS)}, None)[0]["m"]
    assert model.has_seen((X, LABELS))
    assert not model.has_seen((NEW_X, NEW_LABELS))
    assert not model.has_seen((NEW_X[:30], NEW_LABELS[:30]))


@pytest.mark.parametrize("estimator", [decomposition.PCA(1), mixture.GaussianMixture(2, random_state=0)])
def test_densities_know_their_training_rows(estimator):
    model = adapt_all({"m": estimator.fit(X)}, None)[0]["m"]
    assert model.has_seen(X[::-1])
    assert not model.has_seen(NEW_X)


def test_a_warning_where_it_is_known_and_a_caution_where_not():
    models = {
        "bayes": naive_bayes.GaussianNB().fit(X, LABELS),
        "linear": linear_model.LogisticRegression().fit(X, LABELS),
    }
    with pytest.warns(MisspecWarning, match="'bayes' and 'linear' are scored on rows that they were fitted to"):
        misspec.compare(models, (X, LABELS), n_paths=64, rng=0)
    with pytest.warns(MisspecWarning) as caught:
        result = misspec.compare(models, (NEW_X[:9], NEW_LABELS[:9]), n_paths=64, rng=0)
    assert not any("fitted to" in str(warning.message) for warning in caught)
    assert "cannot tell whether these are the training rows of bayes and linear" in " ".join(str(result).split())


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 3)])
def test_lmfit_results_know_their_rows_in_any_order_or_part(rows):
    x, y = X[:20, 0], X[:20, 1]
    model = adapt_all({"m": lmfit.models.LinearModel().fit(y, x=x)}, None)[0]["m"]
    assert model.has_seen((x[rows], y[rows]))
    assert not model.has_seen((x[rows], NEW_X[:20, 1][rows]))


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: RNG.poisson(x / 4),
        lambda x: RNG.random(x.size) < 0.9,
        lambda x: np.round(x + RNG.normal(size=x.size), 1),
    ],
)
def test_new_outcomes_at_the_same_inputs_are_not_taken_for_the_old(draw):
    x = np.arange(60.0)
    assert not any(shares_rows([draw(x), x], [draw(x), x]) for _ in range(100))
    y = draw(x)
    assert shares_rows([y, x], [y[:0:-1], x[:0:-1]])
