"""Labels, `per`, `let` and parameters with no start."""

import numpy as np
import pandas as pd
import pytest

from misspec import InputError
from misspec.curves import Curve, fit_file


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    site, lot = np.repeat(["north", "south", "far east"], 12), np.tile([1, 2], 18)
    x = rng.uniform(0, 5, 36)
    y = 2 * x + 3 * (site == "south") - (site == "far east") + 0.5 * (lot == 2) + rng.normal(0, 0.1 * lot)
    return pd.DataFrame({"x": x, "y": y, "site": site, "lot": lot})


def least_squares(table, *columns):
    return np.linalg.lstsq(np.column_stack(columns).astype(float), table.y)[0]


def test_per_equals_least_squares_on_indicators(table):
    fit = Curve("a + b * x", y="y", start={"a": 0, "b": 1, "a[south]": 2}, per={"a": "site"}).fit(table, rng=0)
    expected = least_squares(table, *(table.site == site for site in table.site.unique()), table.x)
    assert list(fit.parameters) == ["a[north]", "a[south]", "a[far east]", "b", "sigma"]
    np.testing.assert_allclose(list(fit.parameters.values())[:4], expected, rtol=1e-6)
    np.testing.assert_allclose(fit.predict({"x": [1], "site": ["south"]}), expected[1] + expected[3], rtol=1e-6)
    with pytest.raises(InputError, match="not for 'west'"):
        fit.predict({"x": [1], "site": ["west"]})


def test_a_level_held_fixed_is_the_reference_of_a_second_factor(table):
    curve = Curve("a + c + b * x", y="y", start=["b"], per={"a": "site", "c": "lot"}, constants={"c[1]": 0.25})
    fit = curve.fit(table, rng=0)
    expected = least_squares(table, table.x, table.lot == 2, *(table.site == site for site in table.site.unique()))
    assert fit.n_parameters == 6
    assert fit.parameters["c[2]"] == pytest.approx(expected[1] + 0.25)
    assert fit.predict({"x": [0], "site": ["north"], "lot": [1]}) == pytest.approx(expected[2])


def test_each_level_may_have_its_own_noise(table):
    curve = Curve("a + b * x", y="y", start={"a": 0, "b": 1}, per={"a": "lot", "b": "lot", "sigma": "lot"})
    fit = curve.fit(table, rng=0)
    for lot, rows in table.groupby("lot"):
        residuals = rows.y - np.polyval(np.polyfit(rows.x, rows.y, 1), rows.x)
        assert fit.parameters[f"sigma[{lot}]"] == pytest.approx(residuals.std(ddof=0), rel=1e-5)


def test_labels_and_let_serve_the_formula_and_sigma(table):
    let = {"south": "site == 'south'", "line(u)": "a + b * u"}
    curve = Curve("line(x) + d * south", y="y", let=let, start={"a": None, "b": "auto", "d": 1}, sigma="1 + south")
    weights = 1 / (1 + (table.site == "south"))
    expected = least_squares(table.assign(y=table.y * weights), weights, weights * table.x, weights * (weights < 1))
    np.testing.assert_allclose(list(curve.fit(table, rng=0).parameters.values()), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"per": {"a": "sight"}}, "per, 'a': .*Did you mean 'site'"),
        ({"per": {"A": "site"}}, "per names 'A', which the model does not use. Did you mean 'a'"),
        ({"per": "site"}, "per must map names"),
        ({"per": {"a": 1}}, "must be the name of a column"),
        ({"per": {"a": "y"}}, "measured column"),
        ({"per": {"a": "site"}, "bounds": {"a[South]": (0, 1)}}, r"bounds names 'a\[South\]'.*'a\[south\]'"),
        ({"start": {"a[north]": 1}}, "Name it in per"),
        ({"per": {"a": "lot"}, "constants": {"a[1]": 0, "a[2]": 0}}, "fixes every level"),
        ({"formula": "a * (site == 'North')"}, "No row has site == 'North'. Did you mean 'north'"),
        ({"formula": "a * (site == north)"}, "'north' is neither a column nor a parameter.*quotes"),
        ({"formula": "a == 'north'"}, "no column"),
        ({"let": {"a": "2"}}, "'a' is defined in let"),
        ({"x": "x"}, "input of a named model"),
    ],
)
def test_mistakes(table, settings, message):
    with pytest.raises(InputError, match=message):
        Curve(**{"formula": "a * x", "y": "y", "start": {"a": 1}} | settings).fit(table, rng=0)


def test_settings_at_the_top_reach_the_models_that_can_use_them(table, tmp_path):
    table.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "models.toml").write_text(
        """
        data = "data.csv"
        y = "y"
        restarts = 0
        formula = "a + slope * x"
        start = { a = 0, b = 1 }
        let = { slope = "exp(b)" }
        per = { a = "site" }
        derived = { gap = "a[south] - a[north]", doubled = "2 * slope" }
        [models.top]
        [models.pooled]
        per = false
        [models.own_slope]
        start = { slope = "auto" }
        [models.through_0]
        formula = "b * x"
        """
    )
    fits = fit_file(tmp_path / "models.toml", rng=0).models
    levels = ["a[north]", "a[south]", "a[far east]"]
    assert {name: ([*fit.parameters][:-1], [*fit.curve.derived]) for name, fit in fits.items()} == {
        "top": ([*levels, "b"], ["gap", "doubled"]),
        "pooled": (["a", "b"], ["doubled"]),
        "own_slope": ([*levels, "slope"], ["gap", "doubled"]),
        "through_0": (["b"], ["doubled"]),
    }
    assert fits["top"].log_likelihood == pytest.approx(fits["own_slope"].log_likelihood)


def test_options_state_conditions(table, tmp_path, cli):
    table.to_csv(tmp_path / "data.csv", index=False)
    models = "--model", "own=a + b * x", "--model", "south=a + b * x + d * far"
    options = "--per", "own.a=site", "--start", "a=0,b=auto,d=1", "--set", "south.let.far=site == 'south'"
    result = cli("compare", tmp_path / "data.csv", "--y", "y", *models, *options, "--set", "folds=3", "--json").json
    assert result["best"] == "own"
    assert result["fits"]["south"]["formula"] == "a + b * x + d * far; far = site == 'south'"
