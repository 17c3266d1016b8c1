"""Flows: the cost of the penalty, time against samples, memory; with --recovery, known manifolds over five seeds."""

import argparse
import copy
import multiprocessing
import resource
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from harness import figure, seconds
from scipy.stats import ortho_group

from misspec import MisspecWarning
from misspec.flows import OrderedFlow
from misspec.flows._fit import untrained
from misspec.flows._start import principal_axes
from misspec.flows._train import Trainer, train

SURFACES = {"bowl": (0.5, 0.5), "saddle": (0.5, -0.5), "cylinder": (0.5, 0.0)}
SEEDS = range(5)
TOLERANCE = 0.05


def surface(name: str, n: int, channels: int, rng: np.random.Generator) -> np.ndarray:
    """(u, v, (k₁u² + k₂v²)/2) with u and v of sd 1 and 0.7, turned at random, with noise of sd 0.03."""
    plane = rng.normal(0, [1.0, 0.7], (n, 2))
    points = np.column_stack([plane, plane**2 @ SURFACES[name] / 2])
    return points @ ortho_group.rvs(channels, random_state=rng)[:3] + rng.normal(0, 0.03, (n, channels))


def prepared(rows: np.ndarray, **options):
    design, steps = OrderedFlow(**options)._design(rows.shape[1]), np.zeros(rows.shape[1])
    return untrained(rows, steps, principal_axes(rows, steps), design, np.random.default_rng(0)), steps, design.schedule


def penalty_cost() -> None:
    print("A step with the penalty over a step on the likelihood alone (batches of 256)")
    for channels, ordered in [(6, 2), (6, 5), (50, 2), (50, 8), (50, 49), (200, 8), (200, 64)]:
        rows = surface("bowl", 1000, channels, np.random.default_rng(0))
        network, steps, schedule = prepared(rows, n_ordered=ordered)
        trainers = [
            Trainer(network, steps, replace(schedule, penalty=penalty), np.random.default_rng(0))
            for penalty in (schedule.penalty, 0.0)
        ]
        ratios = []
        for _ in range(7):
            both, alone = (seconds(lambda t=trainer, x=rows[:256]: t.step(x), repeats=3) for trainer in trainers)
            ratios.append(both / alone)
        figure(f"{channels} channels, {ordered} ordered dimensions", statistics.median(ratios), "×", at_most=2.5)


def epoch_time() -> None:
    print("Time of an epoch against the samples (50 channels; a fifth held out)")
    sizes, times = [5000, 20_000, 80_000], []
    for n in sizes:
        rows, held_out = np.split(surface("bowl", n, 50, np.random.default_rng(0)), [n * 4 // 5])
        network, steps, schedule = prepared(rows, max_epochs=1)
        task = rows, held_out, steps, schedule, np.random.default_rng(0)
        times.append(seconds(lambda fresh=network, task=task: train(copy.deepcopy(fresh), *task), repeats=3))
        figure(f"{n:,} samples", times[-1], "s")
    figure("exponent of the samples (1 is linear)", np.polyfit(np.log(sizes), np.log(times), 1)[0], at_most=1.1)


def peak_of_large_fit() -> int:
    warnings.simplefilter("ignore", MisspecWarning)  # one epoch allocates as much as many do
    x = surface("bowl", 100_000, 200, np.random.default_rng(0))
    flow = OrderedFlow(max_epochs=1, n_starts=2, random_state=0).fit(x)
    flow.score_samples(x)
    flow.inverse_transform(flow.transform(x))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def memory() -> None:
    print("200 channels and 100,000 samples: fit, score and round trip in a new process")
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(peak_of_large_fit).result()
    figure("peak resident memory, data and PyTorch included", peak / 1e9, "GB", at_most=2)


def recovered(flow: OrderedFlow, state: int, name: str) -> bool:
    k1, k2 = SURFACES[name]
    found = flow.curvature(state)
    print(
        f"    {name:<9} dimension {found.dimension}  sectional {found.sectional:+.3f}"
        f"  mean {found.mean:.3f}  error / floor {found.error / found.noise_floor:.2f}"
        f"  warnings {len(found.warnings)}",
        flush=True,
    )
    errors = [found.sectional - k1 * k2, found.mean - abs(k1 + k2) / 2]
    return flow.dimension_ == found.dimension == 2 and np.abs(errors).max() <= TOLERANCE


def recovery() -> None:
    print("Seeds of 5 with dimension 2, and sectional and mean curvature within 0.05 (5,000 samples, one start)")
    for channels in (6, 50):
        for name in SURFACES:
            flows = (
                OrderedFlow(n_starts=1, random_state=seed).fit(
                    surface(name, 5000, channels, np.random.default_rng(seed))
                )
                for seed in SEEDS
            )
            figure(f"{name} in {channels} channels", sum(recovered(flow, 0, name) for flow in flows), at_least=4)
    passed = 0
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        offset = 8 * ortho_group.rvs(6, random_state=rng)[0]
        x = np.vstack([surface("bowl", 2500, 6, rng), surface("saddle", 2500, 6, rng) + offset])
        flow = OrderedFlow(n_states=2, n_starts=1, random_state=seed).fit(x)
        states = flow.predict(x)
        bowl = int(np.median(states[:2500]))
        right = np.mean((states == bowl) == (np.arange(5000) < 2500))
        print(f"    {right:.2%} of the samples are in the right state")
        passed += all([right >= 0.999, recovered(flow, bowl, "bowl"), recovered(flow, 1 - bowl, "saddle")])
    figure("a bowl and a saddle, 8 apart and turned separately, in 6 channels", passed, at_least=4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recovery", action="store_true", help="run the recovery study instead (about 4 minutes)")
    torch.set_num_threads(1)
    for part in [recovery] if parser.parse_args().recovery else [penalty_cost, epoch_time, memory]:
        part()
