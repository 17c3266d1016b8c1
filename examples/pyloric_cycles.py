"""Which LP cell made a recording? The loss is on the features of each cycle, so it does not depend on phase.

The recordings are those of René and Longtin's experiment, made by LP 1. The rivals are LP 1 itself, their models A
to D, and a dead cell.
"""

import argparse
import warnings

import pandas as pd

import misspec
from misspec.neuro import pyloric

CELLS = {"true": "LP 1", "A": "LP 2", "B": "LP 3", "C": "LP 4", "D": "LP 5"}
DEAD = pyloric.Circuit({"LP": pyloric.Neuron(0, 0, 0, 0, 0, 0, 0, 0.01)})
NOISE = pyloric.InputNoise(std=0.0196, tau=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=60, help="the length of a recording")
    parser.add_argument("--per", choices=["cycle", "spike"], default="cycle", help="what a row describes")
    parser.add_argument("--rows", type=int, default=1500, help="rows to simulate for each model")
    parser.add_argument("--recordings", type=int, default=1, help="how many, to count the standings over")
    options = parser.parse_args()

    circuits = {name: pyloric.lp_circuit(cell) for name, cell in CELLS.items()} | {"dead": DEAD}
    models = {name: pyloric.CycleModel(c, NOISE, per=options.per, n_rows=options.rows) for name, c in circuits.items()}
    results = []
    for seed in range(options.recordings):
        data = pyloric.lp_recording(n_samples=1000 * options.seconds, rng=seed)
        with warnings.catch_warnings(action="ignore", category=misspec.MisspecWarning):
            results.append(misspec.compare(models, data, rng=seed))
    print(results[0], *results[0].warnings, sep="\n\n")
    if len(results) > 1:
        standings = pd.concat([result.table.standing for result in results])
        print("", pd.crosstab(standings.index, standings.to_numpy(), rownames=["model"], colnames=[""]), sep="\n")


if __name__ == "__main__":
    main()
