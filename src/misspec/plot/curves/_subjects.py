"""Each subject's own curve, for models with random effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from misspec._checks import Floats
from misspec.curves import Fits
from misspec.data.tables import match_column
from misspec.fitting import Estimate
from misspec.fitting.subjects import Subjects
from misspec.plot._style import GREY, label, line, new_figure
from misspec.plot.curves._lines import levels_along_x

MOST_SUBJECTS, MOST_MODELS = 30, 3


def with_subjects(result: Fits) -> list[str]:
    """The models that have random effects, best first."""
    names = [name for name, fit in result.models.items() if isinstance(fit._estimate.model.dependence, Subjects)]
    return sorted(names, key=lambda name: result.held_out[name].loss(result.data).mean())


@np.errstate(all="ignore")
def subjects(result: Fits, names: Sequence[str]) -> Figure:
    """A panel for each subject of the first model, with its rows, its curve under each model, and the typical curve."""
    estimates = {name: result.models[name]._estimate for name in names[:MOST_MODELS]}
    first = estimates[names[0]]
    model, inputs = first.model, first.rows.inputs
    column = max(model.dependence.labels, key=lambda name: np.unique(inputs[name]).size)
    subject, labels = pd.factorize(inputs[column])
    count = min(len(labels), MOST_SUBJECTS)
    columns = min(count, 4 if count in (4, 7, 8, 11, 12, 16) else 5 if count % 5 == 0 else 6)
    rows = -(-count // columns)
    figure, grid = new_figure(rows, columns, size=(8.0, 0.9 + 1.5 * rows), sharex=True, sharey=True)
    x, y = result._design.along(result.training), model.law.as_curve(first.rows.y, model.given(inputs))

    typical = {"color": "#b0b0b0", "linestyle": "--", "linewidth": 1, "label": "typical subject"}
    curves = [(first, model.symbols(inputs, first.values), typical)]
    for index, (name, found) in enumerate(estimates.items()):
        effects = found.model.dependence
        assert isinstance(effects, Subjects)
        style = line(index) | {"linewidth": 1.0 if index else 1.6, "label": label(name), "zorder": 3 - index / 10}
        curves.append((found, effects.own_symbols(found.model, found.rows, found.values), style))
    for index, axes in enumerate(grid.flat[:count]):
        own = np.flatnonzero(subject == index)
        axes.plot(x[own], y[own], "o", color=GREY, markersize=3, markeredgewidth=0, zorder=4)
        for found, symbols, style in curves:
            axes.plot(*_curve(result, found, symbols, x, own), **style)
        axes.set_title(label(f"{column} {labels[index]}".removesuffix(".0"), longest=18), fontsize="small", loc="left")
        axes.tick_params(labelsize="small", labelbottom=index + columns >= count)
    for axes in grid.flat[count:]:
        axes.remove()
    figure.supxlabel("row" if result.x is None else label(result.x), fontsize="medium")
    figure.supylabel(label(result.y) + " / trials" * bool((y != first.rows.y).any()), fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _curve(result: Fits, found: Estimate, symbols: dict[str, Any], x: Floats, own: Any) -> tuple[Floats, Floats]:
    """A smooth line where x alone varies within the subject; otherwise one through its rows."""
    predictor, own = found.model.predictor, own[np.argsort(x[own], kind="stable")]
    mine = {name: symbols[name][own] if np.ndim(symbols[name]) else symbols[name] for name in predictor.names}
    along = {name for name in mine if name in found.model.inputs and match_column(result.training, name) == result.x}
    varies = any(np.unique(value).size > 1 for name, value in mine.items() if name not in along)
    if varies or levels_along_x(result, found.model):
        return x[own], np.broadcast_to(predictor(mine), own.shape)
    smooth = np.linspace(x.min(), x.max(), 200)
    fixed = {name: np.repeat(value[:1], smooth.size) if np.ndim(value) else value for name, value in mine.items()}
    return smooth, np.broadcast_to(predictor(fixed | dict.fromkeys(along, smooth)), smooth.shape)
