"""Flows: the cost of the penalty, time against samples, and memory."""

import copy
import multiprocessing
import resource
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from bench_manifolds import surface
from harness import figure, seconds

from misspec import MisspecWarning
from misspec.flows import OrderedFlow
from misspec.flows._learning import settings_from
from misspec.flows.training._epochs import FlowTrainer, train
from misspec.flows.training._initialisation import principal_axes
from misspec.flows.training._restarts import untrained


def prepared(rows: np.ndarray, **options):
    design, steps = settings_from(OrderedFlow(**options).get_params(), rows.shape[1]), np.zeros(rows.shape[1])
    return untrained(rows, steps, principal_axes(rows, steps), design, np.random.default_rng(0)), steps, design.schedule


def penalty_cost() -> None:
    print("A step with the penalty over a step on the likelihood alone (batches of 256)")
    for channels, ordered in [(6, 2), (6, 5), (50, 2), (50, 8), (50, 49), (200, 8), (200, 64)]:
        rows = surface("bowl", 1000, channels, np.random.default_rng(0))
        network, steps, schedule = prepared(rows, n_ordered=ordered)
        trainers = [
            FlowTrainer(network, steps, replace(schedule, penalty=penalty), np.random.default_rng(0))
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


if __name__ == "__main__":
    torch.set_num_threads(1)
    penalty_cost()
    epoch_time()
    memory()
