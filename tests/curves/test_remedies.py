import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import misspec
from misspec.curves import Curve, fit, fit_file

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")

LINE = Curve("a + b * x", y="y", start={"a": 1, "b": 1})
COUNTS = Curve("exp(a + b * x)", y="y", start={"a": 1, "b": 0}, noise="poisson")


def table_of(make, n=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": np.linspace(0.5, 10, n), "w": rng.normal(size=n), "arm": rng.choice(["p", "q"], n)})
    table["site"] = rng.integers(12, size=n)
    return table.assign(y=make(table, rng))


def noise(t, rng):
    return 2 + t.x + rng.normal(size=len(t))


@pytest.mark.parametrize(
    ("curve", "make", "remedy"),
    [
        (LINE, lambda t, r: (2 + t.x) * r.normal(1, 0.1, len(t)), "Try sigma = 's * mean', starting from s = 0."),
        (LINE, lambda t, r: noise(t, r) + 0.15 * t.x**2, "formula = 'a + b * x + c * x**2'"),
        (LINE, lambda t, r: noise(t, r) + t.w, "formula = 'a + b * x + c * w'"),
        (LINE, lambda t, r: noise(t, r) + 6 * (t.x > 7), "+ c * (x > at)'"),
        (LINE, lambda t, r: noise(t, r) + 2 * np.sin(3 * t.x), "period = 2."),
        (LINE, lambda t, r: noise(t, r) + 3 * (t.arm == "p"), "per = { a = 'arm' }"),
        (LINE, lambda t, r: noise(t, r) + r.normal(0, 2, 12)[t.site], "random = { a = 'site' }"),
        (LINE, lambda t, r: t.x + r.normal(0, np.where(t.arm == "p", 1, 4)), "per = { sigma = 'arm' }"),
        (LINE, lambda t, r: noise(t, r) + 15 * (t.index == 30), "try noise = 'student-t'."),
        (LINE.replace(sigma="0.1 * x"), lambda t, r: r.normal(t.x, 0.3 * t.x), "sigma = 's * (0.1 * x)'"),
        (COUNTS, lambda t, r: r.poisson(5, len(t)) * (r.random(len(t)) > 0.3), "zeros = 'fitted'"),
    ],
)
def test_the_remedy_mends_the_fault_and_its_toml_gives_the_same_fit(curve, make, remedy, tmp_path):
    table = table_of(make)
    fits = fit({"plain": curve}, table, restarts=0, folds=3, rng=0)
    first = fits.check(rng=0).findings[0]
    assert remedy in first.remedy

    better = fits.improve(rng=0)
    name = better.improvement.entered[0]
    assert list(fits.models) == ["plain"]
    assert len(better.data) == len(table)
    assert "same data" in better.warnings[-1]
    assert sum(each.gain for each in better.check(name, rng=0).findings if each.kind == first.kind) < first.gain / 10

    table.to_csv(tmp_path / "table.csv", index=False)
    top = 'data = "table.csv"\ny = "y"\nrestarts = 0\nfolds = 2\n'
    (tmp_path / "models.toml").write_text(top + better.improvement.toml)
    pasted = fit_file(tmp_path / "models.toml", rng=0)
    assert pasted.models[name].log_likelihood == pytest.approx(better.models[name].log_likelihood, abs=0.01)


def test_a_true_model_is_left_alone():
    fits = fit({"line": LINE}, table_of(noise), rng=0).improve(rng=0)
    assert list(fits.models) == ["line"]
    assert "found nothing wrong" in str(fits.improvement)
    with pytest.raises(misspec.InputError, match="Did you mean 'line'"):
        fits.check("lien")


def censored(t, rng):
    true, limit = np.exp(0.2 * t.x) * rng.weibull(2, len(t)), rng.exponential(5, len(t))
    t["lost"] = 1 * (limit < true)
    return np.minimum(true, limit)


@pytest.mark.parametrize(
    ("settings", "make"),
    [
        ({"correlation": "ar1"}, lambda t, r: t.x + signal.lfilter([1], [1, -0.8], r.normal(size=len(t)))),
        ({"random": {"a": "site"}}, lambda t, r: noise(t, r) + r.normal(0, 2, 12)[t.site]),
        ({"formula": "exp(a + b * x)", "noise": "weibull", "censored": "lost == 1"}, censored),
    ],
)
def test_what_the_model_allows_for_is_no_fault_and_other_faults_still_show(settings, make):
    table, curve = table_of(make, 600), LINE.replace(**settings)
    result = misspec.check(curve.fit(table, restarts=0), table, rng=0)
    assert not result.findings
    assert stats.kstest(result.residuals, "norm").pvalue > 0.01
    table["y"] = table.y * np.exp(0.3 * table.w) if curve.censored else table.y + 0.5 * table.w
    assert misspec.check(curve.fit(table, restarts=0), table, rng=0).findings[0].column == "w"


def test_a_test_table_is_checked_with_the_errors_of_the_fit():
    few, many = table_of(noise, 12), table_of(noise, 3000, seed=1)
    assert not fit({"line": LINE}, few, test=many, rng=0).check(rng=0).findings
    shifted = fit({"line": LINE}, table_of(noise), test=many.assign(y=many.y + 1), rng=0)
    assert "above the model" in shifted.check(rng=0).findings[0].text


def test_a_function_gets_the_remedies_that_need_no_formula():
    curve = LINE.replace(formula=lambda x, a, b: a + b * x)
    fits = fit({"mine": curve}, table_of(lambda t, r: t.x + r.standard_t(2, len(t))), restarts=0, rng=0).improve(rng=0)
    assert tomllib.loads(fits.improvement.toml)["models"]["mine_t"]["noise"] == "student-t"


@pytest.mark.parametrize(
    ("name", "y", "formula", "noise", "kind", "setting"),
    [
        ("quine", "Days", "exp(a + b * (Eth == 'N'))", "poisson", "dispersion", "negative-binomial"),
        ("biochemists", "art", "exp(a + b * ment)", "poisson", "dispersion", "negative-binomial"),
        ("lakehuron", "level", "a + b * (year - 1920)", "gaussian", "autocorrelation", "ar1"),
        ("sleepstudy", "Reaction", "a + b * Days", "gaussian", "groups", "random = { a = 'Subject', b = 'Subject' }"),
    ],
)
def test_the_textbook_faults_are_found_and_mended(shared, monkeypatch, name, y, formula, noise, kind, setting):
    monkeypatch.setattr("misspec.curves.rivals._improvement._ROUNDS", 1)
    table = misspec.data.read_table(shared / f"data/textbook/{name}.csv")
    curve = Curve(formula, y=y, start={"a": 1, "b": 0}, noise=noise)
    fits = fit({"plain": curve}, table, folds=3, restarts=0, rng=0)
    assert fits.check(rng=0).findings[0].kind == kind
    first = next(trial for trial in fits.improve(rng=0).improvement.trials if trial.toml)
    assert (first.kind, first.gain > 30) == (kind, True)
    assert setting in first.toml


def test_subjects_come_before_the_autocorrelation_that_they_cause(shared):
    table = misspec.data.read_table(shared / "data/textbook/sleepstudy.csv")
    curve = Curve("a + b * Days", y="Reaction", start={"a": 250, "b": 10})
    findings = fit({"pooled": curve}, table, groups="Subject", rng=0).check(rng=0).findings
    assert (findings[0].kind, findings[0].column) == ("groups", "Subject")
    assert [each.echo for each in findings if each.kind == "autocorrelation"] == [True]


def test_two_conditions_in_a_short_table_are_not_taken_for_autocorrelation(shared):
    table = misspec.data.read_table(shared / "data/textbook/puromycin.csv")
    found = Curve("Vm * conc / (K + conc)", y="rate", start={"Vm": 200, "K": 0.1}).fit(table, rng=0)
    assert misspec.check(found, table, rng=0).findings[0].remedy == "Try per = { Vm = 'state' }."


def test_the_commands(cli, shared, tmp_path):
    problem = [
        Path(__file__).parents[2] / "examples/firas.toml",
        "--data",
        shared / "data/firas/firas_monopole_spec_v1.txt",
    ]
    found = cli("check", *problem, "--json", "--report", tmp_path / "check.html").json
    assert (found["model"], found["findings"]) == ("planck", [])
    for name in ("wien", "rayleigh_jeans"):
        first = found["checks"][name]["findings"][0]
        assert (first["kind"], first["column"]) == ("shape", "nu (1/cm)")
    assert "above the model from 2.27" in found["checks"]["wien"]["findings"][0]["text"]
    assert "What is wrong with wien" in (tmp_path / "check.html").read_text()
    assert "cannot be used with formulas" in cli("check", *problem, "--variable", "y").err

    table_of(lambda t, r: noise(t, r) + t.w).to_csv(tmp_path / "table.csv", index=False)
    problem = [tmp_path / "table.csv", "--y", "y", "--model", "line=a + b * x", "--start", "a=1,b=1"]
    assert "What is wrong with line: The data rise with w" in cli("compare", *problem).out
    assert "nothing found" in cli("check", *problem, "--along", "x,arm").out
    found = cli("compare", *problem, "--improve", "--json").json
    assert found["best"] == found["check"]["model"] == found["improve"]["entered"][0] == "line_w"
