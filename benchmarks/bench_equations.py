"""Fits of differential equations, beside `solve_ivp` inside `least_squares`, in CPU time.

Both minimise the same sum of squares from the same start, with LSODA at the same relative tolerance. The
default method of `solve_ivp` is slower, and cannot solve the stiff problem.
"""

import math
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import figure, seconds
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from misspec.curves import fit, fit_file

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("MISSPEC_SHARED", ROOT.parent / "shared")) / "data/textbook"


def solved(rates, initial, times, *arguments):
    return solve_ivp(rates, (0, times[-1]), initial, "LSODA", times, args=arguments, rtol=1e-9, atol=1e-12).y


def influenza(table, beta, gamma):
    def rates(_, y):
        infections = beta * y[0] * y[1] / 763
        return [-infections, infections - gamma * y[1]]

    return solved(rates, [762, 1], table["day"])[1] - table["in_bed"]


def lynx_hare(table, alpha, beta, gamma, delta, H0, L0):
    def rates(_, y):
        hare, lynx = y
        return [hare * (alpha - beta * lynx), lynx * (delta * hare - gamma)]

    return (solved(rates, [H0, L0], table["Year"] - 1900) - [table["Hare"], table["Lynx"]]).ravel()


def boehm(table, decay, k_phos, in_mixed, out_pure, in_pure=1e5, out_mixed=1e-5, share=0.107, volumes=0.45 / 1.4):
    def rates(t, y):
        a, b, aa, ab, bb, naa, nab, nbb = y
        drive = k_phos * 1.25e-7 * math.exp(-decay * t)
        return [
            -drive * (2 * a + b) * a + volumes * (2 * out_pure * naa + out_mixed * nab),
            -drive * (2 * b + a) * b + volumes * (2 * out_pure * nbb + out_mixed * nab),
            drive * a * a - in_pure * aa,
            drive * a * b - in_mixed * ab,
            drive * b * b - in_pure * bb,
            in_pure * aa / volumes - out_pure * naa,
            in_mixed * ab / volumes - out_mixed * nab,
            in_pure * bb / volumes - out_pure * nbb,
        ]

    a, b, aa, ab, bb, *_ = solved(rates, [207.6 * 0.693, 207.6 * 0.307, *[0] * 6], table["time"])
    active_a, active_b = ab + 2 * share * aa, ab + 2 * (1 - share) * bb
    all_a, all_b = active_a + share * a, active_b + (1 - share) * b
    shares = 100 * np.array([active_a / all_a, active_b / all_b, all_a / (all_a + all_b)])
    return (shares - [table[f"{name}_rel"] for name in ("pSTAT5A", "pSTAT5B", "rSTAT5A")]).ravel()


def race(residuals, model):
    name = residuals.__name__
    settings = {"data": DATA / f"{name}.csv", "restarts": 0, "folds": 2, "per": {}}
    fits = fit_file(ROOT / f"examples/textbook/{name}.toml", **settings)
    curve = fits.models[model].curve
    table = {key: column.to_numpy() for key, column in pd.read_csv(DATA / f"{name}.csv").items()}

    def theirs(rows=slice(None)):
        return least_squares(
            lambda values: residuals(table, **dict(zip(curve.start, values, strict=True)))[rows],
            list(curve.start.values()),
            bounds=(0 if curve.bounds else -np.inf, np.inf),
            x_scale="jac",
        )

    def ours():
        return curve.fit(fits.data, restarts=0)

    def their_folds():
        return [theirs(), *(theirs(np.arange(len(fits.data)) % 10 != fold) for fold in range(10))]

    gap = ours().log_likelihood + len(fits.data) / 2 * (math.log(2 * math.pi * np.mean(theirs().fun ** 2)) + 1)
    peer, own = seconds(theirs, repeats=3), seconds(ours, repeats=5)
    figure(f"{name}: SciPy", 1e3 * peer, "ms")
    figure("  misspec, standard errors included", 1e3 * own, "ms")
    figure("  times faster", peer / own, "×", at_least=10)
    figure("  misspec's log likelihood above SciPy's", gap, "nats", at_least=-1e-4)
    if residuals is boehm:  # SciPy's folds would take longer than all the rest.
        return
    peer = seconds(their_folds, repeats=1)
    own = seconds(lambda: fit({name: curve}, fits.data, restarts=0), repeats=1)
    figure("  with the fits of 10 folds: SciPy", peer, "s")
    figure("  misspec", own, "s")
    figure("  times faster", peer / own, "×", at_least=10)


def main():
    warnings.simplefilter("ignore")
    print("Fits of differential equations, beside solve_ivp in least_squares (CPU time)")
    if not DATA.is_dir():
        print("  The data are absent: set MISSPEC_SHARED to their folder.")
        return
    for residuals, model in ((influenza, "sir_gaussian"), (lynx_hare, "lotka_volterra_gaussian"), (boehm, "refitted")):
        race(residuals, model)


if __name__ == "__main__":
    main()
