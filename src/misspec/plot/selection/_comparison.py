"""Pictures of a verdict."""

import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from misspec._checks import Floats, Seed, integer, of_type
from misspec._errors import InputError
from misspec.emd import paths_on
from misspec.plot._style import COLOURS, GREY, label, line, new_figure
from misspec.selection import c_text
from misspec.selection.verdict import TITLES, Comparison, Sensitivity

_COLOURS = {
    "best": COLOURS[2],
    "contender": COLOURS[0],
    "behind": COLOURS[4],
    "rejected": COLOURS[1],
    "not judged": GREY,
}
_MARKERS = {"best": "*", "contender": "o", "behind": "s", "rejected": "X", "not judged": "d"}
_MOST_LABELLED_CELLS = 12
_MOST_PANELS = 12
# Risks that span more than this many widths of the best model's are drawn on an axis that turns logarithmic.
_LINEAR_RANGE = 40


def standing(result: Comparison) -> Figure:
    """How far each model trails the best, in total nats, with two standard errors; and in each replication, if any."""
    of_type(result, "result", Comparison)
    table, n = result.table, result.n_observations * result._bins_per_window
    figure, grid = new_figure(size=(7.0, min(1.5 + 0.28 * len(table), 16)))
    axes = grid[0, 0]
    lags, errors = table["difference"] * n, table["difference_se"] * 2 * n
    repeats = None if result.replications is None else result.replications.difference * n
    for row, (name, kind) in enumerate(table["standing"].items()):
        if repeats is not None and name in repeats and row:
            axes.plot(repeats[name], np.full(len(repeats), row + 0.25), "|", color=GREY, markersize=8)
        style = {"color": _COLOURS[kind], "marker": _MARKERS[kind], "markersize": 8 if row else 13, "linewidth": 2}
        axes.errorbar(lags[name], row, xerr=errors[name], **style)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    title = "Nats behind the best model, in total, ± 2 standard errors"
    nearest = max(lags[lags > 0].min(), 3.0)
    if lags.max() > _LINEAR_RANGE * nearest:
        axes.set_xscale("symlog", linthresh=10.0 ** math.ceil(math.log10(nearest)))
        axes.set_xlim(left=min((lags - errors).min(), 0 if repeats is None else repeats.min(axis=None)) - nearest / 2)
        # Labels such as 100,000 run together where there are many decades.
        axes.xaxis.get_major_locator().set_params(numticks=5)
        axes.xaxis.set_major_formatter("{x:,g}")
        title += "\n(linear near 0, then logarithmic)"
    if repeats is not None:
        title += "\nGrey ticks: the same for each replication, scaled to all rows"
    axes.set_xlabel(title)
    axes.set_yticks(range(len(table)), _named(table), fontsize=10 if len(table) < 60 else 5)
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    return figure


def risks(result: Comparison) -> Figure:
    """Each model's risk distribution, with its central 95% and its mean observed loss, best at the top."""
    table = result.table.loc[_simulated(result)]
    figure, grid = new_figure(size=(7.0, min(1.5 + 0.55 * len(table), 16)))
    axes = grid[0, 0]
    best = table.iloc[0]
    reach = max(table["risk_high"].max(), table["risk"].max()) - best["risk"]
    width = max(abs(best["risk_high"] - best["risk"]), abs(best["risk"] - best["risk_low"]))
    origin = 0.0
    if 0 < _LINEAR_RANGE * width < reach:
        origin = best["risk"]
        first, last = math.ceil(math.log10(width)), math.floor(math.log10(reach))
        axes.set_xscale("asinh", linear_width=10.0**first / 4)
        powers = range(first, last + 1, (last - first) // 7 + 1)
        ticks = [digit * 10.0**power for power in powers for digit in ((1, 2, 5) if len(powers) < 3 else (1,))]
        ticks = [0.0, *(tick for tick in ticks if tick <= reach)]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.minorticks_off()
        axes.set_xlabel("Risk above the lowest mean loss; lower is better\n(linear near 0, then logarithmic)")
    else:
        axes.set_xlabel("Risk (expected loss per observation); lower is better")

    scale = axes.xaxis.get_transform()
    for row, (name, values) in enumerate(table.iterrows()):
        colour = _COLOURS[values["standing"]]
        positions, density = _density(scale.transform(result.risks[name] - origin))
        hatch = None if values["kept"] else "////"
        x = scale.inverted().transform(positions)
        axes.fill_between(x, row, row - 0.72 * density, facecolor=(colour, 0.3), edgecolor=colour, hatch=hatch)
        axes.plot(values[["risk_low", "risk_high"]] - origin, [row, row], color=colour, linewidth=3)
        axes.plot(values["risk"] - origin, row, "D", color="black", markersize=5)
    axes.set_yticks(np.arange(len(table)) - 0.2, _named(table), fontsize=10 if len(table) < 60 else 5)
    axes.set_ylim(len(table) - 0.6, -0.95)
    axes.tick_params(axis="y", length=0)
    keys = [Line2D([], [], marker="D", color="black", linestyle="", markersize=5), Line2D([], [], color=GREY, lw=3)]
    figure.legend(
        keys, ["mean observed loss", "central 95% of the risk"], loc="outside upper right", ncols=2, frameon=False
    )
    return figure


def probabilities(result: Comparison) -> Figure:
    """The matrix of P(the row's risk is lower than the column's)."""
    shown = _simulated(result)
    matrix = result.probability.loc[shown, shown].to_numpy()
    side = min(2.8 + 0.5 * len(matrix), 11)
    figure, grid = new_figure(size=(side + 1.6, side))
    axes = grid[0, 0]
    figure.colorbar(axes.imshow(matrix, cmap="RdBu", vmin=0, vmax=1), label="P(row's risk < column's risk)", shrink=0.8)
    names = [label(name, longest=24) for name in shown]
    size = 10 if len(names) < 40 else 5
    axes.set_xticks(range(len(names)), names, rotation=35, ha="right", rotation_mode="anchor", fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    axes.set(xlabel="…does better than this model", ylabel="This model…")
    if len(names) <= _MOST_LABELLED_CELLS:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if abs(value - 0.5) > 0.3 else "black"
            axes.text(column, row, "–" if row == column else f"{value:.3f}", ha="center", va="center", color=colour)
    return figure


def quantiles(result: Comparison, *, models: Iterable[str] | None = None, n_paths: int = 24, rng: Seed = 0) -> Figure:
    """Quantiles of the observed and the simulated losses, with sample paths, for ``models`` or the best twelve."""
    known, grids = _simulated(result), result._evidence.grids
    names = known[:_MOST_PANELS] if models is None else list(models)
    if not names or not grids.keys() >= set(names):
        raise InputError(f"models must be among {known}, not {names}.")
    columns = min(len(names), 2 if len(names) == 4 else 3)
    rows = math.ceil(len(names) / columns)
    figure, panels = new_figure(rows, columns, size=(8.0, 0.6 + 2.6 * rows))
    generator = np.random.default_rng(rng)
    for axes, name in zip(panels.flat, names, strict=False):
        paths = paths_on(grids[name], result.c, integer(n_paths, "n_paths", maximum=1000), generator)
        drawn = axes.plot(paths.levels, paths.draws.T, color=GREY, alpha=0.3, linewidth=0.7)
        observed = axes.plot(paths.levels, paths.observed, color=COLOURS[0], linewidth=2)
        simulated = axes.plot(paths.levels, paths.simulated, color=COLOURS[4], linewidth=2, linestyle="--")
        axes.set(title=label(name, longest=28), xlabel="Share of observations", ylabel="Loss")
    for axes in panels.flat[len(names) :]:
        axes.set_visible(False)
    keys = ["on the observed data", "on its own simulations", "plausible replications"]
    figure.legend([observed[0], simulated[0], drawn[0]], keys, loc="outside upper center", ncols=3, frameon=False)
    return figure


def sensitivity(result: Comparison) -> Figure:
    """How surely each model is beaten, against c. It is rejected where its line lies above the threshold."""
    of_type(result, "result", Comparison)
    return draw_sensitivity(result, result.sensitivity())


def draw_sensitivity(result: Comparison, scan: Sensitivity) -> Figure:
    figure, grid = new_figure(size=(7.5, 3.6))
    axes = grid[0, 0]
    beaten = scan.probability.dropna(axis=1).drop(index=0.0, errors="ignore").iloc[:, :_MOST_PANELS]
    for index, (name, values) in enumerate(beaten.items()):
        axes.plot(values, marker="osv^D"[index % 5], markersize=4, label=label(name, longest=24), **line(index))
    if beaten.empty:
        axes.text(
            0.5, 0.4, "No lead exceeds sampling error, so c changes nothing.", ha="center", transform=axes.transAxes
        )
        axes.set(xlim=(beaten.index[0], beaten.index[-1]), ylim=(0.5, 1.02))
    axes.axhspan(result.threshold, 1, color=GREY, alpha=0.15, linewidth=0, label="rejected")
    if result.c > 0:
        axes.axvline(result.c, color="black", linestyle=":", label=f"c = {c_text(result.c)}, as used")
    axes.set_ylim(bottom=min(axes.get_ylim()[0], 2 * result.threshold - 1))
    axes.set_xscale("log")
    axes.set(xlabel="c", ylabel="The criterion's figure, P(R_rival < R)")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _simulated(result: Comparison) -> list[str]:
    of_type(result, "result", Comparison)
    if not result.risks:
        raise InputError("No model has simulated losses, so there are no risks to draw. Use misspec.plot.standing.")
    return list(result.risks)


def _named(table: pd.DataFrame) -> list[str]:
    return [f"{label(name)} ({TITLES[kind]})" for name, kind in table["standing"].items()]


def _density(draws: Floats) -> tuple[Floats, Floats]:
    """A smoothed histogram of the central 99.5%, scaled to a peak of 1; a spike if the draws are all equal."""
    low, high = np.quantile(draws, [0.0025, 0.9975])
    edges = np.linspace(low, high, 81)
    if not (np.diff(edges) > 0).all():
        return np.full(3, low), np.array([0.0, 1.0, 0.0])
    density = np.convolve(np.histogram(draws, edges)[0], np.hanning(11), mode="same")
    return (edges[1:] + edges[:-1]) / 2, density / density.max()
