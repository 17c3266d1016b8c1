import numpy as np
import pytest

from misspec import InputError, plot
from misspec.curves import Curve, fit
from misspec.plot.curves import distributions
from misspec.report.curves import fits_page

X = np.linspace(1, 10, 30)
TABLE = {"x (s)": X, "z": np.cos(X), "y (V)": 2 * X + np.random.default_rng(0).standard_normal(30)}


def test_curves_and_held_out_residuals_are_drawn_best_first():
    models = {
        "far": Curve("1000 * x + z", y="y", sigma=2),
        "line": Curve("a * x", y="y", start={"a": 1}, sigma="2 + 0 * z"),
    }
    fits = fit(models, TABLE, rng=0)
    top, first, second = plot.fits(fits).axes
    assert (top.get_xlabel(), top.get_ylabel()) == ("x (s)", "y (V)")
    assert top.get_ylim()[1] < 30
    _, smooth, marks = top.lines
    np.testing.assert_allclose(smooth.get_ydata(), fits.models["line"].parameters["a"] * smooth.get_xdata())
    np.testing.assert_allclose(marks.get_ydata(), 1000 * X + TABLE["z"])
    assert [axes.get_title("left") for axes in (first, second)] == ["line", "far"]
    np.testing.assert_allclose(second.lines[-1].get_ydata(), (TABLE["y (V)"] - 1000 * X - TABLE["z"]) / 2)


def test_each_condition_has_its_own_panel_curve_and_bands():
    table = TABLE | {"side": ["left", "right"] * 15, "y (V)": TABLE["y (V)"] * np.tile([1, 2], 15)}
    fits = fit({"line": Curve("a * x", y="y", start={"a": 1}, per={"a": "side"})}, table, restarts=0)
    *panels, _ = plot.fits(fits).axes
    for axes, side in zip(panels, ("left", "right"), strict=True):
        (dots, smooth), found = axes.lines, fits.models["line"]
        assert (axes.get_title("left"), dots.get_xdata().size) == (side, 15)
        np.testing.assert_allclose(smooth.get_ydata(), found.parameters[f"a[{side}]"] * smooth.get_xdata())
        for band, prediction in zip(axes.collections, (False, True), strict=True):
            top = found.band({"x": [10.0], "side": [side]}, prediction=prediction)[1]
            assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(top[0], rel=1e-4)


def test_a_function_of_several_columns_is_drawn_against_its_prediction():
    fits = fit({"plane": Curve("a * x + b * z", y="y", start={"a": 1, "b": 0})}, TABLE, restarts=0)
    top, _ = plot.fits(fits).axes
    np.testing.assert_allclose(top.lines[0].get_xdata(), fits.models["plane"].predict(TABLE))


def test_it_names_what_it_draws():
    with pytest.raises(InputError, match=r"misspec\.curves\.fit"):
        plot.fits(TABLE)


@pytest.mark.parametrize(("doses", "scale"), [([1, 2, 4, 8, 16, 32], "log"), ([1, 6, 12, 18, 24, 32], "linear")])
def test_a_dilution_series_gets_a_logarithmic_axis(doses, scale):
    line = Curve("a * x", y="y", start={"a": 1})
    fits = fit({"line": line}, {"x": doses, "y": [1, 3, 4, 9, 15, 33]}, restarts=0, rng=0)
    assert plot.fits(fits).axes[0].get_xscale() == scale


@pytest.mark.parametrize("ends", [(2.0, 2.0), (2.0, 0.2)])
def test_a_true_model_follows_kaplan_and_meier_even_if_one_group_is_followed_longer(ends):
    hot = np.repeat([0, 1], 1500)
    life, end = np.random.default_rng(0).exponential(np.where(hot, 0.5, 10)), np.take(ends, hot)
    table = {"hot": hot, "time": np.minimum(life, end), "alive": 1 * (life > end)}
    model = Curve("exp(a + b * hot)", y="time", start={"a": 1, "b": 0}, noise="exponential", censored="alive == 1")
    data, expected = distributions(fit({"true": model}, table, restarts=0), ["true"])[0].axes[0].lines
    # The estimate's standard error is about 0.01.
    np.testing.assert_allclose(np.interp(data.get_xdata(), *expected.get_data()), data.get_ydata(), atol=0.03)


def test_a_value_for_each_x_is_one_line_in_one_panel():
    table = {"x": np.tile([1, 2, 3], 10), "y": TABLE["y (V)"]}
    fits = fit({"free": Curve("a", y="y", start={"a": 1}, per={"a": "x"})}, table, x="x", restarts=0)
    top, _ = plot.fits(fits).axes
    x, mean = top.lines[1].get_data()
    assert top.get_xlabel() == "x"
    np.testing.assert_allclose(mean, table["y"].reshape(10, 3).mean(axis=0)[x.astype(int) - 1], rtol=1e-6)


def test_counts_and_their_predictions_share_a_scale_that_shows_the_zeros():
    counts = np.random.default_rng(0).poisson(np.exp(X - 4 + TABLE["z"]))
    model = Curve("exp(a * x + z + b)", y="n", start={"a": 1, "b": -4}, noise="poisson")
    top, _ = plot.fits(fit({"rate": model}, TABLE | {"n": counts}, restarts=0)).axes
    assert (top.get_xscale(), top.get_yscale()) == ("symlog", "symlog")
    assert top.get_ylim()[0] < counts.min() == 0


def test_the_legend_fits_the_picture():
    names = ["two-harmonics_ar1", "two-harmonics", "sine-on-slope", "damped-sine", "two-sines", "sine"]
    figure = plot.fits(fit({name: Curve(f"2 * x + {i}", y="y") for i, name in enumerate(names)}, TABLE, restarts=0))
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= figure.bbox.width


@pytest.mark.parametrize(
    ("formula", "settings", "words"),
    [
        ("a * x", {}, "and the light one"),
        ("a * x", {"censored": "x > 9"}, "The band shows"),
        ("a * x + z", {}, "against the best model's prediction"),
    ],
)
def test_the_caption_names_the_bands_that_are_drawn(formula, settings, words):
    fits = fit({"line": Curve(formula, y="y", start={"a": 1}, **settings)}, TABLE, restarts=0)
    assert words in fits_page(fits).sections[0].blocks[0].caption
