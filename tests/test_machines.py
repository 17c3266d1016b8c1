"""The faults of real machines: lost workers, damaged files, narrow consoles and read-only installs."""

import os
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import dask
import distributed
import joblib
import psutil
import pytest
import torch

import misspec
from misspec import InputError, _dask, _store
from misspec._errors import WorkersError
from misspec._jobs import cluster, run_jobs

FIXTURES = Path(__file__).parent / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


def jobs(work, tasks, **options):
    return run_jobs(work, tasks, **{"n_jobs": None, "description": "", "total": 0, "resume": "Resume so."} | options)


def local_cluster(n_workers, processes=False):
    where = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(n_workers=n_workers, threads_per_worker=1, processes=processes, **where)


def test_a_lone_thread_gets_the_work_and_a_job_s_own_error_comes_back():
    with local_cluster(1) as local, cluster(local.scheduler_address):
        address = local.workers[0].address
        done = list(jobs(lambda task: (task, distributed.get_worker().address), range(500)))
        assert done == [(task, address) for task in range(500)]
        with pytest.raises(FileNotFoundError):
            list(jobs(os.stat, ["no such file"]))


def test_shared_data_are_opened_once_by_each_worker_and_all_workers_are_used(tmp_path):
    def opened():
        (tmp_path / f"{time.monotonic_ns()}").touch()

    class Data:
        def __reduce__(self):
            return opened, ()

    def work(data, padding, task):
        return distributed.get_worker().name

    # A job that an idle worker takes from another brings that one's copy along.
    settings = dask.config.set({"distributed.scheduler.work-stealing": False})
    with settings, local_cluster(3) as local, distributed.Client(local) as client:
        workers = []
        with joblib.parallel_config(backend="dask"):
            for worker in jobs(partial(work, Data(), bytes(2_000_000)), range(30)):
                workers.append(worker)
                client.amm.run_once()
    assert len(set(workers[:3])) == len(list(tmp_path.iterdir())) == 3


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(_dask, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"), cluster(address):
            pass


def test_a_lost_scheduler_ends_the_jobs_with_the_way_to_resume():
    # The worker, too, looks for its scheduler for this long before it ends.
    patience = dask.config.set({"distributed.comm.timeouts.connect": "3s"})
    with patience, local_cluster(1) as local, cluster(local.scheduler_address):
        outcomes = jobs(time.sleep, [0.05] * 1000)
        next(outcomes)
        local.sync(local.scheduler.close)
        with pytest.raises(WorkersError, match=r"scheduler at tcp://127.* was lost.*Resume so\.$"):
            list(outcomes)


@pytest.mark.parametrize(("n_workers", "message"), [(0, "has had no worker"), (1, "paused for lack of memory")])
def test_a_cluster_that_cannot_work_is_not_awaited_for_ever(monkeypatch, n_workers, message):
    monkeypatch.setattr(_dask, "_WORKER_SECONDS", 0.5)
    always_paused = {"distributed.worker.memory.pause": 1e-9, "distributed.worker.memory.monitor-interval": "10ms"}
    with (
        dask.config.set(always_paused),
        local_cluster(n_workers) as local,
        cluster(local.scheduler_address),
        pytest.raises(WorkersError, match=message),
    ):
        list(jobs(time.sleep, [0.05] * 1000))


def test_workers_that_die_on_a_job_point_to_their_memory():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(1, processes=True) as local,
        cluster(local.scheduler_address),
        pytest.raises(WorkersError, match=r"died on one job.*--memory-limit, now .* MB.*Resume so"),
    ):
        list(jobs(os._exit, [1]))


def test_a_killed_local_worker_points_to_memory():
    with pytest.raises(WorkersError, match=r"killed.*memory.*Resume so"):
        list(jobs(os._exit, [1, 1], n_jobs=2))


def test_local_workers_end_with_their_parent():
    program = """
import time
from misspec._jobs import run_jobs
for _ in run_jobs(time.sleep, [0, 600, 600, 600], n_jobs=2, description="", total=4, ordered=False):
    print(flush=True)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()

    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while (survivors := list(filter(alive, children))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for survivor in survivors:
        survivor.kill()
    assert len(children) >= 2
    assert not survivors


def test_no_damaged_byte_changes_what_is_loaded(tmp_path):
    tensors = {"w": torch.arange(4.0).reshape(2, 2), "n": torch.tensor(3), "h": torch.ones(1, dtype=torch.bfloat16)}
    tensors |= {"none": torch.zeros(0, 2), "mask": torch.tensor([True, False])}
    path = tmp_path / "weights.safetensors"
    _store.write_tensors(path, tensors, {"scale": 2.5}, kind="net", version=1)
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded, fields = _store.read_tensors(path, kind="net", version=1)
        except InputError as error:
            assert str(path) in str(error) and "damaged" in str(error)
            refused += 1
        else:
            torch.testing.assert_close(loaded, tensors, rtol=0, atol=0)
            assert fields["scale"] == 2.5
    # All but the letters of the checksum's own name.
    assert refused == len(whole) - len("sha256")


def test_the_first_checksum_still_matches():
    tensors, fields = _store.load_model(FIXTURES / "checksum-v1", kind="example", version=1)
    assert (tensors["weight"].tolist(), fields["name"]) == ([[0, 1, 2], [3, 4, 5]], "λ")


def test_a_console_without_greek_gets_the_whole_result(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{x},{2 * x + x % 3}\n" for x in range(1, 21)))
    models = ["--start", "a=1", "--model", "λ=a*x", "--model", "μ=a"]
    for arguments in (["train", "--help"], ["compare", tmp_path / "a.csv", "--y", "y", *models]):
        command = [sys.executable, "-m", "misspec", *arguments]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
        assert rb"\u03bb" in printed
    assert rb"\u03bc" in printed


def test_the_simulators_compile_where_nothing_can_be_written(tmp_path):
    copy = shutil.copytree(Path(misspec.__file__).parent, tmp_path / "misspec", ignore=lambda *_: ["__pycache__"])
    # A file in a folder's place stops even root.
    for blocked in (*(file.parent / "__pycache__" for file in copy.glob("neuro/**/__init__.py")), tmp_path / "home"):
        blocked.touch()
    settings = {key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    program = """
import misspec.neuro.population, misspec.neuro.pyloric, numpy as np
from misspec.neuro.pyloric.stepping._kernel import sample_noise
sample_noise(np.ones((1, 64)), np.zeros(0), np.zeros(0))
print(sample_noise.stats.cache_path, len(sample_noise.signatures))
"""
    settings |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=settings, text=True).split() == ["None", "1"]
