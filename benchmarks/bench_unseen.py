"""Fits to a part of a network's neurons, beside the fit to all of them in the same trial."""

import time
import warnings

import numpy as np
import pandas as pd
from harness import figure

from misspec import MisspecWarning
from misspec.neuro import population

FREE = ["c[E]", "u_th[I]", "w[E,E]", "w[E,I]", "w[I,I]", "tau_m[E]", "tau_s[I]"]
COLUMN = population.two_populations().with_parameters({"j_theta[E]": 0.3, "tau_theta[E]": 0.3})
N_NETWORKS, DURATION = 8, 6


def wired(rng):
    return population.MicroscopicNetwork(COLUMN, rng=rng)


def varied(rng):
    """Thresholds with a standard deviation of 2 mV, and membrane time constants with one of 30 %."""
    neurons = {f"u_th[{name}]": rng.normal(15, 2, size) for name, size in COLUMN.sizes.items()}
    neurons |= {f"tau_m[{name}]": rng.lognormal(np.log(0.01), 0.3, size) for name, size in COLUMN.sizes.items()}
    return population.MicroscopicNetwork(COLUMN, neurons=neurons, rng=rng)


def misses(make, seen, rng):
    """Each parameter's distance from its value in the whole recording, in errors: with labelled neurons and without."""
    current = population.sine_input(DURATION, [0.25, 0.1], frequency=2, rng=rng)
    network, trial = make(rng), rng.integers(2**32)
    whole, part = (network.simulate(current, burn_in=1.5, seen=each, rng=trial) for each in (None, seen))
    unlabelled = population.Recording(part.counts, seen, current=current, burn_in=1.5)
    model = population.MesoscopicModel(COLUMN, history=60)
    target, bare = (population.fit(model, data, free=FREE, starts=1).optima[0] for data in (whole, unlabelled))
    labelled = population.fit(bare.model, part, free=FREE, starts=1).optima[0]
    distance = bare.table["value"] - target.table["value"]
    return pd.DataFrame(
        {"labelled": distance / labelled.table["error"], "counts alone": distance / bare.table["error"]}
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", MisspecWarning)
    for number, (title, make, seen) in enumerate(
        [
            ("Neurons differ in their wiring; a quarter is seen", wired, {"E": 110, "I": 27}),
            ("Also in thresholds and time constants; a quarter is seen", varied, {"E": 110, "I": 27}),
            ("In their wiring; a tenth of E is seen, and half of I", wired, {"E": 44, "I": 55}),
        ]
    ):
        began = time.process_time()
        found = pd.concat([misses(make, seen, rng) for rng in np.random.default_rng(number).spawn(N_NETWORKS)])
        print(f"{title} ({time.process_time() - began:.0f} s)")
        for name, z in found.items():
            figure(f"{name}: within two errors of the whole", 100 * np.mean(abs(z) < 2), "%")
            figure(f"{name}: root mean square distance, in errors", np.sqrt(np.mean(z**2)))
        print(found.groupby(level=0, sort=False).agg(["mean", "std"]).round(2), flush=True)
