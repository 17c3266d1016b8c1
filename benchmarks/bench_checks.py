"""How often a check blames a true model, how often its first finding names the fault, and what it costs.

python benchmarks/bench_checks.py [false] [confusion] [improve] [speed] [--trials N]
"""

import argparse
import collections
import warnings

import numpy as np
import pandas as pd
from harness import figure, seconds
from scipy import special

import misspec
from misspec.curves import Curve, fit

KINDS = ["shape", "spread", "tails", "outlier", "dispersion", "zeros", "autocorrelation", "groups"]

LINE = Curve("a + b * x", y="y", start={"a": 2, "b": 1})
KNOWN = LINE.replace(sigma=1.0)
SATURATING = Curve("top * x / (half + x)", y="y", start={"top": 10, "half": 2}, sigma="s * mean", bounds={"s": (0, 9)})
COUNTS = Curve("exp(a + b * x)", y="y", start={"a": 0.5, "b": 0.15}, noise="poisson")
CHANCE = Curve("expit(a + b * x)", y="y", start={"a": -2, "b": 0.4}, noise="binomial")
LIFETIMES = COUNTS.replace(noise="weibull", censored="lost == 1")


def design(n, rng):
    """The input x, and two columns that no model uses: a number, and a label for 10 batches."""
    batch = rng.permutation(np.arange(n) % 10)
    return pd.DataFrame({"x": np.sort(rng.uniform(0.2, 10, n)), "w": rng.normal(size=n), "batch": batch})


def ar1(n, rho, rng):
    errors = rng.normal(size=n)
    for i in range(1, n):
        errors[i] = rho * errors[i - 1] + np.sqrt(1 - rho**2) * errors[i]
    return errors


def one_stray(n, size, rng):
    errors = rng.normal(size=n)
    errors[rng.integers(n)] = size
    return errors


def lifetimes(t, rng):
    true, limit = rate(t) * rng.weibull(1.5, len(t)), rng.exponential(8, len(t))
    t["lost"] = (limit < true) * 1
    return np.minimum(true, limit)


def line(t):
    return 2 + t.x


def rate(t):
    return np.exp(0.5 + 0.15 * t.x)


def noisy(t, rng):
    return line(t) + rng.normal(size=len(t))


# Name: the model, the number of rows, and what makes the outcomes.
TRUE = {
    "line, 10 rows": (LINE, 10, noisy),
    "line, 30 rows": (LINE, 30, noisy),
    "line": (LINE, 150, noisy),
    "line, 5,000 rows": (LINE, 5000, noisy),
    "known sigma": (KNOWN, 150, noisy),
    "nonlinear, sigma = s * mean": (SATURATING, 150, lambda t, r: 10 * t.x / (2 + t.x) * r.normal(1, 0.1, len(t))),
    "Student's t": (LINE.replace(noise="student-t"), 150, lambda t, r: line(t) + r.standard_t(4, len(t))),
    "Poisson": (COUNTS, 150, lambda t, r: r.poisson(rate(t))),
    "negative binomial": (
        COUNTS.replace(noise="negative-binomial"),
        150,
        lambda t, r: r.poisson(rate(t) * r.gamma(2, 0.5, len(t))),
    ),
    "extra zeros": (COUNTS.replace(zeros="fitted"), 150, lambda t, r: r.poisson(rate(t)) * (r.random(len(t)) > 0.2)),
    "yes or no": (CHANCE, 150, lambda t, r: 1 * (r.random(len(t)) < special.expit(0.4 * t.x - 2))),
    "Weibull, censored": (LIFETIMES, 150, lifetimes),
    "AR(1) errors": (LINE.replace(correlation="ar1"), 150, lambda t, r: line(t) + ar1(len(t), 0.7, r)),
    "random batches": (LINE.replace(random={"a": "batch"}), 150, lambda t, r: noisy(t, r) + r.normal(size=10)[t.batch]),
}
# Name: the kind, the model, and what makes the outcomes of 150 rows. The noise has a width of 1 unless it is the fault.
FAULTS = {
    "a bend of 1.5": ("shape", LINE, lambda t, r: noisy(t, r) + 0.06 * (t.x - 5) ** 2),
    "a wave of ±1": ("shape", LINE, lambda t, r: noisy(t, r) + np.sin(2 * t.x)),
    "a step of 2": ("shape", LINE, lambda t, r: noisy(t, r) + 2 * (t.x > 6)),
    "0.4 w, unused": ("shape", LINE, lambda t, r: noisy(t, r) + 0.4 * t.w),
    "counts that bend": ("shape", COUNTS, lambda t, r: r.poisson(rate(t) * np.exp(0.3 - 0.04 * (t.x - 5) ** 2))),
    "sigma = mean / 10": ("spread", LINE, lambda t, r: line(t) * r.normal(1, 0.1, len(t))),
    "sigma = exp(0.4 w)": ("spread", LINE, lambda t, r: line(t) + r.normal(0, np.exp(0.4 * t.w))),
    "t with 3 df": ("tails", LINE, lambda t, r: line(t) + r.standard_t(3, len(t))),
    "skew of 1.4": ("tails", LINE, lambda t, r: line(t) + r.gamma(2, size=len(t))),
    "one row off by 6": ("outlier", LINE, lambda t, r: line(t) + one_stray(len(t), 6, r)),
    "errors 1.4 × stated": ("dispersion", KNOWN, lambda t, r: line(t) + r.normal(0, 1.4, len(t))),
    "counts, shape 3": ("dispersion", COUNTS, lambda t, r: r.poisson(rate(t) * r.gamma(3, 1 / 3, len(t)))),
    "15% extra zeros": ("zeros", COUNTS, lambda t, r: r.poisson(rate(t)) * (r.random(len(t)) > 0.15)),
    "AR(1) of 0.5": ("autocorrelation", LINE, lambda t, r: line(t) + ar1(len(t), 0.5, r)),
    "batches, sd 0.8": ("groups", LINE, lambda t, r: noisy(t, r) + r.normal(0, 0.8, 10)[t.batch]),
}


def tables(n, make, trials, rng):
    for _ in range(trials):
        table = design(n, rng)
        table["y"] = make(table, rng)
        yield table


def first_kind(curve, table, rng):
    findings = misspec.check(curve.fit(table, restarts=0), table, rng=rng).findings
    return findings[0].kind if findings else "none"


def false(trials, rng):
    print(f"True models with any finding, of {trials:,} each (150 rows unless stated)")
    shares = []
    for name, (curve, n, make) in TRUE.items():
        shares.append(
            100 * np.mean([first_kind(curve, table, rng) != "none" for table in tables(n, make, trials, rng)])
        )
        figure(name, shares[-1], "%", at_most=5)
    figure("all together", np.mean(shares), "%", at_most=5)


def confusion(trials, rng):
    print(f"The kind of the first finding, in % of {trials:,} trials with 150 rows and one fault")
    rows = {}
    for name, (kind, curve, make) in FAULTS.items():
        counts = collections.Counter(first_kind(curve, table, rng) for table in tables(150, make, trials, rng))
        rows[kind, name] = {found: 100 * counts[found] / trials for found in [*KINDS, "none"]}
    print(pd.DataFrame(rows).T.to_string(float_format="{:.0f}".format))
    right = [found[kind] for (kind, _), found in rows.items()]
    figure("named first, over all the faults", np.mean(right), "%", at_least=80)
    figure("named first, for the hardest", min(right), "%", at_least=80)


def improve(trials, rng):
    print(f"True models that an improved rival displaces as the best, of {trials:,} each")
    for name in ("line, 30 rows", "line", "Poisson"):
        curve, n, make = TRUE[name]
        displaced = 0
        for table in tables(n, make, trials, rng):
            fits = fit({"true": curve}, table, restarts=0, rng=rng).improve(rng=rng)
            displaced += len(fits.models) > 1 and fits.compare(rng=rng).best != "true"
        figure(name, 100 * displaced / trials, "%", at_most=5)


def speed(_, rng):
    print("CPU time of two rivals' fits and verdict with the best one's check, over that without it")
    rivals = {"line": LINE, "bent": Curve("a + b * x + c * x**2", y="y", start={"a": 2, "b": 1, "c": 0})}
    for n, repeats in ((150, 9), (10_000, 3), (1_000_000, 1)):
        for name, make in (("true", noisy), ("faulty", FAULTS["sigma = mean / 10"][2])):
            table, kept = next(tables(n, make, 1, rng)), []

            def verdict(table=table, kept=kept):
                kept.append(fit(rivals, table, rng=0))
                kept[-1].compare(rng=0)

            plain = seconds(verdict, repeats=repeats)
            checking = seconds(lambda kept=kept: kept[-1].check(rng=0), repeats=repeats)
            figure(f"{n:,} rows, {name}: the check takes {checking:.2g} s", 1 + checking / plain, "×", at_most=2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (false, confusion, improve, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--trials", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", misspec.MisspecWarning)
    for name in arguments.parts:
        parts[name](arguments.trials or (200 if name == "false" else 100), np.random.default_rng(0))
