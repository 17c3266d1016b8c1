"""The page of fitted curves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from misspec.curves import Fit, Fits
from misspec.fitting import noise_text, with_interval
from misspec.plot.curves import MOST_DOTS, fits, residuals
from misspec.report._page import Block, Page, Picture, Section, Stage
from misspec.report.curves._noise import noise_sections
from misspec.selection import listed

_MOST_DRAWN = 6
_TOP_BY_BANDS = (
    "the data against the best model's prediction, since that depends on several columns. On the line they are equal.",
    "the data and each fit to all of them. The band shows where the best model's curve may lie.",
    "the data and each fit to all of them. The dark band shows where the best model's curve may lie, and the light one "
    "where it expects 95% of new rows.",
)


def fits_page(result: Fits, shown: Sequence[str] | None = None) -> Page:
    """``shown`` are the models whose parameters stand in the open, best first; by default all."""
    shown = list(result.models) if shown is None else shown
    others = [name for name in result.models if name not in shown]
    losses = {name: held.loss(held.rows.y).mean() for name, held in result.held_out.items()}
    figure = fits(result._only(sorted(losses, key=losses.__getitem__)[:_MOST_DRAWN]))
    caption = (
        f"Top: {_TOP_BY_BANDS[len(figure.axes[0].collections)]} Below: each row's residual from a fit that did not see "
        "it, in widths of the model's noise. A good model leaves no pattern, and about 95% of points in the grey band."
    )
    if len(result.data) > MOST_DOTS:
        caption += f" Each panel shows {MOST_DOTS:,} rows drawn at random, and the 100 highest and lowest."
    if len(result.models) > _MOST_DRAWN:
        caption += f" Only the {_MOST_DRAWN} models with the lowest mean loss are drawn."
    sections = [
        Section("Fits", [Picture(figure, caption), *result._design.readings], Stage.DATA),
        *(replace(section, stage=Stage.DATA) for section in noise_sections(result)),
        Section("Parameters", _parameters(result, shown), Stage.PARAMETERS),
    ]
    if others:
        sections.append(Section("Parameters of the other models", _parameters(result, others), Stage.DETAILS))
    conclusion = f"The fit of {listed(shown, most=4)} to {len(result.training):,} rows of {result.y}."
    summary = [f"{name}: {result.models[name]._inference}" for name in shown[:_MOST_DRAWN]]
    return Page("Fitted curves", conclusion, summary, result.warnings, sections)


def _parameters(result: Fits, names: Sequence[str]) -> list[Block]:
    chosen = {name: result.models[name] for name in names}
    models = pd.DataFrame(
        {
            "formula": {name: fit._estimate.model.predictor.text for name, fit in chosen.items()},
            "noise": {name: noise_text(fit._estimate.model) for name, fit in chosen.items()},
            "rms residual": {name: f"{np.sqrt(np.mean(residuals(result, name) ** 2)):.3g}" for name in chosen},
            "converged": {name: "no" if result.held_out[name].unconverged.any() else "yes" for name in chosen},
            "log likelihood": {name: f"{fit.log_likelihood:,.2f}" for name, fit in chosen.items()},
        }
    ).rename_axis("model")
    values = pd.concat({name: _values(fit) for name, fit in chosen.items()}, names=["model", "parameter"])
    remarks = [
        f"For {name}, these are {fit._inference.remark}." for name, fit in chosen.items() if fit._inference.remark
    ]
    return [
        values,
        *remarks,
        models,
        "The rms residual is in widths of the noise. Far above 1, a model misses the data.",
    ]


def _values(fit: Fit) -> pd.DataFrame:
    """The parameters, and then the derived quantities."""
    inference = fit._inference
    ends = zip(inference.values, inference.intervals, strict=True)
    intervals = [
        "–" if np.isnan(low) else with_interval(value, low, high, ends_only=True) for value, (low, high) in ends
    ]
    return pd.DataFrame(
        {"value ± standard error": inference.texts().values(), "95% interval": intervals}, list(inference.names)
    )
