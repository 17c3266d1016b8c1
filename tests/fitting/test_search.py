"""The best optimum from a poor start. The truth is least squares begun at the true values, or a full scan."""

import tomllib

import numpy as np
import pytest
from scipy import optimize

from misspec import MisspecWarning
from misspec.curves import Curve
from misspec.data import read_table

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


@pytest.mark.parametrize(
    ("case", "right"),
    [
        ("sine", {"w": (1.37006, 1e-5), "A": (2.0, 1e-3), "phi": (0, np.pi), "sigma": (0.2728, 1e-4)}),
        ("step-on-a-row", {"y0": (1923.5, 0.5), "a": (1096.1, 0.1), "b": (-240.5, 0.1), "sigma": (35.28, 0.01)}),
        ("step", {"x0": (137.5, 0.5), "a": (1.002, 1e-3), "b": (3.033, 1e-3), "sigma": (0.2571, 1e-4)}),
        ("floor", {"w": (7.311, 0.009), "h": (2.001, 1e-3), "sigma": (0.1529, 1e-4)}),
        ("unix-time", {"c": (1.1393e-7, 1e-11), "sigma": (0.05295, 1e-5)}),
        ("years", {"b": (0.2499, 1e-4), "sigma": (5.062, 1e-3)}),
        ("peak", {"A": (79.8, 0.1), "mu": (656.305, 1e-3), "s": (1.221, 1e-3), "sigma": (1.962, 1e-3)}),
        ("cliff", {"top": (99.6, 0.05), "bottom": (4.3, 0.05), "ec50": (4.86, 2.43)}),
    ],
)
def test_everyday_fits(shared, case, right):
    folder = shared / "cases/reports"
    stated = tomllib.loads((folder / f"{case}.toml").read_text())
    fit = Curve(y=stated["y"], **next(iter(stated["models"].values()))).fit(read_table(folder / stated["data"]), rng=0)
    assert fit.converged
    for name, (value, tolerance) in right.items():
        assert fit.parameters[name] == pytest.approx(value, abs=tolerance), name


def noisy(function, x, truth, sigma):
    return {"x": x, "y": function(x, *truth) + np.random.default_rng(0).normal(0, sigma, len(x))}


def assert_best(curve, function, data, truth):
    best = optimize.curve_fit(function, data["x"], data["y"], truth, ftol=1e-14, xtol=1e-14)[0]
    fit = curve.fit(data, rng=0)
    assert fit.converged
    assert list(fit.parameters.values())[: len(truth)] == pytest.approx(best, rel=1e-4)
    return fit


def wave(x, a, period, phase):
    return a * np.sin(2 * np.pi * x / period + phase)


@pytest.mark.parametrize("formula", ["a * sin(2 * pi * x / period + phase)", wave])
@pytest.mark.parametrize("even", [True, False])
def test_a_period_with_no_start_is_the_slowest_alias_with_a_positive_amplitude(formula, even):
    x = np.arange(80.0) if even else np.sort(np.random.default_rng(1).uniform(0, 80, 80))
    data = noisy(wave, x, (3, 4.7, 1), 0.5)
    assert_best(Curve(formula, y="y", start=["a", "period", "phase"]), wave, data, (3, 4.7, 1))


def test_more_cycles_than_the_search_takes_rows():
    data = noisy(wave, np.arange(5_000.0), (1, 4.31, 1), 0.5)
    assert_best(Curve("a * sin(2 * pi * x / p + f)", y="y", start={"a": 1, "p": 7, "f": 0}), wave, data, (1, 4.31, 1))


def test_a_dip_of_a_few_rows_among_many():
    def dip(x, depth, place, width, level):
        return level - depth * np.exp(-(((x - place) / width) ** 2))

    data = noisy(dip, np.linspace(0, 1e-3, 10_000), (5, 7e-4, 4e-7, 9), 0.3)
    curve = Curve("d - a * exp(-((x - m) / w)^2)", y="y", start=dict.fromkeys("amwd", 1))
    assert_best(curve, dip, data, (5, 7e-4, 4e-7, 9))


def test_a_step_in_counts_matches_a_scan_of_every_position():
    x = np.arange(120.0)
    y = np.random.default_rng(2).poisson(np.where(x > 83, 0.8, 3.0))
    halves = [np.split(y, [cut]) for cut in range(1, 110)]
    cut = 1 + np.argmax([sum(half.sum() * np.log(half.mean() or 1) for half in both) for both in halves])
    curve = Curve("exp(a + b * (x > x0))", y="y", start={"a": 0, "b": 0, "x0": 5}, noise="poisson")
    with pytest.warns(MisspecWarning, match=f"Every value from {cut - 1} to {cut} gives this fit"):
        fit = curve.fit({"x": x, "y": y}, rng=0)
    assert np.exp(fit.parameters["a"]) == pytest.approx(y[:cut].mean())
    assert np.isnan(fit.errors["x0"])


def test_parameters_beside_undetermined_ones_keep_their_errors():
    x = np.repeat(3.0 ** np.arange(8), 4)
    y = np.where(x < 50, 100, 5) + np.tile([-1, 1, -2, 2], 8)
    start = {"low": 0, "top": 90, "ec50": 1, "h": 1}
    fit = Curve("low + (top - low) / (1 + (x / ec50)^h)", y="y", start=start, sigma=2).fit({"x": x, "y": y}, rng=0)
    assert [fit.errors["top"], fit.errors["low"]] == pytest.approx([2 / 16**0.5] * 2, rel=1e-3)
    assert "do not determine ec50, h:" in fit.warnings[-1]


def test_two_peaks_of_one_height_are_both_reported():
    x = np.arange(200.0)
    y = 5 * np.exp(-((x - 50) ** 2) / 8) + 4.99 * np.exp(-((x - 150) ** 2) / 8)
    fit = Curve("a * exp(-(x - m)^2 / 8)", y="y", start={"a": 1, "m": 1}, sigma=1).fit({"x": x, "y": y}, rng=0)
    ((other, log_likelihood),) = fit.other_optima
    assert (fit.parameters["m"], other["m"]) == pytest.approx((50, 150), abs=1e-2)
    assert fit.log_likelihood - log_likelihood == pytest.approx((25 - 4.99**2) * np.sqrt(np.pi), rel=1e-2)
    assert "Another optimum fits about as well" in fit.warnings[-1]


def test_a_fit_that_stalls_where_there_is_no_slope_has_not_converged():
    x = np.arange(400.0, 500)
    data = {"x": x, "y": 1 + 5 * np.exp(-((x - 450) ** 2) / 8) + np.cos(x**2) / 10}
    fit = Curve("c + a * exp(-(x - m)^2 / 8)", y="y", start=dict.fromkeys("cam", 1)).fit(data, restarts=0)
    assert not fit.converged
    assert "no effect" in fit.warnings[0]


@pytest.mark.parametrize(("formula", "names"), [("a * exp(-jd / b)", "ab"), ("a + b*jd + c*jd^2 + d*jd^3", "abcd")])
def test_a_curve_that_float64_cannot_hold_names_the_input(formula, names):
    day = np.arange(30.0)
    data = {"jd": 2_460_000 + day, "y": 10 * np.exp(-day / 8) + np.cos(day**2) / 20}
    fit = Curve(formula, y="y", start=dict.fromkeys(names, 1)).fit(data, rng=0)
    assert not fit.converged
    assert "(jd - 2460000)" in fit.warnings[0]


def test_an_easy_fit_does_not_pay_for_the_search():
    calls = []

    def decay(x, a, tau):
        calls.append(tau)
        return a * np.exp(-x / tau)

    data = noisy(decay, np.linspace(0, 10, 100), (5, 3), 0.1)
    counts = []
    for restarts in (0, 16):
        calls.clear()
        Curve(decay, y="y", start={"a": 4, "tau": 2}).fit(data, restarts=restarts, rng=0)
        counts.append(len(calls))
    assert counts[0] == counts[1]


def test_the_search_keeps_within_the_bounds():
    seen = []

    def bounded(x, a, period, phase):
        seen.append((a, period, phase))
        return wave(x, a, period, phase)

    bounds = {"a": (0.5, 9), "period": (3, 30), "phase": (-4, 4)}
    data = noisy(wave, np.arange(80.0), (3, 4.7, 1), 0.5)
    assert_best(Curve(bounded, y="y", start={"a": 1, "period": 20, "phase": 0}, bounds=bounds), wave, data, (3, 4.7, 1))
    assert (np.min(seen, axis=0) >= [0.5, 3, -4]).all()
    assert (np.max(seen, axis=0) <= [9, 30, 4]).all()


def test_a_period_between_wide_bounds_on_clustered_times():
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0, 7_000, 40)[:, None] + rng.uniform(0, 0.1, (40, 3)), axis=None)
    data = noisy(wave, x, (3, 75.7, 1), 0.5)
    data["error"] = rng.uniform(0.5, 0.50001, x.size)
    formula, bounds = "a * sin(2 * pi * x / p + f)", {"p": (2, 3_000)}
    curve = Curve(formula, y="y", sigma="error", start=["a", "p", "f"], bounds=bounds)
    assert_best(curve, wave, data, (3, 75.7, 1))


@pytest.mark.parametrize("seed", range(4))
def test_rounded_times_do_not_let_a_faster_alias_win(seed):
    x = np.linspace(0, 100, 150)
    data = noisy(wave, x, (3, 4.7, 1), 0.3) | {"x": x.round(3)}
    fit = Curve("a * sin(w * x + f)", y="y", start={"a": 1, "w": 1.5, "f": 0}).fit(data, rng=seed)
    assert fit.parameters["w"] == pytest.approx(2 * np.pi / 4.7, rel=1e-2)
