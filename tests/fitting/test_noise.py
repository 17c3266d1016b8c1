"""Curves with the laws for counts, lifetimes and extremes, against SciPy's fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from misspec import InputError, MisspecWarning
from misspec.curves import Curve, fit


def constant(noise, **settings):
    return Curve("m", y="y", start={"m": 1}, noise=noise, **settings)


@pytest.fixture(scope="module")
def lifetimes():
    rng = np.random.default_rng(0)
    life, end = 10 * rng.weibull(1.5, 400), rng.uniform(0, 20, 400)
    return pd.DataFrame({"y": np.minimum(life, end), "state": np.where(life < end, "failed", "running")})


@pytest.mark.parametrize(
    ("noise", "settings", "truth", "fixed"),
    [
        ("student-t", {"df": "fitted"}, stats.t(3, 5, 2), {}),
        ("gamma", {}, stats.gamma(0.7, scale=40), {"floc": 0}),
        ("weibull", {"shape": 2}, stats.weibull_min(2, scale=3), {"floc": 0, "f0": 2}),
        ("log-logistic", {}, stats.fisk(3, scale=0.01), {"floc": 0}),
        ("gev", {}, stats.genextreme(-0.3, 20, 2), {}),
        ("gev", {"shape": -0.1}, stats.genextreme(0.1, 20, 2), {"f0": 0.1}),
    ],
)
def test_a_column_alone_gets_the_fit_of_scipy(noise, settings, truth, fixed):
    y = truth.rvs(200, random_state=0)
    best = truth.dist.logpdf(y, *truth.dist.fit(y, truth.args[0], **fixed)).sum()
    assert constant(noise, **settings).fit({"y": y}, rng=0).log_likelihood == pytest.approx(best, abs=1e-4)


def test_counts_with_no_extra_spread_take_the_negative_binomial_to_poisson():
    data = {"y": np.random.default_rng(0).binomial(8, 0.5, 100)}
    with pytest.warns(MisspecWarning, match="shape"):
        found = constant("negative-binomial").fit(data, rng=0)
    assert found.converged
    assert found.log_likelihood == pytest.approx(stats.poisson.logpmf(data["y"], data["y"].mean()).sum(), abs=1e-4)


def test_a_hurdle_on_a_continuous_law_splits_into_two_fits():
    rng = np.random.default_rng(0)
    y = rng.gamma(2, 3, 150) * (rng.random(150) > 0.3)
    found = constant("gamma", hurdle="fitted").fit({"y": y}, rng=0)
    shape, _, scale = stats.gamma.fit(y[y > 0], floc=0)
    share = np.mean(y == 0)
    assert found.parameters == pytest.approx({"m": shape * scale, "shape": shape, "hurdle": share}, rel=1e-4)
    assert found.errors["hurdle"] == pytest.approx(np.sqrt(share * (1 - share) / 150), rel=1e-2)


def test_censoring_on_both_sides_gives_the_fit_of_scipy():
    y = np.clip(np.random.default_rng(0).normal(1, 2, 200), 0, 3)
    found = constant("gaussian", censored="y >= 3", censored_below="y <= 0").fit({"y": y}, rng=0)
    best = stats.norm.fit(stats.CensoredData(y[(y > 0) & (y < 3)], left=y[y == 0], right=y[y == 3]))
    assert list(found.parameters.values()) == pytest.approx(best, rel=1e-3)
    simulated = found.simulate({"y": y}, rng=0)["y"]
    assert (simulated.min(), simulated.max()) == (0, 3)


def test_a_censored_count_is_that_many_or_more():
    y = np.array([0.0, 1, 2, 3, 3, 3])
    found = constant("poisson", censored="y == 3").fit({"y": y}, rng=0)
    assert found.loss({"y": y})[-1] == pytest.approx(-stats.poisson.logsf(2, found.parameters["m"]))


def test_simulations_are_censored_as_the_data_were(lifetimes):
    found = constant("weibull", censored="state == 'running'").fit(lifetimes, rng=0)
    tables = [found.simulate(lifetimes, rng=seed) for seed in range(20)]
    share = np.mean([table["state"] == "running" for table in tables])
    assert share == pytest.approx(np.mean(lifetimes["state"] == "running"), abs=0.02)
    assert np.mean([found.loss(table) for table in tables]) == pytest.approx(found.loss(lifetimes).mean(), abs=0.05)
    # The flags alone tell the same story as the limits that the simulation adds.
    np.testing.assert_allclose(found.loss(tables[0][["y", "state"]]), found.loss(tables[0]))


def test_a_probability_never_meets_a_density_silently(lifetimes):
    with pytest.raises(InputError, match=r"'some' takes row \d+ as censored"):
        fit({"all": constant("weibull"), "some": constant("weibull", censored="state == 'running'")}, lifetimes)
    rain = {"y": np.where(lifetimes["state"] == "running", 0, lifetimes["y"])[:60]}
    with pytest.raises(InputError, match="extra zero"):
        fit({"wet": constant("gamma", zeros="fitted"), "plain": constant("gaussian")}, rain)
    fit({"wet": constant("gamma", zeros="fitted"), "floor": constant("gaussian", censored_below="y == 0")}, rain, rng=0)
    with pytest.warns(MisspecWarning, match="density of 'plain' is set beside the probability"):
        fit({"count": constant("poisson"), "plain": constant("gaussian")}, {"y": np.round(rain["y"])}, rng=0)


def test_a_chance_is_predicted_without_the_trials():
    data = {"x": np.arange(5.0), "n": np.full(5, 10), "y": np.array([1, 2, 5, 8, 9])}
    found = Curve("expit(a * (x - b))", y="y", start={"a": 1, "b": 0}, noise="binomial", trials="n").fit(data, rng=0)
    assert found.predict({"x": np.array([2.0])}) == pytest.approx([0.5])


@pytest.mark.parametrize(
    ("noise", "settings", "message"),
    [
        ("gaussian", {"trials": "n"}, "no trials.*binomial"),
        ("weibull", {"sigma": 1}, "no sigma"),
        ("gamma", {"shape": -1}, "shape"),
        ("poisson", {"zeros": 1.5}, "chance between 0 and 1"),
        ("binomial", {}, "up to trials.* is 2 on row 1"),
        ("binomial", {"trials": "n / 2"}, "whole number from 1 up, but is 1.5 on row 0"),
        ("binomial", {"trials": "m"}, "trials is part of the data"),
        ("weibull", {"censored": "n"}, "true or false on each row, but n is 3"),
        ("weibull", {"censored": "status == 0"}, "status"),
        ("weibull", {"censored": True}, "must be a condition"),
    ],
)
def test_a_bad_setting_is_named(noise, settings, message):
    with pytest.raises(InputError, match=message):
        constant(noise, **settings).fit({"y": np.array([1, 2, 3, 1]), "n": np.array([3, 3, 4, 4])})
