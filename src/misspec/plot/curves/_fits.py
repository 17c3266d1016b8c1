"""Fitted curves over their data, with bands and residuals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves import Fits
from misspec.fitting import Model, Rows
from misspec.plot._style import GREY, label, line, new_figure
from misspec.plot.curves._lines import Condition, conditions, confidence, curve, prediction, trace

MOST_PANELS = 12
MOST_DOTS = 20_000
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)))
# Both 2 and 3 panels fill a row of this many cells.
_CELLS = 6


class _Dots(NamedTuple):
    """A table's rows, with outcomes on the curve's scale. ``side`` is 1 or -1 where the truth lies above or below."""

    x: Floats
    y: Floats
    side: Floats


def fits(result: Fits) -> Figure:
    """The data with each model's fit and the best one's 95% bands; below them, each model's held-out residuals.

    The models are drawn best first, and at most 12 of them. Conditions that they tell apart get a panel each. If the
    best model depends on several other columns, the data and the residuals are drawn against its prediction.
    """
    if not isinstance(result, Fits):
        raise InputError(f"plot.fits draws the result of misspec.curves.fit, not a {type(result).__name__}.")
    names = sorted(result.models, key=lambda name: result.held_out[name].loss(result.data).mean())[:MOST_PANELS]
    best, parts = result.models[names[0]], conditions(result, names)
    model, held = best._estimate.model, result.held_out[names[0]]
    along_x = all(trace(result, best, part.training, np.zeros(1)) is not None for part in parts)
    if along_x:
        x = [result._design.along(table) for table in (result.training, result.data)]
        x_label = "row" if result.x is None else label(result.x)
        if axis := result._design.times.get(result.x or ""):
            x_label += f" ({axis.unit} since {axis.origin})" if axis.unit == "days" else " (s)"
    else:
        parts, x = conditions(result, []), [best.predict(table) for table in (result.training, result.data)]
        x_label = f"prediction of {label(names[0], longest=20)}"
    training, scored = _dots(model, best._estimate.rows, x[0]), _dots(model, held.rows, x[1])
    scale = _scale(np.concatenate(x))
    if not along_x and _would_hide(scale, np.append(training.y, scored.y)):
        scale = _scale(np.concatenate([*x, training.y, scored.y]))

    figure, tops, bottoms = _layout(len(parts), len(names))
    for axes, part in zip(tops, parts, strict=True):
        if result.data is not result.training:
            _scatter(axes, training, part.training, color="#c4c4c4", label="fitted rows")
        _scatter(axes, scored, part.scored, color=GREY, label="data" if result.data is result.training else "test rows")
        outcomes = np.concatenate([training.y[part.training], scored.y[part.scored]])
        axes.set_xscale(**scale)
        axes.set(yscale="log" if _wants_log(outcomes) else "linear", xlabel=x_label)
        if not along_x:
            # Outcomes and predictions share a scale, so that their equality is a straight line.
            axes.set_yscale(**scale)
        axes.set_title(label(part.title, longest=36), fontsize="medium", loc="left")
        # A model that is far off must not squash the data.
        axes.margins(y=0.12)
        axes.set_ylim(axes.get_ylim())
        grid = _grid(np.concatenate(x), scale)
        if along_x:
            _draw_curves(axes, result, names, part, grid)
        else:
            axes.plot(grid, grid, linewidth=1.6, **_style(0, names[0]))
    _share_heights(tops)
    for axes in tops[:: _columns(len(tops))]:
        axes.set_ylabel(label(result.y) + (" / trials" if (scored.y != held.rows.y).any() else ""))

    for index, (name, axes) in enumerate(zip(names, bottoms, strict=True)):
        axes.axhspan(-2, 2, color="#ececec", linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.6)
        _scatter(axes, scored._replace(y=residuals(result, name)), slice(None), color=line(index)["color"])
        axes.set_title(label(name, longest=28), fontsize="medium", loc="left")
        axes.set_xscale(**scale)
        axes.set_xlabel(x_label if index + _columns(len(names)) >= len(names) else "")
        axes.set_ylabel("residual / σ" if index % _columns(len(names)) == 0 else "")
    entries = {text: handle for axes in tops for handle, text in zip(*axes.get_legend_handles_labels(), strict=True)}
    entries = dict(sorted(entries.items(), key=lambda entry: isinstance(entry[1], PolyCollection)))
    _legend(figure, entries)
    return figure


def _legend(figure: Figure, entries: dict[str, Any]) -> None:
    """With as many columns as fit."""
    for across in range(min(len(entries), 5), 0, -1):
        legend = figure.legend(entries.values(), entries, loc="outside upper center", ncols=across, frameon=False)
        if across == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def residuals(result: Fits, name: str) -> Floats:
    return result.held_out[name].residuals(result.held_out[name].rows.y)


def _columns(count: int) -> int:
    return 1 if count == 1 else 3 if count % 3 == 0 or count == 5 or count > 6 else 2


def _layout(n_conditions: int, n_models: int) -> tuple[Figure, list[Axes], list[Axes]]:
    upper, lower = (-(-count // _columns(count)) for count in (n_conditions, n_models))
    heights = [3.4 if upper == 1 else 2.2] * upper + [1.5] * lower
    figure, grid = new_figure(upper + lower, _CELLS, size=(8.0, 0.5 + sum(heights)), height_ratios=heights)
    panels: list[list[Axes]] = [[], []]
    for group, count, first in zip(panels, (n_conditions, n_models), (0, upper), strict=True):
        width = _CELLS // _columns(count)
        for index in range(count):
            row, column = divmod(index * width, _CELLS)
            group.append(axes := grid[first + row, column])
            axes.set_subplotspec(axes.get_gridspec()[first + row, column : column + width])
    for axes in set(grid.flat).difference(*panels):
        axes.remove()
    return figure, panels[0], panels[1]


def _dots(model: Model, rows: Rows, x: Floats) -> _Dots:
    side = np.zeros(rows.y.size)
    for limit in model.limits:
        side[limit.side * rows.y >= limit.side * rows.inputs[limit.column]] = limit.side
    return _Dots(x, model.law.as_curve(rows.y, model.given(rows.inputs)), side)


def _scatter(axes: Axes, dots: _Dots, chosen: NDArray[np.bool_] | slice, **style: Any) -> None:
    x, y, side = (part[chosen] for part in dots)
    style |= {"linestyle": "", "markeredgewidth": 0, "rasterized": x.size > 2_000}
    style |= {"markersize": 4 if x.size <= 200 else 2, "alpha": 1 if x.size <= 1_000 else 0.5}
    if x.size > MOST_DOTS:
        # More dots would show no more, but the extremes must stay.
        order = np.argsort(y)
        some = np.concatenate(
            [order[:100], np.random.default_rng(0).choice(order, MOST_DOTS, replace=False), order[-100:]]
        )
        x, y, side = x[some], y[some], side[some]
    axes.plot(x[side == 0], y[side == 0], marker="o", **style)
    for direction, marker in ((1, "^"), (-1, "v")):
        if (censored := side == direction).any():
            larger: dict[str, Any] = {
                "markersize": 1.5 * style["markersize"],
                "label": "censored" if "label" in style else None,
            }
            axes.plot(x[censored], y[censored], marker=marker, **style | larger)


def _draw_curves(axes: Axes, result: Fits, names: Sequence[str], part: Condition, grid: Floats) -> None:
    for index, name in enumerate(names):
        fit, style = result.models[name], _style(index, name)
        if (found := trace(result, fit, part.training, grid)) is None:
            # A function of several columns is no single line along x.
            x, mean = result._design.along(result.data)[part.scored], fit.predict(result.data)[part.scored]
            some = slice(None, None, 1 + x.size // MOST_DOTS)
            crosses: dict[str, Any] = {**style, "linestyle": "", "marker": "+", "markersize": 5}
            axes.plot(x[some], mean[some], **crosses)
            continue
        axes.plot(*curve(fit, found), linewidth=1.3 if index else 1.8, zorder=3 - index / 100, **style)
        if index == 0:
            shade: dict[str, Any] = {"color": style["color"], "linewidth": 0, "zorder": 0}
            axes.fill_between(*confidence(fit, found), alpha=0.25, label="95% for the curve", **shade)
            if (band := prediction(result, fit, found, part.training)) is not None:
                axes.fill_between(*band, alpha=0.1, label="95% of new rows", **shade)


def _style(index: int, name: str) -> dict[str, Any]:
    return line(index) | {"linestyle": _DASHES[index % len(_DASHES)], "label": label(name)}


def _share_heights(panels: Sequence[Axes]) -> None:
    """Conditions on like scales are compared by eye; different outputs keep their own."""
    limits = np.array([axes.get_ylim() for axes in panels])
    if len({axes.get_yscale() for axes in panels}) == 1 and np.ptp(limits) < 4 * np.ptp(limits, axis=1).min():
        for axes in panels:
            axes.set_ylim(limits.min(), limits.max())


def _scale(x: Floats) -> dict[str, Any]:
    """A zero, such as an untreated control, stands just left of a logarithmic axis."""
    above = np.unique(x[x > 0])
    if _wants_log(x) or (x.min() > 0 and _is_dilution_series(above)):
        return {"value": "log"}
    if x.min() == 0 and above.size > 3 and np.median(above) < above.max() / 5 and above.max() > 30 * above.min():
        return {"value": "symlog", "linthresh": 10 ** np.floor(np.log10(2 * above.min())), "linscale": 0.4}
    return {"value": "linear"}


def _would_hide(scale: dict[str, Any], values: Floats) -> bool:
    return bool(scale["value"] == "log" and values.min() <= 0)


def _grid(x: Floats, scale: dict[str, Any]) -> Floats:
    if scale["value"] == "symlog":
        return np.append(np.linspace(0, scale["linthresh"], 50), np.geomspace(scale["linthresh"], x.max(), 450))
    # A quick oscillation or a narrow peak needs as many points as the table has.
    count = int(np.clip(2 * x.size, 500, 4_000))
    return np.asarray((np.geomspace if scale["value"] == "log" else np.linspace)(x.min(), x.max(), count))


def _wants_log(values: Floats) -> bool:
    """Whether positive values are spread over decades, so that a linear axis would crowd half of them into a corner."""
    return bool(values.min() > 0 and np.median(values) < values.max() / 20)


def _is_dilution_series(levels: Floats) -> bool:
    """Whether sorted levels rise by about one factor, as 1, 2, 4 or 1, 2, 5, 10 do, to over 15 times the first."""
    steps = np.diff(np.log(levels))
    return bool(levels.size > 4 and levels[-1] > 15 * levels[0] and steps.max() < 1.4 * steps.min())
