"""Calibration: the infrared black-body study beside emdcmp, and the command on FIRAS beside an earlier misspec."""

import logging
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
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
THEIR_PATHS, FIRAS_EXPERIMENTS = 4, 48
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
    figure("two processes against one, their start included", one / two, "×", at_least=1.7)

    few, many = (peak_bytes(lambda n=n: calibrate(n)) for n in (16, 160))
    figure("peak memory, 16 experiments", few / 1e6, "MB")
    figure("  160 experiments against 16", many / few, "×", at_most=1.1)


def command_seconds(source, n_experiments):
    # The peers come last on the path: the earlier misspec needs some of them, but not emdcmp's old pydantic.
    peers = str(Path(emdcmp.__file__).parents[1])
    program = f"import sys; sys.path.append({peers!r}); from misspec.cli import main; main()"
    command = [sys.executable, "-c", program, "calibrate", ROOT / "examples/firas.toml", "--data", FIRAS]
    settings = os.environ | {"PYTHONPATH": str(source), "OPENBLAS_NUM_THREADS": "1"}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*command, f"--experiments={n_experiments}"], env=settings, capture_output=True, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def firas():
    print(f"misspec calibrate on FIRAS, {EXPERIMENTS:,} experiments, in CPU time with the start-up")
    archive = subprocess.run(["git", "-C", ROOT, "archive", BASELINE, "src"], capture_output=True)
    if archive.returncode or not FIRAS.exists():
        print(f"  skipped: this needs {FIRAS}, and a clone that has commit {BASELINE}")
        return
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        baseline = partial(command_seconds, Path(folder, "src"))
        # The first run compiles the source. The others come before and after ours, since the machine's speed drifts.
        _, start, first = baseline(1), baseline(1), baseline(1 + FIRAS_EXPERIMENTS)
        now, second = command_seconds(ROOT / "src", EXPERIMENTS), baseline(1 + FIRAS_EXPERIMENTS)
    before = start + ((first + second) / 2 - start) * (EXPERIMENTS - 1) / FIRAS_EXPERIMENTS
    figure(f"commit {BASELINE}, extrapolated from twice {FIRAS_EXPERIMENTS} experiments", before, "s")
    figure("misspec", now, "s")
    figure("  times faster", before / now, "×", at_least=5)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    black_body()
    firas()
