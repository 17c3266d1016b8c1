import runpy
import sys
from pathlib import Path

import pytest

from misspec import MisspecWarning


def test_the_effective_model_beats_the_averaged_one_on_a_new_input(tmp_path, monkeypatch):
    script = Path(__file__).parents[3] / "examples" / "effective_population.py"
    monkeypatch.setattr(sys, "argv", [str(script), "--starts", "1", "--out", str(tmp_path)])
    with pytest.warns(MisspecWarning, match="depends on the width"):
        found = runpy.run_path(str(script), run_name="__main__")
    errors = found["errors"]
    assert errors["effective"] - errors["the network itself"] < (errors["averaged"] - errors["the network itself"]) / 2
    assert errors["effective"] < errors["averaged"]
    assert (found["verdict"].kept, found["verdict"].rejected) == (["effective"], ["averaged"])
    assert (tmp_path / "activity.png").is_file()
