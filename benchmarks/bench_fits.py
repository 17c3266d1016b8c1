"""A whole verdict on rival curves beside the same loop in lmfit, its growth with the table, and its coverage."""

import sys
import warnings
from functools import partial

import lmfit
import numpy as np
from harness import figure, peak_bytes, seconds
from scipy import stats

from misspec.curves import Curve, fit

RESTARTS, FOLDS = 16, 10
# Each problem: its truth, and for each rival its formula, the same as a function for lmfit, and a rough start.
PROBLEMS = {
    "growth": (
        lambda x: 10 / (1 + np.exp(-0.9 * (x - 5))),
        {
            "logistic": ("K / (1 + exp(-r * (x - h)))", lambda x, K, r, h: K / (1 + np.exp(-r * (x - h))), (8, 1, 4)),
            "gompertz": (
                "K * exp(-exp(-r * (x - h)))",
                lambda x, K, r, h: K * np.exp(-np.exp(-r * (x - h))),
                (8, 1, 4),
            ),
            "hill": ("K / (1 + (h / x)^n)", lambda x, K, h, n: K / (1 + (h / x) ** n), (8, 4, 2)),
        },
    ),
    "decay": (
        lambda x: 6 * np.exp(-x / 0.8) + 4 * np.exp(-x / 5),
        {
            "one": ("a * exp(-x / t) + c", lambda x, a, t, c: a * np.exp(-x / t) + c, (8, 2, 1)),
            "two": (
                "a * exp(-x / t) + b * exp(-x / u)",
                lambda x, a, t, b, u: a * np.exp(-x / t) + b * np.exp(-x / u),
                (5, 1, 5, 3),
            ),
            "stretched": ("a * exp(-(x / t)^p)", lambda x, a, t, p: a * np.exp(-((x / t) ** p)), (8, 2, 1)),
        },
    ),
}


def table(truth, n):
    x = np.linspace(0.1, 10, n)
    return {"x": x, "y": truth(x) + np.random.default_rng(0).normal(0, 0.2, n)}


def start_of(function, values):
    return dict(zip(function.__code__.co_varnames[1:], values, strict=True))


def with_misspec(rivals, data):
    curves = {name: Curve(text, y="y", start=start_of(*rest)) for name, (text, *rest) in rivals.items()}
    return fit(curves, data, folds=FOLDS, restarts=RESTARTS, rng=0)


def with_verdict(rivals, data):
    return with_misspec(rivals, data).compare(rng=0)


def with_lmfit(rivals, data):
    """Fits, restarts and held-out losses, with no verdict. Each fold begins at the best fit."""
    x, y, rng, losses, maxima = data["x"], data["y"], np.random.default_rng(0), {}, {}
    for name, (_, function, values) in rivals.items():
        model, best = lmfit.Model(function), None
        for scatter in np.vstack([np.zeros(len(values)), rng.standard_normal((RESTARTS, len(values)))]):
            try:
                found = model.fit(y, x=x, **start_of(function, values * np.exp(scatter)))
            except ValueError:  # lmfit stops where the curve is NaN.
                continue
            best = found if best is None or found.chisqr < best.chisqr else best
        losses[name], maxima[name] = np.empty(y.size), -y.size / 2 * np.log(2 * np.pi * np.e * best.chisqr / y.size)
        for fold in range(FOLDS):
            unseen = np.arange(y.size) % FOLDS == fold
            found = model.fit(y[~unseen], best.params, x=x[~unseen])
            losses[name][unseen] = -stats.norm.logpdf(y[unseen], found.eval(x=x[unseen]), found.redchi**0.5)
    return losses, maxima


def beside_lmfit():
    for title, (truth, rivals) in PROBLEMS.items():
        print(f"Three rival {title} curves on 100 rows: {RESTARTS} restarts and {FOLDS} folds each")
        data = table(truth, 100)
        ours, theirs = with_misspec(rivals, data).models, with_lmfit(rivals, data)[1]
        lag = max(theirs[name] - found.log_likelihood for name, found in ours.items())
        figure("largest lag of a log likelihood behind lmfit's", lag, at_most=1e-3)
        works = [partial(work, rivals, data) for work in (with_lmfit, with_misspec, with_verdict)]
        peer, loop, whole = np.median([[seconds(work, repeats=1) for work in works] for _ in range(7)], axis=0)
        figure("lmfit", 1e3 * peer, "ms")
        figure("misspec", 1e3 * loop, "ms")
        figure("times as fast", peer / loop, at_least=5)
        figure("misspec with the verdict on those losses, which lmfit lacks", 1e3 * whole, "ms")
        figure("times as fast", peer / whole, at_least=5)


def scaling():
    print("The growth curves on larger tables")
    (truth, rivals), costs = PROBLEMS["growth"], []
    for n in (100_000, 1_000_000):
        data, times = table(truth, n), []
        peak = peak_bytes(lambda: times.append(seconds(lambda: with_verdict(rivals, data), repeats=1)))  # noqa: B023
        costs.append((times[0], peak / 1e6))
        figure(f"{n:,} rows", times[0], "s")
        figure("its peak memory", peak / 1e6, "MB")
    figure("time for ten times the rows", costs[1][0] / costs[0][0], "×", at_most=15)
    figure("memory for ten times the rows", costs[1][1] / costs[0][1], "×", at_most=11)


def coverage(trials=400):
    print(f"Coverage of 95% intervals in {trials} trials")
    rng, few = np.random.default_rng(0), np.linspace(-1, 1, 8)
    parabola = Curve("a + b * x + c * x^2", y="y", start=dict.fromkeys("abc", 0))
    saturating = Curve("V * x / (K + x)", y="y", start={"V": 10, "K": 2})
    line, level = Curve("a * x", y="y", start={"a": 1}, sigma=0.01), Curve("m", y="y", start={"m": 0})
    doses, subject, hits = np.linspace(0.25, 3, 12), np.repeat(np.arange(10), 20), {}

    def note(what, found, name, truth):
        low, high = found.intervals[name]
        wald = abs(found.parameters[name] - truth) < 1.96 * found.errors[name]
        hits.setdefault(what, []).append(low < truth < high)
        hits.setdefault(f"{what}: value ± 1.96 of the model's own errors", []).append(wald)

    for _ in range(trials):
        fits = fit({"true": parabola}, {"x": few, "y": 1 + few + few**2 + rng.normal(size=8)}, restarts=0)
        levels = fits.held_out["true"].cdf(fits.data)[1]
        hits.setdefault("held-out rows of a true parabola on 8", []).append(np.mean(abs(levels - 0.5) < 0.475))
        data = {"x": doses, "y": 10 * doses / (2 + doses) + rng.normal(0, 0.8, 12)}
        note("K of a true curve", saturating.fit(data, restarts=0), "K", 2)
        x = rng.uniform(0, 1, 60)
        note("slope of a wrong line", line.fit({"x": x, "y": x**2}, restarts=0), "a", 0.75)
        data = {"subject": subject, "y": rng.normal(size=10)[subject] + rng.normal(size=200)}
        note("mean of 10 groups", fit({"m": level}, data, groups="subject", restarts=0).models["m"], "m", 0)
    for what, inside in hits.items():
        figure(what, 100 * np.mean(inside), "%")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in (beside_lmfit, coverage, scaling):
        if section.__name__ in (sys.argv[1:] or [section.__name__]):
            section()
