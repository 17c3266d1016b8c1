import errno
import itertools
import json
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path

import joblib
import pandas as pd
import pytest
import torch

from misspec import InputError, MisspecWarning, data, nn, report, study
from misspec.study.running._study_file import read_plan

FIXTURE = Path(__file__).parents[1] / "fixtures" / "study-v1"
ATTACK = "[evaluate]\nattack = true\nmethod = 'fgsm'\nepsilons = [0.1]"

# Networks trained for two steps give `compare` every reason for doubt.
pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


def figures(result):
    """Everything that was measured, without the folders' names."""
    runs = [row | {"folder": None} for row in result.to_dict()["runs"]]
    return runs, result.verdicts.to_dict()


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*/*") if path.is_file() and path.name[0] != "."}


def test_lists_and_variants_multiply_out(study_file, tmp_path):
    variants = "[[variants]]\nkl_weight = [1, 0.1]\n[[variants]]\nprior_std = 2\n[[variants]]\nkl_weight = 1"
    path = study_file(variants, objective="['vi', 'ml']")
    printed = study.run(path, tmp_path / "out", first_seed=7).to_dict()
    settings = [f"stripes, mlp, λ = {weight}, prior sd {sd}" for weight, sd in [(1, 1), (0.1, 1), (0.1, 2)]]
    found = [(row["setting"], row["objective"], row["seed"]) for row in printed["runs"]]
    assert found == list(itertools.product(settings, ["vi", "ml"], [7]))
    recipe = nn.Run.load(printed["runs"][-1]["folder"]).recipe
    assert (recipe.objective, recipe.kl_weight, recipe.prior_std, recipe.seed) == ("ml", 0.1, 2, 7)


def test_objectives_share_their_initial_weights_and_seeds_do_not(study_file, tmp_path):
    runs = study.run(study_file(learning_rate=1e-30, seeds=2), tmp_path / "out").runs
    first = {(row.seed, row.objective): next(nn.Run.load(row.folder).model.parameters()) for row in runs.itertuples()}
    for a, b in itertools.combinations(first, 2):
        assert torch.equal(first[a], first[b]) == (a[0] == b[0])


def test_an_edited_study_does_only_what_is_new(study_file, blank, tmp_path):
    out = tmp_path / "out"
    study.run(study_file(objective="'ml'"), out)
    before = written(out)
    longer = study.run(study_file(f"{ATTACK}\nood = '{blank}'", objective="'ml'"), out, seeds=2)
    assert before.items() < written(out).items()
    assert [bool(result.attack and result.ood) for result in longer.evaluations[longer.runs.setting[0]]["ml"]] == [1, 1]
    other = study.run(study_file(objective="'ml'"), out, epochs=3)
    assert before.items() < written(out).items()
    assert len(other.histories[other.runs.setting[0]]["ml"][0]) == 3


@pytest.mark.parametrize("copied", ["basics-*.json", "weights.safetensors"])
def test_a_measurement_of_other_weights_is_not_reused(study_file, tmp_path, copied):
    file, out = study_file(objective="'ml'"), tmp_path / "out"
    first = study.run(file, out, seeds=2)
    shutil.copy(*sorted(out.glob(f"*/*/{copied}")))
    with warnings.catch_warnings(action="ignore"):
        assert study.load(out).runs.seed.tolist() == [0]
    if copied == "weights.safetensors":
        max(out.glob(f"*/*/{copied}")).unlink()
        assert len(study.load(out).runs) == 2
    else:
        pd.testing.assert_frame_equal(study.run(file, out, seeds=2).runs, first.runs)


def test_a_full_disk_at_any_write_leaves_a_study_that_reads_and_resumes(study_file, tmp_path, monkeypatch, cli):
    path, rename, room = study_file(ATTACK, objective="['vi', 'ml']"), Path.replace, [10**6]

    def until_full(source, target):
        room[0] -= 1
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", until_full)
    whole = study.run(path, tmp_path / "whole")
    for writes in range(1, 10**6 - room[0]):
        out, room[0] = tmp_path / f"after-{writes}", writes
        outcome = cli("study", path, "--out", out)
        assert (outcome.code, "No space left" in outcome.err) == (2, True)
        assert "unfinished" in cli("study", out).err
        before, room[0] = written(out), 10**6
        assert figures(study.run(path, out)) == figures(whole)
        assert before.items() <= written(out).items()
    assert writes >= 10


def test_a_killed_study_resumes_to_the_same_figures(study_file, tmp_path):
    path, out = study_file(ATTACK, seeds=3, epochs=4), tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "misspec", "study", path, "--out", out]) as process:
        while process.poll() is None and len(list(out.glob("*/*/basics-*"))) < 2:
            time.sleep(0.005)
        process.kill()
    with pytest.warns(MisspecWarning, match="unfinished"):
        partial = study.load(out)
    assert len(partial.runs) >= 2
    before = written(out)
    assert figures(study.run(path, out)) == figures(study.run(path, tmp_path / "whole"))
    assert before.items() < written(out).items()


def test_a_dask_cluster_with_threads_gives_the_same_figures(study_file, tmp_path, cli):
    from distributed import LocalCluster

    path = study_file(ATTACK.replace("fgsm", "pgd"), seeds=2, title="'<script>'")
    with LocalCluster(n_workers=1, threads_per_worker=3, processes=False, dashboard_address=None) as cluster:
        outcome = cli("study", path, "--out", tmp_path / "far", "--scheduler", cluster.scheduler_address, "--json")
        assert cluster.workers[0].state.executed_count > 0
    assert outcome.json["unfinished"] == 0
    page = (tmp_path / "far" / "report.html").read_text(encoding="utf-8")
    assert "Too few seeds" in page
    assert "<script>" not in page
    assert figures(study.load(tmp_path / "far")) == figures(study.run(path, tmp_path / "near"))


@pytest.mark.parametrize(("threads", "expected"), [(None, 1), (2, 2)])
def test_the_file_and_not_the_process_decides_the_threads(study_file, tmp_path, monkeypatch, threads, expected):
    used, train, own = [], nn.train, torch.get_num_threads()
    monkeypatch.setattr(nn, "train", lambda *given: used.append(torch.get_num_threads()) or train(*given))
    torch.set_num_threads(3)
    try:
        study.run(study_file(objective="'ml'", threads=threads), tmp_path / "out")
        assert (used, torch.get_num_threads()) == ([expected], 3)
    finally:
        torch.set_num_threads(own)


def test_one_diverging_run_does_not_end_the_study(study_file, tmp_path):
    result = study.run(study_file(learning_rate="[1e30, 0.01]", objective="'ml'"), tmp_path / "out")
    assert result.runs.setting.tolist() == ["stripes, mlp, learning_rate = 0.01, λ = 0.1"]
    assert result.unfinished == 1
    assert "Lower the learning rate" in result.warnings[0]


def test_a_study_of_a_table_finds_its_data_beside_the_file(study_file, table, tmp_path):
    shutil.copy(table, tmp_path / "own.csv")
    source = "{ source = 'own.csv', target = 'y', name = '$x$', test = 0.6 }"
    result = study.run(study_file(data=source, objective="['vi', 'ml']", hidden="[]"), tmp_path / "out")
    assert result.verdicts.setting.tolist() == ["$x$, mlp, λ = 0.1"] * 2
    assert "RMSE" in str(result)
    assert report.write(result, tmp_path / "r.html").read_text(encoding="utf-8").count("<img") == 2


def test_dinov2_heads_share_features_that_are_computed_once_before_them(study_file, tmp_path, monkeypatch):
    from transformers import Dinov2Config, Dinov2Model

    from misspec.data.datasets._features import _Backbone

    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=112)
    Dinov2Model(config).save_pretrained(tmp_path / "beside")
    computed, compute, out = [], _Backbone.compute, tmp_path / "out"

    def counted(backbone, block):
        assert not list(out.glob("dinov2-*"))
        computed.append(len(block))
        return compute(backbone, block)

    monkeypatch.setattr(_Backbone, "compute", counted)
    result = study.run(study_file(architecture="'dinov2'", backbone="'beside'", objective="['vi', 'ml']"), out)
    assert sum(computed) == 96 + 60
    assert [found.weights["count"] for [found] in result.evaluations["stripes, dinov2, λ = 0.1"].values()] == [75, 75]


def test_paths_written_on_windows_lead_to_the_same_files(study_file, tmp_path):
    [setting] = read_plan(study_file("[evaluate]\nood = 'sets\\far.npy'", data="'sets\\near.npz'"), {})[1]
    assert (setting.source.source, *setting.ood) == tuple(str(tmp_path / "sets" / n) for n in ("near.npz", "far.npy"))


@pytest.mark.parametrize(
    ("more", "changes", "message"),
    [
        ("", {"epoch": 3}, "epoch: no such setting"),
        ("", {"data": None}, "data is missing"),
        ("", {"data": "'absent.npz'"}, "absent.npz: there is no such file"),
        ("", {"data": "{ path = 'a' }"}, "data: source: Field required"),
        ("", {"objective": "['ml', 'elbo']"}, "objective: Input should be 'ml', 'vi', 'baseline', 'plain'"),
        ("", {"kl_weight": "[]"}, "kl_weight is an empty list"),
        ("", {"seed": 1}, "--seed"),
        ("", {"format_version": 2, "later": 1}, "has format version 2.*Upgrade"),
        ("", {"seeds": "[0, 1]"}, "seeds: Input should be a valid integer"),
        ("", {"seeds": 1000, "prior_std": list(range(1, 99)), "batch_size": list(range(1, 99))}, "limit of 100,000"),
        ("", {"architecture": "'dinov2'", "augment": "true"}, "cannot be augmented"),
        (ATTACK, {"architecture": "'dinov2'"}, "cannot be attacked"),
        ("[evaluate]\nepochs = 3", {}, r"\[evaluate\]: epochs: no such setting"),
        ("[[variants]]\nprior_std = -1", {}, "variant 1: prior_std"),
        ("[[variants]]\nobjective = 'vi'\n[[variants]]\nobjective = 'ml'", {}, "two variants train the same"),
        ("[evaluate]\nood = 'absent.npz'", {}, "absent.npz"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(study_file, tmp_path, more, changes, message):
    with pytest.raises(InputError, match=message):
        study.run(study_file(more, **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_another_programs_study_json_is_not_overwritten(study_file, tmp_path):
    (tmp_path / "study.json").write_text("{}")
    with pytest.raises(InputError, match="is not a stored study"):
        study.run(study_file(), tmp_path)
    assert (tmp_path / "study.json").read_text() == "{}"


def test_a_study_file_of_format_1_is_read():
    header, settings = read_plan(FIXTURE / "study.toml", {})
    assert (header.seeds, header.test, header.c, header.threads) == (2, "rank-sum", 0.25, 2)
    table = str(FIXTURE.resolve() / "tables" / "yield.csv")
    found = [(each.source.source, each.recipe.kl_weight, each.options.attack) for each in settings]
    assert found == [*itertools.product(["digits", table], [1, 0.1], [False]), ("digits", None, True)]
    assert {(each.recipe.hidden, each.objectives) for each in settings} == {((8, 4), ("vi", "ml"))}


def test_a_study_stored_in_format_1_opens(tmp_path):
    result = study.load(FIXTURE)
    expected = pd.read_csv(FIXTURE / "expected.csv")
    pd.testing.assert_frame_equal(result.runs[expected.columns], expected)
    evaluation = result.evaluations["stripes, mlp, λ = 0.1"]["ml"][0]
    assert (evaluation.attack["epsilons"], len(evaluation.corruptions), evaluation.ood[0]["data"]) == (
        [0.1],
        75,
        "blank",
    )

    newer = shutil.copytree(FIXTURE, tmp_path / "newer") / "study.json"
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        study.load(newer.parent)


def test_blocks_of_a_split_in_a_nameless_file_can_be_sent_to_workers(stripes, monkeypatch):
    from misspec.study.running import _features

    def sent(_, blocks, **__):
        yield from joblib.Parallel(2)(joblib.delayed(len)(block) for block in blocks)
        done.append(True)

    done = []
    monkeypatch.setattr("misspec.data.datasets._disk.MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(_features, "run_jobs", sent)
    assert data.load(stripes).train.inputs.filename is None
    _features.compute_features({"source": stripes}, "unused", 1, 2)
    assert done
