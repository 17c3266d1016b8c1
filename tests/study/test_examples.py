import runpy
from pathlib import Path

import pytest

from misspec import study
from misspec.report._page import Picture
from misspec.report._write import page_of
from misspec.study.running._study_file import read_plan

EXAMPLES = Path(__file__).parents[2] / "examples"


def plan(name):
    return read_plan(EXAMPLES / "studies" / f"{name}.toml", {})


@pytest.mark.parametrize(
    ("name", "source", "architecture", "posterior", "epochs"),
    [
        ("mnist-ff", "mnist", "mlp", "mean-field", 70),
        ("mnist-mvn", "mnist", "mlp", "matrix-normal", 100),
        ("fashion-mnist-ff", "fashion-mnist", "mlp", "mean-field", 70),
        ("fashion-mnist-mvn", "fashion-mnist", "mlp", "matrix-normal", 100),
        ("cifar10-ff", "cifar10", "mlp", "mean-field", 100),
        ("cifar10-resnet", "cifar10", "resnet20", "mean-field", 100),
        ("dermamnist-dinov2", "dermamnist_224", "dinov2", "mean-field", 150),
        ("pathmnist-dinov2", "pathmnist_224", "dinov2", "mean-field", 120),
    ],
)
def test_each_row_of_the_papers_table_1_has_its_file(name, source, architecture, posterior, epochs):
    header, [setting] = plan(name)
    recipe = setting.recipe
    assert (setting.source.source, recipe.architecture, recipe.posterior) == (source, architecture, posterior)
    assert (header.seeds, recipe.epochs, recipe.kl_weight, recipe.samples) == (10, epochs, 1, 5)
    assert setting.objectives == ("vi", "baseline", "ml")


def test_the_files_of_tables_2_and_4():
    [corrupted], [resnet] = plan("table2-corruptions")[1], plan("cifar10-resnet")[1]
    assert (corrupted.options.corruptions, corrupted.source, corrupted.recipe) == (True, resnet.source, resnet.recipe)
    recipes = [setting.recipe for setting in plan("table4-regularisation")[1]]
    assert [(recipe.kl_weight, round(recipe.prior_std**2, 2)) for recipe in recipes] == [(1, 1), (0.1, 1), (1, 3)]


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_the_digits_study_runs_and_reports_every_part(tmp_path):
    result = study.run(EXAMPLES / "studies" / "digits.toml", tmp_path, seeds=1, epochs=1, examples=4)
    text = str(result)
    for part in ("Recommended:", "λ = 0.1", "under attack", "The 75 corrupted sets", "It needs 5", "It needs 6"):
        assert part in text
    sections = {section.heading: section.blocks for section in page_of(result).sections}
    assert sum(isinstance(block, Picture) for block in sections["digits, mlp, λ = 1"]) == 6
    assert "Attacks and corruptions use 4 of them" in sections["digits, mlp, λ = 1"][0]
    [table] = sections["The weight of the KL, and the prior"]
    accuracy = result.runs.set_index(["kl_weight", "objective"])["accuracy"][0.1, "ml"]
    assert table.loc[("Accuracy (%)", "ml"), "λ = 0.1"] == f"{100 * accuracy:.2f}"


def test_the_picture_of_the_bounds_has_each_on_its_side_of_the_gap():
    axes = runpy.run_path(str(EXAMPLES / "jensen_bounds.py"))["draw"]().axes[0]
    gaps = [segment[0, 0] for segment in axes.collections[0].get_segments()]
    assert len(axes.lines) == 6
    for bound in axes.lines:
        assert ((bound.get_xdata() > gaps) == bound.get_label().startswith("Upper")).all()
