"""Whether a plan reaches the power that it states, and how often averaged intervals cover the truth.

Power: a pilot experiment is fitted and planned. The planned rows are then drawn from the fitted model, added to the
pilot, and given to the whole verdict. The same is done with as many rows spread evenly, and with twice as many.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import special

from misspec.curves import Curve, fit


def curve(formula, start, **settings):
    return Curve(formula, y="y", start=start, **settings)


# The rivals, the pilot's inputs, its outcomes, and the range that a new experiment may use.
PROBLEMS = {
    "line or parabola": (
        {
            "parabola": curve("a + b * x + c * x^2", {"a": 0, "b": 1, "c": 0}),
            "line": curve("a + b * x", {"a": 0, "b": 1}),
        },
        np.linspace(0, 1, 20),
        lambda x, rng: x + 0.3 * x**2 + rng.normal(0, 0.1, x.size),
        (0, 1),
    ),
    "hyperbola or exponential": (
        {
            "hyperbola": curve("top * x / (k + x)", {"top": 1, "k": 1}),
            "exponential": curve("top * (1 - exp(-x / k))", {"top": 1, "k": 1}),
        },
        np.linspace(0.1, 2, 16),
        lambda x, rng: x / (0.8 + x) + rng.normal(0, 0.04, x.size),
        (0.1, 2.9),
    ),
    "logit or log-log": (
        {
            "logit": curve("expit(a + b * x)", {"a": 0, "b": 1}, noise="binomial", trials=20),
            "log-log": curve("1 - exp(-exp(a + b * x))", {"a": 0, "b": 1}, noise="binomial", trials=20),
        },
        np.linspace(-1.5, 1.5, 12),
        lambda x, rng: rng.binomial(20, special.expit(x)),
        (-3, 3),
    ),
}


def share_behind(models, pilot, truth, rival, x, trials, rng):
    decided = 0
    for _ in range(trials):
        new = truth.simulate(pd.DataFrame({"x": x}), rng=rng)
        fits = fit(models, pd.concat([pilot, new], ignore_index=True), restarts=0, rng=rng)
        decided += rival not in fits.compare(n_paths=256, rng=rng).contenders
    return decided / trials


def power(trials):
    rows = []
    for name, (models, x, outcomes, (low, high)) in PROBLEMS.items():
        rng = np.random.default_rng(0)
        # A pilot that already decides needs no plan.
        while True:
            pilot = pd.DataFrame({"x": x, "y": outcomes(x, rng)})
            fits = fit(models, pilot, rng=rng)
            if len(fits.compare(rng=rng).contenders) == 2:
                break
        plan = fits.plan({"x": (low, high)}, rng=rng)
        truth, rival = plan.pairs.power.idxmin()
        designs = {"reached": plan.table.x.repeat(plan.table.rows).to_numpy()}
        designs |= {
            "evenly": np.linspace(low, high, plan.rows),
            "evenly, twice the rows": np.linspace(low, high, 2 * plan.rows),
        }
        shares = {
            key: share_behind(models, pilot, fits.models[truth], rival, new, trials, rng)
            for key, new in designs.items()
        }
        rows.append(
            {"problem": name, "rows": plan.rows, "even rows": plan.even_rows, "stated": plan.pairs.power.min()} | shares
        )
        print(rows[-1], flush=True)
    return pd.DataFrame(rows)


def coverage(trials):
    """Of the dose with a tenth of the effect. Each truth is one of the three rivals, or lies between them."""
    shapes = {
        "log-logistic": ("1 / (1 + (x / m)^s)", "m / 9^(1 / s)"),
        "weibull-1": ("2^(-(x / m)^s)", "m * (-log2(0.9))^(1 / s)"),
        "weibull-2": ("(1 - 2^(-(m / x)^s))", "m / log2(10)^(1 / s)"),
    }
    start, bounds = {"top": 1, "m": 1, "s": 1.5}, {"m": (0.01, 100), "s": (0.1, 20)}
    models = {
        name: curve(f"top * {shape}", start, bounds=bounds, derived={"EC10": tenth})
        for name, (shape, tenth) in shapes.items()
    }
    truths = {
        "log-logistic": lambda x: 1 / (1 + x**2),
        "weibull-1": lambda x: 2 ** -(x**1.4),
        "weibull-2": lambda x: 1 - 2 ** -(x**-1.4),
        "log-probit (no rival)": lambda x: special.ndtr(-1.2 * np.log(x)),
    }
    x, fine, rng, rows = (
        np.repeat(np.geomspace(0.05, 20, 8), 3),
        np.geomspace(5, 0.01, 10_000),
        np.random.default_rng(0),
        [],
    )
    for name, truth in truths.items():
        value = np.interp(0.9, truth(fine), fine)
        for _ in range(trials):
            fits = fit(models, {"x": x, "y": truth(x) + rng.normal(0, 0.06, x.size)}, restarts=0, rng=rng)
            best = min(fits.models, key=lambda model: fits.held_out[model].loss(fits.data).sum())
            row = {"truth": name}
            for method, found in (("average", fits.average(rng=rng)), ("best", fits.models[best])):
                low, high = found.derived["EC10"]["interval"]
                row |= {f"{method} covers": low <= value <= high, f"{method}, width": high - low}
            rows.append(row)
    table = pd.DataFrame(rows).groupby("truth", sort=False)
    return table[["average covers", "best covers"]].mean().join(table[["average, width", "best, width"]].median())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", choices=["power", "coverage"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in (power, coverage):
        if options.only in (None, part.__name__):
            print(part(options.trials).round(2).to_string(), end="\n\n")
