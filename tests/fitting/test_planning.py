"""Plans against the classical optimal designs, and averages against direct optimisation."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from misspec import InputError, MisspecWarning
from misspec.curves import Curve, fit
from misspec.fitting import mixed_interval, resampled_weights, stacking_weights

LINE = Curve("a + b * x", y="y", start={"a": 0, "b": 1}, sigma=0.1, derived={"middle": "a + b / 2"})
PARABOLA = LINE.replace(
    formula="a + b * x + c * x^2", start={"a": 0, "b": 1, "c": 0}, derived={"middle": "a + b / 2 + c / 4"}
)
X = np.linspace(0, 1, 12)


@pytest.fixture(scope="module")
def close():
    """A bend that is far too slight for these rows. Its fitted size is exactly 0.1."""
    noise, design = np.random.default_rng(0).normal(0, 0.1, X.size), np.vander(X, 3)
    noise -= design @ np.linalg.lstsq(design, noise)[0]
    return fit({"line": LINE, "parabola": PARABOLA}, pd.DataFrame({"x": X, "y": X + 0.1 * X**2 + noise}), rng=0)


def test_a_bend_is_sought_at_the_ends_and_in_the_middle_with_the_power_of_the_z_test(close):
    plan = close.plan({"x": (0, 1)}, rng=0)
    assert plan.rows == plan.table.rows.sum()
    shares = plan.table.groupby(np.round(2 * plan.table.x) / 2).rows.sum() / plan.rows
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.25], atol=0.06)
    x = np.append(X, plan.table.x.repeat(plan.table.rows))
    error = 0.1 * np.sqrt(np.linalg.inv(np.vander(x, 3).T @ np.vander(x, 3))[0, 0])
    assert stats.norm.cdf(0.1 / error - 2) == pytest.approx(plan.pairs.power["parabola", "line"], abs=0.04)
    assert 0.8 <= plan.pairs.power["parabola", "line"] < 0.85
    # The variance of a parabola's bend is 160 / 64 times as large on 33 evenly spread sites.
    assert plan.even_rows / plan.rows == pytest.approx(160 / 64, rel=0.1)
    assert "If line is right, parabola can copy it" in str(plan)
    assert (
        close.plan({"x": (0, 3)}, rng=0).rows < plan.rows / 10 < close.plan({"x": (0, 1)}, power=0.95, rng=0).rows / 14
    )


def test_it_says_when_no_experiment_would_do_and_when_none_is_needed(close):
    assert close.plan({"x": {0, 1}}, rng=0).rows is None
    flat = Curve("a", y="y", start={"a": 0}, sigma=0.1)
    assert fit({"line": LINE, "flat": flat}, close.data, rng=0).plan(rng=0).rows == 0


def test_a_plan_chooses_among_labels_and_for_counts():
    data = {"group": np.repeat(["a", "b"], 10), "y": np.array([3, 5] * 5 + [4, 5] * 5)}
    shared = Curve("m", y="y", start={"m": 1}, noise="poisson")
    plan = fit({"same": shared, "own": shared.replace(per={"m": "group"})}, data, rng=0).plan(rng=0)
    assert list(plan.table.group) == ["a", "b"]
    # Two Poisson means of 4 and 4.5 need about this many rows in all.
    assert plan.rows + 20 == pytest.approx(4 * 4.25 * (2 + 0.84) ** 2 / 0.5**2, rel=0.12)


def test_what_a_plan_cannot_do_is_named(close):
    for arguments, message in (
        ({"ranges": {"x": (1, 0)}}, "a low and a higher number"),
        ({"ranges": {"y": (0, 1)}}, "No contender uses 'y'"),
        ({"power": 80}, "power must be"),
        ({"models": ["line", "parabol"]}, "Did you mean 'parabola'"),
    ):
        with pytest.raises(InputError, match=message):
            close.plan(**{"models": ["line", "parabola"]} | arguments)
    series = fit({"line": LINE, "ar": LINE.replace(correlation="ar1")}, close.data, rng=0)
    with pytest.raises(InputError, match=r"'ar' has AR\(1\) errors"):
        series.plan(models=["line", "ar"])


def test_the_command_prints_the_plan(close, cli, tmp_path):
    close.data.to_csv(tmp_path / "rows.csv", index=False)
    models = ["--model", "line=a + b * x", "--model", "parabola=a + b * x + c * x^2", "--start", "a=0,b=1,c=0"]
    command = ["plan", tmp_path / "rows.csv", "--y", "y", "--sigma", "0.1", *models]
    assert cli(*command, "--range", "x=0:3", "--json").json["rows"] == close.plan({"x": (0, 3)}, rng=0).rows
    assert "Measure" in cli(*command, "--range", "x=0,1,2").out
    assert "COLUMN=LOW:HIGH" in cli(*command, "--range", "x").err


def mixture_losses(n):
    rng = np.random.default_rng(0)
    y = rng.normal(np.where(rng.random(n) < 0.3, -1, 1))
    return -stats.norm.logpdf(y[:, None], [-1, 1, 6])


def test_stacking_finds_the_best_mixture():
    losses = mixture_losses(500)
    best = optimize.minimize_scalar(lambda w: -np.log(np.exp(-losses[:, :2]) @ [w, 1 - w]).sum(), bounds=(0, 1)).x
    np.testing.assert_allclose(stacking_weights(losses), [best, 1 - best, 0], atol=1e-4)
    np.testing.assert_allclose(stacking_weights(losses + 1e4), [best, 1 - best, 0], atol=1e-4)


def test_many_rows_are_resampled_as_few_are():
    y = np.random.default_rng(0).normal(size=2001)
    losses, rng = -stats.norm.logpdf(y[:, None] - y.mean(), [0, 0.4]), np.random.default_rng(0)
    few, many = resampled_weights(losses[:-1], None, rng), resampled_weights(losses, None, rng)
    assert stacking_weights(losses)[1] < 0.01 < many[1] == pytest.approx(few[1], abs=0.02)


def test_a_mixed_interval_leaves_the_stated_tails():
    values, weights = np.array([[0.0], [3.0]]), np.array([0.7, 0.3])
    reach = stats.norm.ppf(0.975) * np.array([[1.0], [2.0]])
    ends = mixed_interval(values, values - reach, values + reach, weights, 0.95)
    np.testing.assert_allclose(stats.norm.cdf(ends, [0, 3], [1, 2]) @ weights, [0.025, 0.975])
    assert mixed_interval(values, values - reach, np.array([[2.0], [np.inf]]), weights, 0.95)[1] == np.inf


def test_an_average_keeps_the_doubt_about_the_model(close):
    average, middle = close.average(rng=0), {"x": np.array([0.5])}
    own = {name: found.derived["middle"] for name, found in close.models.items()}
    value, (low, high) = average.derived["middle"]["value"], average.derived["middle"]["interval"]
    assert value == pytest.approx(sum(average.weights[name] * own[name]["value"] for name in own))
    assert average.predict(middle) == pytest.approx([value])
    np.testing.assert_allclose(np.ravel(average.band(middle)), [low, high], atol=1e-4)
    assert np.ptp(own["line"]["interval"]) <= high - low < np.ptp(own["parabola"]["interval"])
    assert "middle = 0.5" in str(average)
    with pytest.warns(MisspecWarning, match="c is not averaged"):
        close.average(["c"], rng=0)
    with pytest.raises(InputError, match="'EC50'"):
        close.average(["EC50"])
