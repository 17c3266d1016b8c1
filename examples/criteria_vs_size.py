"""How the strength of evidence grows with the size of the data set, under each criterion.

Planck's law and Rayleigh and Jeans's are fitted to simulated spectra from a detector with a bias that neither knows
of. Planck's is steadily a little better, so the classical criteria become as certain as you like. EMD levels off,
because more data do not shrink the misfit that could reverse the ranking in another laboratory.

    python examples/criteria_vs_size.py --out criteria_vs_size.png
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from blackbody import Detector, planck, rayleigh_jeans
from matplotlib.figure import Figure

import misspec
from misspec.curves import Curve

DETECTOR = Detector(window=(6.0, 20.0), gain=2**12, bias=2**-10 + 2**-11)
PRIOR = {"T": "log-uniform(1000, 10000)", "sigma": "log-uniform(0.0001, 0.1)"}
CURVES = {
    name: Curve(law, y="radiance", start={"T": 4000}, prior=PRIOR)
    for name, law in {"Planck": planck, "Rayleigh-Jeans": rayleigh_jeans}.items()
}
# Each criterion's title, and the factor that turns its differences into natural logarithms of odds.
CLASSICAL = {
    "aic": ("AIC", 0.5),
    "bic": ("BIC", 0.5),
    "log_evidence": ("Bayes factor", 1),
    "mdl": ("MDL", 1),
    "elpd_held_out": ("elpd, held out", 1),
    "elpd_waic": ("elpd, WAIC", 1),
}


def evidence_for_planck(size, rng):
    """The log₁₀ of the odds that each criterion gives to Planck's law, on one new data set."""
    data, fresh = (DETECTOR.record(size, rng)._asdict() for _ in range(2))
    fits = {name: curve.fit(data, restarts=0, rng=rng) for name, curve in CURVES.items()}
    held_out = {name: fit.loss(fresh) for name, fit in fits.items()}
    classical = misspec.criteria(fits, data, held_out=held_out, include=list(CLASSICAL), mdl_samples=16, rng=rng)
    lead = classical.differences.loc["Rayleigh-Jeans"] - classical.differences.loc["Planck"]
    odds = {title: lead[key] * factor / np.log(10) for key, (title, factor) in CLASSICAL.items()}
    probability = misspec.compare(fits, fresh, rng=rng).probability.loc["Planck", "Rayleigh-Jeans"]
    # 4,096 paths cannot resolve longer odds.
    probability = np.clip(probability, 1 / 4096, 1 - 1 / 4096)
    return odds | {"EMD": np.log10(probability / (1 - probability))}


def study(sizes, repeats, rng):
    """The median over ``repeats`` data sets of each size."""
    with warnings.catch_warnings():
        # The small data sets draw warnings that they are small.
        warnings.simplefilter("ignore", misspec.MisspecWarning)
        medians = {n: pd.DataFrame([evidence_for_planck(n, rng) for _ in range(repeats)]).median() for n in sizes}
    return pd.DataFrame(medians).T.rename_axis("observations")


def draw(odds):
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    colours = ("#0072B2", "#56B4E9", "#009E73", "#CC79A7", "#E69F00", "#000000")
    # Both laws have two parameters, so the classical criteria nearly coincide: rings of falling size show them all.
    for (title, _), colour, size in zip(CLASSICAL.values(), colours, (18, 15, 12, 9, 6, 3), strict=True):
        axes.plot(odds[title], "o-", markersize=size, color=colour, fillstyle="none", linewidth=1, label=title)
    axes.plot(odds["EMD"], "o-", color="#D55E00", linewidth=2.5, label="EMD, c = ½")
    axes.axhline(np.log10(19), color="grey", linestyle=":", label="odds of 19 to 1")
    axes.set_xscale("log")
    axes.set_yscale("symlog", linthresh=1)
    axes.set_ylim(min(0, 1.5 * odds.min(axis=None)), 2 * odds.max(axis=None))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Observations", ylabel="Evidence for Planck's law (log₁₀ odds)")
    axes.set_title("Planck against Rayleigh-Jeans, simulated spectra from a biased detector", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9, loc="upper left", ncols=2, labelspacing=1.1)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 64, 256, 1024, 4096, 16_384])
    parser.add_argument("--repeats", type=int, default=3, help="data sets of each size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="criteria_vs_size.png")
    options = parser.parse_args(arguments)

    odds = study(options.sizes, options.repeats, np.random.default_rng(options.seed))
    print(f"log10 odds for Planck's law\n{odds.round(2).to_string()}")
    draw(odds).savefig(options.out, dpi=100)
    return odds


if __name__ == "__main__":
    main()
