from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats

import misspec
from misspec.selection.checks._draws import from_draws


def kinds(result):
    return [(each.kind, each.column) for each in result.findings if not each.echo]


def test_a_distribution_is_checked_along_further_columns():
    rng = np.random.default_rng(1)
    y = pd.Series(rng.gamma(2, size=400), index=[f"s{i}" for i in range(400)], name="mass")
    assert kinds(misspec.check(stats.norm(y.mean(), y.std()), y, rng=0))[0] == ("tails", None)
    assert not misspec.check(stats.gamma(2), y, rng=0).findings
    columns = pd.DataFrame({"age": y + rng.normal(0, 3, 400)}).iloc[::-1]
    assert kinds(misspec.check(stats.gamma(2), y, columns=columns, rng=0))[0] == ("shape", "age")
    y["s7"] = -1
    assert (
        "row s7 is impossible under the model: mass is -1" in misspec.check(stats.gamma(2), y, rng=0).findings[0].text
    )
    assert kinds(misspec.check(stats.Normal(mu=0.5), rng.normal(size=200), rng=0)) == [("shape", None)]


def test_censored_rows_count_as_limits():
    rng = np.random.default_rng(0)
    true, limit = rng.exponential(size=(2, 2000))
    y = np.minimum(true, limit)
    assert not misspec.check(
        misspec.Outcomes.from_distribution(y, stats.expon(), censored=limit < true), rng=0
    ).findings
    assert misspec.check(stats.expon(), y, rng=0).findings


def test_a_density_is_checked_column_by_column():
    mixture = pytest.importorskip("sklearn.mixture")
    rng = np.random.default_rng(0)
    a = rng.normal(size=6000)
    curved = pd.DataFrame({"a": a, "b": a**2 + rng.normal(size=6000)})
    result = misspec.check(mixture.GaussianMixture().fit(curved[500:]), curved[:500], rng=0)
    assert kinds(result)[0] == ("shape", "a")
    assert result.findings[0].text.startswith("For b: ")
    model = mixture.GaussianMixture(3, random_state=0).fit(curved.to_numpy())
    residuals = misspec.check(model, rng.permutation(model.sample(3000)[0]), rng=0).residuals
    assert residuals.shape == (3000, 2)
    assert stats.kstest(residuals.ravel(), "norm").pvalue > 0.01
    law = stats.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]])
    assert ("shape", "x0") in kinds(misspec.check(law, rng.normal(size=(200, 2)), rng=0))


def test_a_classifier_is_checked_overall_and_along_each_input():
    linear = pytest.importorskip("sklearn.linear_model")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(21_000, 3)), columns=["dose", "age", "size"])
    y = np.where(rng.random(len(X)) < special.expit(2 * X.dose), "ill", "well")
    model = linear.LogisticRegression().fit(X[1000:], y[1000:])
    assert not misspec.check(model, (X[:1000], y[:1000]), rng=0).findings
    model.coef_ *= 2
    first = misspec.check(model, (X[:5000], y[:5000]), rng=0).findings[0]
    assert first.text.startswith("The model is overconfident")
    assert float(first.remedy.split()[4].strip(",")) == pytest.approx(2, abs=0.2)
    assert misspec.plot.finding(first).axes[0].has_data()

    chances = special.softmax(np.column_stack([X.dose, X.age**2 - 1, 0 * X.dose]), axis=1)
    y = (chances.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)
    first = misspec.check(linear.LogisticRegression().fit(X[1000:], y[1000:]), (X[:1000], y[:1000]), rng=0).findings[0]
    assert (first.kind, first.column) == ("shape", "age")
    assert "the class is 1" in first.text


def test_an_lmfit_result_is_checked_on_its_own_rows_or_on_new_ones():
    lmfit = pytest.importorskip("lmfit")
    rng = np.random.default_rng(0)
    x, new = np.linspace(0, 5, 20), rng.uniform(0, 5, 5000)
    y = 3 * np.exp(-x) + rng.normal(0, 0.05, 20)
    assert kinds(misspec.check(lmfit.models.LinearModel().fit(y, x=x), rng=0))[0] == ("shape", "x")
    right = lmfit.models.ExponentialModel().fit(y, x=x, amplitude=1, decay=2)
    assert not misspec.check(right, rng=0).findings
    # 5,000 rows would show the errors of a fit to 20, were they not allowed for.
    later = 3 * np.exp(-new) + rng.normal(0, 0.05, 5000)
    assert not misspec.check(right, (new, later), rng=0).findings
    assert misspec.check(stats.norm(right.eval(x=new), 0.05), later, rng=0).findings
    assert misspec.check(right, (new, 1.3 * later), rng=0).findings


@dataclass
class Simulator:
    rho: float = 0.0

    def loss(self, data):
        return (data["y"] - data["x"]) ** 2

    def simulate(self, data, *, rng):
        errors = signal.lfilter([np.sqrt(1 - self.rho**2)], [1, -self.rho], rng.normal(size=len(data["x"]) + 50))
        return {**data, "y": data["x"] + errors[50:]}


def test_a_simulator_is_checked_by_its_simulations():
    rng = np.random.default_rng(0)
    data = Simulator().simulate({"x": np.linspace(0, 10, 100)}, rng=rng)
    assert not misspec.check(Simulator(), data, rng=0).findings
    stray = {**data, "y": data["y"] + 12 * (np.arange(100) == 40)}
    first = misspec.check(Simulator(), stray, rng=0).findings[0]
    assert first.kind == "outlier"
    assert "row 40 " in first.text


def test_dependence_that_the_simulator_has_too_is_no_fault():
    data = Simulator(0.8).simulate({"x": np.linspace(0, 10, 60)}, rng=np.random.default_rng(0))
    assert kinds(misspec.check(Simulator(), data, simulations=100, rng=0))[0][0] == "autocorrelation"
    result = misspec.check(Simulator(0.8), data, simulations=100, rng=0)
    assert not result.findings
    assert "its own simulations" in result.notes[0]


@pytest.mark.parametrize("law", [stats.cauchy(), stats.poisson(2)])
def test_ranks_among_few_draws_give_normal_residuals(law):
    values = law.rvs((51, 20_000), random_state=0).astype(float)
    assert stats.kstest(misspec.check(from_draws(values[0], values[1:]), rng=0).residuals, "norm").pvalue > 0.01


def test_a_posterior_is_checked_as_if_each_row_were_left_out():
    rng = np.random.default_rng(0)
    y = rng.normal(size=4)
    means = rng.normal(y.mean(), 0.5, (20_000, 1))
    posterior = misspec.Posterior(
        stats.norm.logpdf(y, means), outcomes=y, replicated_outcomes=rng.normal(means, 1, (20_000, 4))
    )
    exact = (y - (y.sum() - y) / 3) / np.sqrt(1 + 1 / 3)
    np.testing.assert_allclose(misspec.check(posterior, rng=0).residuals, exact, atol=0.05)
    with pytest.raises(misspec.InputError, match="posterior_predictive"):
        misspec.check(misspec.Posterior(stats.norm.logpdf(y, means)))


def test_an_arviz_file_brings_its_own_draws(shared):
    pytest.importorskip("h5netcdf")
    result = misspec.check(misspec.Posterior.from_arviz(shared / "data/arviz/centered_eight.nc"), rng=0)
    assert result.residuals.shape == (8,)
    assert result.residuals.argmax() in (0, 6)
    assert not result.findings


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((misspec.Losses([1.0, 2], [1.0, 2]),), {}, "Losses hold no outcomes"),
        (({"a": stats.norm()}, [1.0, 2]), {}, "one model"),
        ((Simulator(),), {}, "needs data"),
        ((stats.norm(), [1.0]), {}, "at least 2 rows"),
        ((stats.norm(), [1.0, np.nan]), {}, "observation 1 is nan"),
        ((stats.norm(), [1.0, 2]), {"columns": ["x"]}, "no columns"),
        ((stats.norm(), [1.0, 2]), {"columns": {"x": [1, 2, 3]}}, r"shape \(3,\), for 2 outcomes"),
        ((stats.norm(), [1.0, 2]), {"simulations": 3}, "simulations must be"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(misspec.InputError, match=message):
        misspec.check(*arguments, **options)


def test_outcomes_that_cannot_be_read_are_refused():
    class Opaque:
        def loss(self, data):
            return np.zeros(3)

        def simulate(self, data, *, rng):
            return object()

    with pytest.raises(misspec.InputError, match="outcomes_of"):
        misspec.check(Opaque(), object())
