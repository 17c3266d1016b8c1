"""Calibration curves, over the regions where they would be overconfident."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from misspec._checks import of_type, one_of
from misspec.plot._style import COLOURS, GREY, label, new_figure
from misspec.selection import c_text
from misspec.selection.calibration import Calibration


def calibration(result: Calibration, *, distribution: str | None = None) -> Figure:
    """One panel for each c: the stated probability against the true frequency, for one or all distributions."""
    of_type(result, "result", Calibration)
    names = list(result.table.index.unique("distribution"))
    if distribution is not None:
        names = [one_of(distribution, "distribution", names)]
    values = result.table.index.unique("c")
    columns = min(len(values), 3)
    rows = math.ceil(len(values) / columns)
    figure, panels = new_figure(rows, columns, size=(8.0, 1.2 + 2.4 * rows), sharex=True, sharey=True)
    for axes, c in zip(panels.flat, values, strict=False):
        _regions(axes)
        for index, name in enumerate(names):
            bins = result.curves.xs((name, c), level=["distribution", "c"])
            # The second colour is that of the overconfident region.
            colour = (COLOURS[:1] + COLOURS[2:])[index % (len(COLOURS) - 1)]
            axes.vlines(bins["probability"], bins["low"], bins["high"], color=colour, alpha=0.4, linewidth=1)
            style = {"marker": "osv^D"[index % 5], "markersize": 3, "color": colour, "label": label(name)}
            axes.plot(bins["probability"], bins["frequency"], **style)
            flagged = bins[bins["overconfident"]]
            axes.plot(flagged["probability"], flagged["frequency"], "kx", label="significantly overconfident")
        chosen = c == result.c
        axes.set_title(f"c = {c_text(c)}{' (chosen)' * chosen}", fontweight="bold" if chosen else "normal")
    for axes in panels.flat[len(values) :]:
        axes.set_visible(False)
    keys = dict(zip(*reversed(panels[0, 0].get_legend_handles_labels()), strict=True))
    figure.legend(keys.values(), keys.keys(), loc="outside upper center", ncols=min(len(keys), 4), frameon=False)
    figure.supxlabel("Stated probability that the first model is better (Bemd)", fontsize="medium")
    figure.supylabel("Share of experiments in which it truly is", fontsize="medium")
    return figure


def _regions(axes: Axes) -> None:
    axes.fill_between([0, 1], [0, 1], [1, 0], color=COLOURS[1], alpha=0.16, linewidth=0, label="overconfident")
    axes.fill([0, 0.5, 0.5, 1], [1, 1, 0, 0], color=GREY, alpha=0.14, linewidth=0, label="wrong direction")
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
