"""The memory of `misspec.study.evaluate` as draws and examples grow, and with the 75 corrupted sets.

Each figure is the peak resident memory of a fresh process, above that of one that evaluates 10 examples.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from harness import figure

SHAPE, CLASSES = (16, 16, 3), 10


def train(folder: Path) -> None:
    from misspec import data, nn

    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(500, *SHAPE), dtype=np.uint8)
    np.savez(folder / "noise.npz", images=images, labels=np.arange(500) % CLASSES)
    nn.train(data.load(folder / "noise.npz"), folder / "run", nn.Recipe(hidden=(32,), kl_weight=1, epochs=1))


def growth(folder: Path, examples: int, samples: int, corruptions: bool) -> float:
    from misspec import data, nn, study

    run = nn.Run.load(folder / "run")
    images = np.random.default_rng(1).integers(256, size=(examples, *SHAPE), dtype=np.uint8)

    def peak_after(count: int, draws: int) -> float:
        test = data.Split(images[:count], np.arange(count) % CLASSES, np.arange(count))
        dataset = replace(run.dataset(), test=test, recipe={"source": "noise"})
        study.evaluate(run, dataset, samples=draws, corruptions=corruptions, rng=0)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)

    start = peak_after(10, 10)
    return peak_after(examples, samples) - start


def main() -> None:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as name, fresh:
        folder = Path(name)
        fresh.submit(train, folder).result()
        print("Memory of an evaluation, beyond the data and the network")
        peaks = {}
        for examples, samples in [(2_000, 100), (20_000, 100), (20_000, 500)]:
            peaks[examples * samples] = fresh.submit(growth, folder, examples, samples, False).result()
            figure(f"{samples} draws × {examples:,} examples", peaks[examples * samples], "MB")
        least, most = min(peaks), max(peaks)
        all_at_once = (most - least) * CLASSES * 8 / 1e6
        share = (peaks[most] - peaks[least]) / all_at_once
        figure(f"growth, as a share of the {all_at_once:,.0f} MB that holding the draws would add", share, at_most=0.1)

        peak, all_sets = fresh.submit(growth, folder, 5_000, 10, True).result(), 75 * 5_000 * np.prod(SHAPE) / 1e6
        figure("75 corrupted sets of 5,000 images", peak, "MB")
        figure(f"as a share of the {all_sets:,.0f} MB that holding the sets would take", peak / all_sets, at_most=0.25)


if __name__ == "__main__":
    main()
