import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import misspec
from misspec import InputError, Losses, MisspecWarning, compare
from misspec.selection.verdict import paired_tests, pooled, score
from misspec.selection.verdict._confidence import lags

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


def plain(**columns):
    return {name: Losses(values) for name, values in columns.items()}


def p_values(columns, groups=None):
    scored = score({f"{i:02}": Losses(c) for i, c in enumerate(columns)}, None, groups, "cell-mean", 0, failures={})
    return lags(scored, paired_tests(scored), 0.05).p_value


@dataclass
class Normal:
    mean: float
    n_parameters: int | None = None
    unconverged: object = False

    def loss(self, data):
        return (data - self.mean) ** 2 / 2

    def simulate(self, data, *, rng):
        return rng.normal(self.mean, 1, len(data))


Y = np.random.default_rng(0).normal(size=4000)


def test_every_standing_and_its_words():
    models = {"a": Normal(0, 3), "b": Normal(0.01, 2), "c": Normal(0.12, 1), "d": Normal(3, 1), "e": stats.expon()}
    result = compare(models, 1.3 * Y + 0.02, n_paths=512, rng=0)
    assert list(result.table["standing"]) == ["best", "contender", "behind", "rejected", "not judged"]
    assert (result.best, result.contenders, result.behind, result.simplest) == ("a", ["a", "b"], ["c"], "b")
    assert (result.kept, result.rejected) == (["a", "b", "c", "e"], ["d"])
    first, second = str(result).splitlines()[:2]
    assert first == "Best: a. Also possible: b. Behind: c. Ruled out: d. Not judged: e."
    assert "b has the fewest parameters (2)" in second
    total = (models["c"].loss(1.3 * Y + 0.02) - models["a"].loss(1.3 * Y + 0.02)).sum()
    assert f"by {total:.3g} nats in total" in result.reasons["c"]
    assert f"{result.forecast.loc['a', 'c']:.0%}" in result.reasons["c"]
    assert result.reasons["e"].startswith("it gives observation 1 ")
    fields = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (fields["behind"], fields["models"]["e"]["standing"], fields["forecast"]["a"]["e"]) == (
        ["c"],
        "not judged",
        None,
    )


def test_a_plain_lead_that_the_criterion_sets_aside_is_behind():
    y = np.random.default_rng(1).gamma(2, size=1000)
    models = {"gamma": stats.gamma(*stats.gamma.fit(y, floc=0)), "normal": stats.norm(*stats.norm.fit(y))}
    result = compare(models, y, n_paths=512, rng=0)
    assert (result.behind, result.rejected) == (["normal"], [])
    assert compare({"right": stats.norm(), "narrow": stats.norm(0, 0.5)}, Y, n_paths=512, rng=0).behind == ["narrow"]


def test_a_model_that_trails_a_rejected_one_is_rejected():
    result = compare({"right": stats.norm(), "narrow": stats.norm(0, 0.5), "wide": stats.norm(0, 3)}, Y, rng=0)
    assert result.probability["narrow"].max() < 0.95
    assert result.rejected == ["wide", "narrow"]
    assert "wide itself is ruled out" in result.reasons["narrow"]
    scan = result.sensitivity([0.25, 1])
    assert scan.rejected[["wide", "narrow"]].all(axis=None)


def test_a_reversal_within_sampling_error_names_both_models():
    result = compare({"right": stats.norm(), "narrow": stats.norm(0, 0.52), "wide": stats.norm(0, 3)}, Y, rng=0)
    assert (result.rejected, result.behind) == (["wide"], ["narrow"])
    assert any("'narrow' has a higher mean loss than 'wide'" in doubt for doubt in result.warnings)


def test_a_rejection_that_comes_back_at_large_c_is_called_no_evidence():
    result = compare({"right": stats.norm(), "narrow": stats.norm(0, 0.5)}, Y, n_paths=512, rng=0)
    with pytest.warns(MisspecWarning, match="'narrow' comes back from c = "):
        scan = result.sensitivity([0.01, 2, 64])
    assert "narrow: rejected for c = 0.01 (and again for c = 64, which is no evidence)" in str(scan)
    assert result.sensitivity([0.01, 2]).warnings == ()


def test_equal_models_are_marked_as_often_as_the_studentised_range_says():
    # Independent losses of equal variance: the largest |z| among five is Tukey's range over √2.
    noise = np.random.default_rng(0).normal(size=(2000, 6))
    columns = np.linalg.qr(np.c_[np.ones(2000), noise])[0][:, 1:6].T * np.sqrt(2000)
    columns[0] += 2.85 * np.sqrt(2 / 2000)
    p = p_values(columns)
    assert p[0] == pytest.approx(stats.studentized_range.sf(2.85 * np.sqrt(2), 5, np.inf), rel=0.15)
    assert (p[1:] == 1).all()


def test_copies_of_a_model_and_hopeless_models_cost_no_power():
    noise = Y[:200] - Y[:200].mean()
    lag = noise + 2.15 * noise.std() / np.sqrt(200)
    zero, alone = np.zeros(200), p_values([np.zeros(200), lag])[1]
    assert 0.025 < alone < 0.05
    assert p_values([zero, lag, zero, zero, 50 + Y[200:400], 90 + Y[400:600]])[1] == pytest.approx(alone, abs=0.006)


@pytest.mark.parametrize(
    ("draw", "groups"),
    [
        (lambda rng: rng.normal(size=(4, 10)), None),
        (lambda rng: rng.standard_t(2, size=(4, 60)), None),
        (lambda rng: rng.normal(size=(3, 15)).repeat(6, axis=1) + rng.normal(size=(3, 90)), np.arange(90) // 6),
        (lambda rng: [np.ones(40), rng.exponential(size=40)], None),
    ],
    ids=["ten rows", "heavy tails", "groups", "skewed"],
)
def test_equally_good_models_are_rarely_behind(draw, groups):
    rng = np.random.default_rng(0)
    marked = sum(p_values(draw(rng), groups).min() < 0.05 for _ in range(400))
    assert marked > 0
    assert stats.binomtest(marked, 400, 0.05, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("replications", [None, np.arange(60) % 3])
@pytest.mark.parametrize("unit", [1e-150, 7.0, 1e150])
def test_a_shared_term_and_the_unit_change_neither_standing_nor_forecast(unit, replications):
    columns = {"a": Y[:60], "b": Y[60:120] + 0.1, "c": Y[120:180] + 0.65}
    expected = compare(plain(**columns), replications=replications)
    shared = np.exp(np.linspace(0, 9, 60))
    result = compare(plain(**{k: unit * (v + shared) for k, v in columns.items()}), replications=replications)
    assert (result.contenders, result.behind) == (expected.contenders, expected.behind) == (["a", "b"], ["c"])
    np.testing.assert_allclose(result.forecast, expected.forecast, rtol=1e-9)
    np.testing.assert_allclose(result.forecast + result.forecast.T, 1)


def test_the_forecast_counts_groups_not_their_rows():
    a, b = Y[:20], Y[20:40] + 0.5
    expected = compare(plain(a=a, b=b)).forecast
    repeated = plain(a=a.repeat(5), b=b.repeat(5))
    assert expected.loc["a", "b"] == pytest.approx(stats.t.cdf(stats.ttest_rel(b, a).statistic / 2.25, 2), abs=0.005)
    np.testing.assert_allclose(compare(repeated, groups=np.arange(100) // 5).forecast, expected)
    np.testing.assert_allclose(compare(repeated, groups=np.arange(100) // 5, replications=[1] * 100).forecast, expected)


def test_a_model_that_loses_every_row_has_no_chance_however_uneven_its_losses():
    lags = np.exp(3 * Y[:40])
    assert stats.ttest_1samp(lags, 0).statistic < 3
    assert compare(plain(a=np.zeros(40), b=lags)).forecast.loc["a", "b"] > 0.97


def test_the_pooled_forecast_is_the_posterior_predictive_chance():
    t = np.array([4.0, -1.0, 2.4])
    alone = stats.t.cdf(t / 2.25, 2)
    assert pooled(t[:, None], np.ones(1)) == pytest.approx(alone)
    z, prior = stats.t.ppf(alone, 10), stats.invgamma(5, scale=2.5)
    mean, variance = np.meshgrid(np.linspace(-40, 40, 1601), np.geomspace(0.02, 2000, 400))
    density = prior.pdf(variance) * np.prod([stats.norm.pdf(value, mean, np.sqrt(variance)) for value in z], axis=0)
    weights = density * variance
    chance = (
        integrate.trapezoid(weights * stats.norm.cdf(mean / np.sqrt(variance))).sum()
        / integrate.trapezoid(weights).sum()
    )
    assert pooled(t, np.ones(3)) == pytest.approx(chance, abs=1e-3)
    assert pooled(np.array([3.0, 4, 50]), np.ones(3)) > pooled(np.array([3.0, 4, 5]), np.ones(3)) - 0.01


def test_replications_show_their_winners_and_move_the_forecast():
    labels = pd.Series(np.repeat(["north", "south", "east"], 50))
    noise = (Y[:150].reshape(3, 50) - Y[:150].reshape(3, 50).mean(axis=1, keepdims=True)).ravel()
    steady, fickle = (noise + np.repeat(leads, 50) for leads in ([0.4, 0.4, 0.4], [1.1, -0.7, 0.8]))
    results = [
        compare(plain(a=pd.Series(np.zeros(150)), b=pd.Series(lag)), replications=labels[::-1])
        for lag in (steady, fickle)
    ]
    found = results[1].replications
    assert found.winner.to_dict() == {"north": "a", "south": "b", "east": "a"}
    assert found.table.loc["b", ["wins", "lowest", "highest"]].tolist() == pytest.approx([1, -0.7, 1.1])
    assert "a beats b in 2 of 3; its lead per row ranges from -0.7 to 1.1" in str(results[1])
    assert results[0].forecast.loc["a", "b"] > 0.9 > 0.75 > results[1].forecast.loc["a", "b"] > 0.5
    with pytest.raises(InputError, match="replications needs one label for each of the 150"):
        compare(plain(a=steady, b=fickle), replications=[1, 2])


def test_models_without_simulations_are_judged_but_only_the_others_meet_the_criterion(tmp_path):
    own = Y[1000:] ** 2 / 2
    models = {name: Losses((Y[:80] - mean) ** 2 / 2, own) for name, mean in (("a", 0), ("far", 4))}
    with pytest.warns(MisspecWarning, match="needs simulated losses, and there are none for 'bare'"):
        result = compare(models | plain(bare=(Y[:80] - 1) ** 2 / 2), n_paths=256, rng=0)
    assert (result.behind, result.rejected, list(result.risks)) == (["bare"], ["far"], ["a", "far"])
    assert result.probability["bare"].isna().all()
    assert result.sensitivity([0.1]).ranges == {"a": [], "bare": [], "far": [(0.1, 0.5)]}
    bare = compare(plain(a=Y[:80], b=Y[80:160]), replications=np.arange(80) % 4)
    page = misspec.report.write(bare, tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Would it win again?" in page
    assert "ruled out for good?" not in page
    with pytest.raises(InputError, match="no risks to draw"):
        misspec.plot.risks(bare)


def test_a_model_that_cannot_be_scored_leaves_the_others_verdict_alone():
    models = {"a": Normal(0), "b": Normal(2)}
    expected = compare(models, Y[:50], n_paths=64, rng=0)
    with pytest.warns(
        MisspecWarning, match="'broken' is not judged: it cannot score 1 of the 50 .* observation 7 is nan"
    ):
        result = compare(
            models | {"broken": Normal(np.where(np.arange(50) == 7, np.nan, 0))}, Y[:50], n_paths=64, rng=0
        )
    pd.testing.assert_frame_equal(result.table.drop("broken"), expected.table)
    assert "broken" not in result.rejected + result.contenders
    with pytest.raises(InputError, match="zero probability"):
        compare({"a": Normal(0), "b": stats.expon()}, Y[:50])
    with pytest.raises(InputError, match="observation 0 is nan"):
        compare(models | plain(c=np.r_[np.nan, Y[:49]]), Y[:50])


def test_a_lag_that_rests_on_failed_fits_rejects_nothing():
    first_fold = np.arange(100) < 20
    models = {
        "good": Normal(0, unconverged=True),
        "failed": Normal(5, unconverged=True),
        "one fold failed": Normal(np.where(first_fold, 30, 0), unconverged=first_fold),
        "bad anyway": Normal(4, unconverged=first_fold),
    }
    result = compare(models, Y[:100], n_paths=256, rng=0)
    assert list(result.table["standing"][list(models)]) == ["best", "not judged", "not judged", "rejected"]
    assert "did not converge" in result.reasons["failed"]
    assert result.sensitivity([0.01]).ranges["failed"] == []


def test_the_plot_draws_total_lags():
    result = compare(plain(a=Y[:50], b=Y[50:100] + 1))
    drawn = [container[0].get_xdata()[0] for container in misspec.plot.standing(result).axes[0].containers]
    assert drawn == pytest.approx([0, (Y[50:100] + 1 - Y[:50]).sum()])


@pytest.mark.parametrize(("far", "cautioned"), [(1, False), (30, True)])
def test_the_simplest_contender_is_not_commended_when_it_lags_far(far, cautioned):
    y = np.append(Y[:40] - Y[:40].mean(), far)
    result = compare({"large": Normal(0.5 * far / 30, 3), "small": Normal(-0.05, 1)}, y, n_paths=512, rng=0)
    assert result.contenders == ["large", "small"]
    assert ("no reason to choose it" in " ".join(str(result).split())) == cautioned
