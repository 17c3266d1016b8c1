"""Effective parameters are not averages.

Simulates a network whose neurons all differ, fits homogeneous populations to its spike counts, and tests them against
the model with averaged parameters on an input that the fit never saw.

    python examples/effective_population.py [--seed 0] [--out out/effective_population]
"""

import argparse
from pathlib import Path

import numpy as np

import misspec
from misspec.neuro import population

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--starts", type=int, default=4, help="starts of the fit")
parser.add_argument("--out", type=Path, default=Path("out/effective_population"), help="folder for the pictures")
arguments = parser.parse_args()
rng = np.random.default_rng(arguments.seed)

network = population.heterogeneous_network(rng=rng)
training = network.simulate(population.sine_input(15, [0.25, 0.1], rng=rng), burn_in=5, rng=rng)

averaged = population.MesoscopicModel(network.averaged(), history=(250, 150))
result = population.fit(averaged, training, starts=arguments.starts, rng=rng)
print(f"Fitted to 10 s under a sine wave, in at most {result.starts['n_passes'].max()} passes a start:\n\n{result}\n")

# The fit saw a smooth wave of up to 0.25 mA. The test is steps of 0.5 mA.
steps = np.vstack([np.zeros((2000, 2)), *[population.step_input(4, [0.5, 0.5], start=1, stop=3)] * 3])
test, *repeats = (network.simulate(steps, burn_in=2, rng=rng) for _ in range(6))
models = {"effective": result, "averaged": averaged}

print("RMSE in Hz against trials of the network, under steps (10 ms windows; mean over E, I and pairs of trials):")
trials = {name: [model.simulate(test, rng=rng) for _ in range(10)] for name, model in models.items()}
errors = {
    name: np.mean([population.rmse(trial, repeat) for trial in own for repeat in repeats])
    for name, own in {"the network itself": [test], **trials}.items()
}
for name, error in errors.items():
    print(f"  {name:<20}{error:.2f}")

# One observation is a window about as long as the adaptation lasts; neighbouring windows may depend on each other.
windows = test.in_windows(0.2)
verdict = misspec.compare(models, windows, groups=windows.groups(0.4), rng=rng)
print(f"\n{verdict}\n")
figures = verdict.windows.probability["averaged"]
print(f"The criterion's figure against the averaged model, by width:\n{figures.round(3).to_string()}")

arguments.out.mkdir(parents=True, exist_ok=True)
misspec.plot.population.activity(test, models, n_trials=20, rng=rng).savefig(arguments.out / "activity.png")
misspec.plot.population.estimates(result).savefig(arguments.out / "estimates.png")
misspec.report.write(result, arguments.out / "fit.html")
print(f"\nThe pictures and the report are in {arguments.out}.")
