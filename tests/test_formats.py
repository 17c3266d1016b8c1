"""Each reader refuses a later version of its format, and the stored forms that no other test opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from misspec import InputError, calibrate, flows, nn, study
from misspec.curves import fit_file
from misspec.neuro.population import MesoscopicModel

FIXTURES = Path(__file__).parent / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


def resume_training(folder):
    data = torch.zeros(4, 1), torch.arange(4) % 2
    nn.fit(nn.stochastic(torch.nn.Linear(1, 2)), data, checkpoint=folder / "checkpoint.safetensors")


def raised_version(text):
    fields = json.loads(text)
    return json.dumps(fields | {"format_version": fields["format_version"] + 1})


@pytest.mark.parametrize(
    ("fixture", "file", "read"),
    [
        ("network-v2", "weights.safetensors", lambda folder: nn.load(folder, torch.nn.Linear(1, 1))),
        ("run-v2", "weights.safetensors", nn.Run.load),
        ("checkpoint-v2", "checkpoint.safetensors", resume_training),
        ("flow-v2", "weights.safetensors", flows.load),
        ("population-model-v1", "model.json", lambda folder: MesoscopicModel.load(folder / "model.json")),
        ("calibration-origins-v1", "calibration.json", lambda folder: calibrate(lambda rng: None, checkpoint=folder)),
        ("study-origins-v1", "*/*/basics-*.json", study.load),
        ("study-origins-v1", "*/*/cost.json", study.load),
    ],
)
def test_the_next_version_is_refused_and_left_as_it_is(fixture, file, read, tmp_path):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / fixture)
    [path] = folder.glob(file)
    if path.suffix == ".json":
        path.write_text(raised_version(path.read_bytes()))
    else:
        [source] = (FIXTURES / fixture).glob(file)
        with safe_open(source, framework="pt") as stored:
            save_file(load_file(source), path, {"misspec": raised_version(stored.metadata()["misspec"])})
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"has format version \d, and this misspec reads up to \d\. Upgrade"):
        read(folder)
    assert path.read_bytes() == before


def test_an_ensemble_on_dates_and_categories_opens(cli):
    folder = FIXTURES / "run-ensemble-v2"
    found = pd.DataFrame(cli("predict", folder, folder / "new.csv", "--json").json["predictions"])
    expected = pd.read_csv(folder / "expected.csv")
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-4)


def test_a_study_with_origins_and_costs_opens_and_is_not_made_again(tmp_path):
    stored = FIXTURES / "study-origins-v1"
    folder, expected = shutil.copytree(stored, tmp_path / "study"), pd.read_csv(stored / "expected.csv")
    for result in (study.load(folder), study.run(folder / "study.toml", folder)):
        pd.testing.assert_frame_equal(result.runs.merge(result.costs)[expected.columns], expected)
    [run] = result.runs["folder"]
    assert nn.Run.load(run).recipe.objective == "temperature"


def test_a_models_file_with_conditions_equations_and_named_models_opens():
    fits = fit_file(FIXTURES / "models-settings-v1" / "models.toml", rng=0)
    time, density, flask = pd.read_csv(FIXTURES / "models-v1" / "growth.csv").to_dict("series").values()
    for name in ("solved", "line"):
        line = np.polyval(np.polyfit(time, density, 1), time)
        np.testing.assert_allclose(fits.models[name].predict(fits.data), line, atol=1e-4)
    slopes = np.linalg.lstsq(np.c_[np.ones(len(time)), pd.get_dummies(flask).mul(time, axis=0)], density)[0][1:]
    assert fits.models["own_slope"].derived["gain"]["value"] == pytest.approx(slopes[1] / slopes[0], rel=1e-5)
    assert list(fits.compare(rng=0).replications.winner.index) == ["A", "B", "C"]
