import numpy as np
import pandas as pd
import pytest
from scipy import stats

import misspec
from misspec import InputError, MisspecWarning
from misspec.curves import Curve, fit

RNG = np.random.default_rng(0)
X = RNG.permutation(np.linspace(0, 10, 40))
TABLE = pd.DataFrame({"x": X, "y": 2 * X + 1 + RNG.standard_normal(40), "subject": list("abcdefgh") * 5})
LINE = Curve("a * x + b", y="y", start={"a": 1, "b": 0})
MODELS = {"line": LINE, "flat": Curve("b", y="y", start={"b": 0})}


def by_hand(training, scored):
    """The textbook's prediction interval of a straight line."""
    n, x = len(training), training["x"]
    line = np.polynomial.Polynomial.fit(x, training["y"], 1)
    leverage = 1 / n + (scored["x"] - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum()
    scale = np.std(training["y"] - line(x), ddof=2) * np.sqrt(1 + leverage)
    return -stats.t(n - 2, line(scored["x"]), scale).logpdf(scored["y"])


@pytest.mark.parametrize(
    ("options", "fold"),
    [
        ({}, X.argsort().argsort() % 10),
        ({"folds": 4, "split": "blocks"}, np.arange(40) // 10),
        ({"folds": 1000}, np.arange(40)),
        ({"groups": "subject"}, np.arange(40) % 8),
        ({"groups": "Subject", "folds": 2, "split": "blocks"}, np.arange(40) % 8 // 4),
    ],
)
def test_each_row_is_scored_by_a_fit_to_the_other_folds(options, fold):
    expected = np.empty(40)
    for index in set(fold):
        expected[fold == index] = by_hand(TABLE[fold != index], TABLE[fold == index])
    fits = fit({"line": LINE}, TABLE, rng=0, **options)
    np.testing.assert_allclose(fits.held_out["line"].loss(TABLE), expected, rtol=1e-5)


def test_a_test_table_is_scored_by_the_fit_to_all_data():
    fits = fit(MODELS, TABLE[:25], test=TABLE[25:], groups="subject", rng=0)
    np.testing.assert_allclose(fits.held_out["line"].loss(fits.data), by_hand(TABLE[:25], TABLE[25:]), rtol=1e-6)
    with pytest.warns(MisspecWarning, match="only 8 groups"):
        result = fits.compare(rng=0)
    assert (result.n_observations, result.n_groups) == (15, 8)


def test_a_parameter_that_only_one_row_determines_learns_nothing_from_it():
    table = TABLE.assign(spike=np.eye(40)[7], y=TABLE["y"] + 100 * np.eye(40)[7])
    fits = fit({"spiked": Curve("a * x + b + h * spike", y="y", start={"a": 1, "b": 0, "h": 0})}, table, rng=0)
    assert fits.models["spiked"].loss(table)[7] < 2
    held_out = fits.held_out["spiked"]
    assert held_out.mean[7] == pytest.approx(2 * X[7] + 1, abs=1)
    assert held_out.scores.width[7] > 10 * held_out.scores.width[8]


def test_the_verdict_is_that_of_compare_whatever_the_order_of_rows_and_models():
    fits = fit(MODELS, TABLE, rng=0)
    assert isinstance(fits.held_out["line"], misspec.Candidate)
    result = fits.compare(rng=1)
    assert (result.kept, result.rejected) == (["line"], ["flat"])
    pd.testing.assert_frame_equal(result.table, misspec.compare(fits.held_out, fits.data, rng=1).table)
    other = fit(dict(reversed(MODELS.items())), TABLE.sort_values("x"), rng=0).compare(rng=1)
    np.testing.assert_allclose(other.table["risk"], result.table["risk"], rtol=1e-6)


def test_criteria_count_the_noise_and_use_the_held_out_losses():
    fits = fit(MODELS, TABLE, rng=0)
    with pytest.warns(MisspecWarning, match="only 40 observations"):
        row = fits.criteria(rng=0, mdl_samples=8).table.loc["line"]
    sigma = np.std(TABLE["y"] - np.polynomial.Polynomial.fit(X, TABLE["y"], 1)(X))
    assert row["aic"] == pytest.approx(40 * np.log(2 * np.pi * np.e * sigma**2) + 2 * 3)
    assert row["elpd_held_out"] == pytest.approx(-fits.held_out["line"].loss(TABLE).sum())


def test_held_out_predictions_refuse_other_rows():
    with pytest.raises(InputError, match=r"belong to the rows of fits\.data"):
        fit(MODELS, TABLE, rng=0).held_out["line"].loss(TABLE[::-1])


def test_folds_that_do_not_converge_are_reported(monkeypatch):
    monkeypatch.setattr("misspec.fitting.optimiser._optimise._PARTIAL_STEPS", 1)
    with pytest.warns(MisspecWarning, match="of the 10 fits that hold rows out did not converge"):
        fits = fit({"power": Curve("a * x^b", y="y", start={"a": 1, "b": 2})}, TABLE, rng=0)
    assert not fits.to_dict()["power"]["converged"]


def test_a_model_that_cannot_be_fitted_is_not_judged_and_the_others_are():
    broken = Curve("a * log(x - 5)", y="y", start={"a": 1})
    with pytest.warns(MisspecWarning, match="'broken' is not judged: at the starting values"):
        fits = fit({**MODELS, "broken": broken}, TABLE, rng=0)
    with pytest.warns(MisspecWarning, match="'broken' is not judged"):
        standing = fits.compare(rng=0).table["standing"]
    assert dict(standing) == {"line": "best", "flat": "rejected", "broken": "not judged"}


@pytest.mark.filterwarnings("ignore:No c passed")
def test_the_calibration_s_options_reach_it(tmp_path):
    fits = fit(MODELS, TABLE, restarts=0)
    fits.compare(c="auto", n_experiments=2, checkpoint=tmp_path, rng=0)
    assert any(tmp_path.iterdir())
    with pytest.raises(InputError, match="n_experiments concerns the calibration"):
        fits.compare(n_experiments=2)


def test_a_narrow_density_against_counts_is_doubted():
    models = {"counts": Curve("b", y="y", start={"b": 1}, noise="poisson"), "smooth": MODELS["flat"]}
    with pytest.warns(MisspecWarning, match="narrower than half a count"):
        fit(models, {"y": np.tile([0, 0, 0, 0, 0, 0, 1], 6)}, rng=0)


@pytest.mark.parametrize(
    ("models", "table", "options", "message"),
    [
        ({**MODELS, "other": Curve("b", y="x", start={"b": 0})}, TABLE, {}, "same column"),
        ({"line": "a * x"}, TABLE, {}, "Expected a Curve"),
        ({"line": LINE}, TABLE[:3], {}, "Model 'line': A fit sees only 2 of the 3 rows"),
        (MODELS, TABLE, {"folds": 1}, "folds must be"),
        (MODELS, TABLE.assign(subject="a"), {"groups": "subject"}, "only one group"),
        (MODELS, TABLE, {"test": TABLE[["y"]]}, "Model 'line': 'x' is neither"),
        (MODELS, {"x": X, "y (V)": X}, {"test": {"x": X, "y (mV)": X}}, r"no column 'y \(V\)'"),
        (
            {"line": Curve("a * x + b", y="y", start={"a": 0, "b": 9}, noise="poisson")},
            {"x": [1, 2, 3, 4, 50], "y": [40, 30, 20, 10, 1]},
            {},
            "Fitted without row 4, it cannot score that row",
        ),
    ],
)
def test_refusals(models, table, options, message):
    with pytest.raises(InputError, match=message):
        fit(models, table, rng=0, **options)
