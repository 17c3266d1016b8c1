"""The page of fitted curves."""

import numpy as np
import pandas as pd

from misspec.curves import Fit, Fits
from misspec.fitting import with_error
from misspec.plot._curves import MOST_PANELS, fits, residuals
from misspec.report._page import Page, Picture, Section


def page(result: Fits) -> Page:
    models = pd.DataFrame(
        {
            "formula": {name: fit._estimate.model.predictor.text for name, fit in result.models.items()},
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
        *result._design.readings,
        result._design.scoring,
        Picture(fits(result), caption),
        models,
        "The rms residual is in widths of the noise. Far above 1, a model misses the data, and its standard errors "
        "mean little.",
        values,
    ]
    conclusion = f"Curves fitted to {len(result.training):,} rows of {result.y}."
    summary = [f"{name}: {fit._estimate}" for name, fit in result.models.items()]
    return Page("Fitted curves", conclusion, summary, result.warnings, [Section("Fits", blocks)])


def _noise(fit: Fit) -> str:
    model = fit._estimate.model
    stated = [f"{name} = {argument.text}" for name, argument in model.arguments.items()]
    return ", ".join([model.law.name, *stated, *(f"{name} fitted" for name in model.fitted)])
