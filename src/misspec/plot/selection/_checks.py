"""The pictures that show a check's findings."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from misspec._checks import of_type
from misspec.plot._style import COLOURS, GREY, label, new_figure
from misspec.selection import Check, Finding
from misspec.selection.checks import View

_TITLES = {
    "shape": "The mean is missed",
    "spread": "The scatter changes",
    "tails": "The noise has another shape",
    "outlier": "An outlier",
    "dispersion": "The scatter is not the model's",
    "zeros": "The zeros are not the model's",
    "autocorrelation": "Rows resemble their neighbours",
    "groups": "Groups differ",
}


def finding(found: Finding) -> Figure:
    """What the model expects, in grey, and what the data do, in orange."""
    of_type(found, "found", Finding)
    figure, grid = new_figure(size=(6.4, 3.6))
    _draw(grid[0, 0], found._view, _TITLES[found.kind])
    return figure


def check(result: Check) -> Figure:
    """A panel for each finding but the echoes; with none, the residuals along the mean and against their ranks."""
    of_type(result, "result", Check)
    panels = [(each._view, _TITLES[each.kind]) for each in result.findings if not each.echo][:4]
    panels = panels or list(zip(result._overview, ("Residuals", "Their distribution"), strict=True))
    rows, columns = (len(panels) + 1) // 2, min(len(panels), 2)
    figure, grid = new_figure(rows, columns, size=(6.4 if columns == 1 else 9.0, 3.6 * rows))
    for axes, (view, title) in zip(grid.flat, panels, strict=False):
        _draw(axes, view, title)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    return figure


def _draw(axes: Any, view: View, title: str) -> None:
    if view.expected is not None:
        x, y = view.expected
        if y.ndim == 2:
            axes.fill_between(x, y[:, 0], y[:, -1], color=GREY, alpha=0.15, linewidth=0, label="95% under the model")
            axes.plot(x, y[:, 1], color=GREY, linewidth=1)
        else:
            axes.plot(x, y, "_" if view.ticks else "-", color=GREY, linewidth=1.5, markersize=18, label="the model")
    if view.points is not None:
        many = len(view.points[1]) > 400
        axes.plot(
            *view.points,
            "o",
            color=COLOURS[0],
            markersize=2 if many else 3.5,
            alpha=0.4 if many else 0.75,
            markeredgewidth=0,
        )
    if view.found is not None:
        x, y = view.found
        if view.points is None:
            errors = None if view.errors is None else np.minimum(view.errors, [y, 1 - y])
            axes.errorbar(x, y, errors, fmt="o", color=COLOURS[1], markersize=5, label="the data")
        else:
            style = "_" if view.ticks else "-"
            lines = axes.plot(x, y, style, color=COLOURS[1], linewidth=2, markersize=13, markeredgewidth=2.5)
            lines[0].set_label("95% of the data" if y.ndim == 2 else "the data's mean")
    if view.marked is not None:
        axes.plot(
            *view.marked, "o", markersize=10, markerfacecolor="none", markeredgecolor=COLOURS[1], markeredgewidth=1.5
        )
    if view.ticks:
        names = [label(name, longest=14) for name in view.ticks]
        axes.set_xticks(np.arange(len(names)), names, rotation=90 if sum(map(len, names)) + len(names) > 50 else 0)
        axes.set_xlim(-0.6, len(names) - 0.4)
    elif view.logarithmic:
        axes.set_xscale("log")
    elif view.points is not None and view.points[0].dtype.kind == "M":
        axes.tick_params(axis="x", labelrotation=30)
    axes.set(xlabel=label(view.x_label, longest=60), ylabel=label(view.y_label, longest=50))
    axes.set_title(view.title or title, loc="left", fontsize="medium")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize="small", loc="best")
