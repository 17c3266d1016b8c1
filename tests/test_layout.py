"""What import-linter cannot see: circles through a package's own exports, names that mislead, and branches on words."""

import ast
import graphlib
import itertools
import re
from collections import defaultdict
from pathlib import Path

import pytest

import misspec

SOURCE = Path(misspec.__file__).parent
ENDING = re.compile(r"(ations?|e?ments?|ings?|ions?|ers?|ence|ent|ate|ed|es|e|s)$")
# These are the same laws, once for NumPy and once for PyTorch.
SAME_THING = {"Gaussian", "NegativeBinomial", "Poisson"}


@pytest.fixture(scope="module")
def trees():
    """By module. A lazy package's stub stands for its `__init__.py`, since it holds the imports."""
    paths = [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi")]
    names = (".".join(path.relative_to(SOURCE.parent).with_suffix("").parts) for path in paths)
    return {
        name.removesuffix(".__init__"): ast.parse(path.read_bytes()) for name, path in zip(names, paths, strict=True)
    }


def imported(module, tree, modules):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # Only stubs import relatively.
            home = ".".join(filter(None, [module * node.level, node.module]))
            yield from (f"{home}.{each.name}" if f"{home}.{each.name}" in modules else home for each in node.names)


def stem(name):
    return re.sub(r"(.)\1$", r"\1", ENDING.sub("", name.strip("_")))


def branches_on_words(tree):
    """The lines at which a condition reads the text of a caught error."""
    for handler in ast.walk(tree):
        if isinstance(handler, ast.ExceptHandler) and handler.name:
            words = re.compile(rf"\b(str|repr)\({handler.name}\)|\b{handler.name}\.(args|msg|message)\b")
            for node in ast.walk(handler):
                if isinstance(node, ast.If | ast.IfExp) and words.search(ast.unparse(node.test)):
                    yield node.lineno


def test_no_circle_runs_through_a_package_or_its_stub(trees):
    graph = {module: set(imported(module, tree, trees)) for module, tree in trees.items()}
    assert "misspec.study.results" in graph["misspec.study"]
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "pair", ["fit fits", "calibrate calibration", "train trainer", "plan planning", "improve improvement"]
)
def test_an_ending_is_no_difference(pair):
    assert len(set(map(stem, pair.split()))) == 1


def test_neighbours_differ_by_more_than_an_ending(trees):
    alike = defaultdict(list)
    for module in trees:
        package, _, name = module.rpartition(".")
        alike[package, stem(name)].append(module)
    assert [modules for modules in alike.values() if len(modules) > 1] == []


def test_a_private_class_shares_its_name_with_no_other(trees):
    record = (Path(__file__).parent / "fixtures" / "surface.txt").read_text(encoding="utf-8")
    public = {line.partition("(")[0] for line in record.splitlines()}
    homes = defaultdict(list)
    for module, tree in trees.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                packages = list(itertools.accumulate(module.split("."), "{}.{}".format))
                at_top = f"misspec.{node.name}" in public and packages[1] == "misspec.selection"
                offered = at_top or any(f"{package}.{node.name}" in public for package in packages[1:])
                homes[node.name.lstrip("_")].append((module, offered))
    clashes = {
        name: [module for module, _ in places]
        for name, places in homes.items()
        if len(places) > 1 and name not in SAME_THING and not all(offered for _, offered in places)
    }
    assert clashes == {}


def test_no_code_branches_on_the_text_of_an_error(trees):
    assert list(branches_on_words(ast.parse("try: f()\nexcept E as e: x = 1 if 'inf' in str(e) else 2"))) == [2]
    assert [(module, line) for module, tree in trees.items() for line in branches_on_words(tree)] == []
