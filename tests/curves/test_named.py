import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

from misspec import InputError, MisspecWarning
from misspec.curves import Curve, fit, named_models
from misspec.curves.formulas import Formula
from misspec.curves.named import MODELS, SETS

CURVES = [name for name, entry in MODELS.items() if entry.has_input]
TRUTH = {
    **{"y0": 2, "r": 0.7, "top": 9, "bottom": 1, "half": 5, "turn": 4, "nu": 2, "ec50": 2, "hill": -2, "slope": 2.5},
    **{"control": 8, "plateau": 1, "s": 0.5, "boost": 1, "Vmax": 9, "Km": 1, "K": 2, "n": 2, "Ki": 6, "Bmax": 5},
    **{"Kd": 1, "nonspecific": 0.3, "B1": 3, "B2": 6, "K1": 0.2, "ratio": 12, "k": 0.3, "a": 2, "b": 0.6, "fast": 6},
    **{"slow": 3, "tau": 2, "beta": 0.6, "q": 0.5, "baseline": 1, "height": 9, "centre": 6, "fwhm": 0.9, "eta": 0.4},
    **{"skew": 0.3, "height2": 4, "centre2": 2, "fwhm2": 1.5, "period": 1.3, "a2": 1, "b2": -0.5, "period2": 3.1},
    **{"b0": 1, "b1": 2, "b3": 0.1, "b4": -0.02, "b5": 0.001},
}


def truth(text, x):
    values = {name: np.float64(value) for name, value in TRUTH.items()} | {"x": x, "dx": x, "x0": 0.0, "pi": np.pi}
    with np.errstate(all="ignore"):
        return Formula(text, "The formula")(values)


def test_every_model_belongs_to_a_set():
    assert {name for names in SETS.values() for name in names} == MODELS.keys()


@pytest.mark.parametrize("name", CURVES)
def test_the_starts_alone_lead_to_the_truth_in_any_units(name):
    rng = np.random.default_rng(1)
    x = np.concatenate([[0], np.sort(rng.uniform(0, 10, 119))])
    curve = truth(MODELS[name].formula, x)
    noise = rng.normal(0, 0.01 * curve.std(), x.size)
    for x_unit, y_unit in ((1e-9, 1e7), (1e5, -1e-12)):
        found = Curve(name, y="y").fit({"x": x * x_unit, "y": (curve + noise) * y_unit}, restarts=0)
        assert found.converged
        assert found.parameters["sigma"] / abs(y_unit) <= np.sqrt(np.mean(noise**2))


@pytest.mark.parametrize("name", SETS["dose-response"])
def test_effective_doses_lie_that_far_along_the_curve(name):
    entry = MODELS[name]
    untreated, utmost = truth(entry.formula, np.array([0, 1e30]))
    for quantity, text in entry.derived.items():
        share = (truth(entry.formula, truth(text, None)) - untreated) / (utmost - untreated)
        assert share == pytest.approx(int(quantity[2:]) / 100)


@pytest.mark.parametrize(
    "name", [name for name in CURVES if MODELS[name].derived.keys() & {"half_life", "area", "lag"}]
)
def test_derived_quantities_mean_what_they_say(name):
    entry = MODELS[name]
    derived = {quantity: truth(text, None) for quantity, text in entry.derived.items()}

    def curve(x):
        return truth(entry.formula, np.float64(x))

    if "half_life" in derived:
        assert curve(derived["half_life"]) == pytest.approx((curve(0) + curve(1e30)) / 2)
    elif "area" in derived:
        area = integrate.quad(lambda u: curve(6 + u) + curve(6 - u) - 2 * TRUTH["baseline"], 0, 1e4, points=[1, 4, 99])
        assert derived["area"] + derived.get("area2", 0) == pytest.approx(area[0], rel=1e-4)
    else:
        steepest = optimize.minimize_scalar(lambda x: (curve(x - 1e-4) - curve(x + 1e-4)) / 2e-4, bounds=(0, 10))
        assert derived["max_slope"] == pytest.approx(-steepest.fun)
        assert derived["lag"] == pytest.approx(steepest.x + (curve(steepest.x) - curve(-500)) / steepest.fun)


def test_inputs_far_from_0_and_columns_named_as_parameters():
    years = np.arange(1990.0, 2020)
    table = {"Year (AD)": years, "r": 5 * np.exp(0.1 * (years - 1990)) + np.cos(years) / 100}
    found = Curve("Exponential growth", y="r").fit(table, rng=0)
    assert found.curve.formula == "y0 * exp(r_ * (`Year (AD)` - 1990))"
    assert found.curve.derived == {"doubling_time": "log(2) / r_"}
    assert (found.parameters["y0"], found.parameters["r_"]) == pytest.approx((5, 0.1), rel=1e-3)


def test_a_named_model_takes_conditions_counts_and_log_doses():
    dose, drug = np.tile(np.arange(-10, -3.5, 0.5), 2), np.repeat(["weak", "strong"], 13)
    dead = np.random.default_rng(0).binomial(200, 1 / (1 + 10 ** (np.where(drug == "weak", -5.5, -8.5) - dose)))
    table = pd.DataFrame({"logM": dose, "drug": drug, "dead": dead, "n": 200})
    settings = {"noise": "binomial", "trials": "n", "per": {"ec50": "drug"}, "constants": {"bottom": 0, "top": 1}}
    found = Curve("log-logistic", y="dead", x="10^logM", **settings).fit(table, restarts=0)
    assert np.log10([found.parameters[f"ec50[{name}]"] for name in ("weak", "strong")]) == pytest.approx(
        [-5.5, -8.5], abs=0.1
    )
    assert found.curve.derived["EC50[weak]"] == "ec50[weak]"


def test_a_name_that_is_a_column_or_a_parameter_stays_a_formula():
    table = {"line": np.arange(9.0), "y": np.arange(9.0) + np.cos(np.arange(9))}
    assert list(Curve("line", y="y").fit(table, rng=0).parameters) == ["sigma"]
    assert list(Curve("constant", y="y", start={"constant": 0}).fit(table, rng=0).parameters) == ["constant", "sigma"]
    assert named_models("line", table, y="y")["line"].formula == "b0 + b1 * line"


def test_distributions_equal_scipys_fits():
    y = stats.gamma(3, scale=2e-6).rvs(80, random_state=0)
    peers = {"normal": stats.norm, "log-normal": stats.lognorm, "gamma": stats.gamma, "weibull": stats.weibull_min}
    peers |= {"exponential": stats.expon, "fisk": stats.fisk, "gumbel": stats.gumbel_r, "gev": stats.genextreme}
    curves = named_models("distribution", {"y": y}, y="y")
    assert curves.keys() == {*peers, "student-t"}
    for name, peer in peers.items():
        values = peer.fit(1e6 * y, **({} if name in ("normal", "gumbel", "gev") else {"floc": 0}))
        expected = peer.logpdf(1e6 * y, *values).sum() + y.size * np.log(1e6)
        assert curves[name].fit({"y": y}, restarts=0).log_likelihood == pytest.approx(expected, abs=1e-3)


def test_a_set_holds_only_models_that_suit_the_data():
    with pytest.warns(MisspecWarning, match="Left out: .*y >=? 0"):
        assert [*named_models("distribution", {"y": [-1.5, 2, 3]}, y="y")] == ["normal", "student-t", "gumbel", "gev"]
    counts = {"y": np.random.default_rng(0).poisson(np.repeat([0, 6], 40))}
    with pytest.warns(MisspecWarning):
        fits = fit(named_models("distribution", counts, y="y"), counts, restarts=0, rng=0)
    assert len(fits.models) == 4
    assert fits.models["zero-inflated-poisson"].parameters["extra_zeros"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        ("grwth", {}, "Did you mean 'growth'"),
        ("growth", {}, "needs its input.*'a', 'b'"),
        ("growth", {"x": "c"}, "no column 'c'"),
        ("dose-response", {"x": "a"}, r"needs x >= 0.*10\^"),
        ("gamma", {"noise": "poisson"}, "noise of its own"),
        ("logistic", {"x": "b", "start": {"tpo": 1}}, "Did you mean 'top'"),
    ],
)
def test_mistakes(names, settings, message):
    with pytest.raises(InputError, match=message):
        named_models(names, {"a": [-1, 0, 1], "b": [1, 2, 3], "y": [1, 2, 4]}, y="y", **settings)


def test_the_command_lists_and_tries_the_sets(cli, tmp_path):
    assert cli("models", "--json").json["sets"] == SETS
    assert "half_life = log(2) / k" in cli("models", "decay").out
    x = np.linspace(0, 20, 30)
    y = 10 * np.exp(-np.exp(-0.4 * (x - 6))) + np.random.default_rng(0).normal(0, 0.03, 30)
    pd.DataFrame({"time": x, "density": y, "well": 1}).to_csv(tmp_path / "growth.csv", index=False)
    options = "--x", "time", "--y", "density", "--try", "growth", "--model", "quadratic", "--restarts", 0, "--json"
    result = cli("compare", tmp_path / "growth.csv", *options).json
    assert "gompertz" in result["contenders"]
    assert not {"line", "quadratic", "logistic"} & set(result["contenders"])
    assert result["fits"]["gompertz"]["formula"] == "top * exp(-exp(-r * (time - turn)))"
