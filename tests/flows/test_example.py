import runpy
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from misspec import flows

pytestmark = pytest.mark.filterwarnings("default::misspec.MisspecWarning")


@pytest.fixture
def example(tmp_path, monkeypatch):
    def run(arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["neural_manifold.py", *arguments.split()])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / "neural_manifold.py"), run_name="__main__")

    return run


def test_it_goes_from_a_table_to_a_verdict_and_a_saved_flow(example, quadric, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(flows, "OrderedFlow", partial(flows.OrderedFlow, max_epochs=3))
    table = pd.DataFrame(quadric(1, 1, n=400), columns=list("abcdef"))
    side = np.where(table["b"] > 0, "left", "right")
    table = table.assign(speed=2 * table["a"], side=side, time=table.index / 10, trial=table.index // 5)
    table.to_csv(tmp_path / "units.csv", index=False)
    example("units.csv --behaviour speed --condition side --trial trial --ignore time --starts 1 --out .")
    printed = capsys.readouterr().out
    assert "300 rows to fit and 100 to test, in 6 channels" in printed
    assert "20 groups" in printed
    assert list(flows.load(tmp_path / "flow").feature_names_in_) == list("abcdef")
    assert len(list(tmp_path.glob("*.png"))) == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("units.csv --ignore time", "units.csv: line 4, column 'b' holds 'nan'"),
        ("units.csv --ignore b", "'time' only rises"),
        ("units.csv --condition side", "no 'side' among ['time', 'a', 'b']"),
        ("session.mat", "choose the activity among ['rates', 'speed']"),
        ("session.mat --behaviour speed", "{'rates': 100, 'speed': 99}"),
        ("broken.npz", "broken.npz: cannot be read"),
    ],
)
def test_an_unusable_file_is_named_with_the_place(example, tmp_path, capsys, arguments, message):
    (tmp_path / "units.csv").write_text("time,a,b\n0,4,1\n1,2,0\n2,5,\n3,1,2\n")
    (tmp_path / "broken.npz").write_text("no archive")
    savemat(tmp_path / "session.mat", {"rates": np.ones((100, 3)), "speed": np.ones((99, 1))})
    with pytest.raises(SystemExit, match="2"):
        example(arguments)
    assert message in capsys.readouterr().err
