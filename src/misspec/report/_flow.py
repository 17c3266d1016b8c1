"""The page of a fitted flow: its dimension by two estimates, its states and their curvature."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from misspec._errors import InputError, MisspecWarning
from misspec.flows import Curvature, OrderedFlow, Reconstruction
from misspec.plot import flows as plots
from misspec.report._page import Block, Page, Picture, Section, Stage

_MOST_STATES_DRAWN = 4


def flow_page(flow: OrderedFlow, X: ArrayLike | None = None) -> Page:
    """The errors are those of the held-out rows, whether or not ``X`` is given to be drawn."""
    with warnings.catch_warnings():
        # The page lists every doubt.
        warnings.simplefilter("ignore", MisspecWarning)
        result = flow.reconstruction()
        curvatures, refusals = _curvatures(flow)
        sections = [_dimension(result), _states(flow, X), _curvature(flow, X, curvatures, refusals), *_details(flow)]
    needed = result.latent_dimension
    summary = [
        f"Latent coordinates needed to rebuild the samples: {needed or 'no estimate'}. "
        f"Dimension of the samples' neighbourhoods: {result.local_dimension or 'no estimate'}."
    ]
    if needed in result.table.index:
        shares = 1 - result.table.loc[needed] / result.table.loc[0, "pca"]
        summary.append(
            f"With {needed} coordinate(s), the flow keeps {shares['flow']:.1%} of the held-out variance, "
            f"and PCA {shares['pca']:.1%}."
        )
    summary += [_in_words(each) for each in curvatures if each.n_samples or not each.warnings]
    doubts = [*flow.warnings_, *result.warnings, *(doubt for each in curvatures for doubt in each.warnings)]
    return Page("Flow", _conclusion(flow, result), summary, list(dict.fromkeys(doubts)), sections)


def _conclusion(flow: OrderedFlow, result: Reconstruction) -> str:
    channels = f"{flow.means_.shape[1]} channels"
    if result.dimension is None:
        return f"No dimension stands out from the noise in these {channels}."
    about = "about " if result.warnings and result.local_dimension != result.dimension else ""
    return f"The samples lie near a manifold of dimension {about}{result.dimension}, in {channels}."


def _curvatures(flow: OrderedFlow) -> tuple[list[Curvature], list[str]]:
    found, refusals = [], []
    for state in range(len(flow.weights_)):
        try:
            found.append(flow.curvature(state))
        except InputError as error:
            refusals.append(str(error))
    return found, refusals


def _figure(result: Curvature, name: str) -> str:
    value, error = getattr(result, name), (result.standard_errors if result.n_samples else result.spread)[name]
    return "–" if np.isnan(value) else f"{value:#.3g}" + ("" if np.isnan(error) else f" ± {error:.2g}")


def _in_words(result: Curvature) -> str:
    sectional = f"sectional curvature {_figure(result, 'sectional')} and " if result.dimension > 1 else ""
    return f"State {result.state} has {sectional}mean curvature {_figure(result, 'mean')}."


def _dimension(result: Reconstruction) -> Section:
    caption = (
        "The error on the held-out rows, from the first latent coordinates or principal components. The signal ends "
        "where the distance from the flow's manifold meets the noise floor."
    )
    blocks: list[Block] = [Picture(plots.reconstruction(result), caption)]
    caption = (
        "A second estimate, which owes nothing to the flow. Along a manifold, a neighbourhood's variance grows with "
        "its size. Across it, once the bend is taken out, only noise is left."
    )
    states = result.neighbourhoods.index.unique("state")[:_MOST_STATES_DRAWN]
    blocks += [Picture(plots.neighbourhoods(result, state), caption) for state in states]
    if not len(states):
        blocks.append("No neighbourhoods check this estimate: the samples are too few, or the flow is of format 1.")
    return Section("Dimension", [*blocks, result.table.map("{:.3g}".format)])


def _states(flow: OrderedFlow, X: ArrayLike | None) -> Section:
    blocks: list[Block] = []
    if len(flow.weights_) > 1:
        blocks.append(pd.DataFrame({"share": flow.weights_}).map("{:.1%}".format).rename_axis("state"))
    if X is None:
        blocks.append("A flow does not keep its samples. To see them here, pass them too: write(flow, path, X).")
    else:
        caption = "Within a state, a good fit shows a Gaussian cloud. A curve or a hole is a shape that it has missed."
        blocks.append(Picture(plots.latents(flow, X), caption))
    return Section("States and latent coordinates", blocks)


def _curvature(flow: OrderedFlow, X: ArrayLike | None, results: list[Curvature], refusals: list[str]) -> Section:
    if not results:
        return Section("Curvature", refusals)
    rows = {
        each.state: {
            "dimension": each.dimension,
            "sectional": _figure(each, "sectional"),
            "mean": _figure(each, "mean"),
            "from": f"{each.n_samples:,} samples"
            if each.n_samples
            else "the flow" + ", in doubt" * bool(each.warnings),
        }
        for each in results
    }
    blocks: list[Block] = [
        "Sectional curvature is in 1 / (the data's unit)²: positive for a sphere, 0 for a cylinder, negative for a "
        "saddle. Mean curvature is in 1 / (the data's unit), and 0 for a plane. After ± stands the standard error of a "
        "figure from the samples, or the spread over the starts of one from the flow.",
        pd.DataFrame.from_dict(rows, orient="index").rename_axis("state"),
        *refusals,
    ]
    if len(results) > 1 or len(results[0].starts) > 1:
        blocks.append(Picture(plots.curvature(results), "Each start's quadratic is taken at a width of 0.5."))
    if X is not None:
        caption = (
            "The flow's quadratic at the centre, where the samples should follow it. Farther out they may leave it."
        )
        drawn = [each for each in results if not each.warnings and each.state in flow.predict(X)]
        blocks += [
            Picture(plots.manifold(flow, X, each.state, width=0.25), caption) for each in drawn[:_MOST_STATES_DRAWN]
        ]
    return Section("Curvature", blocks)


def _details(flow: OrderedFlow) -> list[Section]:
    settings = {name: value for name, value in flow.get_params().items() if isinstance(value, int | float)}
    settings |= {"epochs run": flow.n_iter_, "rows held out": len(flow.held_out_)}
    table = pd.Series(settings, name="value", dtype=object).rename_axis("setting").to_frame()
    training = Picture(plots.training(flow), "The dot marks the epoch that was kept.")
    return [Section("Training and settings", [training, table], Stage.DETAILS)]
