import json

import numpy as np
import pandas as pd
import pytest
import torch

from misspec import data, nn, report, study
from misspec.study.results._advice import recommendation, standing_sentence, with_standings

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = x[:, 0] + rng.normal(size=400)
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "sign": y > 0}).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize(("target", "ignore"), [("sign", "y"), ("y", "sign")])
def test_the_alternatives_are_what_their_names_say(table, tmp_path, target, ignore):
    dataset = data.load(table, target=target, ignore=ignore, validation=0.3)
    x, y, runs = dataset.validation.inputs, dataset.validation.targets, {}
    for name in ("plain", "temperature", "dropout", "ensemble"):
        trained = nn.train(
            dataset, tmp_path / name, nn.Recipe(objective=name, hidden=(8,), epochs=3, members=3, learning_rate=0.1)
        )
        runs[name] = nn.Run.load(tmp_path / name)
        np.testing.assert_array_equal(trained.loss((x, y)), runs[name].loss((x, y)))
    spread = {name: run.predict(x, rng=0).epistemic.mean() > 1e-9 for name, run in runs.items()}
    assert spread == {"plain": False, "temperature": False, "dropout": True, "ensemble": True}

    plain, tempered, ensemble = (runs[name].model.members for name in ("plain", "temperature", "ensemble"))
    for member in (tempered[0], ensemble[0]):
        torch.testing.assert_close(member.body.state_dict(), plain[0].body.state_dict(), rtol=0, atol=0)
    with torch.no_grad():
        each = runs["ensemble"].model.likelihood(
            torch.stack([member(runs["plain"].inputs(x)) for member in ensemble]),
            torch.tensor(runs["plain"]._targets(y)),
        )
    expected = each[0] - each.exp().mean(0).log()
    np.testing.assert_allclose(runs["ensemble"].loss((x, y)) - runs["plain"].loss((x, y)), expected, atol=1e-5)

    fitted, losses = tempered[0].temperature.item(), []
    for factor in (0.97, 1, 1.03):
        tempered[0].temperature.fill_(fitted * factor)
        losses.append(runs["temperature"].loss((x, y)).mean())
    assert np.argmin(losses) == 1


def test_a_study_adds_them_with_their_costs_and_recommends(study_file, tmp_path):
    path = study_file("[evaluate]\nattack = true\nepsilons = [0.1]", objective="'ml'", alternatives="true", members=2)
    result = study.run(path, tmp_path / "out")
    names = ["ml", "plain", "temperature", "dropout", "ensemble"]
    assert result.runs["objective"].tolist() == result.costs["objective"].tolist() == names
    assert (result.costs[["training", "prediction"]] > 0).all(axis=None)
    best = result.runs.loc[result.runs["nll"].idxmin(), "objective"]
    assert "Standing and cost" in report.write(result, tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"Best: {best}." in str(result).splitlines()[0]
    assert result.recommendations["text"][0] in str(result).splitlines()[0]
    assert str(study.evaluate(result.runs["folder"][1], rng=0))


def verdicts(**rows):
    keys = "nll", "behind", "rejected"
    listed = [{"objective": name, "seeds": 3, **dict(zip(keys, row, strict=True))} for name, row in rows.items()]
    return pd.DataFrame(with_standings(listed))


def test_the_standing_is_that_of_most_seeds_and_the_cheapest_contender_is_recommended():
    costs = {"objective": ["ml", "vi", "plain", "temperature"], "training": [9, 9, 1, 1.1], "prediction": [2, 2, 0, 0]}
    costs = pd.DataFrame(costs)
    found = verdicts(ml=(0.1, 0, 0), vi=(0.4, 1, 2), plain=(0.3, 1, 1), temperature=(0.2, 1, 0))
    assert standing_sentence(found) == "Best: ml. Also possible: temperature. Behind: plain. Ruled out: vi."
    assert recommendation(found, costs)["objective"] == "temperature"
    assert "10.0 times as long" in recommendation(found, costs)["text"]
    assert recommendation(found, costs[1:])["objective"] == "ml"
    alike = verdicts(ml=(0.1, 0, 0), plain=(0.3, 0, 0), temperature=(0.2, 0, 0))
    assert recommendation(alike, costs)["objective"] == "temperature"
    assert "is worth it" in recommendation(verdicts(ml=(0.1, 0, 0), plain=(0.3, 2, 0)), costs)["text"]
    assert "is not worth it" in recommendation(verdicts(ml=(0.3, 2, 0), plain=(0.1, 0, 0)), costs)["text"]


def test_a_study_keeps_the_defaults_that_it_began_with(study_file, tmp_path):
    path, manifest = study_file(objective="'ml'"), tmp_path / "out" / "study.json"
    first = study.run(path, tmp_path / "out").runs["folder"][0]
    fields = json.loads(manifest.read_text())
    manifest.write_text(json.dumps({key: fields[key] for key in fields.keys() - {"edition"}}))
    folders = study.run(path, tmp_path / "out", seeds=2).runs["folder"]
    assert folders[0] == first
    assert nn.Run.load(folders[1]).recipe.edition == 1
