import re

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import misspec
from misspec import Outcomes
from misspec.selection.checks._residuals import Residuals, randomised
from misspec.selection.checks._scene import scene_of
from misspec.selection.checks._unseen import detectable
from misspec.selection.checks.faults import _groups, _order, _tails, all_tests


def least_squares(table, y, design=None, sigma=None):
    """A line in x, or any design, fitted to these very rows."""
    design = np.vander(table.x, 2) if design is None else design
    y = np.asarray(y, dtype=float)
    centre = design @ np.linalg.lstsq(design, y)[0]
    width = sigma or np.std(y - centre)
    return Outcomes.from_distribution(
        y,
        stats.norm(centre, width),
        columns=table,
        inputs=["x"],
        slopes={f"p{j}": column / width for j, column in enumerate(design.T)},
        width_rows=np.inf if sigma else 0,
    )


def rows(n=300, seed=0):
    rng = np.random.default_rng(seed)
    batch = np.array(list("abcdef"))[rng.integers(6, size=n)]
    return pd.DataFrame({"x": np.linspace(0, 10, n), "w": rng.normal(size=n), "batch": batch}), rng


def filtered(errors, rho):
    from scipy.signal import lfilter

    return lfilter([1], [1, -rho], errors)


@pytest.mark.parametrize(
    ("kind", "column", "words", "make"),
    [
        ("shape", "x", "below the model from", lambda t, e: e + 0.1 * (t.x - 5) ** 2),
        ("shape", "x", "step up by 3", lambda t, e: e / 10 + 3 * (t.x > 6)),
        ("shape", "x", "with a period of 2", lambda t, e: e / 3 + np.sin(np.pi * t.x)),
        ("shape", "w", "fall with w (which the model does not use)", lambda t, e: e - t.w),
        ("spread", "mean", "The scatter grows with the mean", lambda t, e: e * (2 + t.x) / 10),
        ("spread", "batch", "for c", lambda t, e: e * np.where(t.batch == "c", 4, 1)),
        ("tails", None, "heavier", lambda t, e: stats.t.ppf(special.ndtr(e), 2.5)),
        ("tails", None, "skewed towards low", lambda t, e: -np.exp(e / 2)),
        ("tails", None, "lighter", lambda t, e: special.ndtr(e)),
        ("outlier", None, "row 17 ", lambda t, e: np.where(t.index == 17, -9, e)),
        ("autocorrelation", "x", "resembles the one before", lambda t, e: filtered(e, 0.7)),
        ("autocorrelation", "x", "opposes", lambda t, e: filtered(e, -0.5)),
        ("groups", "batch", "c lies", lambda t, e: e + 1.5 * (t.batch == "c")),
        ("groups", "batch", "larger for c than for", lambda t, e: e + (t.x - 5) * (t.batch == "c")),
        ("zeros", None, "exactly 0", lambda t, e: np.where(t.w > 1, -2 - t.x, e)),
    ],
)
def test_the_first_finding_names_the_fault(kind, column, words, make):
    table, rng = rows()
    result = misspec.check(least_squares(table, 2 + table.x + make(table, rng.normal(size=len(table)))), rng=0)
    first = result.findings[0]
    assert (first.kind, first.column, first.echo) == (kind, column, False)
    assert words in first.text
    assert first.p_value < 0.01
    assert first.remedy in " ".join(str(result).split())
    assert misspec.plot.finding(first).axes[0].has_data()


def test_sizes_are_those_of_the_fault():
    table, rng = rows(100_000)
    errors = rng.normal(size=len(table))
    text = misspec.check(least_squares(table, 2 + table.x + errors * (2 + table.x) / 10), rng=0).findings[0].text
    low, first, high, last = map(float, re.search(r"from (\S+) near (\S+) to (\S+) near (\S+);", text).groups())
    assert (low, high) == pytest.approx((first / 10, last / 10), rel=0.05)
    assert "correlation of 0.60" in misspec.check(least_squares(table, filtered(errors, 0.6)), rng=0).findings[0].text


def test_an_offset_that_the_fit_absorbs_is_given_its_full_size_and_its_place():
    table, rng = rows(3000)
    outcomes = least_squares(table, 2 + table.x + rng.normal(size=len(table)), table[["x"]].to_numpy())
    text = misspec.check(outcomes, rng=0).findings[0].text
    assert float(re.search(r"offset of about ([\d.]+),", text)[1]) == pytest.approx(2, abs=0.15)
    assert "above the model from 0 to" in text


@pytest.mark.parametrize("noise", [0, 0.003, 0.1])
def test_a_constant_is_told_of_a_column_that_the_outcome_follows_closely(noise):
    table, rng = rows(40)
    y = table.x + noise * rng.normal(size=40)
    first = misspec.check(stats.norm(y.mean(), y.std()), y, columns=table, rng=0).findings[0]
    assert (first.kind, first.column) == ("shape", "x")


def test_two_faults_are_both_causes_and_the_rest_are_echoes():
    table, rng = rows()
    errors = np.where(table.index == 100, 12, rng.normal(size=len(table)))
    result = misspec.check(least_squares(table, 0.2 * (table.x - 5) ** 2 + errors), rng=0)
    assert [each.kind for each in result.findings if not each.echo] == ["shape", "outlier"]
    assert "autocorrelation" in [each.kind for each in result.findings if each.echo]
    assert result.table["kind"].tolist() == [each["kind"] for each in result.to_dict()["findings"]]


def test_wider_noise_is_blamed_only_when_nothing_else_explains_the_excess():
    table, rng = rows()
    errors = rng.normal(size=len(table))
    assert misspec.check(least_squares(table, 3 * errors, sigma=1), rng=0).findings[0].kind == "dispersion"
    assert (
        misspec.check(least_squares(table, errors + 1e4 * np.sin(table.x), sigma=1), rng=0).findings[0].kind == "shape"
    )


def test_extra_zeros_are_told_from_extra_spread():
    rng = np.random.default_rng(0)
    for kind, counts in {
        "zeros": rng.poisson(4, 400) * (rng.random(400) > 0.25),
        "dispersion": rng.poisson(3 * rng.gamma(2, 0.5, 400)),
    }.items():
        result = misspec.check(stats.poisson(counts.mean()), counts, rng=0)
        assert [each.kind for each in result.findings if not each.echo] == [kind]


def test_true_models_are_seldom_blamed():
    rng, blamed = np.random.default_rng(0), 0
    table = rows(25)[0]
    for _ in range(100):
        blamed += bool(misspec.check(least_squares(table, table.x + rng.normal(size=25)), rng=rng).findings)
    assert stats.binomtest(blamed, 100, 0.05, alternative="greater").pvalue > 0.05


def test_residuals_are_those_of_fits_without_the_row():
    table, rng = rows(12)
    y, design = rng.normal(size=12), np.vander(table.x, 3)
    expected = []
    for i in range(12):
        others = np.delete(design, i, axis=0)
        error = y[i] - design[i] @ np.linalg.lstsq(others, np.delete(y, i))[0]
        expected.append(error / np.sqrt(1 + design[i] @ np.linalg.solve(others.T @ others, design[i])))
    np.testing.assert_allclose(misspec.check(least_squares(table, y, design, sigma=1)).residuals, expected, atol=1e-9)


def test_the_statistics_agree_with_their_textbook_forms():
    table, rng = rows(60)
    y = rng.gamma(5, size=60)
    outcomes = least_squares(table, y)
    residuals, scene = Residuals.of(outcomes, rng), scene_of(outcomes, None)
    assert _tails._skew_score(stats.skew(y), 60) == pytest.approx(stats.skewtest(y).statistic)
    assert _tails._kurtosis_score(stats.kurtosis(y) + 3, 60) == pytest.approx(stats.kurtosistest(y).statistic)

    with_batches = np.column_stack([np.vander(table.x, 2), pd.get_dummies(table.batch).to_numpy(float)[:, 1:]])
    left = np.linalg.lstsq(with_batches, residuals.z)[1][0]
    assert _groups._between(residuals, scene.grouped[0], np.ones(60)) == pytest.approx((residuals.total - left, 5))

    maker = np.eye(60) - residuals.basis @ residuals.basis.T
    eigenvalues = np.linalg.eigvalsh(maker @ (np.eye(60, k=1) + np.eye(60, k=-1)) @ maker / 2)
    mean = eigenvalues.sum() / 58
    variance = 2 * (eigenvalues @ eigenvalues - 58 * mean**2) / (58 * 60)
    score = _order._lagged(residuals, next(_order._orders(residuals, scene)))[1][0]
    assert score == pytest.approx((residuals.e[1:] @ residuals.e[:-1] / residuals.total - mean) / np.sqrt(variance))


def test_randomised_residuals_are_normal_even_far_out():
    rng = np.random.default_rng(0)
    outcomes = Outcomes.from_distribution(rng.poisson(0.7, 20_000), stats.poisson(0.7), discrete=True)
    assert stats.kstest(randomised(outcomes.low, outcomes.high, rng.random(20_000)), "norm").pvalue > 0.01
    low, high, shares = np.array([20.0, -np.inf]), np.array([21.0, -30.0]), np.array([0.3, 0.3])
    np.testing.assert_allclose(randomised(low, high, shares), stats.truncnorm.ppf(shares, low, high))


def test_few_rows_are_told_what_they_cannot_show():
    table = rows(8)[0]
    result = misspec.check(least_squares(table, table.x + 0.02 * table.x**2 + [1, -1, 0, 2, -2, 1, 0, -1]), rng=0)
    assert "With 8 rows, these could have gone unseen" in result.summary
    assert "autocorrelation of any size" in result.unseen
    assert "heavy tails" in result.unseen
    assert misspec.check(stats.norm(), [0.3, -1.0]).findings == ()


@pytest.mark.parametrize("kind", ["shape", "spread", "autocorrelation", "outlier"])
def test_a_fault_of_the_stated_size_is_found_about_four_times_in_five(kind):
    table, rng = rows(60)
    outcomes = least_squares(table, table.x + rng.normal(size=60))
    residuals = Residuals.of(outcomes, rng)
    size = detectable(residuals, all_tests(residuals, scene_of(outcomes, None)))[kind]
    bend = stats.zscore((table.x - 5) ** 2)
    make = {
        "shape": lambda e: e + size * bend,
        "spread": lambda e: e * size ** (table.x / 10),
        "autocorrelation": lambda e: filtered(e, size),
        "outlier": lambda e: e + size * (table.index == 20),
    }[kind]
    checks = [misspec.check(least_squares(table, 9 + table.x + make(rng.normal(size=60))), rng=rng) for _ in range(40)]
    assert 0.62 <= np.mean([bool(each.findings) for each in checks]) <= 0.97


def test_sorted_rows_and_columns_made_from_the_outcome_are_not_faults():
    table, rng = rows()
    y = table.x + rng.normal(size=len(table))
    table = table.assign(doubled=2 * y, residual=y - table.x, y=y).sort_values(["batch", "y"])
    outcomes = least_squares(table.drop(columns="y"), table.y)
    result = misspec.check(outcomes, rng=0)
    assert not result.findings
    assert "doubled and residual seem to follow from y" in str(result)
    assert misspec.check(outcomes, columns=["residual"], rng=0).findings[0].column == "residual"
    result = misspec.check(stats.norm(), np.sort(rng.normal(size=200)), rng=0)
    assert not result.findings
    assert "sorted by y" in result.notes[0]


def test_untidy_columns_are_examined_as_far_as_they_can_be():
    table, rng = rows()
    y = rng.normal(size=len(table)) + table.w
    table["day"] = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(table.w.rank(), unit="D")
    table["note"] = [f"sample {i}" for i in table.index]
    table["empty"], table["constant"], table["flag"] = (
        np.nan,
        1,
        pd.array(rng.random(len(table)) > 0.5, dtype="boolean"),
    )
    table.loc[::7, ["w", "batch", "flag"]] = None
    result = misspec.check(least_squares(table, y), rng=0)
    assert set(result.columns) == {"x", "w", "batch", "day", "flag"}
    assert result.findings[0].column == "day"
    assert "2024-01-02" in result.findings[0].text
    assert misspec.plot.check(result).axes
    assert misspec.check(least_squares(table.drop(columns="day"), y), rng=0).findings[0].column == "w"
