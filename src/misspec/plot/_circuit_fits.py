"""The solutions of a circuit's fit: their rhythms beside the target, and their parameters within the bounds."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from misspec._checks import of_type
from misspec._errors import InputError
from misspec.neuro.pyloric import CircuitFit, find_bursts, pacemaker_of, simulate
from misspec.plot._style import GREY, label, line, new_figure

_MOST_CIRCUITS = 12
_SETTLE, _SHOWN, _LEAD = 5, 3, 0.15  # periods
_ROW = 150.0  # mV between the cells' traces
_MARKERS = "os^Dv<>PX*hp"
_SHADES = {"pinned": "#000000", "sensitive": "#000000", "compensated": GREY, "loose": "#c8c8c8"}
_EFFECTS = (0.005, 2.0)


def rhythms(fit: CircuitFit) -> Figure:
    """Three cycles of each solution, or of the closest circuit, over shaded bars for the target's bursts."""
    of_type(fit, "fit", CircuitFit)
    circuits = dict(list(fit.circuits.items())[:_MOST_CIRCUITS]) or {"closest": fit.closest}
    target, cells = fit.features.loc["target"], list(fit.closest.cells)
    period, pacemaker = target["period"], pacemaker_of(fit.closest.cells)
    height = 0.9 + len(circuits) * (0.3 + 0.42 * len(cells))
    figure, grid = new_figure(len(circuits), size=(8.0, height), sharex=True)
    for axes, (name, circuit) in zip(grid.flat, circuits.items(), strict=True):
        trace = simulate(circuit, (_SETTLE + _SHOWN + 4) * period, discard=_SETTLE * period)
        starts = find_bursts(trace.spikes[pacemaker], trace.start, trace.stop).starts
        time = trace.time - next(iter(starts[starts > trace.start + _LEAD * period]), trace.start + _LEAD * period)
        shown = (time >= -_LEAD * period) & (time <= _SHOWN * period)
        for index, cell in enumerate(cells):
            base, colour = -index * _ROW, line(index)["color"]
            axes.plot(time[shown], trace.voltage[cell][shown] + base, color=colour, linewidth=0.6)
            if (start := 0.0 if cell == pacemaker else target.get(f"phase[{cell}]")) is not None:
                width = target.get(f"duration[{cell}]", period / 200)
                bars = [((cycle + start) * period, width) for cycle in range(-1, _SHOWN)]
                axes.broken_barh(bars, (base - 80, _ROW - 15), color=colour, alpha=0.18, linewidth=0)
        axes.set_yticks([-50 - index * _ROW for index in range(len(cells))], [label(cell) for cell in cells])
        axes.set_title(name, loc="left", fontsize="medium", pad=2)
        axes.set_xlim(-_LEAD * period, _SHOWN * period)
        axes.spines["left"].set_visible(False)
    grid[0, 0].set_title("shaded: the target's bursts", loc="right", fontsize="medium", color=GREY, pad=2)
    grid[-1, 0].set_xlabel("Time (ms)")
    return figure


def solutions(fit: CircuitFit) -> Figure:
    """Where each solution's parameters lie within their bounds, and how much each parameter matters."""
    of_type(fit, "fit", CircuitFit)
    if not fit.circuits:
        raise InputError("This fit found no circuit to draw. rhythms(fit) shows its closest attempt.")
    table, rows = fit.parameters, np.arange(len(fit.parameters))
    figure, grid = new_figure(1, 2, size=(9.0, 1.5 + 0.22 * len(rows)), sharey=True, width_ratios=(2.2, 1))
    left, right = grid[0]
    shades = [_SHADES[role] for role in table.role]
    scaled = fit.values.join(table[["lower", "upper"]])
    scaled[table.logarithmic] = np.log(scaled[table.logarithmic])
    places = scaled[list(fit.circuits)].sub(scaled.lower, axis=0).div(scaled.upper - scaled.lower, axis=0)
    left.hlines(rows, places.min(axis=1), places.max(axis=1), color=shades, linewidth=2, zorder=1)
    for index, name in enumerate(places.columns[:_MOST_CIRCUITS]):
        left.plot(places[name], rows, _MARKERS[index], color=line(index)["color"], markersize=5, label=name)
    names = [
        f"{label(name)}   {row.lower:g}–{row.upper:g} {row.unit}{', log' * row.logarithmic}"
        for name, row in table.iterrows()
    ]
    left.set_yticks(rows, names, fontsize="small")
    left.set_xticks([0, 1], ["lower bound", "upper bound"])
    left.set(xlim=(-0.03, 1.03), ylim=(len(rows) - 0.4, -0.6))
    left.grid(axis="y", color="#eeeeee")
    left.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=min(len(places.columns), 6), frameon=False)
    _draw_effects(right, fit, shades)
    return figure


def _draw_effects(axes: Axes, fit: CircuitFit, shades: list[str]) -> None:
    table, rows = fit.parameters, np.arange(len(fit.parameters))
    axes.barh(rows, table.effect.clip(*_EFFECTS), color=shades, height=0.6)
    axes.axvline(fit.within, color=GREY, linestyle=":", linewidth=1)
    axes.set(xscale="log", xlim=_EFFECTS, xlabel="Change in the rhythm\nif halved or doubled")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.tick_params(axis="y", length=0)
    for row, role in zip(rows, table.role, strict=True):
        style: Any = {"color": GREY} if role == "loose" else {"fontweight": "bold" if role == "pinned" else "normal"}
        axes.text(1.03, float(row), role, transform=axes.get_yaxis_transform(), va="center", fontsize="small", **style)
