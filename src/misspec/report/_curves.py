"""The page of fitted curves."""

import numpy as np
import pandas as pd

from misspec.curves import Fit, Fits
from misspec.fitting import noise_text, with_interval
from misspec.plot._curves import MOST_DOTS, MOST_PANELS, fits, residuals
from misspec.report._noise import noise_sections
from misspec.report._page import Page, Picture, Section


def page(result: Fits) -> Page:
    models = pd.DataFrame(
        {
            "formula": {name: fit._estimate.model.predictor.text for name, fit in result.models.items()},
            "noise": {name: noise_text(fit._estimate.model) for name, fit in result.models.items()},
            "rms residual": {name: np.sqrt(np.mean(residuals(result, name) ** 2)) for name in result.models},
            "converged": {name: "no" if held.unconverged.any() else "yes" for name, held in result.held_out.items()},
            "log likelihood": {name: f"{fit.log_likelihood:,.2f}" for name, fit in result.models.items()},
        }
    ).rename_axis("model")
    values = pd.concat({name: _values(fit) for name, fit in result.models.items()}, names=["model", "parameter"])
    remarks = [
        f"For {name}, these are {fit._inference.remark}."
        for name, fit in result.models.items()
        if fit._inference.remark
    ]
    caption = (
        "Top: the data and each fit to all of them. The dark band shows where the best model's curve may lie, and the "
        "light one where it expects 95% of new rows. Below: each row's residual from a fit that did not see it, in "
        "widths of the model's noise. A good model leaves no pattern, and about 95% of points in the grey band."
    )
    if len(result.data) > MOST_DOTS:
        caption += f" Each panel shows {MOST_DOTS:,} rows drawn at random, and the 100 highest and lowest."
    if len(result.models) > MOST_PANELS:
        caption += f" Only the {MOST_PANELS} models with the lowest mean loss are drawn."
    blocks: list[str | pd.DataFrame | Picture] = [
        *result._design.readings,
        result._design.scoring,
        Picture(fits(result), caption),
        models,
        "The rms residual is in widths of the noise. Far above 1, a model misses the data.",
        values,
        *remarks,
    ]
    conclusion = f"Curves fitted to {len(result.training):,} rows of {result.y}."
    summary = [f"{name}: {fit._inference}" for name, fit in result.models.items()]
    return Page(
        "Fitted curves", conclusion, summary, result.warnings, [Section("Fits", blocks), *noise_sections(result)]
    )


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
