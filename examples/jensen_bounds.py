"""The Jensen gap ln E[X] - E[ln X] between its bounds, for 100 draws of X from each of several distributions.

This is Figure 5 of the paper on stochastic networks. The variance bounds are tight for narrow distributions; the
compressed spread and the absolute deviation do better on wide ones.

    python examples/jensen_bounds.py jensen-bounds.png
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from misspec.diagnostics import jensen_gap

DISTRIBUTIONS = {
    "Uniform(0.95, 1)": stats.uniform(0.95, 0.05),
    "Beta(50, 5)": stats.beta(50, 5),
    "Uniform(0.5, 1)": stats.uniform(0.5, 0.5),
    "Beta(5, 2)": stats.beta(5, 2),
    "Uniform(0.01, 1)": stats.uniform(0.01, 0.99),
    "Gamma(2)": stats.gamma(2),
    "Log-normal(0, 1)": stats.lognorm(1),
    "Pareto(1.5)": stats.pareto(1.5),
}


def draw(seed: int = 0) -> Figure:
    rng = np.random.default_rng(seed)
    draws = np.column_stack([law.rvs(100, random_state=rng) for law in DISTRIBUTIONS.values()])
    found = jensen_gap(np.log(draws), p=(2, 5, 10))
    bounds = [
        ("Upper: variance", found.variance_upper, "<", "#D55E00"),
        ("Upper: absolute deviation", found.deviation_upper, "3", "#CC79A7"),
        ("Lower: variance", found.variance_lower, ">", "#E69F00"),
        ("Lower: spread, p = 2", found.spread_lower[2], "o", "#56B4E9"),
        ("Lower: spread, p = 5", found.spread_lower[5], "s", "#009E73"),
        ("Lower: spread, p = 10", found.spread_lower[10], "D", "#0072B2"),
    ]
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes, rows = figure.subplots(), np.arange(len(DISTRIBUTIONS))
    axes.vlines(found.gap, rows - 0.4, rows + 0.4, color="black", label="The gap")
    for offset, (name, values, marker, colour) in zip(np.linspace(-0.3, 0.3, len(bounds)), bounds, strict=True):
        axes.plot(values, rows + offset, marker, color=colour, markersize=8 if marker == "3" else 4, label=name)
    axes.set_yticks(rows, DISTRIBUTIONS)
    axes.set(xscale="log", xlabel="ln E[X] − E[ln X] and its bounds (nats)", ylabel="Distribution of X")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("picture", nargs="?", default="jensen-bounds.png", help="the file to write")
    draw().savefig(parser.parse_args().picture, dpi=110)
