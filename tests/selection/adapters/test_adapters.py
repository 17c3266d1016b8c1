import lmfit
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import datasets, decomposition, dummy, linear_model, metrics, mixture, model_selection, svm, tree
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import misspec
from misspec import InputError, MisspecWarning
from misspec.selection.adapters._recognise import adapt_all


def adapt(name, model):
    return adapt_all({name: model}, None)[0][name]


def test_candidates_and_losses_pass_through():
    for model in (misspec.Losses([1, 2], [3]), adapt("m", stats.norm())):
        assert adapt("m", model) is model


@pytest.fixture(scope="module")
def iris():
    table = datasets.load_iris(as_frame=True)
    return table.data, table.target.map(dict(enumerate(table.target_names.tolist())))


@pytest.fixture(scope="module")
def logistic(iris):
    return make_pipeline(StandardScaler(), linear_model.LogisticRegression()).fit(*iris)


def test_a_classifier_scores_by_log_loss_and_simulates_its_probabilities(iris, logistic):
    X, y = iris
    candidate, rng = adapt("m", logistic), np.random.default_rng(0)
    assert candidate.loss(iris).mean() == pytest.approx(metrics.log_loss(y, logistic.predict_proba(X)))
    np.testing.assert_array_equal(candidate.loss((X, y[::-1])), candidate.loss(iris))
    labels = np.array([candidate.simulate(iris, rng=rng)[1] for _ in range(1000)])
    shares = (labels[..., None] == logistic.classes_).mean(axis=0)
    np.testing.assert_allclose(shares, logistic.predict_proba(X), atol=4.5 * 0.5 / np.sqrt(1000))


def test_classifiers_go_straight_into_compare(iris):
    search = GridSearchCV(linear_model.LogisticRegression(max_iter=500), {"tol": [1e-4]}, cv=2).fit(*iris)
    result = misspec.compare({"guess": dummy.DummyClassifier().fit(*iris), "search": search}, iris, rng=0)
    assert (result.kept, result.rejected) == (["search"], ["guess"])
    assert result.table.loc["guess", "risk"] == pytest.approx(np.log(3))


def test_zero_probabilities_are_floored_with_a_warning(iris):
    X, y = iris
    model = tree.DecisionTreeClassifier(random_state=0).fit(X, y)
    data = X, y.mask(y.index == 7, "virginica")
    adapted, _, doubts = adapt_all({"tree": model}, data)
    assert adapted["tree"].loss(data)[7] == pytest.approx(36.04, abs=0.01)
    assert "'tree' gives zero probability to the label of 1 observation (the first is 7)" in doubts[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: X, r"pair \(X, y\)"),
        (lambda X, y: None, r"pair \(X, y\)"),
        (lambda X, y: (X, np.zeros(150, int)), "Observation 0 has the label 0, which model 'm' never saw"),
        (lambda X, y: (X, y.to_numpy()[1:]), "150 rows, but y has 149"),
        (lambda X, y: (X, y.set_axis(y.index + 1)), "different row labels"),
        (lambda X, y: (X.iloc[:, 1:], y), "'m' cannot predict from X"),
    ],
)
def test_bad_data_for_a_classifier(iris, logistic, change, message):
    with pytest.raises(InputError, match=message):
        adapt("m", logistic).loss(change(*iris))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda X, y: decomposition.PCA(), "X alone"),
        (lambda X, y: make_pipeline(StandardScaler(), decomposition.PCA()), "not been fitted"),
        (lambda X, y: linear_model.LogisticRegression(), "needs data to score"),
        (lambda X, y: linear_model.LogisticRegression, "is the class"),
        (lambda X, y: svm.LinearSVC().fit(X, y), "no predict_proba.*CalibratedClassifierCV"),
        (lambda X, y: make_pipeline(StandardScaler(), decomposition.PCA(2)).fit(X), "transformed data"),
        (lambda X, y: decomposition.PCA().fit(X.assign(again=X.iloc[:, 0])), "no variance in some direction"),
        (lambda X, y: stats.norm, "whole family norm"),
        (lambda X, y: stats.multivariate_normal, "whole family"),
        (lambda X, y: stats.norm(0, -1), "not valid"),
        (lambda X, y: lmfit.models.LinearModel(), r"\.fit\("),
        (lambda X, y: np.ones(3), "Say what the numbers mean"),
        (lambda X, y: "fit.nc", "from_arviz"),
        (lambda X, y: object(), r"Give it loss\(data\) and simulate"),
    ],
)
def test_what_cannot_be_compared_gets_a_remedy(iris, make, message):
    with pytest.raises(InputError, match=f"Model 'm'.*{message}"):
        adapt("m", make(*iris))


def test_an_unfitted_classifier_without_probabilities_gets_a_remedy(iris):
    models = {"m": make_pipeline(StandardScaler(), svm.SVC()), "rival": linear_model.LogisticRegression()}
    with pytest.raises(InputError, match=r"Model 'm'.*no predict_proba"):
        misspec.compare(models, iris)


@pytest.mark.parametrize(
    "model",
    [
        decomposition.PCA(2),
        decomposition.PCA(),
        decomposition.FactorAnalysis(1),
        *(
            mixture.GaussianMixture(3, covariance_type=kind, random_state=0)
            for kind in ("full", "tied", "diag", "spherical")
        ),
    ],
    ids=repr,
)
def test_densities_match_scikit_learn_and_simulate_from_themselves(iris, model):
    X = iris[0]
    candidate = adapt("m", model.fit(X))
    np.testing.assert_allclose(candidate.loss(X.iloc[:, ::-1]), -model.score_samples(X), atol=1e-8)
    rng = np.random.default_rng(0)
    own = candidate.simulate(np.zeros((4000, 4)), rng=rng)
    if hasattr(model, "sample"):
        theirs = model.sample(4000)[0]
    else:
        theirs = rng.multivariate_normal(model.mean_, model.get_covariance(), 4000)
    assert stats.ks_2samp(candidate.loss(own), candidate.loss(theirs)).pvalue > 1e-3


def test_unfitted_densities_are_cross_validated(iris):
    X = iris[0].iloc[::5]
    models = {"pca": decomposition.PCA(2), "round": mixture.GaussianMixture(1, covariance_type="spherical")}
    result = misspec.compare(models, X, folds=len(X), rng=0)
    for name, model in models.items():
        theirs = model_selection.cross_val_score(model, X, cv=model_selection.LeaveOneOut())
        assert result.table.loc[name, "risk"] == pytest.approx(-theirs.mean(), rel=1e-9)


def test_unfitted_mixtures_find_the_clusters_repeatably_and_every_column_is_checked():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) + np.outer(rng.integers(2, size=300), [0, 8])
    models = {str(k): mixture.GaussianMixture(k) for k in (1, 2, 6)}
    first, again = (misspec.compare(models, X, rng=0) for _ in range(2))
    assert (first.best, first.contenders.count("1")) == ("2", 0)
    assert first.table.equals(again.table)
    assert "x1" in misspec.check(models["1"], X, rng=0).findings[0].text
    assert not misspec.check(models["2"], X, rng=0).findings


def test_whitening_leaves_the_density_alone(iris):
    plain, white = (adapt("m", decomposition.PCA(2, whiten=flag).fit(iris[0])) for flag in (False, True))
    np.testing.assert_allclose(white.loss(iris[0]), plain.loss(iris[0]))


N = 3000
MEANS = np.linspace(1, 5, N)


@pytest.mark.parametrize(
    ("distribution", "shape"),
    [
        (stats.gamma(2, scale=3), (N,)),
        (stats.norm(MEANS, MEANS), (N,)),
        (stats.poisson(3), (N,)),
        (stats.bernoulli(MEANS / 6), (N,)),
        (stats.rv_histogram(([1, 3], [0, 1, 2])), (N,)),
        (stats.Normal(mu=1, sigma=2), (N,)),
        (stats.Normal(mu=MEANS, sigma=2), (N,)),
        (stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]), (N, 2)),
        (stats.multivariate_t([0, 1], df=5), (N, 2)),
        (stats.multinomial(5, [0.2, 0.3, 0.5]), (N, 3)),
        (stats.dirichlet([2, 3, 4]), (N, 3)),
    ],
)
def test_the_mean_simulated_loss_of_a_distribution_is_its_entropy(distribution, shape):
    candidate = adapt("m", distribution)
    losses = candidate.loss(candidate.simulate(np.zeros(shape), rng=np.random.default_rng(0)))
    assert losses.shape == (N,)
    assert losses.mean() == pytest.approx(np.mean(distribution.entropy()), abs=4 * stats.sem(losses))


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="added in SciPy 1.16")
def test_new_style_discrete_distribution():
    assert adapt("m", stats.Binomial(n=2, p=0.5)).loss([0, 1]) == pytest.approx(np.log([4, 2]))


@pytest.mark.parametrize(
    ("distribution", "data", "message"),
    [
        (stats.expon(), [1, -2], r"observation 1 \(-2.0\) zero probability"),
        (stats.norm([0, 1, 2]), [1, 2], r"parameters of shape \(3,\) for 2 observations"),
        (stats.norm(), np.ones((3, 2)), "one number an observation"),
        (stats.norm(), [1, np.nan], "observation 1 is nan"),
        (stats.multivariate_normal([0, 0]), np.ones((4, 1)), "has 2 dimensions"),
    ],
)
def test_bad_data_for_a_distribution(distribution, data, message):
    with pytest.raises(InputError, match=message):
        adapt("m", distribution).loss(data)


def test_probabilities_against_densities_raise_a_doubt():
    _, _, doubts = adapt_all({"counts": stats.poisson(3), "smooth": stats.norm(3)}, [1, 2])
    assert "'counts' gives probabilities and 'smooth' gives densities" in doubts[0]


X = np.linspace(0, 5, 50)
Y = 1 + 2 * X + np.random.default_rng(0).normal(0, 0.3, 50)


def line(y=Y, **options):
    return lmfit.models.LinearModel().fit(y, x=X, **options)


def test_lmfit_results_are_scored_in_sample_with_a_warning():
    flat = lmfit.models.ConstantModel().fit(Y, x=X, c=1)
    with pytest.warns(MisspecWarning, match="in-sample"):
        result = misspec.compare({"line": line(), "flat": flat}, rng=0)
    residuals = Y - np.polyval(np.polyfit(X, Y, 1), X)
    assert result.rejected == ["flat"]
    assert result.table.loc["line", "risk"] == pytest.approx(stats.norm(0, residuals.std()).entropy())


def test_relative_weights_get_a_fitted_scale_unless_the_fit_says_that_they_are_absolute():
    weights = 1 / (10 + X)
    relative, absolute = line(weights=weights), line(weights=weights, scale_covar=False)
    with pytest.warns(misspec.MisspecWarning, match="taken as relative"):
        row = misspec.criteria({"m": relative}, include=["aic"]).table.loc["m"]
    sigma = np.sqrt(relative.chisqr / Y.size) / weights
    assert row["aic"] == pytest.approx(2 * 3 - 2 * stats.norm(relative.best_fit, sigma).logpdf(Y).sum())
    with pytest.warns(misspec.MisspecWarning, match="errors are misjudged"):
        assert misspec.criteria({"m": absolute}, include=["aic"]).table.loc["m", "parameters"] == 2


def test_lmfit_results_on_new_data_and_with_weights():
    sigma = np.linspace(0.2, 0.4, 50)
    fit = line(weights=1 / sigma)
    data = {"x": X[:3] + 9}, np.array([19.0, 19.5, 20]), np.array([1.0, 2, 3])
    adapted, _, doubts = adapt_all({"m": fit}, data)
    mean = fit.eval(x=X[:3] + 9)
    assert not doubts
    np.testing.assert_allclose(adapted["m"].loss(data), -stats.norm(mean, data[2]).logpdf(data[1]))
    np.testing.assert_allclose(adapted["m"].loss((X, Y)), -stats.norm(fit.best_fit, sigma).logpdf(Y))
    noise = adapted["m"].simulate(data, rng=np.random.default_rng(1))[1] - mean
    np.testing.assert_allclose(noise, data[2] * np.random.default_rng(1).standard_normal(3))
    with pytest.raises(InputError, match=r"\(x, y, sigma\)"):
        adapted["m"].loss(data[:2])
    assert "reduced chi-square" in adapt_all({"m": line(weights=np.ones(50) / 100)}, data)[2][0]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: line(np.log(Y)), "different data: observation 0"),
        (lambda: line(np.where(X == 0, np.nan, Y), nan_policy="omit"), "'a' to 50, 'b' to 49"),
        (lambda: line(weights=X), "observation 0 a weight of 0"),
        (lambda: line(max_nfev=2), "did not converge"),
    ],
)
def test_lmfit_results_that_are_not_comparable(other, message):
    with pytest.raises(InputError, match=message):
        adapt_all({"a": line(), "b": other()}, None)


def test_aic_of_an_lmfit_result_keeps_the_constants_and_counts_the_noise():
    fit = line()
    before = pd.Series(fit.params.valuesdict())
    priors = {"slope": stats.norm(0, 5), "intercept": stats.norm(0, 5), "noise_sigma": stats.loguniform(0.01, 10)}
    row = misspec.criteria({"m": fit}, priors={"m": priors}, include=["aic", "log_evidence"], rng=0).table.loc["m"]
    assert row["parameters"] == 3
    assert row["aic"] == pytest.approx(fit.aic + 50 * (1 + np.log(2 * np.pi)) + 2)
    sigmas = np.geomspace(0.1, 1, 60)
    given_sigma = [stats.multivariate_normal.pdf(Y, cov=25 + 25 * np.outer(X, X) + s**2 * np.eye(50)) for s in sigmas]
    exact = np.log(np.trapezoid(given_sigma, np.log(sigmas)) / np.log(1000))
    assert row["log_evidence"] == pytest.approx(exact, abs=0.1)
    assert before.equals(pd.Series(fit.params.valuesdict()))
