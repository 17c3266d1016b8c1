from pathlib import Path

from misspec.fitting import Replicator

MODELS = Path(__file__).parents[1] / "fixtures/models-v1/models.toml"


def test_it_prints_the_chosen_c_and_writes_its_report(cli, tmp_path):
    result = cli("calibrate", MODELS, "--experiments", 32, "--c", "1/4,1", "--report", tmp_path / "c.html")
    assert result.out.startswith("Chosen c = 0.25")
    page = (tmp_path / "c.html").read_text(encoding="utf-8")
    assert page.index("0.25") < page.index("<h2>Fits</h2>")


def test_processes_change_no_result(cli):
    assert cli("calibrate", MODELS, "--jobs", 2, "--json").json == cli("calibrate", MODELS, "--json").json


def test_a_checkpoint_resumes_its_own_problem_and_refuses_another(cli, tmp_path, monkeypatch):
    arguments = ["calibrate", MODELS, "--checkpoint", tmp_path / "kept", "--json"]
    first = cli(*arguments).json
    monkeypatch.setattr(Replicator, "__call__", lambda self, rng: 1 / 0)
    assert cli(*arguments).json == first

    other = tmp_path / "other.csv"
    other.write_text((MODELS.parent / "growth.csv").read_text() + "20,10.1,C\n")
    refusal = cli(*arguments, "--data", other)
    assert (refusal.code, "kept" in refusal.err) == (2, True)


def test_it_needs_formulas(cli):
    result = cli("calibrate", MODELS.parent / "growth.csv")
    assert (result.code, ".toml file of formulas" in result.err) == (2, True)
