"""Is the verdict borne out when real experiments are repeated, and how often is it wrong on simulated ones?

Usage: bench_replications.py [real | simulated] [--trials N] [--cache FOLDER]
"""

import argparse
import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import figure
from matplotlib.figure import Figure
from replications import FOLDER, Experiment, run_studies
from scipy import optimize, special, stats
from simulated_verdicts import cost, error_rates, power, true_among_named

import misspec
from misspec.selection.verdict import pooled, sign_flip_p, strength

PICTURE = Path("build/forecast.png")
# Each way of stating a chance, and the rule by which it decides a pair.
METHODS = {
    "Akaike weights; ΔAICc > 10": "aic",
    "BIC weights; ΔBIC > 10": "bic",
    "Paired t test; p < 0.05": "t",
    "arch's model confidence set, 95%": "mcs",
    "probability; rejected": "emd",
    "forecast; behind or rejected": "forecast",
    "forecast; above 90%": "sure",
}


def confidence_set(losses: pd.DataFrame) -> set[str]:
    from arch.bootstrap import MCS

    # Blocks of one row: no method here is told of any dependence.
    found = MCS(losses, size=0.05, reps=1000, block_size=1, seed=0)
    found.compute()
    return set(found.included)


def statements(experiment: Experiment) -> dict[tuple[str, str], dict[str, float]]:
    """For each pair (a, b): each method's chance that a wins, and its decision for a (1), for b (-1) or for neither."""
    losses, verdict = experiment.losses, experiment.verdict
    chosen = {"mcs": confidence_set(losses), "emd": set(verdict.kept), "forecast": set(verdict.contenders)}
    # A model that is not judged is neither in nor out.
    judged = set(verdict.table.index[verdict.table["standing"] != "not judged"])
    rows = {}
    for a, b in itertools.combinations(sorted(losses), 2):
        test = stats.ttest_rel(losses[b], losses[a])
        statistic = float(strength(test.statistic, sign_flip_p((losses[b] - losses[a]).to_numpy()), len(losses)))
        row = {"wins": statistic > 0, "statistic": statistic, "n": len(losses)}
        row |= {"t": stats.t.cdf(test.statistic, test.df), "t decides": np.sign(test.statistic) * (test.pvalue < 0.05)}
        row |= {"emd": verdict.probability.loc[a, b], "forecast": verdict.forecast.loc[a, b]}
        for method, inside in chosen.items():
            side = ((a in inside) - (b in inside)) * (method == "mcs" or {a, b} <= judged)
            row[f"{method} decides"] = side * (side == np.sign(statistic))
        if experiment.fits:
            likelihood, k, n = np.array([experiment.fits[a], experiment.fits[b]]).T
            for method, penalty in (("aic", 2 * k * n / (n - k - 1)), ("bic", k * np.log(n))):
                (lead,) = np.diff(penalty - 2 * likelihood)
                row |= {method: special.expit(lead / 2), f"{method} decides": np.sign(lead) * (abs(lead) > 10)}
        rows[a, b] = row
    return rows


def mean_over_studies(table: pd.DataFrame, values: object) -> float:
    return pd.Series(np.asarray(values, float), table.index).groupby(table["study"]).mean().mean()


def brier(table: pd.DataFrame, chance: object) -> float:
    return mean_over_studies(table, table["share"] * (1 - chance) ** 2 + (1 - table["share"]) * chance**2)


def alone(table: pd.DataFrame, width: float) -> np.ndarray:
    return pooled(table[["statistic"]].to_numpy(), np.ones(1), width)


def fitted_width(table: pd.DataFrame) -> float:
    return optimize.minimize_scalar(lambda width: brier(table, alone(table, width)), bounds=(0.5, 8)).x


def triples(pairs: pd.DataFrame, widths: dict[str, float]) -> pd.DataFrame:
    """Every three replications of a study forecast its others."""
    rows = []
    for (study, _), found in pairs.groupby(["study", "pair"]):
        t, n, wins = (found[column].to_numpy(float) for column in ("statistic", "n", "wins"))
        for three in map(list, itertools.combinations(range(len(t)), 3) if len(t) > 3 else ()):
            share = (wins.sum() - wins[three].sum()) / (len(t) - 3)
            rows.append({"study": study, "share": share, "chance": float(pooled(t[three], n[three], widths[study]))})
    return pd.DataFrame(rows)


def real(cache: Path | None) -> None:
    studies = run_studies(cache)
    pairs = pd.DataFrame(
        {"study": study, "pair": pair} | row
        for study, experiments in studies.items()
        for experiment in experiments
        for pair, row in statements(experiment).items()
    )
    wins = pairs.groupby(["study", "pair"])["wins"]
    pairs["share"] = (wins.transform("sum") - pairs["wins"]) / (wins.transform("size") - 1)
    widths = {study: fitted_width(pairs[pairs["study"] != study]) for study in studies}
    shipped = brier(pairs, pairs["forecast"])
    pairs["forecast"] = np.concatenate(
        [alone(rows, widths[study]) for study, rows in pairs.groupby("study", sort=False)]
    )

    pairs["sure"] = pairs["forecast"]
    pairs["sure decides"] = np.select([pairs["sure"] > 0.9, pairs["sure"] < 0.1], [1, -1])

    n_experiments = sum(map(len, studies.values()))
    print(f"{len(studies)} studies, {n_experiments} experiments, {len(pairs):,} pairs of models")
    for title, table in (("All studies", pairs), ("The studies with an AIC", pairs.dropna(subset="aic"))):
        print(f"  {title:<40}{'Brier':>8}{'decided':>9}{'overturned':>12}")
        for name, method in METHODS.items():
            if table[f"{method} decides"].notna().all():
                decision = table[f"{method} decides"]
                decided = mean_over_studies(table, decision != 0)
                against = np.select([decision > 0, decision < 0], [1 - table["share"], table["share"]])
                score = f"{brier(table, table[method]):.3f}" if method in table else "–"
                print(f"    {name:<38}{score:>8}{decided:>9.0%}{mean_over_studies(table, against) / decided:>12.1%}")
        print(f"    {'The true share, which none can know':<38}{brier(table, table['share']):>8.3f}")
    figure(
        "Brier score of the forecast, its width fitted without each study",
        brier(pairs, pairs["forecast"]),
        at_most=0.17,
    )
    figure("The same with the width that misspec uses", shipped)
    figure("The width that fits all studies best", fitted_width(pairs))
    three = triples(pairs, widths)
    figure(
        "Brier score with three replications, its width fitted likewise", brier(three, three["chance"]), at_most=0.15
    )
    reliability(pairs)


def reliability(pairs: pd.DataFrame) -> None:
    picture = Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = picture.subplots()
    axes.plot([0.5, 1], [0.5, 1], color="grey", linewidth=0.8)
    names = {"forecast": "forecast", "emd": "probability (EMD)", "aic": "Akaike weights", "t": "paired t test"}
    for (method, name), marker, colour in zip(
        names.items(), "os^D", ("#0072B2", "#D55E00", "#009E73", "#CC79A7"), strict=True
    ):
        table = pairs.dropna(subset=method)
        weight, ahead = 1 / table.groupby("study")["share"].transform("size"), table[method] > 0.5
        stated, found = (table[column].where(ahead, 1 - table[column]) for column in (method, "share"))
        bins = np.digitize(stated, [0.6, 0.7, 0.8, 0.9, 0.97])
        x, y = ((values * weight).groupby(bins).sum() / weight.groupby(bins).sum() for values in (stated, found))
        axes.plot(x, y, marker=marker, color=colour, label=name, linewidth=2.5 if method == "forecast" else 1)
        print(f"  {name}, stated → found: " + ", ".join(f"{p:.0%} → {s:.0%}" for p, s in zip(x, y, strict=True)))
    axes.set(xlabel="Stated chance of winning again", ylabel="Share of the other replications that agree")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    PICTURE.parent.mkdir(exist_ok=True)
    picture.savefig(PICTURE, dpi=110)
    print(f"  The reliability plot is {PICTURE}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["real", "simulated"])
    parser.add_argument("--trials", type=int, default=200, help="For each power; error rates get more.")
    parser.add_argument("--cache", type=Path, help="Keep the fits of the real experiments here between runs.")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", misspec.MisspecWarning)
    if arguments.part != "simulated" and FOLDER.is_dir():
        real(arguments.cache)
    elif arguments.part != "simulated":
        print(f"The real experiments are skipped: {FOLDER} is absent. MISSPEC_SHARED names the folder above data/.")
    if arguments.part != "real":
        power(arguments.trials)
        true_among_named(arguments.trials)
        error_rates(5 * arguments.trials)
        cost()
