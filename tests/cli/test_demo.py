import numpy as np
import pytest

from misspec.data import read_table


def test_the_demo_finds_el_nino_and_keeps_its_simulated_cases(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("demo", "--json")
    measured = outcome.json["measured"]
    assert (measured["best"], measured["behind"], measured["rejected"]) == ("two-sines", ["sine"], ["constant"])
    cycles = measured["fits"]["two-sines"]["parameters"]
    # NIST certifies 44.31 ± 0.94 months for the second of its three cycles.
    assert (cycles["period"], cycles["period2"]) == (pytest.approx(12, abs=0.15), pytest.approx(44.31, abs=0.94))
    assert measured["check"]["findings"]
    assert outcome.err == "Report: misspec-demo.html\n"
    assert "Best: two-sines." in (tmp_path / "misspec-demo.html").read_text(encoding="utf-8")

    decided, undecided = outcome.json["cases"]
    assert (decided["kept"], set(undecided["kept"])) == (["Planck"], {"Planck", "Rayleigh-Jeans"})
    assert abs(decided["fits"]["Planck"]["parameters"]["T"] - 4000) < 10


def test_the_saved_table_holds_nists_values(cli, tmp_path, shared):
    for _ in range(2):
        assert cli("demo", "--table", tmp_path / "el-nino.csv").code == 0
    original = np.loadtxt(shared / "data" / "nist_strd" / "ENSO.dat", skiprows=60)
    assert np.array_equal(read_table(tmp_path / "el-nino.csv")[["pressure", "month"]], original)


@pytest.mark.parametrize("option", ["--report", "--table"])
def test_the_demo_never_replaces_data(cli, tmp_path, option):
    data = tmp_path / "data.csv"
    data.write_text("x,y\n")
    result = cli("demo", option, data)
    assert (result.code, "would replace" in result.err, data.read_text()) == (2, True, "x,y\n")
