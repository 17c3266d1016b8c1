"""Does a simulated decay have one lifetime or two? Python functions under Poisson noise, from data to report.

python examples/rival_decays.py [REPORT.html]
"""

import sys

import numpy as np

import misspec
from misspec.curves import Curve, fit


def single(time, a, tau, background):
    return a * np.exp(-time / tau) + background


def double(time, a, tau, b, tau2, background):
    return single(time, a, tau, background) + b * np.exp(-time / tau2)


def stretched(time, a, tau, beta, background):
    return a * np.exp(-((time / tau) ** beta)) + background


time = np.linspace(0.1, 30, 300)
counts = np.random.default_rng(0).poisson(double(time, a=3000, tau=1.5, b=1500, tau2=4, background=20))
table = {"time (ns)": time, "counts": counts}

shared = {"a": 3000, "tau": 2, "background": 10}
starts = {single: shared, double: shared | {"b": 1000, "tau2": 5}, stretched: shared | {"beta": 1}}
models = {
    law.__name__: Curve(law, y="counts", noise="poisson", start=start, bounds=dict.fromkeys(start, (0, None)))
    for law, start in starts.items()
}
fits = fit(models, table, rng=0)
verdict = fits.compare(n_paths=2**16, rng=0)  # One verdict is near the threshold, so it takes many paths.
print(verdict, fits, sep="\n\n")
if len(sys.argv) > 1:
    misspec.report.write(verdict, sys.argv[1], fits)
