"""Regressions of scikit-learn, statsmodels and lifelines, against those libraries' own figures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import misspec
from misspec import InputError, MisspecWarning
from misspec.curves import Curve
from misspec.selection.adapters import from_library, on_one_table

pytestmark = pytest.mark.filterwarnings(
    "ignore::misspec.MisspecWarning", "ignore:::statsmodels", "ignore:::lifelines", "ignore:::autograd"
)
LINE = Curve("a + b * x", y="y", start={"a": 0, "b": 1})


def rows(seed, n=120):
    rng = np.random.default_rng(seed)
    x, e = rng.normal(size=n), rng.uniform(1, 3, n)
    mean = np.exp(1 + 0.5 * x)
    counts = rng.negative_binomial(3, 3 / (3 + mean))
    wins = rng.binomial(9, stats.logistic.cdf(x))
    columns = {"y": 1 + 2 * x + rng.normal(0, 0.5, n), "k": counts, "z": counts * (rng.random(n) < 0.7)}
    columns |= {"g": rng.gamma(4, mean / 4), "won": (wins > 4) * 1, "wins": wins, "lost": 9 - wins}
    return pd.DataFrame({"x": x, "e": e, **columns})


D, NEW = rows(0), rows(1, 80)
X = sm.add_constant(D[["x"]])
LOG = sm.families.links.Log()
MODELS = {
    "ols": lambda: smf.ols("y ~ x", D),
    "wls": lambda: sm.WLS(D.y, X, weights=D.e),
    "gaussian": lambda: smf.glm("y ~ x", D),
    "gamma": lambda: smf.glm("g ~ x", D, family=sm.families.Gamma(LOG)),
    "inverse gaussian": lambda: smf.glm("g ~ x", D, family=sm.families.InverseGaussian(LOG)),
    "binomial": lambda: smf.glm("wins + lost ~ x", D, family=sm.families.Binomial()),
    "exposure": lambda: smf.glm("k ~ x", D, family=sm.families.Poisson(), exposure=D.e),
    "fixed alpha": lambda: smf.glm("k ~ x", D, family=sm.families.NegativeBinomial(alpha=0.4)),
    "logit": lambda: smf.logit("won ~ x", D),
    "probit": lambda: sm.Probit(D.won, X),
    "poisson": lambda: smf.poisson("k ~ x", D, offset=np.log(D.e)),
    "nb2": lambda: smf.negativebinomial("k ~ x", D),
    "nb1": lambda: sm.NegativeBinomial(D.k, X, loglike_method="nb1"),
    "nbp": lambda: sm.NegativeBinomialP(D.k, X, p=1),
    "zip": lambda: sm.ZeroInflatedPoisson(D.z, X, exog_infl=X),
    "zinb": lambda: sm.ZeroInflatedNegativeBinomialP(D.z, X),
}


@pytest.mark.parametrize("name", MODELS)
def test_statsmodels_losses_sum_to_its_log_likelihood(name):
    results = MODELS[name]().fit(maxiter=500)
    model = from_library(name, results)
    assert -model.loss(None).sum() == pytest.approx(results.llf, rel=1e-9)
    assert -model.refit(None, rng=None).loss(None).sum() == pytest.approx(results.llf, abs=1e-3)
    law = model.law(model.sample(None))
    draws = law.rvs(size=(400, len(D)), random_state=np.random.default_rng(0))
    assert np.mean((draws - law.mean()) / law.std()) == pytest.approx(0, abs=4 / np.sqrt(draws.size))
    # Held out, it loses about one nat for each parameter.
    gap = on_one_table({name: MODELS[name]()}, None, folds=4)[0][name].loss(None).sum() + results.llf
    assert 0 < gap < 5 * len(model.parameters)


def test_statsmodels_on_new_rows_in_any_form():
    formula, arrays = smf.ols("y ~ x", D).fit(), sm.OLS(D.y.to_numpy(), X.to_numpy()).fit()
    expected = -stats.norm(formula.predict(NEW), np.sqrt(formula.ssr / len(D))).logpdf(NEW.y)
    for results, data in [
        (formula, NEW),
        (formula, (NEW[["x"]], NEW.y)),
        (sm.OLS(D.y, X).fit(), NEW),
        (arrays, (NEW.x.to_numpy(), NEW.y.to_numpy())),
    ]:
        model = from_library("ols", results, data)
        np.testing.assert_allclose(model.loss(data), expected)
        assert not model.has_seen(data) and model.has_seen(None)


def test_criteria_and_checks_of_statsmodels():
    fits = {name: MODELS[name]().fit(disp=0) for name in ("nb2", "poisson")}
    table = misspec.criteria(fits, include=["aic", "bic"]).table
    assert table["aic"].to_dict() == pytest.approx({name: results.aic for name, results in fits.items()})
    with pytest.warns(MisspecWarning, match="were fitted to"):
        assert misspec.compare(fits, rng=0).best == "nb2"
    assert "dispersion" in [finding.kind for finding in misspec.check(smf.poisson("k ~ x", D).fit(), D, rng=0).findings]
    assert misspec.check(smf.ols("y ~ x", D).fit(), D[["x", "y"]], rng=0).findings == ()
    assert misspec.check(DummyRegressor(), (D[["x"]], D.y), rng=0).findings[0].kind == "shape"


@pytest.mark.parametrize(
    ("models", "data", "message"),
    [
        (lambda: {"a": smf.ols("g ~ x", D), "b": smf.ols("np.log(g) ~ x", D)}, None, "not a transform"),
        (lambda: {"a": smf.ols("g ~ x", D).fit(), "b": smf.ols("np.log(g) ~ x", D).fit()}, NEW, "transformed"),
        (lambda: {"a": smf.ols("g ~ x", D).fit(), "b": LINE}, NEW, "one column, not 'g' and 'y'"),
        (lambda: {"a": MODELS["exposure"]().fit(), "b": MODELS["nb2"]().fit()}, NEW, "'a'.*with exposure"),
        (lambda: {"a": sm.RLM(D.y, X).fit(), "b": LINE}, NEW, "'a'.*RLM is not supported"),
        (lambda: {"a": LinearRegression(), "b": DummyRegressor()}, D, "which column.*y='rate'"),
    ],
)
def test_refusals(models, data, message):
    with pytest.raises(InputError, match=message):
        misspec.compare(models(), data, rng=0)


def test_a_regressor_stands_for_a_gaussian():
    data = NEW[["x"]], NEW.y
    ridge = make_pipeline(StandardScaler(), BayesianRidge()).fit(D[["x"]], D.y)
    expected = -stats.norm(*ridge.predict(data[0], return_std=True)).logpdf(NEW.y)
    np.testing.assert_allclose(from_library("ridge", ridge).loss(data), expected)
    plain = LinearRegression().fit(D[["x"]], D.y)
    residuals = (NEW.y - plain.predict(data[0])).to_numpy()
    sigma = np.sqrt(np.mean(residuals[1:] ** 2))
    assert from_library("plain", plain).loss(data)[0] == pytest.approx(-stats.norm(0, sigma).logpdf(residuals[0]))
    assert from_library("plain", plain).has_seen((D[["x"]], D.y))


def test_unfitted_models_share_their_folds():
    table, groups = D[["x", "y"]], np.arange(len(D)) // 10
    models = {"sklearn": LinearRegression(), "statsmodels": smf.ols("y ~ x", table), "curve": LINE}
    adapted, notes = on_one_table(models, table, folds=4, groups=groups)
    assert notes == ["Cross-validated on the same 4 folds of whole groups: curve, sklearn, statsmodels."]
    np.testing.assert_allclose(adapted["curve"].loss(table), adapted["statsmodels"].loss(table), rtol=1e-4)
    held = adapted["sklearn"].parts[0].rows
    assert set(np.bincount(groups[held])) == {0, 10}
    slope, intercept = np.polyfit(*table.drop(held).to_numpy().T, 1)
    for model in adapted.values():
        np.testing.assert_allclose(model.outcomes_of(table).centre[held], intercept + slope * D.x[held], atol=1e-4)
    assert not hasattr(models["sklearn"], "coef_")


def test_cross_validation_sees_through_a_model_that_memorises():
    models = {"line": LinearRegression(), "nearest": KNeighborsRegressor(1), "flat": DummyRegressor()}
    result = misspec.compare(models, D[["x", "y"]], y="y", rng=0)
    assert (result.contenders, "flat" in result.rejected) == (["line"], True)
    labels = misspec.compare({"logit": LogisticRegression(), "guess": DummyClassifier()}, (D[["x"]], D.won), rng=0)
    assert labels.contenders == ["logit"]


@pytest.mark.parametrize("form", ["table", "pair"])
def test_a_network_a_formula_and_other_regressions_meet(form):
    from misspec.nn import StochasticRegressor

    inputs = D[["x"]]
    models = {
        "net": StochasticRegressor(hidden=(8,), kl_weight=1, epochs=2).fit(inputs, D.y),
        "ridge": BayesianRidge().fit(inputs, D.y),
        "ols": smf.ols("y ~ x", D).fit(),
        "curve": LINE.fit(D, rng=0),
        "truth": stats.norm(1 + 2 * NEW.x, 0.5),
    }
    risk = misspec.compare(models, NEW if form == "table" else (NEW[["x"]], NEW.y), n_paths=256, rng=0).table["risk"]
    assert risk["curve"] == pytest.approx(risk["ols"], rel=1e-4)
    assert risk["truth"] == pytest.approx(-models["truth"].logpdf(NEW.y).mean())
    assert risk["net"] == pytest.approx(models["net"].loss((NEW[["x"]], NEW.y)).mean())


def test_arima_is_scored_one_step_ahead():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = sm.tsa.arma_generate_sample([1, -0.7], [1], 200, distrvs=rng.standard_normal) + 2 * x
    ar, walk = (sm.tsa.ARIMA(y[:150], x[:150], order=order).fit() for order in ((1, 0, 0), (0, 1, 0)))
    assert -from_library("ar", ar).loss(None).sum() == pytest.approx(ar.llf)
    for results in (ar, walk):
        model, later = from_library("m", results), (x[150:], y[150:])
        np.testing.assert_allclose(-model.loss(later), results.append(y[150:], x[150:]).llf_obs[150:])
        own = [model.loss(model.simulate(later, rng=rng)).mean() for _ in range(20)]
        assert np.mean(own) == pytest.approx(stats.norm(0, np.sqrt(results.params[-1])).entropy(), abs=0.08)
    both = misspec.compare({"ar": ar, "walk": walk}, rng=0)
    assert (both.n_observations, both.table.loc["walk", "risk"]) == (149, pytest.approx(-walk.llf / 149))
    unfitted = {"ar": sm.tsa.ARIMA(y, x, order=(1, 0, 0)), "ols": sm.OLS(y, sm.add_constant(x))}
    assert misspec.compare(unfitted, folds=3, rng=0).contenders == ["ar"]


def lives(seed, n):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    life, end = 10 * np.exp(0.5 * x) * rng.weibull(2, n), rng.uniform(2, 30, n)
    return pd.DataFrame({"x": x, "t": np.minimum(life, end), "seen": (life <= end) * 1})


def test_lifelines():
    lifelines = pytest.importorskip("lifelines")
    table, rng = lives(0, 300), np.random.default_rng(0)
    fits = {
        "aft": lifelines.WeibullAFTFitter().fit(table, "t", "seen"),
        "log-normal": lifelines.LogNormalAFTFitter().fit(table, "t", "seen"),
        "constant": lifelines.ExponentialFitter().fit(table.t, table.seen),
    }
    aic = misspec.criteria(fits, table, include=["aic"]).table["aic"]
    assert aic.to_dict() == pytest.approx({name: fit.AIC_ for name, fit in fits.items()})
    model = from_library("aft", fits["aft"], table)
    drawn = pd.concat([model.simulate(table, rng=rng) for _ in range(10)], ignore_index=True)
    assert drawn.seen.mean() == pytest.approx(table.seen.mean(), abs=0.04)
    again = lifelines.WeibullAFTFitter().fit(drawn, "t", "seen")
    assert np.all(np.abs(again.params_ - fits["aft"].params_) < 4 * again.standard_errors_)
    assert misspec.compare(fits, lives(1, 300), rng=0).table.loc["constant", "standing"] in ("behind", "rejected")
    assert misspec.check(fits["aft"], lives(1, 300), rng=0).findings == ()

    curve = Curve("exp(a + b * x)", y="t", start={"a": 2, "b": 0}, noise="weibull", censored="seen == 0")
    rivals = {"aft": lifelines.WeibullAFTFitter(), "curve": curve, "plain": lifelines.WeibullFitter()}
    risk = misspec.compare(rivals, table, y=["t", "seen"], folds=3, rng=0).table["risk"]
    assert risk["aft"] == pytest.approx(risk["curve"], rel=1e-4) and risk["plain"] > risk["aft"]
    with pytest.raises(InputError, match="has no density"):
        misspec.compare({"cox": lifelines.CoxPHFitter().fit(table, "t", "seen"), **fits}, table)
