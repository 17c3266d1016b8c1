"""What a check of so many rows could have missed: the size of each fault that it finds four times in five."""

from collections.abc import Callable

import numpy as np
from scipy import special

from misspec.selection._words import listed
from misspec.selection.checks._causes import LEVEL, shares_of
from misspec.selection.checks._finding import rounded
from misspec.selection.checks._residuals import Residuals
from misspec.selection.checks.faults import Test

POWER = 0.8
# From about so many rows, the test of tails has that power against Student's t with 3 degrees of freedom.
_ROWS_FOR_TAILS = 130


def detectable(residuals: Residuals, tests: list[Test], level: float = LEVEL) -> dict[str, float]:
    """By kind: a bend's rms in widths, a ratio of widths, a correlation, an outlier in widths; inf if none is."""
    n, df = residuals.n, residuals.df
    levels: dict[str, float] = {}
    for test, share in zip(tests, shares_of(tests), strict=True):
        if test.column is not None or test.kind != "shape":
            levels[test.kind] = max(levels.get(test.kind, 0.0), level * share)

    def needed(kind: str, share: float, order: int = 1) -> float:
        """The length, in standard errors, of a departure that an F test with this share of the level finds."""
        if kind not in levels or df <= order:
            return np.inf
        critical = special.fdtri(order, df - order, 1 - share * levels[kind])
        # The noncentral F's inverse gives up beyond this, where a departure is hopeless to see anyway.
        return float(np.sqrt(special.ncfdtrinc(order, df - order, 1 - POWER, critical))) if critical < 2000 else np.inf

    sizes = {"shape": needed("shape", 0.35) / np.sqrt(n), "outlier": needed("outlier", 1 / n) * np.sqrt(n / max(df, 1))}
    # The sizes of residuals follow a trend in their log width less closely as it steepens.
    trend = needed("spread", 0.7) / np.sqrt(max(df, 1))
    sizes["spread"] = float(np.exp(2.7 * trend * (1 + trend**2 / 3))) if trend < 0.9 else np.inf
    correlation = (needed("autocorrelation", 2 * 0.64) + 1.5 * (n - df + 1) / np.sqrt(n)) / np.sqrt(max(df, 1))
    sizes["autocorrelation"] = float(np.tanh(correlation)) if correlation < 1.1 else np.inf
    if "dispersion" in levels and df > 0:
        sizes["dispersion"] = float(np.sqrt(special.chdtri(df, 0.7 * levels["dispersion"]) / special.chdtri(df, POWER)))
    return sizes


def unseen(residuals: Residuals, tests: list[Test], level: float, *, ordered: bool, along: bool) -> str:
    outcomes, rows = residuals.outcomes, f"{residuals.n:,} row{'s' * (residuals.n != 1)}"
    if residuals.chances is not None:
        error = np.sqrt(outcomes.width @ outcomes.width) / residuals.n
        points = 100 * max(error * (special.ndtri(POWER) - special.ndtri(0.02 * level)), 5 / residuals.n)
        if points >= 50:
            return f"With {rows}, even chances that are far off could have gone unseen."
        return f"With {rows}, chances that are off by under {rounded(points)} points on average could have gone unseen."
    sizes = detectable(residuals, tests, level)
    width = float(np.median(outcomes.width))
    words: dict[str, tuple[str, Callable[[float], str]]] = {
        "shape": (
            "a missed shape",
            lambda size: f"smaller than about {rounded(size * width)} ({rounded(size)} times the noise)",
        ),
        "spread": ("a change in the scatter", lambda size: f"of under {_ratio(size)} times"),
        "dispersion": ("too much scatter", lambda size: f"by under {_ratio(size)} times"),
        "autocorrelation": ("autocorrelation", lambda size: f"below {rounded(size)}"),
        "outlier": ("an outlier", lambda size: f"within {rounded(size)} times the noise"),
    }
    skipped = {*(() if along else ("shape", "spread")), *(() if ordered else ("autocorrelation",))}
    parts = [
        f"{fault} {sized(sizes[kind]) if np.isfinite(sizes[kind]) else 'of any size'}"
        for kind, (fault, sized) in words.items()
        if kind in sizes and kind not in skipped
    ]
    if residuals.df < _ROWS_FOR_TAILS:
        parts.append("heavy tails or skew")
    return f"With {rows}, these could have gone unseen: {listed(parts)}."


def _ratio(size: float) -> str:
    return rounded(size, 2 + max(0, -int(np.floor(np.log10(size - 1))) - 1))
