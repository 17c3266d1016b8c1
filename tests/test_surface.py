"""A program written against one release keeps working in every later one."""

import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

surface = SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("surface.py"))))


def test_no_public_name_argument_or_option_has_disappeared():
    assert list(surface.breaks(surface.recorded(), surface.current())) == []


def test_the_record_holds_all_of_the_first_release():
    released = surface.recorded(surface.RECORD.with_name("surface-0.1.txt"))
    # A corrected result: by default the window is now chosen from the samples. A given width means what it did.
    curvature = "misspec.flows.OrderedFlow.curvature"
    released[curvature] = released[curvature].replace("width=0.5", "width")
    assert list(surface.breaks(released, surface.recorded())) == []


def test_additions_are_deliberate():
    assert surface.current() == surface.recorded(), "if the additions are meant to last: python tests/surface.py"


@pytest.mark.parametrize(
    "new",
    [
        {},
        {"f": ""},
        {"f": "(b, a=1, *, c=2)"},
        {"f": "(a, *, b=1, c=2)"},
        {"f": "(a, b=1)"},
        {"f": "(a, b=1, *, c=3)"},
        {"f": "(a, b, *, c=2)"},
        {"f": "(a, b=1, *, c=2, d)"},
    ],
)
def test_each_kind_of_break_is_noticed(new):
    old = {"f": "(a, b=1, *, c=2)"}
    assert list(surface.breaks(old, new))
    assert not list(surface.breaks(old, {"f": "(a=0, b=1, e=None, *, c=2, d=4)", "g": ""}))


def test_the_manual_lists_every_public_name():
    page = (Path(__file__).parents[1] / "docs" / "reference" / "api.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"^## `([\w.]+)`\n(.*?)(?=^## |\Z)", page, re.DOTALL | re.MULTILINE))
    missing = [f"{home}.{name}" for home, name, _ in surface.public_names() if f"`{name}`" not in sections[home]]
    assert missing == []


def test_help_loads_no_heavy_library():
    script = "import sys; from misspec.cli import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "misspec.cli.study" in loaded
    assert not {"torch", "numba", "pandas", "matplotlib"} & set(loaded)
