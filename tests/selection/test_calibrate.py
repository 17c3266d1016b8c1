import shutil
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from misspec import InputError, Losses, MisspecWarning, Replication, calibrate
from misspec._files import json_text
from misspec._jobs import cluster
from misspec.selection.calibration._reliability import curve, upper_bound
from misspec.selection.calibration._result import choose

QUICK = {"c": [0.25, 1], "n_paths": 64}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def drifting(drift=0.0, *, before=lambda rng: None):
    """Two unit normals at ±½ on wider data, whose centre moves by `drift` between the data and the reference.

    A closure, so that other processes receive it by value.
    """

    def experiment(rng):
        before(rng)
        centre = rng.normal(0, 0.6)
        data, reference = rng.normal(centre, 1.3, 64), rng.normal(centre + drift * rng.normal(), 1.3, 2000)
        simulated = rng.normal(size=512) ** 2 / 2
        means = {"left": -0.5, "right": 0.5}
        candidates = {name: Losses((data - mean) ** 2 / 2, simulated) for name, mean in means.items()}
        return Replication(candidates, None, {name: (reference - mean) ** 2 / 2 for name, mean in means.items()})

    return experiment


def assert_same(result, expected):
    pd.testing.assert_frame_equal(result.table, expected.table, check_exact=True)
    pd.testing.assert_frame_equal(result.curves, expected.curves, check_exact=True)


def test_chosen_c_is_the_smallest_that_qualifies_everywhere_and_holds_on_fresh_experiments():
    distributions = {"steady": drifting(), "drifting": drifting(0.25)}
    result = calibrate(distributions, c=[2**-8, 2**-5, 2**-2, 2], n_experiments=256, n_paths=256, rng=0)
    everywhere = result.table["qualifies"].groupby("c").all()
    assert not everywhere.iloc[0]
    assert result.c == everywhere.idxmax()
    assert result.table.loc["drifting", "decided"].is_monotonic_decreasing
    assert str(result).startswith("Chosen c = ")
    assert '"overconfident"' in json_text(result.to_dict())

    fresh = calibrate(distributions, c=[result.c], n_experiments=256, n_paths=256, rng=1).table
    assert (fresh["overconfident_bins"] == 0).all()
    assert (fresh["wrong"] < 0.05).all()


def test_rates_match_a_case_with_a_known_answer():
    def experiment(rng):
        low, high = np.arange(20.0) / 10, np.arange(20.0) / 10 + 1
        truth = {"a": low, "b": high} if next(turn) % 4 else {"a": high, "b": low}
        return Replication({"b": Losses(high, np.tile(high, 9)), "a": Losses(low, np.tile(low, 9))}, None, truth)

    turn = iter(range(64))
    result = calibrate(experiment, c=[0.5], n_experiments=64, rng=0)
    row = result.table.iloc[0]
    assert (row["decided"], row["wrong"], row["brier"]) == (1, 0.25, 0.25)
    assert row["wrong_bound"] == pytest.approx(stats.binomtest(16, 64, alternative="less").proportion_ci().high)
    assert (result.curves["probability"] == 0).all()
    assert (result.curves["frequency"] == 0.25).all()
    assert result.c is None
    assert "unlikely to help" in result.reason


def test_a_small_run_cannot_pass_and_says_that_more_would_help():
    result = calibrate(drifting(), n_experiments=20, rng=0, **QUICK)
    assert result.c is None
    assert "More experiments could help" in str(result)


@pytest.mark.parametrize(
    ("wrong", "experiments", "advice"),
    [
        (0, 20, "At this rate, 64 would do."),
        (5, 100, "The rate would have to fall."),
        (2, 20, "The rate would have to fall."),
        (10, 100, "unlikely to help"),
    ],
)
def test_more_experiments_are_advised_unless_the_error_rate_is_significantly_too_high(wrong, experiments, advice):
    row = {"experiments": experiments, "wrong_experiments": wrong / experiments, "overconfident_bins": 0}
    index = pd.MultiIndex.from_tuples([("any", 0.5)], names=["distribution", "c"])
    chosen, reason = choose(pd.DataFrame(row | {"qualifies": False}, index), 0.95)
    assert chosen is None
    assert advice in reason
    assert ("unlikely" in reason) == (stats.binomtest(wrong, experiments, 0.05, alternative="greater").pvalue < 0.05)


def test_a_calibrated_curve_passes_and_an_overconfident_one_does_not():
    rng = np.random.default_rng(0)
    flagged = {"calibrated": 0, "timid": 0, "overconfident": 0}
    for _ in range(100):
        stated = rng.random(1000)
        for kind, slope in (("calibrated", 1), ("timid", 2), ("overconfident", 0.5)):
            truth = rng.random(1000) < 0.5 + slope * (stated - 0.5)
            bins = curve(stated, truth.astype(float), resolution=1e-3)
            flagged[kind] += bins["overconfident"].any()
    assert sorted(set(bins["count"])) == [62, 63]
    assert flagged["calibrated"] <= 10
    assert flagged["timid"] <= 1
    assert flagged["overconfident"] >= 98
    assert upper_bound(0, 59, 0.05) == pytest.approx(1 - 0.05 ** (1 / 59))


def test_losses_are_computed_once_for_all_c():
    sizes = []

    class Model:
        def __init__(self, mean):
            self.mean = mean

        def loss(self, data):
            sizes.append(len(data))
            return (data - self.mean) ** 2 / 2

        def simulate(self, data, *, rng):
            return rng.normal(self.mean, 1, 5000)

    def experiment(rng):
        return Replication({k: Model(k) for k in range(3)}, rng.normal(size=30), rng.normal(size=999))

    result = calibrate(experiment, n_experiments=2, n_paths=16, rng=0)
    assert sorted(sizes) == [30] * 6 + [999] * 6 + [5000] * 6
    assert result.curves["count"].groupby("c").sum().tolist() == [6] * 9


def test_failures_are_reported_with_seeds_that_repeat_them():
    def sometimes(rng):
        if rng.random() < 0.3:
            raise RuntimeError("the fit diverged")

    experiment = drifting(before=sometimes)
    with pytest.warns(MisspecWarning, match=r"experiments failed.*seed \d+: RuntimeError: the fit diverged"):
        result = calibrate(experiment, n_experiments=30, rng=0, **QUICK)
    assert result.table["experiments"].iloc[0] + len(result.failures) == 30
    for failure in result.failures:
        with pytest.raises(RuntimeError):
            experiment(np.random.default_rng(failure.seed))
    with pytest.raises(InputError, match=r"Every experiment.*must return a misspec.Replication"):
        calibrate(lambda rng: None, n_experiments=3)


def test_an_interrupted_run_resumes_without_repeating_work(tmp_path):
    calls = []

    def count(rng):
        calls.append(1)
        if len(calls) == 13:
            raise KeyboardInterrupt

    options = {"n_experiments": 20, "checkpoint": tmp_path, **QUICK}
    with pytest.raises(KeyboardInterrupt):
        calibrate(drifting(before=count), rng=5, **options)
    resumed = calibrate(drifting(before=count), **options)
    assert len(calls) == 21
    assert_same(resumed, calibrate(drifting(), n_experiments=20, rng=5, **QUICK))

    for change, message in [({"rng": 6}, "another seed"), ({"c": [2]}, "c = "), ({"fingerprint": "x"}, "other models")]:
        with pytest.raises(InputError, match=message):
            calibrate(drifting(), **options | change)


def test_first_checkpoint_format_opens(tmp_path):
    def never(rng):
        raise AssertionError("both experiments are stored")

    folder = shutil.copytree(FIXTURES / "calibration-v1", tmp_path / "checkpoint")
    result = calibrate(never, n_experiments=2, checkpoint=folder, **QUICK)
    assert result.table["experiments"].tolist() == [2, 2]
    assert result.curves["probability"].tolist() == [0.0516357421875, 0.112060546875]


@pytest.mark.parametrize("oldest_format", [False, True])
def test_experiments_that_another_run_left_are_not_reused(tmp_path, oldest_format):
    options = {"n_experiments": 2, "rng": 0, **QUICK}
    if oldest_format:
        shutil.copytree(FIXTURES / "calibration-v1", tmp_path, dirs_exist_ok=True)
    else:
        calibrate(lambda rng: drifting()(rng.spawn(1)[0]), checkpoint=tmp_path, fingerprint="before", **options)
    (tmp_path / "calibration.json").unlink()
    resumed = calibrate(drifting(), checkpoint=tmp_path, fingerprint="after", **options)
    assert_same(resumed, calibrate(drifting(), **options))


def test_an_experiment_in_another_s_place_is_computed_again(tmp_path):
    run = partial(calibrate, drifting(), n_experiments=2, rng=0, checkpoint=tmp_path, **QUICK)
    first = run()
    shutil.copy(*sorted(tmp_path.glob("*/*.json")))
    assert_same(run(), first)


def test_the_first_origins_still_match(tmp_path):
    folder = shutil.copytree(FIXTURES / "calibration-origins-v1", tmp_path / "checkpoint")
    assert not calibrate(lambda rng: None, n_experiments=1, checkpoint=folder, **QUICK).failures


def test_local_processes_give_identical_results():
    try:
        result = calibrate(drifting(), n_experiments=24, n_jobs=2, rng=0, **QUICK)
    finally:
        joblib.externals.loky.get_reusable_executor().shutdown()
    assert_same(result, calibrate(drifting(), n_experiments=24, rng=0, **QUICK))


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_dask_cluster_gives_identical_results_although_a_worker_is_killed(tmp_path, monkeypatch):
    import distributed

    # Dask asks a dead worker for its last result for this long.
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "5s")
    address_file, checkpoint = tmp_path / "scheduler.json", tmp_path / "checkpoint"
    common = ["--host", "127.0.0.1", "--scheduler-file", address_file, "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]
    finished_at_kill = []

    def kill_one_midway():
        deadline = time.monotonic() + 120
        while len(list(checkpoint.glob("*/*.json"))) < 20 and time.monotonic() < deadline:
            time.sleep(0.02)
        processes[1].kill()
        finished_at_kill.append(len(list(checkpoint.glob("*/*.json"))))

    try:
        with distributed.Client(scheduler_file=str(address_file), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        killer = threading.Thread(target=kill_one_midway)
        killer.start()
        with cluster(address):
            slow = drifting(before=lambda rng: time.sleep(0.05))
            result = calibrate(slow, n_experiments=80, checkpoint=checkpoint, rng=0, **QUICK)
            assert len(distributed.get_client().nthreads()) == 1
        killer.join()
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert 20 <= finished_at_kill[0] < 80
    assert_same(result, calibrate(drifting(), n_experiments=80, rng=0, **QUICK))


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        ({}, {}, "Give a function"),
        (drifting(), {"c": 0.5}, "list of the values"),
        (drifting(), {"c": []}, "list of the values"),
        (drifting(), {"n_experiments": 0}, "n_experiments"),
        (drifting(), {"n_jobs": 0}, "number of jobs"),
    ],
)
def test_bad_arguments_are_named(experiment, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(experiment, **options)
