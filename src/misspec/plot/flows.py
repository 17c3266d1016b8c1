"""Pictures of a fitted `misspec.flows.OrderedFlow`."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from misspec._checks import finite_array
from misspec._errors import InputError
from misspec.flows import Curvature, OrderedFlow, Reconstruction
from misspec.plot._style import COLOURS, GREY, label, line, new_figure

__all__ = ["curvature", "latents", "manifold", "neighbourhoods", "reconstruction", "training"]

_MARKERS = "os^Dv"
_MOST_CLASSES = 12
_MOST_POINTS = 3000


def reconstruction(result: Reconstruction) -> Figure:
    """The error against the number of dimensions, beside PCA's and the noise floor, from ``flow.reconstruction()``."""
    _expect(result, Reconstruction, "the result of flow.reconstruction()")
    figure, ((axes,),) = new_figure(size=(6.0, 4.0))
    table = result.table
    axes.plot(table["pca"], marker="s", label="PCA", **line(1))
    axes.plot(table["flow"], marker="o", label="flow", **line(0))
    axes.plot(table["distance"], color=COLOURS[2], linestyle="--", label="distance from the flow's manifold")
    axes.plot(table["noise_floor"], color=GREY, linestyle=":", label="noise floor")
    if result.dimension is not None and result.dimension in table.index:
        axes.axvline(result.dimension, color=GREY, linewidth=0.8, zorder=0)
    found = "No clear dimension" if result.dimension is None else f"Estimated dimension: {result.dimension}"
    axes.set(xlabel="dimensions kept", ylabel="mean squared error per channel (data unit²)")
    if result.dimension != result.latent_dimension:
        found += f" (the flow needs {result.latent_dimension or 'all'})"
    elif result.warnings and result.dimension:
        found += " (rough)"
    axes.set_title(found)
    if table["pca"].iloc[0] > 30 * table["pca"].iloc[-1]:
        axes.set_yscale("log", nonpositive="mask")
    else:
        axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def neighbourhoods(result: Reconstruction, state: int = 0) -> Figure:
    """The variance along each axis of a state's neighbourhoods against their size, from ``flow.reconstruction()``.

    Tangents rise with the size, and noise stays level. The sizes that gave the local dimension are shaded.
    """
    _expect(result, Reconstruction, "the result of flow.reconstruction()")
    if state not in result.neighbourhoods.index.unique("state"):
        raise InputError(f"State {state!r} has no neighbourhoods: they take about 120 samples in the state.")
    table = result.neighbourhoods.loc[state]
    variances, used = table.filter(like="variance").dropna(axis="columns"), table[table["used"]]
    found = int(used["dimension"].iloc[0]) if len(used) else 0
    figure, ((axes,),) = new_figure(size=(6.0, 4.0))
    axes.plot(variances.iloc[:, found:], color=GREY, linewidth=0.8)[0].set_label("other axes" if found else "axes")
    if found:
        axes.plot(variances.iloc[:, :found], marker="o", markersize=3, **line(0))[0].set_label("tangents")
        axes.axvspan(used.index[0], used.index[-1], color=COLOURS[0], alpha=0.08, linewidth=0, label="sizes used")
    axes.set(xscale="log", yscale="log", xlabel="samples in a neighbourhood", ylabel="variance (data unit²)")
    axes.set_xticks(table.index[::2], map(str, table.index[::2]))
    axes.set_xticks([], minor=True)
    axes.set_title(f"State {state}: " + (f"local dimension {found}" if found else "no local dimension"))
    axes.legend(frameon=False)
    return figure


def latents(flow: OrderedFlow, X: ArrayLike, *, colour: ArrayLike | None = None, name: str = "") -> Figure:
    """The samples in each pair of the first three latent dimensions, coloured by state.

    ``colour`` gives one value a row instead, called ``name``: up to 12 classes, or numbers on a colour scale.
    """
    _expect(flow, OrderedFlow, "a fitted OrderedFlow")
    z = flow._latents(X)[:, :3]
    values, name = (flow.predict(X), "state") if colour is None else (np.asarray(colour), name)
    if values.shape != (len(z),):
        raise InputError(f"colour must hold one value for each of the {len(z)} rows, but its shape is {values.shape}.")
    codes, classes = pd.factorize(values, sort=True, use_na_sentinel=False)
    pairs = list(itertools.combinations(range(z.shape[1]), 2))
    figure, grid = new_figure(1, len(pairs), size=(1.2 + 3.1 * len(pairs), 3.2))
    style = {"s": 12 if len(z) <= 1000 else 4, "linewidths": 0, "alpha": 0.8, "rasterized": True}
    for axes, pair in zip(grid[0], pairs, strict=True):
        if len(classes) > _MOST_CLASSES:
            dots = axes.scatter(*z[:, pair].T, c=finite_array(values, "colour, with more than 12 classes"), **style)
        else:
            for code, value in enumerate(classes):
                look = {"color": line(code)["color"], "marker": _MARKERS[code % len(_MARKERS)], "label": label(value)}
                axes.scatter(*z[codes == code][:, pair].T, **look, **style)
        axes.set(xlabel=f"latent {pair[0] + 1} (data unit)", ylabel=f"latent {pair[1] + 1} (data unit)")
    if len(classes) > _MOST_CLASSES:
        figure.colorbar(dots, ax=grid[0], label=label(name))
    else:
        legend = grid[0, 0].get_legend_handles_labels()
        figure.legend(*legend, loc="outside right center", title=label(name), frameon=False, markerscale=2)
    return figure


def manifold(
    flow: OrderedFlow, X: ArrayLike, state: int = 0, *, dimension: int | None = None, width: float = 1.0
) -> Figure:
    """A state's samples and its quadratic approximation, seen along the direction in which it bends most.

    Each panel is a section along one principal direction of that bend, at most three. The bend along the other
    tangents is subtracted from the samples, so that in a good fit they follow the curve.
    ``width`` is that of ``flow.quadratic``.
    """
    _expect(flow, OrderedFlow, "a fitted OrderedFlow")
    surface = flow.quadratic(state, dimension=dimension, width=width)
    rows = flow._checked(X)[flow.predict(X) == state]
    if not len(rows):
        raise InputError(f"No row of X is in state {state}. Choose another state, or pass more rows.")
    rows = rows[:: len(rows) // _MOST_POINTS + 1] - surface.offset
    tangents, chart = np.linalg.qr(surface.linear)
    form = np.linalg.inv(chart).T @ surface.geometry().second_form @ np.linalg.inv(chart)
    normal = np.linalg.svd(form.reshape(len(form), -1), full_matrices=False)[0][:, 0]
    bends, directions = np.linalg.eigh(np.tensordot(normal, form, axes=1))
    if bends.sum() < 0:
        normal, bends = -normal, -bends
    along = rows @ tangents @ directions
    rest = rows @ normal - along**2 @ bends / 2
    shown = np.argsort(-np.abs(bends))[:3]
    figure, grid = new_figure(1, len(shown), size=(1.0 + 3.1 * len(shown), 3.4), sharey=True)
    for number, (axes, index) in enumerate(zip(grid[0], shown, strict=True), start=1):
        position = np.linspace(along[:, index].min(), along[:, index].max(), 100)
        height = rest + bends[index] * along[:, index] ** 2 / 2
        axes.scatter(along[:, index], height, s=5, color=GREY, alpha=0.5, linewidths=0, rasterized=True)
        axes.plot(position, bends[index] * position**2 / 2, **line(1))
        axes.set(xlabel=f"tangent {number} (data unit)", title=f"bend {bends[index]:.2g} per data unit")
    grid[0, 0].set_ylabel("height (data unit)")
    figure.suptitle(f"State {state}: samples and the quadratic approximation")
    return figure


def curvature(results: Curvature | Sequence[Curvature]) -> Figure:
    """Sectional and mean curvature by state, from ``flow.curvature(state)``.

    There is a dot for each start, the best one filled, and a square with two standard errors for the samples' figure.
    """
    states = list(results) if isinstance(results, Sequence) and results else [results]
    figure, grid = new_figure(1, 2, size=(7.0, 3.4))
    names, caption = [], "state"
    for place, result in enumerate(states):
        if not isinstance(result, Curvature):
            raise InputError(
                f"This plot draws results of flow.curvature(state), but was given {type(result).__name__}."
            )
        names.append(f"{result.state}\nd = {result.dimension}" + "*" * bool(result.warnings))
        caption = "state (*: the fit is in doubt)" if result.warnings else caption
        shifts = place + 0.3 * np.arange(len(result.starts)) / len(result.starts)
        for axes, column in zip(grid[0], ["sectional", "mean"], strict=True):
            values = result.starts[column].to_numpy()
            axes.plot(shifts[:1], values[:1], "o", color=COLOURS[0], label="best start")
            axes.plot(
                shifts[1:],
                values[1:],
                "o",
                color=COLOURS[0],
                fillstyle="none",
                label="other starts" * (len(values) > 1),
            )
            if result.n_samples:
                value, error = getattr(result, column), 2 * result.standard_errors[column]
                axes.errorbar(place - 0.2, value, error, fmt="s", color=COLOURS[1], label="from the samples")
        if result.dimension > 2:
            at = place - 0.2 * bool(result.n_samples)
            grid[0, 0].vlines(at, result.sectional_min, result.sectional_max, color=GREY, label="range over planes")
    for axes, text in zip(
        grid[0], ["sectional curvature (1 / data unit²)", "mean curvature (1 / data unit)"], strict=True
    ):
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_xticks(range(len(names)), names)
        axes.set(xlabel=caption, ylabel=text, xlim=(-0.6, len(names) - 0.4))
    handles, texts = grid[0, 0].get_legend_handles_labels()
    named = dict(zip(texts, handles, strict=True))
    figure.legend(named.values(), named.keys(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def training(flow: OrderedFlow) -> Figure:
    """The held-out loss of each start by epoch. A dot marks the epoch that was kept."""
    _expect(flow, OrderedFlow, "a fitted OrderedFlow")
    figure, ((axes,),) = new_figure(size=(6.0, 3.6))
    for index, start in enumerate(flow.starts_):
        name = f"start {index}" + " (best)" * (index == 0)
        axes.plot(start.history_, marker="o", markevery=[int(start.history_.argmin())], label=name, **line(index))
    axes.set(xlabel="epoch", ylabel="held-out loss (nats per channel)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def _expect(given: object, kind: type, what: str) -> None:
    if not isinstance(given, kind):
        raise InputError(f"This plot draws {what}, but was given {type(given).__name__}.")
