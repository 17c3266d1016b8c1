"""Examined networks side by side. Lines are means over the seeds, and bands one standard deviation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, MaxNLocator
from numpy.typing import ArrayLike

from misspec._errors import InputError
from misspec.plot._style import GREY, label, line, new_figure
from misspec.study.results import Evaluation

Evaluations: TypeAlias = Evaluation | Mapping[str, Evaluation | Sequence[Evaluation]]

_MARKERS = "os^Dv"


def variance(results: Evaluations) -> Figure:
    """How many test examples have each prediction variance."""
    named = _having(results, "scores", "variance", "a classifier")
    figure, grid = new_figure(size=(7, 3.4))
    histograms = {name: [run.diversity["variance_histogram"] for run in runs] for name, runs in named.items()}
    _draw_histograms(grid[0, 0], histograms)
    grid[0, 0].set(xlabel="Variance over the draws of the class probability that varies most", ylabel="Examples (%)")
    _legend(figure, grid[0, 0])
    return figure


def disagreement(results: Evaluations) -> Figure:
    """On how many test examples each two drawn networks predict different classes; for the first seed."""
    named = _having(results, "diversity", "disagreement", "a classifier")
    matrices = {name: 100 * np.array(runs[0].diversity["disagreement"]) for name, runs in named.items()}
    figure, grid = new_figure(1, len(named), size=(2.2 * len(named) + 1.5, 2.9), sharey=True)
    largest = max(matrix.max() for matrix in matrices.values()) or 1
    for axes, (name, matrix) in zip(grid[0], matrices.items(), strict=True):
        edges = np.arange(len(matrix) + 1) + 0.5
        cells = axes.pcolormesh(edges, edges, matrix, cmap="Reds", vmin=0, vmax=largest)
        axes.set(title=label(name, longest=24), xlabel="Drawn network", ylim=edges[[-1, 0]])
        axes.set(xticks=range(2, len(matrix) + 1, 2), yticks=range(2, len(matrix) + 1, 2))
    grid[0, 0].set_ylabel("Drawn network")
    figure.colorbar(cells, ax=grid, label="Disagreement (%)", shrink=0.8)
    return figure


def weights(results: Evaluations) -> Figure:
    """How many weights have each KL to the prior, each variance and each mean."""
    named = _having(results, "weights", None, "a network")
    figure, grid = new_figure(1, 3, size=(8.4, 3.2), sharey=True)
    panels = {"kl": ("KL to the prior (nats)", "log"), "variance": ("Variance", "log"), "mean": ("Mean", "linear")}
    for axes, (key, (title, scale)) in zip(grid[0], panels.items(), strict=True):
        _draw_histograms(axes, {name: [run.weights["histograms"][key] for run in runs] for name, runs in named.items()})
        axes.set(xlabel=title, xscale=scale)
        if scale == "log":
            # Whole decades, or the labels of minor ticks would run into each other.
            low, high = np.log10(axes.get_xlim())
            axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
            axes.tick_params(axis="x", which="minor", labelbottom=False)
    grid[0, 0].set_ylabel("Weights (%)")
    _legend(figure, grid[0, 0])
    return figure


def attacks(results: Evaluations) -> Figure:
    """Accuracy against the size of the attack."""
    named = _having(results, "attack", None, "attack=True")
    figure, grid = new_figure(size=(7, 3.6))
    axes, methods = grid[0, 0], set()
    for index, (name, runs) in enumerate(named.items()):
        curves = [run.attack for run in runs if run.attack]
        if any(curve["epsilons"] != curves[0]["epsilons"] for curve in curves):
            raise InputError(f"The evaluations of {name!r} have different epsilons, so they cannot be averaged.")
        methods |= {curve["method"].upper() for curve in curves}
        accuracy = 100 * np.array([curve["accuracy"] for curve in curves])
        _draw_band(axes, curves[0]["epsilons"], accuracy, name, index, marked=True)
    axes.set(xlabel=f"ε of {' or '.join(sorted(methods))} (pixels range from 0 to 1)", ylabel="Accuracy (%)")
    axes.set_ylim(bottom=0)
    _legend(figure, axes)
    return figure


def corruptions(results: Evaluations) -> Figure:
    """Accuracy, and how well the entropy detects the corruption, for each kind and each severity."""
    named = _having(results, "corruptions", None, "corruptions=True")
    figure, grid = new_figure(2, 2, size=(8.4, 6.2), sharex="col", sharey="row", height_ratios=[3, 1.2])
    for index, (name, runs) in enumerate(named.items()):
        rows = pd.DataFrame([row for run in runs for row in run.corruptions])
        rows = rows.assign(accuracy=100 * rows["accuracy"], severity="severity " + rows["severity"].astype(str))
        for panels, key in zip(grid, ("corruption", "severity"), strict=True):
            means = rows.groupby(key, sort=False)[["accuracy", "entropy_auroc"]].mean()
            for axes, column in zip(panels, means, strict=True):
                style = line(index) | {"linestyle": "", "marker": _MARKERS[index % len(_MARKERS)], "markersize": 5}
                axes.plot(means[column], means.index.str.replace("_", " "), label=label(name), **style)
    for axes in grid.flat:
        axes.grid(axis="y", color="0.92")
    for left, right in grid:
        left.invert_yaxis()
        right.axvline(0.5, color=GREY, linewidth=0.8)
    grid[1, 0].set_xlabel("Accuracy (%)")
    grid[1, 1].set_xlabel("AUROC of the entropy (chance is 0.5)")
    _legend(figure, grid[0, 0])
    return figure


def objectives(histories: Mapping[str, pd.DataFrame | Sequence[pd.DataFrame]]) -> Figure:
    """The loss, KL, ln E and E ln of several runs by epoch. Takes ``run.history`` by name, or lists of them."""
    figure, grid = new_figure(2, 2, size=(8.4, 5.2), sharex=True)
    panels = {
        "loss": "Loss (nats an example)",
        "kl": "KL to the prior (nats)",
        "ln_e": "ln E[p] (nats an example)",
        "e_ln": "E[ln p] (nats an example)",
    }
    for axes, (key, title) in zip(grid.flat, panels.items(), strict=True):
        for index, (name, runs) in enumerate(histories.items()):
            table = pd.concat([run[key] for run in ([runs] if isinstance(runs, pd.DataFrame) else runs)], axis=1)
            _draw_band(axes, table.index, table.to_numpy().T, name, index, marked=len(table) < 10)
        axes.set_ylabel(title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if 0 < 10 * axes.dataLim.ymin < axes.dataLim.ymax:
            axes.set_yscale("log")
    for axes in grid[1]:
        axes.set_xlabel("Epoch")
    _legend(figure, grid[0, 0])
    return figure


def _having(results: Evaluations, field: str, key: str | None, needed: str) -> dict[str, list[Evaluation]]:
    """By name, the evaluations in which that field, or that key of it, was measured."""
    given = {Path(results.run).name: results} if isinstance(results, Evaluation) else results
    named = {}
    for name, value in given.items() if isinstance(given, Mapping) else [("", None)]:
        runs: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(run, Evaluation) for run in runs):
            raise InputError("Give an Evaluation, or a dict of them by name, such as study.evaluations[setting].")
        named[name] = [run for run in runs if getattr(run, field) and (key is None or key in getattr(run, field))]
    if not any(named.values()):
        raise InputError(f"There is nothing to draw: this needs an evaluation with {needed}.")
    return {name: runs for name, runs in named.items() if runs}


def _draw_histograms(axes: Axes, named: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
    low, high = np.inf, -np.inf
    for index, (name, histograms) in enumerate(named.items()):
        edges, counts = histograms[0]["edges"], np.sum([histogram["counts"] for histogram in histograms], axis=0)
        axes.stairs(100 * counts / counts.sum(), edges, label=label(name), linewidth=1.5, **line(index))
        filled = np.flatnonzero(counts)
        low, high = min(low, edges[max(filled[0] - 1, 0)]), max(high, edges[min(filled[-1] + 2, len(counts))])
    axes.set(xlim=(low, high), yscale="log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(LogFormatter())


def _draw_band(axes: Axes, x: ArrayLike, values: ArrayLike, name: str, index: int, *, marked: bool) -> None:
    seeds = np.asarray(values)
    mean, marker = seeds.mean(axis=0), _MARKERS[index % len(_MARKERS)] if marked else ""
    axes.plot(x, mean, label=label(name), marker=marker, markersize=4, **line(index))
    if len(seeds) > 1:
        spread = seeds.std(axis=0, ddof=1)
        axes.fill_between(x, mean - spread, mean + spread, color=line(index)["color"], alpha=0.2, linewidth=0)


def _legend(figure: Figure, axes: Axes) -> None:
    handles, names = axes.get_legend_handles_labels()
    if len(names) > 1:
        figure.legend(handles, names, loc="outside upper center", ncols=min(len(names), 4), frameon=False)
