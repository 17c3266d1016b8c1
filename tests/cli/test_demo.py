def test_one_case_is_decided_and_one_is_not(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("demo", "--json")
    decided, undecided = outcome.json["cases"]
    assert (decided["kept"], set(undecided["kept"])) == (["Planck"], {"Planck", "Rayleigh-Jeans"})
    planck = decided["fits"]["Planck"]
    assert abs(planck["parameters"]["T"] - 4000) < 10
    assert outcome.err == "Report: misspec-demo.html\n"
    assert "The data are simulated" in (tmp_path / "misspec-demo.html").read_text(encoding="utf-8")


def test_a_report_never_replaces_data(cli, tmp_path):
    data = tmp_path / "data.csv"
    data.write_text("x,y\n")
    result = cli("demo", "--report", data)
    assert (result.code, "would replace" in result.err, data.read_text()) == (2, True, "x,y\n")
