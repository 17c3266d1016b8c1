import pickle

import numpy as np
import pytest
from scipy import integrate, stats

from misspec.curves import Curve, fit
from misspec.fitting import Predictive, Uncertainty
from misspec.laws import LAWS

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
X = np.linspace(-1, 1, 8)
PARABOLA = 1 + X + X**2
GROWTH = np.exp(3 + X + 0.5 * X**2)
QUADRATIC, EXPONENTIAL = "a + b * x + c * x^2", "exp(a + b * x + c * x^2)"
TRUE_MODELS = {
    "gaussian": (QUADRATIC, {}, stats.norm(PARABOLA)),
    "known sigma": (QUADRATIC, {"sigma": 1}, stats.norm(PARABOLA)),
    "sigma of the mean": (EXPONENTIAL, {"sigma": "s * mean"}, stats.norm(GROWTH, 0.05 * GROWTH)),
    "student-t": (QUADRATIC, {"noise": "student-t"}, stats.t(4, PARABOLA)),
    "poisson": (EXPONENTIAL, {"noise": "poisson"}, stats.poisson(GROWTH)),
    "gamma": (EXPONENTIAL, {"noise": "gamma"}, stats.gamma(20, scale=GROWTH / 20)),
}


@pytest.mark.parametrize("kind", TRUE_MODELS)
def test_held_out_rows_of_a_true_model_are_covered_with_eight_rows(kind):
    formula, settings, truth = TRUE_MODELS[kind]
    start = {"a": 2, "b": 1, "c": 1} | ({"s": 0.1} if "mean" in kind else {})
    curve, rng, levels = Curve(formula, y="y", start=start, **settings), np.random.default_rng(0), []
    for _ in range(50):
        fits = fit({"true": curve}, {"x": X, "y": truth.rvs(random_state=rng).astype(float)}, restarts=0, rng=0)
        low, high = fits.held_out["true"].cdf(fits.data)
        levels.append(rng.uniform(low, high))
    # Taking each fit as exact covers about 70%.
    assert 0.91 < np.mean(np.abs(np.array(levels) - 0.5) < 0.475) < 0.985


@pytest.mark.parametrize(
    "name", ["gaussian", "log-normal", "student-t", "gamma", "gumbel", "negative-binomial", "binomial"]
)
def test_the_density_the_distribution_function_and_the_draws_agree(name):
    law = LAWS[name]
    given = {
        "mean": np.array([0.3 if name == "binomial" else 4.0]),
        "sigma": 0.3,
        "shape": 6.0,
        "df": 4.0,
        "trials": 20.0,
    }
    at = {key: given[key] for key in ("mean", *(argument.name for argument in law.arguments))}
    with np.errstate(all="ignore"):
        scores = Predictive(law, at, np.empty((1, 0)), np.ones(1, bool), Uncertainty(1.5, 6.0, 1.3))
        y = np.arange(0.0, 8) if law.discrete else np.linspace(3, 6, 2001)
        density, (low, high) = np.exp(-scores.loss(y[:, None]))[:, 0], scores.cdf(y[:, None])
        assert (density.sum() if law.discrete else integrate.simpson(density, x=y)) == pytest.approx(high[-1] - low[0])
        rng = np.random.default_rng(0)
        assert stats.kstest(rng.uniform(*scores.cdf(scores.draw(rng, (4000,))))[:, 0], "uniform").pvalue > 1e-3
        below, upto = scores.cdf(scores.quantile(0.9))
        assert below - 1e-6 < 0.9 < upto + 1e-6


def test_a_function_that_is_not_row_wise_sees_each_table_alone():
    def tank(u, k):
        assert u.size in (1500, 20)
        return k * np.cumsum(u)

    rng = np.random.default_rng(0)
    train, test = ({"u": np.ones(n), "y": 2 * np.arange(1, n + 1) + rng.normal(0, 0.1, n)} for n in (1500, 20))
    fits = fit({"tank": Curve(tank, y="y", start={"k": 1})}, train, test=test, rng=0)
    np.testing.assert_allclose(fits.held_out["tank"].loss(fits.data), fits.models["tank"].loss(test), atol=0.02)


def test_a_redundant_parameter_adds_no_uncertainty():
    data = {"x": X, "y": PARABOLA}
    models = {"one": Curve("a * x", y="y", start={"a": 1}), "two": Curve("a * b * x", y="y", start={"a": 1, "b": 1})}
    fits = fit(models, data, restarts=0)
    np.testing.assert_allclose(*(model.loss(fits.data) for model in fits.held_out.values()), rtol=1e-3)


def test_an_exponential_in_calendar_years_is_scored_as_one_from_zero():
    x, rng = np.arange(25.0), np.random.default_rng(0)
    y, losses = np.exp(0.25 * x) + rng.normal(size=25), []
    for origin in (0, 2000):
        curve = Curve("a * exp(b * x)", y="y", start={"a": np.exp(-0.25 * origin), "b": 0.25})
        fits = fit({"growth": curve}, {"x": x + origin, "y": y}, restarts=0)
        losses.append(fits.held_out["growth"].loss(fits.data))
    np.testing.assert_allclose(*losses, atol=0.02)


def test_a_row_beside_a_step_may_lie_on_either_side_of_it():
    x = np.arange(40.0)
    data = {"x": x, "y": 10 * (x > 20.5) + np.random.default_rng(0).normal(0, 0.1, 40)}
    held_out = fit({"step": Curve("h * (x > at)", y="y", start={"h": 9, "at": 20.3})}, data, restarts=0).held_out[
        "step"
    ]
    assert list(np.flatnonzero(held_out.scores.width > 1)) == [20, 21]
    assert held_out.loss(data).max() < 5


@pytest.mark.parametrize("noise", ["gaussian", "gamma", "weibull"])
def test_fits_can_go_to_another_process(noise):
    fits = fit({"level": Curve("m", y="y", start={"m": 20}, noise=noise)}, {"y": GROWTH}, restarts=0)
    copy = pickle.loads(pickle.dumps(fits))
    np.testing.assert_array_equal(copy.held_out["level"].loss(copy.data), fits.held_out["level"].loss(fits.data))
