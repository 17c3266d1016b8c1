"""The distribution of all the outcomes beside each model's: a histogram, or for censored rows a survival curve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats

from misspec._checks import Floats
from misspec.curves import Fits
from misspec.fitting import Estimate
from misspec.plot._style import GREY, label, line, new_figure

_MOST_MODELS, _MOST_ROWS, _MOST_BARS = 8, 500, 40


def with_distribution(result: Fits) -> list[str]:
    """The models to draw, best first; none unless the shape of the distribution is the question."""
    models = {name: fit._estimate.model for name, fit in result.models.items()}
    alone = not any(set(model.predictor.names) & set(model.inputs) for model in models.values())
    counts = all(
        model.law.discrete and "trials" not in (a.name for a in model.law.arguments) for model in models.values()
    )
    if not (alone or counts or any(model.limits for model in models.values())):
        return []
    names = [name for name, model in models.items() if model.dependence.groups is None]
    return sorted(names, key=lambda name: result.held_out[name].loss(result.data).mean())[:_MOST_MODELS]


@np.errstate(all="ignore")
def distributions(result: Fits, names: list[str]) -> tuple[Figure, str]:
    """The figure, and its caption."""
    estimates = {name: result.models[name]._estimate for name in names}
    figure, ((axes,),) = new_figure(size=(8.0, 4.0))
    first = estimates[names[0]]
    survival = [limit.side for limit in first.model.limits] == [1]
    caption = (_survival if survival else _histogram)(axes, first, estimates)
    axes.set(xlabel=label(result.y), ylim=(0, axes.get_ylim()[1]))
    figure.legend(loc="outside right center", frameon=False)
    return figure, caption


def _survival(axes: Axes, first: Estimate, estimates: dict[str, Estimate]) -> str:
    y = first.rows.y
    censored = y >= first.rows.inputs[first.model.limits[0].column]
    curve = stats.ecdf(stats.CensoredData.right_censored(y, censored)).sf
    low = 0.0 if first.model.law.positive else y.min()
    axes.step(
        np.append(low, curve.quantiles), np.append(1, curve.probabilities), where="post", color=GREY, label="data"
    )
    grid = np.linspace(low, y.max(), 200)
    for index, (name, found) in enumerate(estimates.items()):
        axes.plot(grid, _expected_survival(found, grid), **_style(index, name))
    axes.set_ylabel("share above")
    return (
        "The share of values above each level: Kaplan and Meier's estimate from the data, which allows for the "
        "censored rows, and the estimate that each model expects of the rows that were still followed at each level."
    )


def _expected_survival(found: Estimate, levels: Floats) -> Floats:
    """Kaplan and Meier's product, with the model's chance that the rows at risk pass each step.

    The mean of the rows' own curves would miss the estimate even for a true model, if follow-up depends on the inputs.
    """
    y = found.rows.y
    some = np.argsort(y, kind="stable")[_spread(y.size)]
    above, at_risk = 1 - _cdf(found, levels, some), y[some] > levels[:-1, None]
    passing = np.nan_to_num(above[1:] / above[:-1], posinf=0)
    steps = (passing * at_risk).sum(axis=1) / at_risk.sum(axis=1)
    return np.cumprod(np.append(above[0].mean(), steps))


def _histogram(axes: Axes, first: Estimate, estimates: dict[str, Estimate]) -> str:
    y, counting = first.rows.y, any(found.model.law.discrete for found in estimates.values())
    if counting:
        # A few large counts must not squeeze the bars that hold nearly all rows.
        top = y.max() if np.ptp(y) < _MOST_BARS else np.quantile(y, 0.99)
        step = np.ceil((top - y.min() + 1) / _MOST_BARS)
        edges = np.arange(y.min() - 0.5, top + step, step)
    else:
        edges = np.histogram_bin_edges(y, int(np.clip(y.size**0.5, 5, _MOST_BARS)))
    step = edges[1] - edges[0]
    axes.hist(y, edges.tolist(), color="#d4d4d4", edgecolor="white", label="data")
    fine = edges if counting else np.linspace(edges[0] - step, edges[-1] + step, 200)
    for index, (name, found) in enumerate(estimates.items()):
        expected = y.size * step * np.diff(_cdf(found, fine, _spread(y.size)).mean(axis=1)) / np.diff(fine)
        marks: dict[str, Any] = {"marker": "o", "markersize": 3} if counting else {}
        axes.plot((fine[1:] + fine[:-1]) / 2, expected, **_style(index, name), **marks)
    # A density may rise without bound at 0.
    axes.set(ylabel="rows", ylim=(0, min(axes.get_ylim()[1], 2 * np.histogram(y, edges)[0].max())))
    return "The number of rows with each outcome, and the number that each model expects."


def _spread(n: int) -> NDArray[np.intp]:
    return np.linspace(0, n - 1, min(n, _MOST_ROWS)).astype(np.intp)


def _cdf(found: Estimate, levels: Floats, some: NDArray[np.intp]) -> Floats:
    """The model's distribution function without censoring, at each level and for ``some`` rows."""
    n = found.rows.y.size
    at = {
        name: np.broadcast_to(value, n)[some] for name, value in found.model.at(found.rows.inputs, found.values).items()
    }
    at |= {"lower_limit": np.array(-np.inf), "upper_limit": np.array(np.inf)}
    return np.asarray(found.model.law.cdf(levels[:, None], at))


def _style(index: int, name: str) -> dict[str, Any]:
    return line(index) | {"linewidth": 1.1 if index else 2.0, "label": label(name, longest=32)}
