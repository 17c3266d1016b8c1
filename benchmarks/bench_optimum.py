"""How often a fit reaches the best optimum from a rough start, beside curve_fit, lmfit and differential evolution.

The best optimum is the lowest sum of squares that any method finds, least squares begun at the truth included. A fit
reaches it when its log likelihood is within 0.1 nats. Differential evolution needs a box, and gets one that holds the
start and the truth with as much again on each side, which no user could give it.
"""

import argparse
import time
import warnings

import lmfit
import numpy as np
import pandas as pd
from hard_fits import problems
from scipy import optimize

from misspec.curves import Curve


def with_misspec(problem):
    fit = Curve(problem.formula, y="y", start=problem.start).fit({"x": problem.x, "y": problem.y}, rng=0)
    return [fit.parameters[name] for name in problem.truth]


def with_curve_fit(problem, start=None):
    start = list((start or problem.start).values())
    return optimize.curve_fit(problem.curve, problem.x, problem.y, start, maxfev=10_000)[0]


def with_lmfit(problem):
    def residuals(parameters):
        return problem.curve(problem.x, *parameters.valuesdict().values()) - problem.y

    return list(lmfit.minimize(residuals, lmfit.create_params(**problem.start)).params.valuesdict().values())


def with_evolution(problem):
    ends = np.array([list(problem.start.values()), list(problem.truth.values())])
    low, high = ends.min(axis=0), ends.max(axis=0)
    margin = np.where(high > low, high - low, 1.0)
    return optimize.differential_evolution(
        lambda values: squares(problem, values[..., None]),
        list(zip(low - margin, high + margin, strict=True)),
        vectorized=True,
        updating="deferred",
        rng=0,
    ).x


def squares(problem, values):
    total = ((problem.curve(problem.x, *values) - problem.y) ** 2).sum(axis=-1)
    return np.where(np.isfinite(total), total, np.inf)


def attempt(method, problem, *start):
    began = time.process_time()
    try:
        total = float(squares(problem, np.array(method(problem, *start))))
    except (RuntimeError, ValueError):
        total = np.inf
    return total, time.process_time() - began


METHODS = {
    "misspec": with_misspec,
    "curve_fit": with_curve_fit,
    "lmfit": with_lmfit,
    "differential_evolution": with_evolution,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=50, help="problems of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = []
    for problem in problems(options.each, options.seed):
        found = {name: attempt(method, problem) for name, method in METHODS.items()}
        at_truth = float(squares(problem, np.array(list(problem.truth.values()))))
        best = min(
            at_truth, attempt(with_curve_fit, problem, problem.truth)[0], *(total for total, _ in found.values())
        )
        for name, (total, seconds) in found.items():
            rows.append((name, problem.kind, len(problem.y) / 2 * np.log(total / best) < 0.1, seconds))
    table = pd.DataFrame(rows, columns=["method", "kind", "reached", "seconds"])
    shares = 100 * table.pivot_table("reached", "method", "kind", sort=False)
    by_method = table.groupby("method", sort=False)
    shares["all"], shares["median ms"] = 100 * by_method.reached.mean(), 1e3 * by_method.seconds.median()
    print(f"Per cent of {len(table) // len(METHODS)} problems in which the best optimum was reached")
    print(shares.round(1).to_string())


if __name__ == "__main__":
    main()
