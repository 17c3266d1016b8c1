"""The cost of too simple a noise model: least squares against Poisson, with the right law in both.

The detector counts photons, so its noise grows with the signal. Least squares takes it as constant. That wastes data
on the temperature, understates its error, and predicts new readings less well.

    python examples/noise_model_cost.py --report noise.html
"""

import argparse

import numpy as np
import pandas as pd
from blackbody import Detector, planck

import misspec
from misspec.curves import Curve

DETECTOR = Detector(window=(6.0, 20.0), gain=2**16)


def expected_counts(wavelength, T):
    return DETECTOR.gain * planck(wavelength, T)


# In counts, which are many, a Gaussian's density at a whole number is nearly a probability: the losses are comparable.
CURVES = {
    "least squares": Curve(expected_counts, y="counts", start={"T": 3000}),
    "Poisson": Curve(expected_counts, y="counts", start={"T": 3000}, noise="poisson"),
}


def record(size, rng):
    wavelength, radiance = DETECTOR.record(size, rng)
    return {"wavelength": wavelength, "counts": np.round(radiance * DETECTOR.gain)}


def temperature_errors(size, repeats, rng):
    """Over many data sets: the true error of the fitted temperature, the one it claims, and how often that holds."""
    misses, claims = ({name: [] for name in CURVES} for _ in range(2))
    for _ in range(repeats):
        data = record(size, rng)
        for name, curve in CURVES.items():
            fit = curve.fit(data, restarts=0, rng=rng)
            misses[name].append(fit.parameters["T"] - DETECTOR.temperature)
            claims[name].append(fit.errors["T"])
    misses, claims = pd.DataFrame(misses), pd.DataFrame(claims)
    return pd.DataFrame(
        {
            "true error (K)": np.sqrt((misses**2).mean()),
            "claimed error (K)": claims.mean(),
            "coverage of 95% intervals": (misses.abs() < 1.96 * claims).mean(),
        }
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=1024, help="observations in a data set")
    parser.add_argument("--repeats", type=int, default=400, help="data sets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--report", help="an HTML file to write")
    options = parser.parse_args(arguments)

    rng = np.random.default_rng(options.seed)
    errors = temperature_errors(options.size, options.repeats, rng)
    data = record(options.size, rng)
    fits = {name: curve.fit(data, rng=rng) for name, curve in CURVES.items()}
    verdict = misspec.compare(fits, record(options.size, rng), rng=rng)
    print(errors.round(3), verdict, sep="\n\n")
    if options.report:
        misspec.report.write(verdict, options.report)
    return errors, verdict


if __name__ == "__main__":
    main()
