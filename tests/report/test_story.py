import html
import re

import numpy as np
import pytest

import misspec
from misspec.curves import Curve, fit

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
X = np.linspace(0, 1, 40)
TABLE = {"x": X, "y": 3 * X + np.random.default_rng(0).normal(0, 0.2, 40)}
MODELS = {
    "<line>": Curve("a + b*x", y="y", start={"a": 0, "b": 1}),
    "bent": Curve("a + b*x + c*x^2", y="y", start={"a": 0, "b": 1, "c": 0}),
    "flat": Curve("a", y="y", start={"a": 0}),
}


def written(tmp_path, result, *more):
    return misspec.report.write(result, tmp_path / "page.html", *more).read_text(encoding="utf-8")


def headings(text):
    return [html.unescape(heading) for heading in re.findall("<h2>(.*?)</h2>", text)]


def test_the_story_runs_from_the_data_to_the_methods_and_folds_the_rest(tmp_path):
    fits = fit(MODELS, TABLE, folds=5, restarts=0, rng=0)
    verdict = fits.compare(n_paths=256, rng=0)
    text = written(tmp_path, verdict, fits)
    shown, folded = text.split('<details class="section">', 1)
    assert headings(shown) == [
        "Fits",
        "Which is better on these data?",
        "Would it win again?",
        f"The check of {verdict.best}",
        "Parameters",
        "What to measure next",
        "Methods, to paste into a paper",
    ]
    assert {"Can a model be ruled out for good?", "Parameters of the other models", "Settings"} <= set(headings(folded))
    assert "<section>" not in folded
    assert "<line>" not in text
    for fact in (
        "3 models",
        "40 observations of y",
        "5-fold cross-validation",
        f"NumPy {np.__version__}",
        "Econometrica 79",
    ):
        assert fact in shown


def test_one_model_has_a_story_without_a_verdict(tmp_path):
    text = written(tmp_path, fit({"steep": Curve("a * x^4", y="y", start={"a": 1})}, TABLE, rng=0))
    assert headings(text) == [
        "Fits",
        "What is wrong with steep",
        "Parameters",
        "Methods, to paste into a paper",
        "Settings",
    ]
    assert "Hansen" not in text


def test_losses_alone_are_told_how_many_rows_would_decide(tmp_path):
    lag = np.resize([1.0, -1.0], 100) + 1.4 / np.sqrt(99)
    text = written(tmp_path, misspec.compare({"a": misspec.Losses(np.zeros(100)), "b": misspec.Losses(lag)}))
    assert "about 400 rows like these" in text
    assert "Vuong" not in text
    assert "EMD" not in text
