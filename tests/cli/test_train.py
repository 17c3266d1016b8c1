import errno
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from misspec import InputError, data
from misspec.nn import Recipe, Run, train
from misspec.nn.model import _saving
from misspec.nn.runs import compare_runs
from misspec.nn.runs._train import _identity
from misspec.nn.training import _checkpoint

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = ["--hidden", "8", "--epochs", "3", "--test-samples", "10"]
NAMES = ["<b>$a$</b>", "=1+1"]


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    dose, kind = rng.normal(size=400), rng.integers(2, size=400)
    columns = {"dose": 1e9 + dose, "response": 500 + 30 * dose + 5 * rng.normal(size=400), "mark": kind + dose / 9}
    pd.DataFrame(columns | {"kind": np.array(NAMES)[kind]}).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def images(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "i.npz", images=rng.integers(256, size=(24, 8, 8, 3), dtype=np.uint8), labels=np.arange(24) % 2)
    return data.load(tmp_path / "i.npz")


def test_digits_from_training_to_a_verdict(cli, tmp_path):
    options = ["digits", "--hidden", "32", "--epochs", "8", "--learning-rate", "0.02", "--kl-weight", "0.1", "--json"]
    for objective in ("vi", "ml"):
        result = cli("train", *options, "--objective", objective, "--out", tmp_path / objective).json
        assert result["scores"]["accuracy"] > 0.9
    assert sorted(path.name for path in (tmp_path / "ml").iterdir()) == ["record.json", "weights.safetensors"]
    verdict = cli("compare", tmp_path / "vi", tmp_path / "ml", "--json").json
    assert sorted(verdict["kept"] + verdict["rejected"]) == ["ml", "vi"]

    code = "import sys, misspec; r = misspec.nn.Run.load(sys.argv[1]); x = misspec.data.load('digits').test.inputs;"
    code += "print(r.predict(x, rng=0).probabilities[:, 3].tolist(), r.model.kl().item())"
    run = Run.load(tmp_path / "ml")
    here = run.predict(data.load("digits").test.inputs, rng=0).probabilities[:, 3].tolist()
    there = subprocess.run([sys.executable, "-c", code, tmp_path / "ml"], capture_output=True, text=True, check=True)
    assert there.stdout.strip() == f"{here} {run.model.kl().item()}"
    assert run.model.kl().item() == pytest.approx(run.history["kl"].iloc[-1])


def test_lambda_is_chosen_and_said_and_names_stay_text(cli, table, tmp_path):
    run, report = tmp_path / "run", tmp_path / "r.html"
    trained = cli("train", table, "--target", "kind", "--out", run, *QUICK, "--report", report)
    search = Run.load(run).search
    assert len(search) >= 3
    assert f"λ = {min(search, key=search.get):g}, chosen on 32 validation examples" in trained.out
    assert "The choice of λ" in report.read_text()

    pd.read_csv(table).iloc[:5, [2, 1, 0]].to_csv(tmp_path / "new.csv", index=False)
    printed = pd.read_csv(io.StringIO(cli("predict", run, tmp_path / "new.csv", "--report", report).out))
    assert len(printed) == 5
    assert set(printed["prediction"]) <= {NAMES[0], "'=1+1"}
    np.testing.assert_allclose(printed[[f"p_{name}" for name in NAMES]].sum(axis=1), 1)
    assert NAMES[0] not in report.read_text()
    assert "would replace the data" in cli("predict", run, table, "--out", table).err


@pytest.mark.parametrize("noise", ["constant", "input-dependent"])
def test_a_regression_is_scored_and_predicted_in_the_targets_units(cli, table, tmp_path, noise):
    options = ["--hidden", "", "--epochs", "50", "--learning-rate", "0.1", "--kl-weight", "1", "--objective", "vi"]
    scores = cli("train", table, "--target", "response", "--noise", noise, "--out", tmp_path / "r", *options, "--json")
    assert scores.json["scores"]["rmse"] == pytest.approx(5, rel=0.25)
    result = cli("predict", tmp_path / "r", table, "--level", "0.8", "--out", tmp_path / "p.csv", "--json").json
    rows, truth = pd.read_csv(tmp_path / "p.csv"), pd.read_csv(table)["response"]
    assert result["scores"]["coverage"] == pytest.approx(truth.between(rows["lower"], rows["upper"]).mean())
    assert result["scores"]["nll"] == pytest.approx(
        -stats.norm(rows["mean"], rows["std"]).logpdf(truth).mean(), abs=0.03
    )
    run = Run.load(tmp_path / "r")
    test = run.dataset().test
    assert run.loss((test.inputs, test.targets)).mean() == pytest.approx(scores.json["scores"]["nll"])
    assert np.std(run.simulate((test.inputs, None), rng=0)[1] - test.targets) == pytest.approx(7, rel=0.3)


def test_several_targets_get_columns_of_their_own(cli, table, tmp_path):
    cli("train", table, "--target", "response", "--target", "mark", "--kl-weight", 1, "--out", tmp_path / "r", *QUICK)
    row = cli("predict", tmp_path / "r", table, "--json").json["predictions"][0]
    assert row["response_lower"] > 100 > row["mark_upper"]


def test_a_run_is_replaced_only_when_asked(cli, table, tmp_path):
    command = ["train", table, "--target", "kind", "--kl-weight", 1, "--out", tmp_path / "r", *QUICK, "--json"]
    first, weights = cli(*command).json, tmp_path / "r" / "weights.safetensors"
    written = weights.stat().st_mtime_ns
    (tmp_path / "r" / "record.json").unlink()  # as if killed between the two files
    assert cli(*command).json == first
    assert (tmp_path / "r" / "record.json").exists()
    refusal = cli(*command, "--objective", "vi")
    assert refusal.code == 2
    assert "objective 'ml', not 'vi'" in refusal.err
    assert weights.stat().st_mtime_ns == written
    assert cli(*command, "--objective", "vi", "--overwrite").json["recipe"]["objective"] == "vi"


@pytest.mark.parametrize("failing", [1, 5, "the run"])
def test_after_a_full_disk_it_resumes_to_the_same_run(cli, table, tmp_path, monkeypatch, failing):
    command = ["train", table, "--target", "kind", *QUICK, "--out"]
    cli(*command, tmp_path / "unbroken")
    writes, write = iter(range(1, 999)), _checkpoint.write_tensors

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device", "somewhere")

    with monkeypatch.context() as patch:
        patch.setattr(_checkpoint, "_SECONDS_BETWEEN_WRITES", 0)
        patch.setattr(
            _checkpoint, "write_tensors", lambda *a, **k: (full if next(writes) == failing else write)(*a, **k)
        )
        patch.setattr(_saving, "save_model", full)
        broken = cli(*command, tmp_path / "r")
    assert (broken.code, "No space left" in broken.err) == (2, True)
    assert "unfinished run" in cli("predict", tmp_path / "r", table).err
    if failing != 1:
        assert "unfinished run with other settings" in cli(*command, tmp_path / "r", "--seed", 1).err
    assert cli(*command, tmp_path / "r").code == 0
    assert (tmp_path / "r" / "weights.safetensors").read_bytes() == (
        tmp_path / "unbroken/weights.safetensors"
    ).read_bytes()


KILLED = """
import os, signal, sys
from misspec import data, nn
dataset, recipe = data.load(sys.argv[1], target="kind"), nn.Recipe(hidden=(8,), epochs=3, test_samples=10, kl_weight=1)
# Whatever training imports is then there for every fork.
nn.train(dataset, f"{sys.argv[2]}/first", recipe)
for last in range(4):
    if not os.fork():
        writes = iter(range(99))
        os.fsync = lambda _: next(writes) == last and os.kill(os.getpid(), signal.SIGKILL)
        nn.train(dataset, f"{sys.argv[2]}/{last}", recipe, overwrite=True)
        os._exit(0)
    assert os.wait()[1] == signal.SIGKILL
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_killed_in_any_write_it_keeps_the_old_run_and_resumes_to_the_new(cli, table, tmp_path):
    """The writes are the first checkpoint, the last, the weights and the record."""
    command = ["train", table, "--target", "kind", *QUICK, "--kl-weight", 1, "--out"]
    cli(*command, tmp_path / "unbroken")
    cli(*command, tmp_path / "old", "--seed", 1)
    folders = [shutil.copytree(tmp_path / "old", tmp_path / str(last)) for last in range(4)]
    subprocess.run([sys.executable, "-c", KILLED, table, tmp_path], check=True)
    assert [Run.load(folder).recipe.seed for folder in folders] == [1, 1, 1, 0]
    for folder in folders:
        assert cli(*command, folder, *(["--overwrite"] if folder != folders[-1] else [])).code == 0
        files = [{path.name: path.read_bytes() for path in run.iterdir()} for run in (folder, tmp_path / "unbroken")]
        assert files[0] == files[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "--target"),
        (["--target", "kind", "--objective", "elbo"], "objective: Input should be 'ml', 'vi', 'baseline', 'plain'"),
        (["--target", "kind", "--hidden", "wide"], "hidden"),
        (["--target", "kind", "--kl-weight", "nan"], "kl_weight"),
        (["--target", "kind", "--validation", "0"], "no validation examples"),
        (["--target", "kind", "--architecture", "resnet20"], "needs images"),
        (["--target", "kind", "--noise", "input-dependent"], "for regression"),
        (["--target", "kind", "--learning-rate", "1e30"], "at step"),
    ],
)
def test_bad_options_exit_with_one_message(cli, table, tmp_path, options, message):
    outcome = cli("train", table, "--out", tmp_path / "r", *options)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_objectives_start_from_the_same_weights_and_the_baseline_has_one_draw(images, tmp_path):
    def run(name, **settings):
        return train(
            images, tmp_path / name, Recipe(hidden=(4,), kl_weight=1, epochs=1, learning_rate=1e-20, **settings)
        )

    runs = {name: run(name, objective=name) for name in ("vi", "ml", "baseline")} | {"other": run("other", seed=1)}
    starts = {name: run.model.network[1].weight for name, run in runs.items()}
    assert [torch.equal(start, starts["vi"]) for start in starts.values()] == [True, True, True, False]
    assert runs["baseline"].history.loc[1, "e_ln"] == runs["baseline"].history.loc[1, "ln_e"]


def test_the_resnet_recipe_gives_a_classifier_of_pixels(images, tmp_path):
    recipe = {"augment": True, "schedule": "steps", "kl_reduction": "tensor-mean", "samples": 2, "test_samples": 2}
    trained = train(images, tmp_path / "r", Recipe(architecture="resnet20", kl_weight=1, epochs=1, **recipe))
    run, x = Run.load(tmp_path / "r"), images.test.inputs
    assert run.score(x, images.test.targets, samples=2, rng=0) == trained.scores
    assert sum(weights.mean.numel() for weights in run.model.weights().values()) == 268_346 - 8 * 65
    pixels = run.inputs(x).requires_grad_()
    np.testing.assert_allclose(pixels.detach(), x / 255, rtol=1e-6)
    run.model(pixels, samples=2).sum().backward()
    assert pixels.grad.any()
    ((rows, log_probabilities),) = run.chunks(x, samples=2, held=True, rng=0)
    assert rows == slice(0, len(x))
    np.testing.assert_allclose(
        np.exp(log_probabilities).mean(0), run.predict(x, samples=2, held=True, rng=0).probabilities
    )
    with pytest.raises(InputError, match="takes uint8 images"):
        run.predict(x / 255)


def test_runs_are_compared_only_on_the_same_unseen_data(table, tmp_path):
    recipe = Recipe(hidden=(), kl_weight=1, epochs=1)
    for name, options in {"a/run": {}, "b/run": {}, "recut": {"rng": 1}, "narrow": {"ignore": "dose"}}.items():
        train(data.load(table, target="kind", **options), tmp_path / name, recipe)

    def compared(*names, **options):
        return compare_runs([tmp_path / name for name in names], n_paths=256, rng=0, **options)

    assert sorted(compared("a/run", "b/run").kept) == ["a/run", "b/run"]
    assert len(compared("a/run", "narrow").table) == 2
    assert len(compared("a/run", "recut", "narrow", data=table).table) == 3
    with pytest.raises(InputError, match="share no test split"):
        compared("a/run", "recut")
    with pytest.raises(InputError, match="given twice"):
        compared("a/run", "a/run")
    train(data.load(table, target="response"), tmp_path / "response", recipe)
    with pytest.raises(InputError, match="predict different things"):
        compared("a/run", "response", data=table)
    pd.read_csv(table)[::-1].to_csv(table, index=False)
    with pytest.raises(InputError, match="has changed since"):
        compared("a/run", "b/run")


def test_a_run_of_format_1_opens(tmp_path):
    run = Run.load(shutil.copytree(FIXTURES / "run-v1", tmp_path / "moved"))
    assert (run.classes, run.kl_weight, run.recipe.hidden) == (("high", "low"), 0.1, (2,))
    assert run.predict([[1.0], [18.0]], rng=0).labels.tolist() == [1, 0]


def test_a_run_of_the_first_edition_keeps_its_checkpoints_and_its_meaning(images, tmp_path, monkeypatch):
    recipe = Recipe(hidden=(4,), kl_weight=1)
    first = recipe.model_copy(update={"edition": 1})
    assert _identity(first, {"train": "a"}) == "b07032d38726888a"  # as misspec 0.1 named it
    monkeypatch.setattr("misspec.nn.runs._preparation._FEWEST_STEPS", 25)
    monkeypatch.setattr("misspec.nn.runs._preparation._FEWEST_STEPS_ON_PIXELS", 21)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(_saving, "save_model", lambda *_, **__: 1 / 0)
        train(images, tmp_path / "old", first)
    assert len(train(images, tmp_path / "new", recipe).history) == 21
    monkeypatch.setattr("misspec.nn.training._steps.Trainer.epoch", None)
    for _ in ("resumed", "opened"):
        assert len(train(images, tmp_path / "old", recipe).history) == 25
    assert Run.load(FIXTURES / "run-v1").recipe.edition == 1


def test_a_run_of_format_2_opens():
    run = Run.load(FIXTURES / "run-v2")
    expected = pd.read_csv(FIXTURES / "run-v2" / "expected.csv")
    with run.model.mean_weights():
        found = run.predict(expected[["x"]].to_numpy(), level=0.8, conformal=True)
    np.testing.assert_allclose([found.mean, found.upper], expected[["mean", "upper"]].T, rtol=1e-4)
