"""Very different conductances can give nearly the same voltage: find LP cells that look like LP 2.

Each of the eight conductances is drawn between a third of LP 2's value and three times it. The cell is driven by a
pacemaker, and the sweep keeps summaries alone. The closest cells are then run again for their traces.

    python examples/pyloric_lookalikes.py --cells 2000 --out out/pyloric
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

import misspec
from misspec.neuro import pyloric

DURATION, DISCARD = 12_000.0, 4_000.0
SYNAPSE = pyloric.Synapse("AB/PD", "LP", 30.0)
# Two cells look alike when no feature differs by more than this.
ALIKE = pd.Series({"period": 30.0, "spikes_per_burst": 2.0, "duty_cycle": 0.05, "start_phase": 0.05})


def driven(conductances):
    return pyloric.Circuit({"AB/PD": "AB/PD 3", "LP": conductances}, [SYNAPSE])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", type=int, default=500, help="how many to draw")
    parser.add_argument("--out", type=Path, default=Path("out/pyloric"), help="folder for the picture")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rng = np.random.default_rng(options.seed)
    target = pd.Series(asdict(pyloric.NEURONS["LP 2"]))
    cells = pd.DataFrame(3 ** rng.uniform(-1, 1, (options.cells, 8)), columns=target.index) * target
    cells["cat"] = rng.uniform(0, 2.5, options.cells)  # LP 2 has none to scale
    cells.index = [f"Draw {number}" for number in cells.index]
    cells.loc["LP 2"] = target

    circuits = {name: driven(row) for name, row in cells.iterrows()}
    features = pyloric.sweep(circuits, DURATION, discard=DISCARD).cells.xs("LP", level="cell")[ALIKE.index]
    distance = ((features - features.loc["LP 2"]) / ALIKE).abs().max(axis=1, skipna=False)
    closest = distance.nsmallest(5).dropna().index

    print(f"{(distance <= 1).sum() - 1} of {options.cells} cells look like LP 2. The closest, in mS/cm² and ms:")
    print(cells.loc[closest].join(features).round(3).to_string())

    traces = {name: pyloric.simulate(circuits[name], DURATION, discard=DURATION - 4_000) for name in closest}
    options.out.mkdir(parents=True, exist_ok=True)
    misspec.plot.pyloric.traces(traces, cells=["LP"]).savefig(options.out / "lookalikes.png", dpi=140)
    print(f"Wrote {options.out / 'lookalikes.png'}.")


if __name__ == "__main__":
    main()
