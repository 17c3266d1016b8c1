"""Voltage traces of pyloric circuits, of the models of a recording, and the solutions of a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from misspec._checks import one_of
from misspec._errors import InputError
from misspec.neuro.pyloric import CircuitModel, Recording, Trace, checked_recording
from misspec.plot._circuit_fits import rhythms, solutions
from misspec.plot._style import COLOURS, GREY, label, line, new_figure

__all__ = ["predictions", "rhythms", "solutions", "traces"]

_MOST_PANELS = 24


def traces(runs: Trace | Mapping[Any, Trace], *, cells: str | Sequence[str] | None = None) -> Figure:
    """The voltage of each cell, or of those in ``cells``, in a panel of its own. ``runs`` may be several by name."""
    named = runs if isinstance(runs, Mapping) else {None: runs}
    cells = [cells] if isinstance(cells, str) else cells
    panels = []
    for name, trace in named.items():
        if not isinstance(trace, Trace):
            raise InputError(f"Expected a Trace, or a dict of them by name, not a {type(trace).__name__}.")
        if not len(trace.time):
            raise InputError("This trace holds no voltage. Simulate it with a sample_interval.")
        for index, cell in enumerate(trace.voltage if cells is None else cells):
            voltage = trace.voltage[one_of(cell, "Each of cells", trace.voltage)]
            title = label(cell) if name is None else f"{label(name)}: {label(cell)}"
            panels.append((title, trace.time, voltage, index))
    figure = _stack([title for title, *_ in panels])
    for axes, (_, time, voltage, index) in zip(figure.axes, panels, strict=True):
        axes.plot(time, voltage, color=line(index)["color"], linewidth=0.7)
    return figure


def predictions(data: Recording, models: Mapping[str, CircuitModel]) -> Figure:
    """Each model's noise-free voltage over the recording, in a panel of its own."""
    checked_recording(data)
    if not isinstance(models, Mapping) or not all(isinstance(model, CircuitModel) for model in models.values()):
        raise InputError("models must be a dict of CircuitModel values by name.")
    figure = _stack([label(name) for name in models])
    for axes, model in zip(figure.axes, models.values(), strict=True):
        axes.plot(data.time, data.voltage, color=GREY, alpha=0.6, linewidth=0.6, label="recording")
        axes.plot(data.time, model.predict(data), color=COLOURS[0], linewidth=0.8, label="model")
    figure.axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return figure


def _stack(titles: list[str]) -> Figure:
    if not 1 <= len(titles) <= _MOST_PANELS:
        raise InputError(f"A figure holds from 1 to {_MOST_PANELS} panels, not {len(titles)}. Choose which to draw.")
    figure, grid = new_figure(len(titles), size=(8.0, 0.7 + 1.25 * len(titles)), sharex=True, sharey=True)
    for axes, title in zip(grid.flat, titles, strict=True):
        axes.set_title(title, loc="left", fontsize="medium")
        axes.set_ylabel("V (mV)")
        axes.margins(x=0)
    grid[-1, 0].set_xlabel("Time (ms)")
    return figure
