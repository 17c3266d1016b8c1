import numpy as np
import pandas as pd
import pytest
from scipy import stats

import misspec
from misspec import MisspecWarning
from misspec.curves import Curve, fit, named_models
from misspec.fitting.rivals._likelihood_ratio import _refitted, likelihood_ratio

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
LINE = Curve("a + b*x", y="y", start={"a": 0, "b": 1})
PARABOLA = Curve("a + b*x + c*x^2", y="y", start={"a": 0, "b": 1, "c": 0})
FLAT = Curve("a", y="y", start={"a": 0})


def bent(n, t, seed=0):
    """A table on which the parabola's last coefficient has exactly this t statistic."""
    x = np.linspace(-1, 1, n)
    basis = np.linalg.qr(np.c_[np.vander(x, 3, increasing=True), np.random.default_rng(seed).normal(size=n)])[0]
    return pd.DataFrame({"x": x, "y": x + t * basis[:, 2] + np.sqrt(n - 3) * basis[:, 3]})


def ratio(curves, table, name, level=0.05, restarts=0):
    estimates = {key: curve.fit(table, restarts=restarts, rng=0)._estimate for key, curve in curves.items()}
    return likelihood_ratio(estimates, restarts, name, [key for key in curves if key != name], level, 0)


def test_a_constant_is_behind_an_enzymes_curve_on_eight_rows():
    table = {"s": 2.0 ** np.arange(-1, 7), "v": [1.2, 2.1, 3.3, 4.9, 6.8, 8.0, 8.9, 9.4]}
    models = {"mm": Curve("V*s/(K+s)", y="v", start={"V": 10, "K": 4}), "flat": Curve("V", y="v", start={"V": 10})}
    result = fit(models, table, rng=0).compare(rng=0)
    assert (result.contenders, list(result.table["n_parameters"])) == (["mm"], [3, 2])


def test_the_ratio_of_nested_linear_models_is_the_f_test():
    models = {"line": LINE, "parabola": PARABOLA}
    assert ratio(models, bent(14, 1.5), "line") is None
    assert ratio(models, bent(14, 3), "line").rival == "parabola"
    assert ratio(models, bent(14, 8), "line").p_value == pytest.approx(2 * stats.t.sf(8, 11))
    assert ratio(models, bent(14, 8), "parabola") is None


def test_chance_gains_as_much_on_simulated_data_as_a_whole_fit_would():
    x = np.linspace(0, 10, 20)
    table = pd.DataFrame({"x": x, "y": 2 + 8 * np.exp(-x / 2) + np.random.default_rng(0).normal(0, 0.3, 20)})
    curves = named_models("decay", table, x="x", y="y")
    true, larger = (curves[name].fit(table, rng=0)._estimate for name in ("decay-to-plateau", "two-exponentials"))
    assert larger.undetermined  # its slow rate has run to zero, from where no descent returns
    outcomes = true.simulate(np.random.default_rng(1), 6)
    whole = [curves["two-exponentials"].fit(table.assign(y=y), rng=0).log_likelihood for y in outcomes]
    assert -_refitted(larger, outcomes).sum(axis=1) == pytest.approx(whole, abs=0.25)
    assert -larger.refit_many(outcomes)[1].sum(axis=1) != pytest.approx(whole, abs=0.25)


def test_a_parameter_that_comes_out_near_zero_is_no_evidence_against_its_model():
    result = fit({"line": LINE, "parabola": PARABOLA}, bent(200, 0), folds=200, restarts=0, rng=0).compare(rng=0)
    assert result.p_value.loc["line", "parabola"] < 0.05
    assert (result.contenders, result.simplest) == (["line", "parabola"], "line")


def test_uneven_noise_is_not_taken_for_a_bend():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 120)
    tables = [{"x": x, "y": x + rng.normal(size=120) * (0.05 + x**8)} for _ in range(40)]
    by_f_test = sum(
        2 * (PARABOLA.fit(t, restarts=0).log_likelihood - LINE.fit(t, restarts=0).log_likelihood) > 3.9 for t in tables
    )
    marked = sum(ratio({"line": LINE, "parabola": PARABOLA}, table, "line") is not None for table in tables)
    assert stats.binomtest(marked, 40, 0.05, alternative="greater").pvalue > 0.01
    assert stats.binomtest(by_f_test, 40, 0.05, alternative="greater").pvalue < 0.01


def test_rivals_that_are_equally_wrong_are_not_told_apart():
    # Each is far from the truth, so data simulated from either would condemn it.
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 16)
    models = {"up": Curve("a + b*exp(2*x)", y="y", start={"a": 0, "b": 1})}
    models["down"] = Curve("a + b*exp(-2*x) + c*sin(40*x)", y="y", start={"a": 0, "b": 1, "c": 0})
    assert not any(ratio(models, {"x": x, "y": 3 * x**2 + rng.normal(0, 0.3, 16)}, "up") for _ in range(10))
    assert ratio(models, {"x": x, "y": np.exp(-2 * x) + rng.normal(0, 0.1, 16)}, "up").rival == "down"


def runs():
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 12)
    parts = [
        pd.DataFrame({"x": x, "y": slope * x + rng.normal(0, 0.1, 12), "run": run})
        for run, slope in zip("abc", (3, -3, 0.0), strict=True)
    ]
    return pd.concat(parts, ignore_index=True).sample(frac=1, random_state=0)


def test_each_replication_is_fitted_on_its_own():
    table, models = runs(), {"line": LINE, "flat": FLAT}
    result = fit(models, table, restarts=0, rng=0).compare(replications="run", rng=0)
    assert result.contenders == ["line"]
    for run, rows in table.groupby("run"):
        alone = fit(models, rows, restarts=0, rng=0).compare(n_paths=8, rng=0).table["risk"]
        assert result.replications.difference.loc[run, "flat"] == pytest.approx(alone["flat"] - alone["line"])
    assert "each replication is fitted on its own" in str(result)


def test_replications_too_small_for_their_own_fits_share_one():
    fits = fit({"line": LINE, "flat": FLAT}, runs(), restarts=0, rng=0)
    result = fits.compare(replications=np.arange(36) // 2, rng=0)
    assert "share one fit" in str(result)
    np.testing.assert_allclose(result.table["risk"], fits.compare(rng=0).table["risk"])
    with pytest.raises(misspec.InputError, match="a label for each of the 36 rows"):
        fits.compare(replications=[1, 2])


def test_fits_warn_when_they_score_their_own_rows():
    table = bent(30, 1)
    fits = {"line": LINE.fit(table, rng=0), "parabola": PARABOLA.fit(table, rng=0)}
    with pytest.warns(MisspecWarning, match="'line' and 'parabola' are scored on rows that they were fitted to"):
        misspec.compare(fits, table[::-2], n_paths=8, rng=0)
    assert not fits["line"].has_seen(bent(30, 1, seed=1))


def test_a_needless_parameter_draws_no_hunt_for_outliers_and_no_empty_interval():
    conc = np.repeat(12.5 / 2.0 ** np.array([8, 6, 5, 4, 3, 2, 1, 0]), 2)
    density = [17, 18, 121, 124, 206, 215, 377, 374, 614, 609, 1019, 1001, 1334, 1364, 1730, 1710]
    rivals = {name: Curve(name, x="conc", y="density") for name in ("michaelis-menten", "substrate-inhibition")}
    fits = fit(rivals, {"conc": conc, "density": np.divide(density, 1000)}, rng=0)
    verdict = fits.compare(rng=0)
    assert len(verdict.contenders) == 2
    assert not [warning for warning in verdict.warnings if "outliers" in warning]
    assert "[not determined]" in next(line for line in str(fits).splitlines() if "best_x" in line)
