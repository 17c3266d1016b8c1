"""A program that reads `--json` finds the same keys in every later release."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

keys = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("json_keys.py"))))


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_no_key_has_disappeared_or_holds_another_kind_of_value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recorded = keys.recorded()
    assert keys.COMMANDS.keys() <= recorded.keys(), "record the new command: python tests/json_keys.py"
    assert list(keys.breaks(recorded, keys.current())) == []


@pytest.mark.parametrize("new", [{"rows": []}, {"rows": [{"m": 1}]}, {"rows": [{"n": "1"}]}, {"rows": {"n": 1}}])
def test_each_kind_of_break_is_noticed(new):
    old = dict(keys.kinds({"rows": [{"n": 1}]}, "a"))
    assert list(keys.breaks(old, dict(keys.kinds(new, "a"))))
    assert not list(keys.breaks(old, dict(keys.kinds({"rows": [{"n": None, "m": 2}], "more": 1}, "a"))))
