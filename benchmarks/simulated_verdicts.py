"""How often the standing finds a worse model, and how often it wrongs a best one, where the truth is known."""

import numpy as np
from harness import figure, seconds
from scipy import optimize, stats

import misspec
from misspec import curves
from misspec.selection.verdict import lags, paired_tests, score
from misspec.selection.verdict._forecast import forecast

POLYNOMIALS = {
    "line": curves.Curve("a + b*x", y="y", start={"a": 0, "b": 1}),
    "parabola": curves.Curve("a + b*x + c*x^2", y="y", start={"a": 0, "b": 1, "c": 0}),
}
GROUPS = np.arange(120) // 10
# In each, all models have the same expected loss.
TIES = {
    "2 models, 100 rows": (lambda rng: rng.normal(size=(2, 100)), None),
    "10 models, 100 rows": (lambda rng: rng.normal(size=(10, 100)), None),
    "4 models, 10 rows": (lambda rng: rng.normal(size=(4, 10)), None),
    "4 models, 50 rows, Student's t with 2 degrees": (lambda rng: rng.standard_t(2, size=(4, 50)), None),
    "4 models, 12 groups of 10": (lambda rng: rng.normal(size=(4, 12))[:, GROUPS] + rng.normal(size=(4, 120)), GROUPS),
    **{
        f"2 models, {n} rows, {name} differences": (lambda rng, n=n, draw=draw: [np.zeros(n), draw(rng, n)], None)
        for name, draw in (
            ("χ²(1)", lambda rng, n: rng.chisquare(1, n) - 1),
            ("log-normal", lambda rng, n: rng.lognormal(size=n) - np.exp(0.5)),
        )
        for n in (10, 50, 500)
    },
}


def bend_for(n: int, chance: float) -> float:
    """The size of the square term, in standard errors, that the F test finds with this chance."""
    cut = stats.f.isf(0.05, 1, n - 3)
    return optimize.brentq(lambda size: stats.ncf.sf(cut, 1, n - 3, size**2) - chance, 0.1, 20)


def line_or_parabola(n: int, bend: float, trials: int) -> np.ndarray:
    """The shares of trials in which the line is out, the F test is significant, and the parabola is out."""
    x = np.linspace(-1, 1, n)
    square = (x**2 - np.mean(x**2)) / np.std(x**2) / np.sqrt(n)
    found, rng = [], np.random.default_rng(0)
    for _ in range(trials):
        fits = curves.fit(POLYNOMIALS, {"x": x, "y": x + bend * square + rng.normal(size=n)}, restarts=0, rng=rng)
        left = fits.compare(n_paths=256, rng=rng).contenders
        gain = fits.models["parabola"].log_likelihood - fits.models["line"].log_likelihood
        found.append(
            ["line" not in left, stats.f.sf(np.expm1(2 * gain / n) * (n - 3), 1, n - 3) < 0.05, "parabola" not in left]
        )
    return 100 * np.mean(found, axis=0)


def power(trials: int) -> None:
    print(f"Marked behind or rejected, in {trials} trials, or {2 * trials} with no bend")
    rng, marked = np.random.default_rng(0), []
    for _ in range(trials):
        training, test = rng.gamma(2, size=(2, 1000))
        models = {
            "gamma": stats.gamma(*stats.gamma.fit(training, floc=0)),
            "normal": stats.norm(*stats.norm.fit(training)),
        }
        marked.append("normal" not in misspec.compare(models, test, n_paths=16, rng=rng).contenders)
    figure("The normal law on 1,000 values of gamma(2)", 100 * np.mean(marked), "%", at_least=95)
    for n, wanted in ((14, 70), (150, 85)):
        for what, bend, target in (
            ("a bend that the F test nearly always finds", bend_for(n, 0.95), {"at_least": wanted}),
            ("a bend of one standard error", 1.0, {}),
            ("no bend", 0.0, {"at_most": 5}),
        ):
            line, by_f_test, parabola = line_or_parabola(n, bend, trials if bend else 2 * trials)
            figure(f"A line on {n} rows with {what}", line, "%", **target)
            figure("  by the F test", by_f_test, "%")
            figure("  the parabola", parabola, "%")


def true_among_named(trials: int) -> None:
    print(f"A true decay to a plateau on 20 rows, among the seven named decays, in {trials} trials")
    x, marked = np.linspace(0, 10, 20), []
    for seed in range(trials):
        table = {"x": x, "y": 2 + 8 * np.exp(-x / 2) + np.random.default_rng(seed).normal(0, 0.3, x.size)}
        fits = curves.fit(curves.named_models("decay", table, x="x", y="y"), table, rng=0)
        marked.append("decay-to-plateau" not in fits.compare(rng=0).contenders)
    figure("Marked behind or rejected", 100 * np.mean(marked), "%", at_most=5)


def error_rates(trials: int) -> None:
    print(f"Any of several equally good models is marked behind, in {trials:,} trials")
    rng = np.random.default_rng(0)
    for name, (draw, groups) in TIES.items():
        marked = []
        for _ in range(trials):
            losses = draw(rng)
            scored = score(
                {str(i): misspec.Losses(row) for i, row in enumerate(losses)}, None, groups, "cell-mean", 0, failures={}
            )
            by_t_test = stats.ttest_rel(losses[0], losses[1]).pvalue < 0.05
            marked.append([lags(scored, paired_tests(scored), 0.05).p_value.min() < 0.05, by_t_test])
        ours, theirs = 100 * np.mean(marked, axis=0)
        figure(name, ours, "%", at_most=5)
        if len(losses) == 2:
            figure("  by the paired t test", theirs, "%")


def cost() -> None:
    print("Time of a compare, over that of the same without the standing and the forecast")
    rng = np.random.default_rng(0)
    for n_models, n in ((2, 100), (10, 4000), (4, 100_000)):
        y, own = rng.normal(size=n), rng.normal(size=4096) ** 2 / 2
        means = np.arange(n_models) * 3 / np.sqrt(n)
        models = {str(i): misspec.Losses((y - mean) ** 2 / 2, own) for i, mean in enumerate(means)}
        scored = score(models, None, None, "cell-mean", 0)
        tests = paired_tests(scored)
        whole = seconds(lambda models=models: misspec.compare(models, rng=0), repeats=3)
        added = seconds(lambda given=(scored, tests): (lags(*given, 0.05), forecast(*given)), repeats=3)
        figure(f"{n_models} models, {n:,} rows", whole / (whole - added), at_most=2)
