import numpy as np
import pytest
from scipy import stats

import misspec
from misspec import InputError
from misspec.curves import Curve
from misspec.laws import cut_prior, prior_of


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("uniform(1, 5)", stats.uniform(1, 4)),
        ("Log-Uniform(0.1,10)", stats.loguniform(0.1, 10)),
        ("normal(-1, 2)", stats.norm(-1, 2)),
        ("lognormal(3, 0.5)", stats.lognorm(0.5, scale=3)),
    ],
)
def test_text_names_a_distribution(text, truth):
    np.testing.assert_allclose(prior_of("a", text).ppf([0.1, 0.9]), truth.ppf([0.1, 0.9]))


@pytest.mark.parametrize("given", ["uniform(5, 1)", "cauchy(0, 1)", 3, stats.poisson(2), stats.norm([0, 1], 1)])
def test_anything_else_is_refused(given):
    with pytest.raises(InputError, match="The prior of 'a'"):
        prior_of("a", given)


@pytest.mark.parametrize("whole", [stats.norm(), stats.Normal()])
@pytest.mark.parametrize("bounds", [(-np.inf, 0), (-1, 2), (9, np.inf), (-12, -11)])
def test_a_cut_prior_is_the_truncated_distribution(whole, bounds):
    cut, truth, levels = cut_prior("a", whole, *bounds), stats.truncnorm(*bounds), np.array([1e-6, 0.3, 0.9])
    values = truth.ppf(levels)
    np.testing.assert_allclose(cut.ppf(levels), values)
    np.testing.assert_allclose(cut.isf(levels), truth.isf(levels), atol=1e-12)
    np.testing.assert_allclose(cut.cdf(values), levels, rtol=1e-6)
    np.testing.assert_allclose(cut.logpdf(values), truth.logpdf(values))


def test_a_prior_outside_the_bounds_is_refused():
    with pytest.raises(InputError, match="within its bounds, -inf to 0"):
        cut_prior("a", stats.uniform(1, 2), -np.inf, 0)


@pytest.mark.filterwarnings("ignore:.*(on its bound|outside its prior)")
@pytest.mark.parametrize("top", [np.inf, 0])
def test_the_evidence_keeps_to_the_bounds_for_curves_and_lmfit(top):
    lmfit = pytest.importorskip("lmfit")
    x = np.linspace(0, 1, 20)
    y = 2 * x + np.random.default_rng(0).normal(0, 0.3, 20)
    a = stats.truncnorm(-np.inf, top, scale=2).ppf((np.arange(2000) + 0.5) / 2000)[:, None]
    sigma = stats.loguniform(0.01, 10).ppf((np.arange(300) + 0.5) / 300)
    squares = ((y - a * x) ** 2).sum(axis=1, keepdims=True)
    truth = np.log(np.mean(np.exp(-squares / (2 * sigma**2)) / (2 * np.pi * sigma**2) ** 10))

    data, line = {"x": x, "y": y}, lmfit.Model(lambda x, a: a * x)
    curve = Curve("a * x", y="y", start={"a": -1}, bounds={"a": (None, top)}).fit(data, rng=0)
    result = line.fit(y, line.make_params(a={"value": -1, "max": top}), x=x)
    for model, table, noise in ((curve, data, "sigma"), (result, None, "noise_sigma")):
        priors = {"m": {"a": "normal(0, 2)", noise: "log-uniform(0.01, 10)"}}
        found = misspec.criteria({"m": model}, table, priors=priors, include=["log_evidence"], rng=0)
        assert found.table.log_evidence["m"] == pytest.approx(truth, abs=0.15)
