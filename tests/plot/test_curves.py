import numpy as np
import pytest

from misspec import InputError, plot
from misspec.curves import Curve, fit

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


def test_it_names_what_it_draws():
    with pytest.raises(InputError, match=r"misspec\.curves\.fit"):
        plot.fits(TABLE)
