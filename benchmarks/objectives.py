"""The FashionMNIST tables of docs/tasks/objectives.md. It resumes if it is stopped.

python benchmarks/objectives.py DATA RUNS    # DATA: fashion-mnist, or a folder with its four IDX files
"""

import argparse
from pathlib import Path

from misspec import data, nn

ROWS = ("ml", "vi", "baseline", "tuned-ml", "tuned-baseline")
PAPER = {"kl_weight": 1, "epochs": 70, "schedule": "constant"}
TUNED = {"epochs": 10, "learning_rate": 0.003}


def row(run: nn.Run) -> str:
    scores = run.scores
    return (
        f"| {run.recipe.objective} | {run.kl_weight:g} | {100 * scores['accuracy']:.2f} | {scores['nll']:.3f} "
        f"| {100 * scores['confidence']:.2f} | {scores['variance']:.4f} | {scores['ece']:.3f} "
        f"| {run.history['kl'].iloc[-1]:,.0f} | {run.search or ''}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    options = parser.parse_args()
    print("| objective | λ | accuracy | NLL | confidence | variance | ECE | KL | validation NLL by λ")
    for name in options.rows:
        objective = name.removeprefix("tuned-")
        if name == objective:
            dataset, settings = data.load(options.data, validation=0), PAPER
        else:
            dataset, settings = data.load(options.data), TUNED
        recipe = nn.Recipe(objective=objective, seed=options.seed, **settings)
        print(row(nn.train(dataset, options.runs / f"{name}-{options.seed}", recipe)), flush=True)


if __name__ == "__main__":
    main()
