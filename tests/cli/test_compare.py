import html
from pathlib import Path

import numpy as np
import pytest

import misspec

ROOT = Path(__file__).parents[2]
MODELS, GROWTH = (ROOT / "tests/fixtures/models-v1" / name for name in ("models.toml", "growth.csv"))
LOGISTIC = ["--model", "logistic=K / (1 + exp(-r * (time - half)))", "--start", "K=8,r=1", "--start", "logistic.half=5"]


def test_firas_rejects_wien_and_rayleigh_jeans(cli, shared):
    data = shared / "data/firas/firas_monopole_spec_v1.txt"
    result = cli("compare", ROOT / "examples/firas.toml", "--data", data, "--json").json
    assert (set(result["kept"]), set(result["rejected"])) == ({"planck", "planck_mu"}, {"wien", "rayleigh_jeans"})
    assert result["fits"]["planck"]["parameters"]["T"] == pytest.approx(2.72502, abs=1e-5)
    assert all(fit["converged"] for fit in result["fits"].values())
    assert result["warnings"] == []


def test_one_model_gets_its_fit_and_report_and_no_verdict(cli, tmp_path):
    arguments = ["compare", GROWTH, *LOGISTIC, "--y", "cell density", "--set", "derived.doubling=log(2)/r"]
    printed = cli(*arguments, "--report", tmp_path / "fit.html")
    assert (printed.code, printed.out.startswith("Fit of logistic to 30 rows")) == (0, True)
    assert "doubling" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    result = cli(*arguments, "--json").json
    fit = result["fits"]["logistic"]
    assert "kept" not in result
    assert fit["derived"]["doubling"]["interval"] == pytest.approx(np.log(2) / np.flip(fit["intervals"]["r"]), rel=1e-3)
    assert fit["log_likelihood"] == pytest.approx(-15 * np.log(2 * np.pi * np.e * fit["parameters"]["sigma"] ** 2))
    assert (fit["n_parameters"], fit["robust_errors"].keys()) == (4, fit["errors"].keys())


def test_options_say_all_that_the_file_says(cli):
    line = ["--model", "line=r * `Time (h)` + offset", "--constant", "line.offset=0", "--noise", "line=student-t"]
    rest = "--df line=30 --sigma 0.2 --folds 5 --c 1/4 --threshold 0.9 --bounds K=0: --prior K=uniform(0,20) --json"
    by_options = cli("compare", GROWTH, "--y", "cell density", *LOGISTIC, *line, *rest.split()).json
    assert by_options == cli("compare", MODELS, "--json").json
    assert {"kept", "rejected", "probability", "models", "fits"} <= by_options.keys()


def test_options_come_before_the_file(cli):
    more = ["--model", "flat=K", "--bounds", "logistic.half=:7", "--groups", "flask", "--c", "2"]
    result = cli("compare", MODELS, *more, "--json").json
    assert (result["c"], result["n_groups"], len(result["models"])) == (2, 3, 3)
    assert result["fits"]["logistic"]["parameters"]["half"] == 7
    assert any("half ended on its bound" in warning for warning in result["warnings"])


@pytest.mark.parametrize("order", ["logistic.K=0:9,K=0:20", "K=0:20,logistic.K=0:9"])
def test_a_value_for_one_model_comes_before_one_for_all(cli, order):
    assert cli("compare", MODELS, "--bounds", order, "--json").json["fits"]["logistic"]["parameters"]["K"] == 9


def test_criteria_and_sensitivity_follow_the_verdict(cli):
    result = cli("compare", MODELS, "--criteria", "--sensitivity")
    assert result.out.startswith("Best: logistic. Ruled out: line.")
    assert all(part in result.out for part in ("K = 9.9", "AIC", "Sensitivity to c"))


def test_auto_uses_the_calibrated_c(cli):
    result = cli("compare", MODELS, "--c", "auto", "--experiments", 32, "--json").json
    assert result["c"] == result["calibration"]["c"] == 0.5


def test_auto_says_when_no_c_qualifies(cli):
    result = cli("compare", MODELS, "--c", "auto", "--json").json
    assert (result["calibration"]["c"], result["c"]) == (None, 2)
    assert any("No c passed" in warning for warning in result["warnings"])


def test_hostile_names_stay_text_in_the_terminal_and_the_report(cli, tmp_path):
    name, report = "<b>$x_{$ [red]\x1b[31m", tmp_path / "report.html"
    path = tmp_path / "models.toml"
    path.write_text(MODELS.read_text().replace("[models.line]", '[models."<b>$x_{$ [red]\\u001b[31m"]'))
    result = cli("compare", path, "--data", GROWTH, "--report", report)
    assert result.code == 0
    assert "<b>$x_{$ [red]" in result.out
    assert "\x1b" not in result.out + result.err
    page = report.read_text(encoding="utf-8")
    assert "<b>" not in page
    assert html.escape(name[:14]) in page
    assert page.index("Best: logistic") < page.index("<h2>Fits</h2>")


def test_tables_of_losses_give_the_verdict_of_the_library(cli, tmp_path):
    observed, simulated = np.random.default_rng(0).exponential(size=(2, 4200, 2)) + np.array([0, 1])
    np.savetxt(
        tmp_path / "seen.csv", np.c_[observed, np.arange(4200) // 140], delimiter=",", header="a,b,block", comments=""
    )
    np.savetxt(tmp_path / "made.tsv", simulated[:, ::-1], delimiter="\t", header="b\ta", comments="")
    files = [tmp_path / "seen.csv", "--simulated", tmp_path / "made.tsv"]
    result = cli("compare", *files, "--groups", "block", "--criteria", "--json").json
    assert result["criteria"]["models"]["b"]["elpd_held_out"] == pytest.approx(-observed[:, 1].sum())
    losses = {name: misspec.Losses(observed[:, i], simulated[:, i]) for i, name in enumerate("ab")}
    expected = misspec.compare(losses, groups=np.arange(4200) // 140, rng=0)
    assert (result["rejected"], result["n_groups"]) == (["b"], 30)
    assert result["models"]["a"]["risk_mean"] == pytest.approx(expected.table.loc["a", "risk_mean"])


def test_one_table_of_losses_gets_a_standing_and_pools_its_replications(cli, tmp_path):
    observed, years = np.random.default_rng(0).exponential(size=(90, 2)) + np.array([0, 1]), np.arange(90) // 30 + 2001
    np.savetxt(
        tmp_path / "a.csv", np.c_[years, observed], ["%d", "%.17g", "%.17g"], ",", header="year,a,b", comments=""
    )
    result = cli("compare", tmp_path / "a.csv", "--replications", "year", "--json")
    with pytest.warns(misspec.MisspecWarning):
        expected = misspec.compare({n: misspec.Losses(observed[:, i]) for i, n in enumerate("ab")}, replications=years)
    assert (result.json["best"], result.json["behind"], result.json["rejected"]) == ("a", ["b"], [])
    assert result.json["replications"]["labels"] == ["2001", "2002", "2003"]
    assert result.json["forecast"]["a"]["b"] == pytest.approx(expected.forecast.loc["a", "b"])
    assert "--simulated FILE" in result.err


def test_posterior_files_without_replicated_data_get_a_standing(cli, shared):
    result = cli("compare", *sorted((shared / "data/arviz").glob("*.nc")), "--criteria", "--json")
    scores = {name: row["elpd_waic"] for name, row in result.json["criteria"]["models"].items()}
    assert (result.json["best"], result.json["rejected"]) == (max(scores, key=scores.get), [])
    assert "Ruling a model out needs simulated losses" in result.err


def test_posterior_files_take_their_unit_and_may_be_held_out(cli, tmp_path):
    # Draws, then the observed and the replicated data, then 20 trials of 3 values.
    draws = -np.random.default_rng(0).exponential(size=(50, 2, 20, 3))
    names = [f"{name}.{i + 1}.{j + 1}" for name in ("log_lik", "log_lik_rep") for i, j in np.ndindex(20, 3)]
    files = [tmp_path / "good.csv", tmp_path / "poor.csv"]
    for shift, file in enumerate(files):
        rows = np.c_[np.zeros(50), draws.reshape(50, -1) - shift]
        np.savetxt(file, rows, delimiter=",", header=",".join(["lp__", *names]), comments="")
    result = cli("compare", *files, "--unit", 2, "--held-out", "--json").json
    assert result["n_observations"] == 20
    expected = -np.log(np.exp(draws[:, 0].sum(axis=-1)).mean(axis=0)).mean()
    assert result["models"]["good"]["risk"] == pytest.approx(expected)
    assert cli("compare", *files, "--unit", "2,3", "--json").json["n_observations"] == 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.toml"], "absent.toml: there is no such file"),
        ([GROWTH], "either --y and --model"),
        ([GROWTH, GROWTH], "--simulated SIMULATED"),
        ([GROWTH, *LOGISTIC], "y is missing"),
        ([GROWTH, "--simulated", GROWTH, "--c", "auto"], "--c auto cannot be used with tables of losses"),
        ([GROWTH.parent, ROOT, "--y", "a"], "--y cannot be used with run folders"),
        ([MODELS, "--held-out"], "--held-out cannot be used with formulas"),
        ([MODELS, "--jobs", "2"], "Add --c auto"),
        ([MODELS, "--c", "high"], "--c: 'high' is not a number"),
        ([MODELS, "--start", "8"], "as in --start T=3"),
        ([MODELS, "--start", "K=8,5"], "'8,5' is not a number"),
        ([MODELS, "--bounds", "K=0,5"], "as in --bounds T=0:10"),
        ([MODELS, "--model", "line=r"], "two models are named 'line'"),
        ([MODELS, "--model", "bomb=9**9**9"], "Model 'bomb': At the starting values, on line 2 of"),
    ],
)
def test_bad_input_exits_with_one_message(cli, arguments, message):
    result = cli("compare", *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.parametrize("start", ["K,r,half", "K=8, r, logistic.half", "K,r=1,half"])
def test_a_name_alone_in_start_is_a_parameter_with_no_starting_value(cli, start):
    def fitted(*options):
        return cli("compare", GROWTH, "--y", "cell density", *options, "--json").json["fits"]["logistic"]["parameters"]

    assert fitted(*LOGISTIC[:2], "--start", start) == pytest.approx(fitted(*LOGISTIC), rel=1e-5)
