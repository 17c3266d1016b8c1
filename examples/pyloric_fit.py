"""Fit circuits to a crab's pyloric rhythm, and then tell them apart by injecting a current.

By default only the pacemaker is fitted, to the period and the length of its burst, which takes under a minute.
With --full all 24 conductances and 7 synapses are fitted to all six features. A run that is stopped resumes.

    python examples/pyloric_fit.py --out out/circuits
    python examples/pyloric_fit.py --out out/circuits --full
"""

import argparse
from pathlib import Path

import pandas as pd

import misspec
from misspec.neuro import pyloric

# One animal at 11 °C, from Deistler, Macke and Gonçalves (PNAS, 2022). Times are in ms.
RHYTHM = {
    "period": 1170.9,
    "duration[AB/PD]": 206.0,
    "duration[LP]": 214.3,
    "duration[PY]": 412.8,
    "phase[LP]": 0.412,
    "phase[PY]": 0.631,
}
NOISE = pyloric.InputNoise(std=0.01, tau=100)
SETTLE, RECORDED = 5_000, 60_000


def verified(fit, target):
    """Each circuit's mean features over a minute of plain `simulate`."""
    rows = {
        name: pyloric.simulate(circuit, SETTLE + RECORDED, discard=SETTLE, sample_interval=None).cycles[list(target)]
        for name, circuit in fit.circuits.items()
    }
    table = pd.DataFrame({"animal": target} | {name: cycles.mean(skipna=False) for name, cycles in rows.items()}).T
    return table.assign(**{"largest error": (table / table.loc["animal"] - 1).abs().max(axis=1, skipna=False)})


def verdicts(fit, target, current, seed):
    """Let each circuit in turn be the animal, record it under the current, and compare all of them on that."""
    models = fit.candidates(NOISE, current=current, features=list(target), n_rows=700 * len(target), rng=seed)
    for number, (truth, circuit) in enumerate(fit.under(current).items(), 1):
        recorded = pyloric.simulate(
            circuit, SETTLE + RECORDED, discard=SETTLE, sample_interval=None, noise=NOISE, rng=[seed, number]
        )
        if len(recorded.cycles) < 2:
            print(f"{truth} loses its rhythm under the current and the noise, so it has no cycles to score.")
        else:
            yield truth, misspec.compare(models, recorded, rng=seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/circuits"), help="folder for the report and the pictures")
    parser.add_argument("--full", action="store_true", help="fit the whole circuit; takes minutes")
    parser.add_argument("--jobs", type=int, default=-1, help="processes for the starts; by default one for each core")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    if options.full:
        circuit, target, solutions = pyloric.three_cell_circuit(), RHYTHM, 5
    else:
        circuit, solutions = pyloric.Circuit({"AB/PD": "AB/PD 2"}), 3
        target = {name: RHYTHM[name] for name in ("period", "duration[AB/PD]")}
    checkpoint = options.out / f"{'full' if options.full else 'quick'}-{options.seed}.json"
    fit = pyloric.fit(
        circuit, target, solutions=solutions, checkpoint=checkpoint, n_jobs=options.jobs, rng=options.seed
    )
    print(fit)
    if len(fit.circuits) < 2:
        return
    print("\nChecked over a minute:", verified(fit, target).round(3).to_string(), sep="\n")

    plan = fit.plan(noise=NOISE, rng=options.seed)
    cell, level = plan.index[0]
    print("\nCurrents that tell the circuits apart:", plan.head().round(2), sep="\n")
    results = dict(verdicts(fit, target, {cell: level}, options.seed))
    standings = pd.DataFrame({truth: result.table.standing for truth, result in results.items()}).T
    print(f"\nThe verdict on a simulated minute with {level:g} nA into {cell}, by the true circuit:")
    print(standings.reindex(columns=list(fit.circuits)).to_string())

    report = misspec.report.write(fit, options.out / "report.html", *list(results.values())[:1])
    misspec.plot.pyloric.rhythms(fit).savefig(options.out / "circuit-fit-rhythms.png", dpi=110)
    misspec.plot.pyloric.solutions(fit).savefig(options.out / "circuit-fit-solutions.png", dpi=110)
    print(f"\nWrote {report} and two pictures beside it.")


if __name__ == "__main__":
    main()
