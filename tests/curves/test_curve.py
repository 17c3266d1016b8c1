import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import misspec
from misspec import InputError, MisspecWarning
from misspec.curves import Curve
from misspec.fitting import with_error

X = np.linspace(0, 10, 60)
NOISE = np.random.default_rng(0).standard_normal(X.size)
DECAY = 5 * np.exp(-X / 3) + 1
LINE = {"x": X, "y": 2 * X + 1 + NOISE}
AB = {"a": 1, "b": 1}
expecting_restarts = pytest.mark.filterwarnings("ignore:A restart beat")

# The settings of a noise model, and its law around the mean m with parameters p.
LAWS = {
    "gaussian": ({}, lambda m, p: stats.norm(m, p["sigma"])),
    "given sigma": ({"sigma": "0.1 + x / 10"}, lambda m, p: stats.norm(m, 0.1 + X / 10)),
    "sigma of the mean": ({"sigma": "s * sqrt(mean)"}, lambda m, p: stats.norm(m, p["s"] * np.sqrt(m))),
    "student-t": ({"noise": "student-t", "df": 3}, lambda m, p: stats.t(3, m, p["sigma"])),
    "student-t of the mean": ({"noise": "student-t", "sigma": "s * mean"}, lambda m, p: stats.t(4, m, p["s"] * m)),
    "poisson": ({"noise": "poisson"}, lambda m, p: stats.poisson(m)),
    "log-normal": ({"noise": "log-normal"}, lambda m, p: stats.lognorm(p["sigma"], scale=m)),
}


def noisy_decay(kind, rng):
    settings, law = LAWS[kind]
    start = {"a": 30, "t": 4} | ({"s": 0.5} if "mean" in settings.get("sigma", "") else {})
    data = {"x": X, "y": law(50 * np.exp(-X / 6), {"sigma": 0.3, "s": 0.2}).rvs(random_state=rng).astype(float)}
    return Curve("a * exp(-x / t)", y="y", start=start, **settings), data


def law_at(kind, parameters):
    return LAWS[kind][1](parameters["a"] * np.exp(-X / parameters["t"]), parameters)


def scipy_loss(kind, parameters, y):
    law = law_at(kind, parameters)
    return -(law.logpmf(y) if kind == "poisson" else law.logpdf(y))


@pytest.mark.parametrize("kind", LAWS)
def test_the_fit_is_the_maximum_of_scipys_likelihood(kind):
    curve, data = noisy_decay(kind, 1)
    fit = curve.fit(data, rng=0)
    assert isinstance(fit, misspec.Fittable)
    np.testing.assert_allclose(fit.loss(data), scipy_loss(kind, fit.parameters, data["y"]), rtol=1e-10, atol=1e-12)

    values, errors = (np.array(list(part.values())) for part in (fit.parameters, fit.errors))
    best = optimize.minimize(
        lambda z: scipy_loss(kind, dict(zip(fit.parameters, values + z * errors, strict=True)), data["y"]).sum(),
        np.ones(values.size),
    )
    assert np.abs(best.x).max() < 1e-3


@pytest.mark.parametrize("kind", LAWS)
def test_simulations_follow_the_law_and_errors_match_its_information(kind):
    curve, data = noisy_decay(kind, 2)
    fit, repeats = curve.fit(data, restarts=0), 1000
    many = fit.simulate({"x": np.tile(X, repeats)}, rng=3)
    y, law = many["y"].reshape(repeats, -1), law_at(kind, fit.parameters)
    ranks = law.cdf(y) - (law.pmf(y) * np.random.default_rng(4).random(y.shape) if kind == "poisson" else 0)
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-3

    # Fisher's information is the covariance of the score.
    def score(name):
        up, down = (
            scipy_loss(kind, {**fit.parameters, name: fit.parameters[name] * factor}, y) for factor in (1.0001, 0.9999)
        )
        return (up - down).ravel() / (2e-4 * fit.parameters[name])

    expected = np.linalg.inv(np.cov([score(name) for name in fit.parameters]) * X.size)
    expected *= X.size / (X.size - 2) if "sigma" in fit.parameters else 1
    np.testing.assert_allclose(list(fit.errors.values()), np.sqrt(np.diag(expected)), rtol=0.03)


def test_a_line_matches_the_closed_form():
    fit, truth = Curve("a * x + b", y="y", start=AB).fit(LINE, rng=0), stats.linregress(X, LINE["y"])
    assert [fit.parameters["a"], fit.parameters["b"]] == pytest.approx([truth.slope, truth.intercept], rel=1e-7)
    assert [fit.errors["a"], fit.errors["b"]] == pytest.approx([truth.stderr, truth.intercept_stderr], rel=1e-7)
    assert fit.parameters["sigma"] == pytest.approx(np.std(LINE["y"] - fit.predict({"x": X})))


def test_a_cubic_in_the_year_matches_an_orthogonal_fit():
    data = {"x": X + 2000, "y": X**3 + NOISE}
    fit = Curve("a*x^3 + b*x^2 + c*x + d", y="y", start=dict.fromkeys("abcd", 1)).fit(data, restarts=0)
    np.testing.assert_allclose(fit.predict(data), np.polynomial.Polynomial.fit(X, data["y"], 3)(X), atol=0.01)


@expecting_restarts
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e-30), (1, 1e30), (1e-9, 1), (1e6, 1e-6)])
def test_units_do_not_matter_even_from_the_same_start(x_unit, y_unit):
    curve, y = Curve("a * exp(-x / t) + b", y="y", start={"a": 1, "t": 1, "b": 0}), DECAY + 0.05 * NOISE
    plain, scaled = curve.fit({"x": X, "y": y}, rng=0), curve.fit({"x": X * x_unit, "y": y * y_unit}, rng=0)
    for name, unit in {"a": y_unit, "t": x_unit, "b": y_unit, "sigma": y_unit}.items():
        assert scaled.parameters[name] / unit == pytest.approx(plain.parameters[name], rel=1e-5)
        assert scaled.errors[name] / unit == pytest.approx(plain.errors[name], rel=1e-4)


def test_a_narrow_peak_at_a_unix_time_may_have_its_own_sigma():
    data = {"x": X + 1.7e9, "y": 3 * np.exp(-2 * (X - 6) ** 2) + 0.05 * NOISE}
    curve = Curve("a * exp(-(x - m)^2 / 2 / sigma^2)", y="y", start={"a": 1, "m": 1.7e9 + 5, "sigma": 1})
    fit = curve.fit(data, restarts=0)
    for name, truth in {"a": 3, "m": 1.7e9 + 6, "sigma": 0.5, "noise_sigma": 0.05}.items():
        assert abs(fit.parameters[name] - truth) < 3 * fit.errors[name] < 0.1


def test_restarts_escape_a_local_optimum_and_say_so():
    data = {"x": X, "y": np.sin(4.3 * X) + 0.1 * NOISE}
    curve = Curve("a * sin(w * x)", y="y", start={"a": 1, "w": 1}, bounds={"w": (0, 6)})
    assert curve.fit(data, restarts=0).parameters["sigma"] > 0.5
    with pytest.warns(MisspecWarning, match="A restart beat"):
        assert curve.fit(data, restarts=64, rng=0).parameters["w"] == pytest.approx(4.3, abs=0.02)


@pytest.mark.filterwarnings("ignore:The data do not determine s")
def test_an_extra_scatter_that_is_not_needed_converges_to_zero():
    data = {"x": X, "y": 2 * X + 0.5 * NOISE, "error": np.ones(X.size)}
    fit = Curve("a * x", y="y", start={"a": 1, "s": 1}, sigma="sqrt(error^2 + s^2)").fit(data, restarts=0)
    assert fit.converged
    assert fit.parameters == pytest.approx({"a": X @ data["y"] / (X @ X), "s": 0}, abs=1e-3)


def test_a_bound_holds_and_is_reported():
    y = 2 * X - 3 + NOISE
    with pytest.warns(MisspecWarning, match="b ended on its bound"):
        fit = Curve("a * x + b", y="y", start=AB, bounds={"b": (0, None)}).fit({"x": X, "y": y}, rng=0)
    assert (fit.parameters["a"], fit.parameters["b"]) == (pytest.approx(X @ y / (X @ X)), 0)
    assert math.isnan(fit.errors["b"])


@pytest.mark.parametrize(
    ("formula", "y", "doubt"),
    [
        ("a * b * x", LINE["y"], "do not determine a, b"),
        ("a * exp(-x / abs(b))", LINE["y"], "do not determine b:"),
        ("a * x + b", 2 * X + 1, "passes through the points"),
    ],
)
def test_doubts_are_warned_and_kept(formula, y, doubt):
    with pytest.warns(MisspecWarning, match=doubt):
        fit = Curve(formula, y="y", start=AB).fit({"x": X, "y": y}, rng=0)
    assert doubt in fit.warnings[0]


def test_a_fit_that_runs_out_of_steps_says_so(monkeypatch):
    monkeypatch.setattr("misspec.fitting.optimiser._optimise._MAX_STEPS", 1)
    with pytest.warns(MisspecWarning, match="did not converge"):
        fit = Curve("a * exp(-x / b)", y="y", start=AB).fit({"x": X, "y": DECAY}, restarts=0)
    assert not fit.converged


def test_a_python_function_sees_scalars_and_fits_as_its_formula_does():
    def decay(x, a, t, b=0.0, unused=7):
        assert np.ndim(a) == 0
        return a * np.exp(-x / math.exp(t)) + b

    start, data = {"a": 4, "t": 1, "b": 1, "s": 0.1}, {"x": X, "y": DECAY * (1 + 0.05 * NOISE)}
    ours = Curve(decay, y="y", start=start, sigma=lambda mean, s: s * mean).fit(data, restarts=0)
    text = Curve("a * exp(-x / exp(t)) + b", y="y", start=start, sigma="s * mean").fit(data, restarts=0)
    assert ours.parameters == pytest.approx(text.parameters, rel=1e-6)


def test_a_search_may_leave_a_function_s_domain_but_its_faults_show():
    fit = Curve(lambda x, d: math.sqrt(d) * x, y="y", start={"d": 3}).fit(LINE, rng=0)
    assert fit.parameters["d"] == pytest.approx((X @ LINE["y"] / (X @ X)) ** 2)
    with pytest.raises(ValueError, match="could not be broadcast"):
        Curve(lambda x, d: d * x + x[1:], y="y", start={"d": 3}).fit(LINE, rng=0)


@pytest.mark.parametrize("column", ["self", 1])
def test_any_column_can_be_simulated(column):
    table = pd.DataFrame({"x": X, column: LINE["y"]})
    simulated = Curve("a * x + b", y=str(column), start=AB).fit(table, restarts=0).simulate(table, rng=0)
    assert list(simulated) == list(table)
    assert (simulated[column] != table[column]).all()


def test_the_fittable_methods():
    priors = {"a": "Log-Uniform(0.1, 10)", "b": stats.norm(), "sigma": "uniform(1, 5)"}
    table = pd.DataFrame({"X (s)": X, "Y": LINE["y"]})
    fit = Curve("a * x + b", y="y", start=AB, prior=priors).fit(table, rng=0)
    assert (fit.prior["a"].median(), fit.prior["sigma"].support()) == (pytest.approx(1), (1, 5))
    moved = fit.with_parameters({"a": 0, "b": 0, "sigma": 2})
    np.testing.assert_allclose(moved.loss(table), -stats.norm(0, 2).logpdf(LINE["y"]))
    assert np.isposinf(fit.with_parameters({"sigma": -1}).loss(table)).all()
    assert moved.refit(table, rng=0).parameters == pytest.approx(fit.parameters, rel=1e-6)
    simulated = fit.simulate(table, rng=1)
    assert list(simulated) == list(table)
    assert (simulated["Y"] != table["Y"]).all()
    np.testing.assert_array_equal(table["Y"], LINE["y"])


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        ("a * xx + b", {}, "'xx' is neither a column nor a parameter.*Did you mean 'x'"),
        ("a * e^x + b", {}, r"write exp\("),
        ("a * x / X + b", {}, "would both be the column 'x'"),
        ("a * x + b", {"sigma": "0.1 * y"}, "write mean"),
        ("a * x + B", {}, "start names 'b'.*Did you mean 'B'"),
        ("a * x + b", {"start": {**AB, "x": 1}}, "both a column and a parameter"),
        ("a * x + b", {"start": {"a": 1, "b": math.inf}}, "start, 'b'"),
        ("a * x + b", {"constants": {"b": 1}}, "both start and constants"),
        ("a * x + b", {"constants": {"sigma": 1}}, "does not fix the width"),
        ("a * x + b", {"bounds": {"a": (2, 3)}}, "outside its bounds"),
        ("a * x + b", {"bounds": {"a": (3, 2)}}, "a low and a higher"),
        ("a * x + b", {"bounds": {"c": (0, 1)}}, "bounds names 'c'"),
        ("a * x + b", {"prior": {"a": "uniform(5, 1)"}}, "prior of 'a'"),
        ("a * x + b", {"noise": "cauchy"}, "noise must be one of"),
        ("a * x + b", {"noise": "poisson", "sigma": 1}, "no sigma"),
        ("a * x + b", {"noise": "poisson"}, "needs counts.*row 0"),
        ("a * x + b", {"sigma": 0}, "sigma must be"),
        ("a * x + b", {"sigma": "x"}, "row 0.*sigma is 0"),
        ("a * log(x) + b", {}, "row 0, the curve is -inf"),
        ("a * x + b * 9**9**9", {}, "the curve is inf"),
        (lambda x, a, b: np.ones((2, 2)), {}, r"shape \(2, 2\)"),
    ],
)
def test_bad_models_are_named(formula, settings, message):
    with pytest.raises(InputError, match=message):
        Curve(formula, y="y", **{"start": AB} | settings).fit(LINE, rng=0)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": X, "y": np.where(X > 9.9, np.nan, X)}, "row 59, column 'y'"),
        ({"x": X, "y": X[:-1]}, "one length"),
        ({"x": pd.Series(X), "y": pd.Series(X, index=X)}, "different labels"),
        ({"x": X[:2], "y": X[:2]}, "2 rows cannot determine 3"),
        ({"x": [], "y": []}, "no rows"),
        ("data.csv", "read_table"),
    ],
)
def test_bad_data_are_named(data, message):
    with pytest.raises(InputError, match=message):
        Curve("a * x + b", y="y", start=AB).fit(data, rng=0)


def test_values_are_rounded_by_their_errors():
    assert with_error(2.7250159, 7.6e-6) == "2.7250159 ± 0.0000076"
    assert with_error(-1.14e-5, 3.2e-5) == "(-1.1 ± 3.2)e-5"
    assert with_error(1.5, math.nan) == "1.5"
