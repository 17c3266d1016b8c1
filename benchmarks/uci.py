"""The regression table of docs/tasks/objectives.md: StochasticRegressor on the 20 standard splits of three UCI tables.

    python benchmarks/uci.py FOLDER [--kl-weight λ]    # without it, λ is chosen in each split, at four times the cost

FOLDER holds NAME.txt, with the target last, and NAME_splits.npz, with `train` and `test` row numbers for each split.
"""

import argparse
from pathlib import Path

import numpy as np

from misspec.nn import StochasticRegressor

# Gal and Ghahramani (2016), table 1: one hidden layer of 50 units.
MC_DROPOUT = {"yacht": -1.55, "concrete": -3.04, "energy": -1.99}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kl-weight", type=float)
    options = parser.parse_args()
    folder = options.folder
    for name, published in MC_DROPOUT.items():
        table, splits = np.loadtxt(folder / f"{name}.txt"), np.load(folder / f"{name}_splits.npz")
        x, y = table[:, :-1], table[:, -1]
        rows = []
        for seed, (train, test) in enumerate(zip(splits["train"], splits["test"], strict=True)):
            model = StochasticRegressor(hidden=(50,), kl_weight=options.kl_weight, random_state=seed)
            model.fit(x[train], y[train])
            prediction = model.predict_distribution(x[test])
            rmse = np.sqrt(np.mean((prediction.mean - y[test]) ** 2))
            covered = np.mean((prediction.lower <= y[test]) & (y[test] <= prediction.upper))
            rows.append([-model.loss((x[test], y[test])).mean(), rmse, covered, model.kl_weight_])
            print(f"  {name} {seed}: {np.round(rows[-1], 4).tolist()}", flush=True)
        mean, error = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1) / np.sqrt(len(rows))
        print(
            f"{name}: log likelihood {mean[0]:.2f} ± {error[0]:.2f} (MC dropout {published}), "
            f"RMSE {mean[1]:.2f} ± {error[1]:.2f}, coverage {mean[2]:.1%}, median λ {np.median(rows, axis=0)[3]:g}",
            flush=True,
        )


if __name__ == "__main__":
    main()
