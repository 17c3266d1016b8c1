"""The infrared calibration of the black-body study, beside what emdcmp would need for it."""

import logging
import sys
import time
import warnings
from pathlib import Path

import emdcmp
import numpy as np
from harness import figure, peak_bytes, seconds

import misspec

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from blackbody import infrared

C = [2.0**power for power in range(-4, 5)]
# The fewest paths that emdcmp's own calibration draws.
PATHS, EXPERIMENTS = 128, 1024


def their_experiment(seed, c):
    """One experiment at one c. Each further c costs emdcmp as much again; the data cost nothing beside that."""
    rng = np.random.default_rng(seed)
    replication = infrared(rng)
    for model in replication.candidates.values():
        mixed = emdcmp.make_empirical_risk_ppf(model.loss(replication.data))
        synth = emdcmp.make_empirical_risk_ppf(model.loss(model.simulate(replication.data, rng=rng)))
        emdcmp.draw_R_samples(mixed, synth, c, M=PATHS, max_M=PATHS)


def calibrate(n_experiments, **options):
    return misspec.calibrate(infrared, c=C, n_experiments=n_experiments, n_paths=PATHS, rng=0, **options)


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(f"Infrared calibration, {EXPERIMENTS:,} experiments × {len(C)} values of c × {PATHS} paths")
    trials = iter(enumerate(C[1::3]))
    theirs = seconds(lambda: their_experiment(*next(trials)), repeats=3) * len(C) * EXPERIMENTS
    figure("emdcmp 1.1.1, CPU time extrapolated from 3 experiments at one c each", theirs / 3600, "h")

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


if __name__ == "__main__":
    main()
