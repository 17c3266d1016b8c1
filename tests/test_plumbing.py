import contextlib
import io
import json
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pydantic
import pytest
import torch

from misspec import InputError, _errors, _files, _jobs, _progress, _store


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(OSError, match=r"No space.*report\.html"), _files.replacing(path) as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_settings_are_read_in_the_encodings_that_windows_saves(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes('y = "température (°C)"\r\nnoise = "gaussian"\r\n'.encode(encoding))
    assert _files.read_toml(tmp_path / "a.toml") == {"y": "température (°C)", "noise": "gaussian"}


def test_typographic_minus_signs_among_numbers_stay_utf8(tmp_path):
    text = "dose,response\n" + "".join(f"{row}.5,{'−' * (row % 3 == 0)}{264.21 * row:.2f}\n" for row in range(1, 30))
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert _files.read_text(tmp_path / "a.csv") == text


@pytest.mark.parametrize(
    ("line", "name"), [('y =\xa0"rate"', "no-break space"), ("y = “rate”", "left double quotation mark")]
)
def test_a_character_that_only_looks_right_is_named(tmp_path, line, name):
    (tmp_path / "a.toml").write_bytes(f"folds = 2\r\n{line}\r\n".encode())
    with pytest.raises(InputError, match=f"line 2.* is a {name}"):
        _files.read_toml(tmp_path / "a.toml")


def test_bad_settings_name_the_file_and_the_place(tmp_path):
    class Settings(pydantic.BaseModel, extra="forbid"):
        folds: int = 5

    (tmp_path / "a.toml").write_text("folds = 2\ny = intensity\n")
    with pytest.raises(InputError, match=r"a\.toml.*line 2.*y = intensity"):
        _files.read_toml(tmp_path / "a.toml")
    with pytest.raises(InputError, match=r"a\.toml: fold: no such setting"):
        _files.validated(Settings, {"fold": 2}, "a.toml")


def test_text_cannot_become_a_spreadsheet_formula():
    table = pd.DataFrame({"=name": ["=1+1", "@x", "cat"], "value": [-1.5, 2, 3]})
    assert _files.csv_text(table).splitlines() == ["'=name,value", "'=1+1,-1.5", "'@x,2.0", "cat,3.0"]


def test_signed_class_names_stay_as_they_are():
    assert _files.csv_text(pd.DataFrame({"class": ["-1", "+1.5", "-1+2"]})) == "class\n-1\n+1.5\n'-1+2\n"


def test_stored_tensors_are_as_readable_as_any_file(tmp_path):
    _store.save_model(tmp_path, {}, {}, kind="model", version=1)
    assert (tmp_path / "weights.safetensors").stat().st_mode == (tmp_path / "record.json").stat().st_mode


def test_json_is_strict():
    assert json.loads(_files.json_text({1: np.array([np.nan, 2]), "b": np.float32("inf")})) == {
        "1": [None, 2],
        "b": None,
    }


def test_stored_models_keep_tied_weights_and_refuse_overwriting_and_newer_formats(tmp_path):
    weight = torch.arange(4.0)
    _store.save_model(tmp_path, {"a": weight, "b": weight}, {"classes": ["x"]}, kind="net", version=2)
    tensors, fields = _store.load_model(tmp_path, kind="net", version=3)
    assert (tensors["b"].tolist(), fields["classes"], fields["format_version"]) == ([0, 1, 2, 3], ["x"], 2)
    with pytest.raises(InputError, match="already holds"):
        _store.save_model(tmp_path, {}, {}, kind="net", version=2)
    with pytest.raises(InputError, match=r"format version 2.*Upgrade"):
        _store.load_model(tmp_path, kind="net", version=1)
    with pytest.raises(InputError, match="not a stored flow"):
        _store.load_model(tmp_path, kind="flow", version=2)
    (tmp_path / "weights.safetensors").write_bytes(b"cut off")
    with pytest.raises(InputError, match="cannot be read"):
        _store.load_model(tmp_path, kind="net", version=2)


def test_a_missing_extra_gives_one_line_with_its_remedy():
    with pytest.raises(ImportError, match=r'^This needs absent_module.*pip install .*"misspec\[neuro\]"$'):
        _errors.require("neuro", "numpy", "absent_module")


@pytest.mark.parametrize(
    ("installers", "command"),
    [
        (["pip\n"], '"/my env/python" -m pip install "misspec[neuro]"'),
        (["uv"], 'uv pip install --python "/my env/python" "misspec[neuro]"'),
        ([], 'pip install ".[neuro]"'),
    ],
)
def test_the_remedy_names_misspec_only_to_the_installer_that_has_it(monkeypatch, installers, command):
    found = [SimpleNamespace(read_text={"INSTALLER": installer}.get) for installer in installers]
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: found)
    monkeypatch.setattr("sys.executable", "/my env/python")
    assert _errors.install_command("neuro") == command


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_alone_and_markup_stays_text(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with _progress.progress("[red]outer", 2) as advance, _progress.progress("inner", 2):
        advance()
    assert ("[red]outer" in screen.getvalue()) == terminal
    assert "inner" not in screen.getvalue()


def test_worker_processes_draw_no_bars_over_their_parent():
    def draws_a_bar(_):
        screen = io.StringIO()
        screen.isatty = lambda: True
        with contextlib.redirect_stderr(screen), mock.patch.dict("os.environ", TERM="xterm"), _progress.progress("bar"):
            pass
        return "bar" in screen.getvalue()

    for n_jobs in (1, 2):
        assert list(_jobs.run_jobs(draws_a_bar, [0], n_jobs=n_jobs, description="", total=1)) == [n_jobs == 1]
