"""The sampler and `compare`, beside emdcmp, in CPU time."""

import logging
import warnings

import emdcmp
import numpy as np
from harness import figure, peak_bytes, seconds
from scipy import stats

import misspec
from misspec.emd import Process, make_grid

rng = np.random.default_rng(0)


def log_losses(size, mean=0.2):
    """A unit normal's log loss on shifted, wider data, and on its own."""
    observed, simulated = rng.normal(mean, 1.1, size), rng.normal(size=max(size, 8192))
    return misspec.Losses(observed**2 / 2 + 0.919, simulated**2 / 2 + 0.919)


def models(count, size):
    return {f"m{index}": log_losses(size, 0.2 + 0.3 * index / count) for index in range(count)}


def ppfs(losses):
    # New objects on every call, which emdcmp's cache cannot answer.
    return emdcmp.make_empirical_risk_ppf(losses.observed), emdcmp.make_empirical_risk_ppf(losses.simulated)


def their_bemd(a, b):
    (mixed_a, synth_a), (mixed_b, synth_b) = ppfs(a), ppfs(b)
    # In one process, so that its CPU time is counted, and without the bars, with which it sleeps.
    return emdcmp.Bemd(
        mixed_a, mixed_b, synth_a, synth_b, c=0.5, progbarA=None, progbarB=None, use_multiprocessing=False
    )


def same_law():
    """Risks as they are drawn, against risks from paths whose every share is drawn anew."""
    own = rng.normal(size=8192) ** 2 / 2
    misfits = {
        "mild misfit": rng.normal(0.2, 1.1, 4000),
        "30 times too narrow": rng.normal(0, 30, 4000),
        "1,000 σ off": rng.normal(1000, 1, 4000),
        "Cauchy data": rng.standard_cauchy(4000),
    }
    tails = np.array([0.001, 0.01, 0.05, 0.95, 0.99, 0.999])
    for name, data in misfits.items():
        process, draws = Process(make_grid(data**2 / 2, own, "cell-mean"), 0.5), []
        whole, pooled = (
            seconds(lambda p=process, d=draws, o=pooled: d.append(p.risks(100_000, rng, pooled=o)), repeats=1)
            for pooled in (False, True)
        )
        figure(f"{name}: times faster than whole paths", whole / pooled, "×")
        figure("  KS test of 100,000 risks each, p", stats.ks_2samp(*draws).pvalue, at_least=0.001)
        cuts = np.quantile(draws, tails)
        counts = ([np.bincount(risks <= cut, minlength=2) for risks in draws] for cut in cuts)
        least = min(stats.fisher_exact(table).pvalue for table in counts)
        figure("  the 0.1%, 1% and 5% tails, Bonferroni's p", min(least * len(tails), 1), at_least=0.001)


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("The EMD sampler and compare, beside emdcmp 1.1.1 (CPU time)")
    pair = models(2, 4000)
    a, b = pair.values()
    theirs = seconds(lambda: emdcmp.draw_R_samples(*ppfs(a), 0.5, M=4, max_M=4), repeats=5) / 4
    figure("emdcmp, one path of 256 cells", 1e3 * theirs, "ms")
    for process in ("published", "cell-mean"):
        options = {"c": 0.5, "process": process, "rng": rng}
        ours = seconds(lambda o=options: misspec.emd.sample_risk(a.observed, a.simulated, **o), repeats=21) / 4096
        figure(f"misspec, {process}, one path of 4,096, set-up included", 1e6 * ours, "µs")
        figure("  times faster", theirs / ours, "×", at_least=50_000)

    theirs, ours = seconds(lambda: their_bemd(a, b), repeats=1), seconds(lambda: misspec.compare(pair), repeats=11)
    figure("emdcmp's default Bemd (32 paths of 128 cells)", theirs, "s")
    figure("misspec's default compare (4,096 paths of 256 cells)", 1e3 * ours, "ms")
    figure("  times faster", theirs / ours, "×", at_least=30)
    same_law()

    times = {}
    for size in (10**5, 10**6, 10**7):
        pair = models(2, size)
        times[size] = seconds(lambda pair=pair: misspec.compare(pair), repeats=3)
        figure(f"compare, 2 models of {size:,} losses", times[size], "s")
        if size // 10 in times:
            figure("  against a tenth of the losses", times[size] / times[size // 10], "×", at_most=13)
    input_bytes = sum(losses.observed.nbytes + losses.simulated.nbytes for losses in pair.values())
    peak = input_bytes + peak_bytes(lambda: misspec.compare(pair))
    figure("  peak memory, the input included, against the input", peak / input_bytes, "×", at_most=4)

    few, many = models(10, 4000), models(100, 4000)
    ten, hundred = seconds(lambda: misspec.compare(few)), seconds(lambda: misspec.compare(many), repeats=3)
    figure("compare, 100 models of 4,000 losses", hundred, "s")
    figure("  against 10 models", hundred / ten, "×", at_most=20)


if __name__ == "__main__":
    main()
