"""Run the manual.

`python` and `sh` blocks are executed, and a block with a title is saved under that name. A block with the title
"Output" must show what the block before it printed, with "…" for whatever it leaves out. With MISSPEC_REDRAW=1, the
pictures that a page saves replace those that it shows.
"""

import os
import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.DOTALL | re.MULTILINE)
NUMBER = r"(?<![\w.])(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)"


def blocks(page):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(language, title, code) for language, title, code in found if title or language in ("python", "sh")]


def links(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", prose)
    return [(page.parent / path if path else page, anchor) for path, anchor in found]


def shows(shown, printed):
    """Whether the words are the same, and the numbers too but for what another processor may change."""
    pieces = re.split(NUMBER, " ".join(shown.split()))
    pattern = NUMBER.join(re.sub(r"(\\ )?…(\\ )?", ".*?", re.escape(words)) for words in pieces[::2])
    if not (match := re.fullmatch(pattern, " ".join(printed.split()))):
        return False
    return [float(number) for number in match.groups()] == [about(number) for number in pieces[1::2]]


def about(number):
    digits, _, power = number.partition("e")
    last_place = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))
    return pytest.approx(float(number), abs=1.5 * last_place, rel=0.002)


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run(page, cli, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    printed, outdated = "", []
    for language, title, code in blocks(page):
        if title == "Output":
            outdated += [] if shows(code, printed) else [printed]
        elif title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, f"a block of {page.name}", "exec"), vars(module))
            printed = capsys.readouterr().out
        else:
            printed = ""
            for line in code.replace("\\\n", " ").splitlines():
                if words := shlex.split(line, comments=True):
                    assert words[0] == "misspec"
                    outcome = cli(*words[1:])
                    assert outcome.code == 0, f"{line}\n{outcome.err}"
                    printed += outcome.out
    if os.environ.get("MISSPEC_REDRAW"):
        for target, _ in links(page):
            if target.suffix == ".png" and Path(target.name).exists():
                shutil.copy(target.name, target)
    if outdated:
        pytest.fail("\n".join(f"{page.name} does not show what is printed now:\n{text}" for text in outdated), False)


@pytest.mark.parametrize(
    ("shown", "right"),
    [
        ("Best: a.\nIt leads by 12.35 nats (p = 2.1e-05).", True),
        ("Best: a. … 12.36 nats …", True),
        ("Best: b. …", False),
        ("Best: a.", False),
        ("… 12.5 nats …", False),
        ("… (p = 2.1e-06).", False),
    ],
)
def test_outdated_output_is_noticed(shown, right):
    assert shows(shown, "Best: a.  It leads by 12.35 nats (p = 2.1e-05).\n") == right


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_site_lists_every_page():
    contents = (ROOT / "mkdocs.yml").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f" {page.relative_to(ROOT / 'docs').as_posix()}\n" not in contents] == []


def test_every_picture_is_shown():
    shown = {target.resolve() for page in PAGES for target, _ in links(page)}
    assert [picture.name for picture in (ROOT / "docs" / "images").iterdir() if picture not in shown] == []
