"""Fitted curves over their data, with residuals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from misspec._checks import Floats
from misspec._errors import InputError
from misspec.curves import Fit, Fits
from misspec.data.tables import find_column, finite_column
from misspec.plot._style import GREY, label, line, new_figure

MOST_PANELS = 12
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.2)), (0, (5, 1.5, 1, 1.5)))


def fits(result: Fits) -> Figure:
    """The data with each model's fit, and below them each model's held-out residuals, in widths of its noise.

    The models are drawn best first, and at most 12 of them.
    """
    if not isinstance(result, Fits):
        raise InputError(f"plot.fits draws the result of misspec.curves.fit, not a {type(result).__name__}.")
    names = sorted(result.models, key=lambda name: result.held_out[name].loss(result.data).mean())[:MOST_PANELS]
    columns = 1 if len(names) == 1 else 3 if len(names) % 3 == 0 or len(names) > 8 else 2
    rows = -(-len(names) // columns)
    figure, grid = new_figure(1 + rows, columns, size=(8.0, 3.6 + 1.6 * rows), height_ratios=[2.4] + [1] * rows)
    for axes in (*grid[0, 1:], *grid.flat[columns + len(names) :]):
        axes.remove()
    top = grid[0, 0]
    top.set_subplotspec(top.get_gridspec()[0, :])

    x, y = result._design.along(result.data), finite_column(result.data, result.y)
    x_label = "row" if result.x is None else label(result.x)
    if axis := result._design.times.get(result.x or ""):
        x_label += f" ({axis.unit} since {axis.origin})" if axis.unit == "days" else " (s)"
    dots: dict[str, Any] = {"marker": "o", "linestyle": "", "markeredgewidth": 0, "rasterized": x.size > 2_000}
    dots |= {"markersize": 4 if x.size <= 200 else 2, "alpha": 1 if x.size <= 1_000 else 0.5}
    tested = result.data is not result.training
    if tested:
        seen = result._design.along(result.training), finite_column(result.training, result.y)
        top.plot(*seen, color="#c4c4c4", label="fitted rows", **dots)
    top.plot(x, y, color=GREY, label="test rows" if tested else "data", **dots)
    every_x, every_y = (np.concatenate([p.get_data()[side] for p in top.lines]) for side in (0, 1))
    scale = "log" if _wants_log(every_x) else "linear"
    top.set(xscale=scale, yscale="log" if _wants_log(every_y) else "linear", xlabel=x_label, ylabel=label(result.y))
    # A model that is far off must not squash the data.
    top.margins(y=0.1)
    top.set_ylim(top.get_ylim())

    smooth = (np.geomspace if scale == "log" else np.linspace)(every_x.min(), every_x.max(), 500)
    for index, (name, axes) in enumerate(zip(names, grid.flat[columns:], strict=False)):
        style = line(index) | {"linestyle": _DASHES[index % len(_DASHES)], "label": label(name)}
        _draw_curve(top, result, result.models[name], smooth, style)
        axes.axhspan(-2, 2, color="#ececec", linewidth=0)
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(x, residuals(result, name), color=style["color"], **dots)
        axes.set_title(label(name, longest=28), fontsize="medium", loc="left")
        axes.set(xscale=scale, xlabel=x_label if index + columns >= len(names) else "")
        axes.set_ylabel("residual / σ" if index % columns == 0 else "")
    figure.legend(
        loc="outside upper center", ncols=min(len(top.lines), 5 if max(map(len, names)) < 16 else 3), frameon=False
    )
    return figure


def residuals(result: Fits, name: str) -> Floats:
    return result.held_out[name].residuals(result.data)


def _draw_curve(axes: Axes, result: Fits, fit: Fit, smooth: Floats, style: dict[str, Any]) -> None:
    found = fit._estimate
    model, inputs = found.model, [name for name in found.model.inputs if name in found.model.predictor.names]
    along_x = not model.levels and all(find_column(result.training, name) == result.x for name in inputs)
    with np.errstate(all="ignore"):
        if along_x := along_x and model.row_wise(found.rows, found.values):
            mean = model.predictor(model.symbols(dict.fromkeys(inputs, smooth), found.values))
    if along_x:
        axes.plot(smooth, np.broadcast_to(mean, smooth.shape), linewidth=1.6, **style)
    else:
        # A function of several columns is no single line along x.
        marks: dict[str, Any] = style | {"linestyle": "", "marker": "+", "markersize": 5}
        axes.plot(result._design.along(result.data), fit.predict(result.data), **marks)


def _wants_log(values: Floats) -> bool:
    """Whether positive values are spread over decades, so that a linear axis would crowd half of them into a corner."""
    return bool(values.min() > 0 and np.median(values) < values.max() / 20)
