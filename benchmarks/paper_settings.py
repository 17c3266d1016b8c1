"""How much the settings that the paper leaves open move the feed-forward net on CIFAR-10, one at a time.

Each run is that of examples/studies/cifar10-ff.toml with seed 0 and one change. The same command resumes them.
"""

import argparse
from pathlib import Path

import numpy as np

import misspec
from misspec.nn import Recipe, train

PAPER = {"epochs": 100, "kl_weight": 1, "learning_rate": 0.001, "weight_decay": 0.01, "schedule": "constant"}
CHANGES = {
    "kl": {"kl_weight": 0.3},
    "variance": {"init_std": 0.007},
    "inputs": {},
    "estimator": {},
}
# The first layer's, where the default takes the other.
OTHER_ESTIMATOR = {"baseline": "local", "ml": "weights"}


def as_numbers(images: misspec.data.Dataset, file: Path) -> misspec.data.Dataset:
    """`train` scales images to [0, 1], and standardises each column of other numbers."""
    if not file.exists():
        splits = {"train": images.train, "test": images.test}
        inputs = {
            f"x_{name}": split.inputs.reshape(len(split), -1).astype(np.float32) for name, split in splits.items()
        }
        np.savez(file, **inputs, **{f"y_{name}": split.targets for name, split in splits.items()})
    return misspec.data.load(file, validation=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="cifar10, or a local copy")
    parser.add_argument("folder", type=Path, help="for the runs")
    parser.add_argument("--objective", nargs="+", choices=OTHER_ESTIMATOR, default=list(OTHER_ESTIMATOR))
    parser.add_argument("--change", nargs="+", choices=CHANGES, default=list(CHANGES))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    images = misspec.data.load(options.source, validation=0)

    print("| Objective | Change | Accuracy (%) | NLL | Confidence (%) | Variance | KL (nats) |")
    for objective in options.objective:
        for change in options.change:
            settings = PAPER | CHANGES[change]
            if change == "estimator":
                settings["estimator"] = OTHER_ESTIMATOR[objective]
            dataset = as_numbers(images, options.folder / "numbers.npz") if change == "inputs" else images
            run = train(dataset, options.folder / f"{objective}-{change}", Recipe(objective=objective, **settings))
            scores = run.scores
            print(
                f"| {objective} | {change} | {100 * scores['accuracy']:.2f} | {scores['nll']:.3f} "
                f"| {100 * scores['confidence']:.2f} | {scores['variance']:.3f} | {run.history['kl'].iloc[-1]:,.0f} |",
                flush=True,
            )
