"""Which model of the LP neuron explains a recording, when the one that made it is not on offer?

The data come from LP 1, with noise in its input and in its observation. The candidates A to D are LP 2 to LP 5.

    python examples/pyloric_models.py --out out/pyloric
    python examples/pyloric_models.py --out out/pyloric --calibrate 256    # chooses c first; takes minutes
"""

import argparse
from pathlib import Path

import misspec
from misspec.neuro import pyloric

# Neighbouring samples err together, so the paired test flips whole blocks of this many ms.
BLOCK = 250.0
# An input like that of the recording, and the two of the paper's main figure, which are at least 700 times weaker.
CORRELATIONS = {"recorded": "long", "strong": "short", "weak": "short"}


def calibration(options):
    experiments = {
        f"{pair}, {strength} input": pyloric.LPExperiment(
            pair=pair, input_strength=strength, correlation=CORRELATIONS[strength], block=BLOCK, variant=options.variant
        )
        for strength in options.inputs
        for pair in options.pairs
    }
    return misspec.calibrate(
        experiments,
        c=[2.0**power for power in range(-6, 5, 2)],
        n_experiments=options.calibrate,
        n_jobs=-1,
        checkpoint=options.out / f"calibration-{options.variant}-{options.seed}",
        rng=options.seed,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/pyloric"), help="folder for the report and the picture")
    parser.add_argument("--variant", choices=["rl", "prinz"], default="rl", help="rl is the published experiment")
    parser.add_argument("--c", type=float, default=0.25, help="the published choice; --calibrate replaces it")
    parser.add_argument("--calibrate", type=int, metavar="N", help="experiments for each pair and input")
    parser.add_argument("--pairs", nargs="+", default=["AB", "AD", "CD"], help="the pairs of models to calibrate on")
    parser.add_argument("--inputs", nargs="+", choices=CORRELATIONS, default=["recorded"], help="their input noise")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    c, appendices = options.c, []
    if options.calibrate:
        calibrated = calibration(options)
        print(calibrated, end="\n\n")
        c, appendices = calibrated.c or c, [calibrated]

    data = pyloric.lp_recording("LP 1", variant=options.variant, rng=options.seed)
    models = pyloric.lp_candidates(data, variant=options.variant)
    result = misspec.compare(models, data, c=c, groups=data.groups(BLOCK), rng=options.seed)
    print(result)

    report = misspec.report.write(result, options.out / "report.html", *appendices)
    misspec.plot.pyloric.predictions(data, models).savefig(options.out / "traces.png", dpi=140)
    print(f"\nWrote {report} and {options.out / 'traces.png'}.")


if __name__ == "__main__":
    main()
