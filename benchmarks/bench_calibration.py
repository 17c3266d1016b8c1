"""Calibration: the infrared black-body study beside emdcmp, and the command on FIRAS beside an earlier misspec."""

import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import emdcmp
import numpy as np
from harness import figure, peak_bytes, seconds

import misspec

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "examples"))
from blackbody import infrared  # noqa: E402

C = [2.0**power for power in range(-4, 5)]
# The fewest paths that emdcmp's own calibration draws.
PATHS, EXPERIMENTS = 128, 1024
# Both peers take minutes or days for the whole, and the same time for each path or experiment.
THEIR_PATHS, FIRAS_EXPERIMENTS = 4, 64
BASELINE = "719b014"
FIRAS = Path(os.environ.get("MISSPEC_SHARED", ROOT.parent / "shared"), "data/firas/firas_monopole_spec_v1.txt")


def their_experiment(seed, c):
    """One experiment at one c. Each further c costs emdcmp as much again; the data cost nothing beside that."""
    rng = np.random.default_rng(seed)
    replication = infrared(rng)
    for model in replication.candidates.values():
        mixed = emdcmp.make_empirical_risk_ppf(model.loss(replication.data))
        synth = emdcmp.make_empirical_risk_ppf(model.loss(model.simulate(replication.data, rng=rng)))
        emdcmp.draw_R_samples(mixed, synth, c, M=THEIR_PATHS, max_M=THEIR_PATHS)


def calibrate(n_experiments, **options):
    return misspec.calibrate(infrared, c=C, n_experiments=n_experiments, n_paths=PATHS, rng=0, **options)


def black_body():
    print(f"Infrared calibration, {EXPERIMENTS:,} experiments × {len(C)} values of c × {PATHS} paths")
    trials = iter(enumerate(C[1::3]))
    theirs = seconds(lambda: their_experiment(*next(trials)), repeats=3) * len(C) * EXPERIMENTS * PATHS / THEIR_PATHS
    figure(f"emdcmp 1.1.1, CPU time extrapolated from {3 * 2 * THEIR_PATHS} paths", theirs / 3600, "h")

    start = time.perf_counter()
    ours = seconds(lambda: calibrate(EXPERIMENTS), repeats=1)
    one = time.perf_counter() - start
    figure("misspec, CPU time", ours, "s")
    figure("  times faster", theirs / ours, "×", at_least=2000)
    two = seconds(lambda: calibrate(EXPERIMENTS, n_jobs=2), repeats=1, clock=time.perf_counter)
    figure("two processes against one, their start included", one / two, "×")

    few, many = (peak_bytes(lambda n=n: calibrate(n)) for n in (16, 160))
    figure("peak memory, 16 experiments", few / 1e6, "MB")
    figure("  160 experiments against 16", many / few, "×", at_most=1.1)


def command_seconds(source, n_experiments):
    command = [sys.executable, "-m", "misspec", "calibrate", ROOT / "examples/firas.toml", "--data", FIRAS]
    paths = os.pathsep.join([str(source), os.environ.get("PYTHONPATH", "")])
    settings = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    return seconds(
        lambda: subprocess.run(
            [*command, f"--experiments={n_experiments}"], env=settings, capture_output=True, check=True
        ),
        repeats=1,
        clock=lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
    )


def firas():
    print(f"misspec calibrate on FIRAS, {EXPERIMENTS:,} experiments, in CPU time with the start-up")
    archive = subprocess.run(["git", "-C", ROOT, "archive", BASELINE, "src"], capture_output=True)
    if archive.returncode or not FIRAS.exists():
        print(f"  skipped: this needs {FIRAS}, and a clone that has commit {BASELINE}")
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        # The first run also compiles the source, and is not counted.
        _, start, some = (command_seconds(Path(folder, "src"), n) for n in (1, 1, 1 + FIRAS_EXPERIMENTS))
    before = start + (some - start) * (EXPERIMENTS - 1) / FIRAS_EXPERIMENTS
    figure(f"commit {BASELINE}, extrapolated from {FIRAS_EXPERIMENTS} experiments", before, "s")
    now = command_seconds(ROOT / "src", EXPERIMENTS)
    figure("misspec", now, "s")
    figure("  times faster", before / now, "×", at_least=5)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    black_body()
    firas()
