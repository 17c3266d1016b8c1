"""The FashionMNIST tables of docs/objectives.md. It resumes if it is stopped.

python benchmarks/objectives.py DATA RUNS    # DATA: fashion-mnist, or a folder with its four IDX files
"""

import argparse
from pathlib import Path

from misspec import data, nn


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
    options = parser.parse_args()
    print("| objective | λ | accuracy | NLL | confidence | variance | ECE | KL | validation NLL by λ")

    whole = data.load(options.data, validation=0)
    for objective in ("ml", "vi", "baseline"):
        recipe = nn.Recipe(objective=objective, kl_weight=1, epochs=70, schedule="constant", seed=options.seed)
        print(row(nn.train(whole, options.runs / f"{objective}-{options.seed}", recipe)), flush=True)

    split = data.load(options.data)
    for objective in ("ml", "baseline"):
        recipe = nn.Recipe(objective=objective, seed=options.seed)
        print(row(nn.train(split, options.runs / f"tuned-{objective}-{options.seed}", recipe)), flush=True)


if __name__ == "__main__":
    main()
