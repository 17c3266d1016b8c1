import pickle

import numpy as np
import pytest
from scipy import special
from scipy.integrate import solve_ivp

from misspec import InputError, report
from misspec.curves import Curve, fit
from misspec.curves.equations import Equations, _rates

T = np.array([3.0, 0.0, 0.5, 10.0, 3.0, 24.0])


@pytest.fixture
def interpreted(monkeypatch):
    monkeypatch.setattr(_rates, "_has_numba", lambda: False)


def solved(formula, rates, initial, time="x", let=None, **values):
    equations = pickle.loads(pickle.dumps(Equations(formula, time, rates, initial, let or {})))
    with np.errstate(all="ignore"):
        return equations({name: np.asarray(value) for name, value in ({"x": T} | values).items()})


@pytest.mark.parametrize(("amount", "hour"), [(1.0, 1.0), (1e-15, 3.6e9), (1e12, 1e-9)])
def test_two_compartments_equal_their_closed_form_in_any_units(amount, hour):
    ka, ke, dose = np.array([[1.5], [0.2], [4e3]]), 0.1, amount * np.array([1, 1, 2, 2, 3, 1.0])
    rates, initial = {"G": "-ka * G", "A": "ka * G - ke * A"}, {"G": "dose", "A": 0}
    found = solved("A", rates, initial, x=T * hour, ka=ka / hour, ke=ke / hour, dose=dose)
    np.testing.assert_allclose(found, dose * ka / (ka - ke) * (np.exp(-ke * T) - np.exp(-ka * T)), rtol=2e-8)


def test_robertsons_stiff_reactions_equal_radau(interpreted):
    times = np.geomspace(1e-4, 1e7, 12)
    rates = {"a": "-k * a + 1e4 * b * c", "b": "k * a - 1e4 * b * c - 3e7 * b^2", "c": "3e7 * b^2"}

    def reactions(_, y):
        first, second = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-first, first - second, second]

    truth = solve_ivp(reactions, (0, 1e7), [1, 0, 0], "Radau", times, rtol=1e-7, atol=1e-16).y
    found = solved("a * b", rates, {"a": 1, "b": 0, "c": 0}, x=times, k=[[0.04], [0.05]])
    np.testing.assert_allclose(found[0], truth[0] * truth[1], rtol=1e-5)


def test_compiled_rates_equal_interpreted_ones(monkeypatch):
    one = [name for name, text in _rates._TEMPLATES.items() if name.isalnum() and text.count("{") == 1]
    terms = [f"{name}({1.5 if name == 'arccosh' else 0.2} + y / 9)" for name in one if name != "negative"]
    terms += [f"{name}(y, 0.3)" for name in ("arctan2", "hypot", "maximum", "minimum")] + ["y^3"]
    terms += [f"(y {sign} 7)" for sign in ("<", "<=", ">", ">=", "==", "!=", "%")] + ["where(y, -t, 1e999)"]
    rates = Equations("y", "x", {"y": " + ".join(terms)}, {"y": 1}, {})._rates
    arguments = 0.5, np.array([0.7, 1.9]), np.array([0.0, 9, 0, np.inf, 1, 9])
    assert rates.kernel() != rates._interpreted
    np.testing.assert_allclose(rates.kernel()(*arguments, np.empty(2)), rates._interpreted(*arguments, np.empty(2)))


@pytest.mark.parametrize(
    ("rate", "start", "expected"),
    [
        ("(7 < t < 7.0001) * 1e4", 0, T > 7),
        ("(abs(x - 7) < 1e-4) * 5e3", 0, T > 7),
        ("(t % 5 < 0.001) * 1e3", 0, np.ceil(T / 5)),
        ("t > lag", 0, np.maximum(T - np.array([[1.0], [2.0], [2.00001]]), 0)),
        ("exp(-((t - 7) / 0.1)^2)", 1, 1 + (T > 7) * 0.1 * np.sqrt(np.pi)),
        ("-sqrt(y)", 4, np.maximum(2 - T / 2, 0) ** 2),
        ("-y^0.5", 4, np.maximum(2 - T / 2, 0) ** 2),
        ("-y^2 - 0 * y^3", -0.01, 1 / (T - 100)),
        ("-j1(t)", 1, special.j0(T)),
        ("integral(exp(-u), u, 0, t)", 0, T + np.expm1(-T)),
        ("where(site == 'a', 1, 2)", 0, T * [1, 2, 2, 1, 2, 1]),
        (2, 1, 1 + 2 * T),
    ],
)
def test_rates_that_jump_run_out_or_follow_the_clock(interpreted, rate, start, expected):
    found = solved("y", {"y": rate}, {"y": start}, lag=[[1.0], [2.0], [2.00001]], site=list("abbaba"))
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=2e-8)


def test_time_may_be_a_formula_and_nothing_changes_before_0(interpreted):
    found = solved("y", {"y": "since"}, {"y": 1}, time="since", let={"since": "x - lag"}, lag=[[1.0], [4.0]])
    np.testing.assert_allclose(found, 1 + np.maximum(T - np.array([[1], [4]]), 0) ** 2 / 2, rtol=1e-8)


def test_bad_parameters_cost_bounded_work_and_spoil_no_others(monkeypatch):
    # The oscillator is sound, far too fast, impossible, explosive and sound again.
    w, growth = np.array([[1.0], [1e7], [np.nan], [1.0], [1.1]]), np.array([[0.0], [0], [0], [50], [0]])
    calls, kernel = [], _rates.Rates.kernel
    monkeypatch.setattr(_rates.Rates, "kernel", lambda self: lambda *given: calls.append(1) or kernel(self)(*given))
    found = solved("u", {"u": "w * v + growth * u^2", "v": "-w * u"}, {"u": 1, "v": 0}, w=w, growth=growth)
    np.testing.assert_allclose(found[[0, 4]], np.cos(w[[0, 4]] * T), atol=1e-7)
    assert np.isnan(found[1:4, -1]).all()
    assert len(calls) < 15_000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": None}, "need time"),
        ({"initial": {}}, "need initial"),
        ({"rates": "-y"}, "need rates"),
        ({"initial": {"Y": 1}}, "initial names 'Y'.*Did you mean 'y'"),
        ({"rates": {"y": "z", "z": "-y"}}, "initial lacks the state 'z'"),
        ({"initial": {"y": "2 * y"}}, "initial uses the state 'y'"),
        ({"initial": {"y": "t"}}, "initial uses the time"),
        ({"rates": {"y": "-k y"}}, r"rates, 'y' = '-k y'.*Write \* to multiply"),
        ({"formula": "k * x"}, "none of the states y"),
        ({"let": {"y": "1"}}, "both rates and let"),
    ],
)
def test_mistakes_name_the_setting(settings, message):
    with pytest.raises(InputError, match=message):
        Equations(**{"formula": "y", "time": "x", "rates": {"y": "-y"}, "initial": {"y": 1}, "let": {}} | settings)


@pytest.fixture(scope="module")
def doses():
    rng = np.random.default_rng(0)
    hours, subject = np.tile([0.5, 1, 2, 4, 8], 6), np.repeat(list("abcdef"), 5)
    dose, rate = np.repeat([[1.0, 2, 3, 1, 2, 3], 0.4 + 0.08 * rng.standard_normal(6)], 5, axis=1)
    return {
        "hours": hours,
        "subject": subject,
        "dose": dose,
        "y": dose * np.exp(-rate * hours) + rng.normal(0, 0.03, 30),
    }


DECAY = {"y": "y", "time": "hours", "rates": {"A": "-k * A"}, "initial": {"A": "dose"}, "start": {"k": 1}}


@pytest.mark.parametrize("settings", [{}, {"per": {"k": "subject"}}, {"random": {"k": "subject"}}], ids=str)
def test_a_fit_of_equations_equals_that_of_their_closed_form(doses, settings):
    closed = Curve("dose * exp(-k * hours)", y="y", start={"k": 1}, **settings).fit(doses, restarts=0)
    found = Curve("A", **DECAY, **settings).fit(doses, restarts=0)
    assert found.log_likelihood == pytest.approx(closed.log_likelihood, abs=1e-4)
    assert found.errors == pytest.approx(closed.errors, rel=0.01)
    assert found.intervals["sigma"] == pytest.approx(closed.intervals["sigma"], rel=0.01)


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_equations_reach_the_verdict_criteria_calibration_and_report(doses, tmp_path):
    rivals = {"first order": Curve("A", **DECAY), "line": Curve("dose - k * hours", y="y", start=["k"])}
    fits = fit(rivals, doses, folds=3, restarts=0, rng=0)
    verdict, calibration = fits.compare(rng=0), fits.calibrate(c=[0.5], n_experiments=2, rng=0)
    assert (verdict.contenders, fits.x, calibration.n_experiments) == (["first order"], "hours", 2)
    report.write(verdict, tmp_path / "page.html", fits, fits.criteria(rng=0), calibration)
    assert "dA/dt = -k * A" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": "hours - 1"}, "time is -0.5 on row 0.*Shift it"),
        ({"time": "3"}, "time uses no column"),
        ({"time": "hours / 24", "rates": {"A": "-k * hours * A"}}, "write t for the time"),
        ({"time": "hour"}, "Did you mean 'hours'"),
        ({"start": {"k": 1, "A": 1}}, "'A' is defined in rates"),
        ({"rates": {"A": "k * A^2"}, "start": {"k": 9}}, "equations"),
    ],
)
def test_mistakes_that_only_the_table_shows(doses, settings, message):
    with pytest.raises(InputError, match=message):
        Curve("A", **DECAY | settings).fit(doses, restarts=0)
