import shutil
from pathlib import Path

import pytest

from misspec import InputError
from misspec.curves import Variation, fit_file

FIXTURE = Path(__file__).parents[1] / "fixtures/models-v1"


@pytest.fixture
def edited(tmp_path):
    def write(old, new):
        shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
        path = tmp_path / "models.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        return path

    return write


def test_a_file_of_version_1_opens():
    fits = fit_file(FIXTURE / "models.toml", rng=0)
    logistic, line = fits.models["logistic"], fits.models["line"]
    for name, truth in {"K": 10, "r": 0.6, "half": 8}.items():
        assert abs(logistic.parameters[name] - truth) < 3 * logistic.errors[name] < 0.3
    assert (list(line.parameters), line.curve.noise, line.curve.df, line.curve.sigma) == (["r"], "student-t", 30, 0.2)
    assert (list(logistic.prior), list(line.prior), logistic.curve.bounds) == (["K"], [], {"K": (0, float("inf"))})
    assert fits._defaults.variation == Variation(
        truths=("logistic",), parameters=2, noise_level=(1, 1.5), noise_families=("gaussian", "uniform"), bias=0.5
    )
    result = fits.compare(rng=0)
    assert (result.rejected, result.c, result.threshold) == (["line"], 0.25, 0.9)
    calibration = fits.calibrate(rng=0)
    assert (calibration.n_experiments, calibration.threshold) == (6, 0.9)
    assert list(calibration.table.index.unique("c")) == [0.5, 2]


def test_settings_replace_those_of_the_file():
    fits = fit_file(FIXTURE / "models.toml", sigma="fitted", groups="flask", data=FIXTURE / "growth.csv", rng=0)
    assert fits.models["logistic"].parameters["sigma"] == pytest.approx(0.2, rel=0.3)
    assert list(fits.groups[::10]) == ["A", "B", "C"]


def test_a_shared_constant_serves_the_models_that_use_it_and_do_not_fit_it():
    models = {"free": {"formula": "r * time + b", "start": {"b": 1}}, "held": {"formula": "r * time + b"}}
    models["logistic"] = {"formula": "K / (1 + exp(-r * (time - sigma)))"}
    fits = fit_file(FIXTURE / "models.toml", models=models, constants={"b": 0, "sigma": 8}, sigma="fitted", restarts=0)
    assert [list(fit.parameters) for fit in fits.models.values()] == [
        ["r", "b", "sigma"],
        ["r", "sigma"],
        ["K", "r", "noise_sigma"],
    ]


def test_a_windows_path_is_relative_to_the_file(edited):
    path = edited('"growth.csv"', r"'raw\growth.csv'")
    (path.parent / "raw").mkdir()
    (path.parent / "growth.csv").rename(path.parent / "raw/growth.csv")
    assert len(fit_file(path, rng=0).data) == 30


def test_sigma_is_not_handed_to_a_noise_model_with_other_units(edited):
    path = edited('noise = "student-t"', 'noise = "Log Normal"')
    (path.parent / "growth.csv").write_text(
        "Time (h),Cell density\n" + "".join(f"{t},{min(t, 9) + t % 2 / 5}\n" for t in range(1, 16))
    )
    assert list(fit_file(path, rng=0).models["line"].parameters) == ["r", "sigma"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version = 1", "format_version = 2", "Upgrade misspec"),
        ("sigma =", "sigam =", "no setting 'sigam'. Did you mean 'sigma'"),
        ("df = 30", "groups = 'flask'", "models.line: 'groups' belongs at the top"),
        ('y = "cell density"', "", "y is missing"),
        ('"cell density"', '"cell densty"', "Did you mean 'Cell density'"),
        ("(time - half)", "(tiem - half)", "Model 'logistic': 'tiem' is neither"),
        ("r = 1 }", "r = 1, q = 2 }", "start names 'q', which is no model's parameter"),
        ("folds = 5", "constants = { half = 8 }", "'half', which no model holds fixed. Take it out of start"),
        ("folds = 5", "constants = { ofset = 1 }", "no model holds fixed. Did you mean 'offset'"),
        ("offset = 0", "offset = 0, ofset = 1", "Model 'line': constants names 'ofset', which the model does not use"),
        ("half = 5", "half = true", "models.logistic.start.half: expected a number"),
        ("c = 0.25", "c = 'high'", 'a number or "auto"'),
        ("c = 0.25", "c = -1", "c must be"),
        ("threshold = 0.9", "threshold = 95", "threshold"),
        ("bias = 0.5", "bias = -1", "calibration: bias must be"),
        ("[models.line]\nformula =", "[models]\nline =", "models.line: expected a table"),
    ],
)
def test_mistakes_name_the_file_and_the_place(edited, old, new, message):
    with pytest.raises(InputError, match=rf"models\.toml.*{message}"):
        fit_file(edited(old, new), rng=0)
