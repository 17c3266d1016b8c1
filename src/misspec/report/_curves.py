"""The page of fitted curves."""

import numpy as np
import pandas as pd

from misspec.curves import Fit, Fits
from misspec.curves._fit import with_error
from misspec.plot._curves import MOST_PANELS, fits, residuals
from misspec.report._page import Page, Picture, Section


def page(result: Fits) -> Page:
    models = pd.DataFrame(
        {
            "formula": {name: fit.curve._model.mean.text for name, fit in result.models.items()},
            "noise": {name: _noise(fit) for name, fit in result.models.items()},
            "rms residual": {name: np.sqrt(np.mean(residuals(result, name) ** 2)) for name in result.models},
            "converged": {name: "yes" if row["converged"] else "no" for name, row in result.to_dict().items()},
        }
    ).rename_axis("model")
    table = result.table
    values = pd.DataFrame(
        {"value ± standard error": list(map(with_error, table["value"], table["error"]))}, table.index
    )
    caption = (
        "Top: the data and each fit to all of them. Below: each row's residual from a fit that did not see it, in "
        "widths of the model's noise. A good model leaves no pattern, and about 95% of points in the grey band."
    )
    if len(result.models) > MOST_PANELS:
        caption += f" Only the {MOST_PANELS} models with the lowest mean loss are drawn."
    blocks: list[str | pd.DataFrame | Picture] = [
        result._scoring,
        Picture(fits(result), caption),
        models,
        "The rms residual is in widths of the noise. Far above 1, a model misses the data, and its standard errors "
        "mean little.",
        values,
    ]
    conclusion = f"Curves fitted to {len(result.training):,} rows of {result.y}."
    summary = [f"{name}: {fit}" for name, fit in result.models.items()]
    return Page("Fitted curves", conclusion, summary, result.warnings, [Section("Fits", blocks)])


def _noise(fit: Fit) -> str:
    curve, model = fit.curve, fit.curve._model
    name = f"student-t ({curve.df:g} df)" if curve.noise == "student-t" else curve.noise
    return (
        name
        if not model.noise.has_sigma
        else f"{name}, σ {'fitted' if model.sigma is None else f'= {model.sigma.text}'}"
    )
