"""A digest of a problem and its data, so that a calibration's checkpoint is never resumed with another.

Checkpoints store it, so the digest of a given problem must never change.
"""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from misspec.curves._curve import Fit
from misspec.fitting import Design, Variation

_SPELT_OUT = {"formula", "y", "start", "bounds", "constants", "noise", "sigma", "df", "prior"}
_LAW_KEYS = {"gaussian": "Noise()", "poisson": "Poisson()", "log-normal": "LogNormal()"}


@np.errstate(all="ignore")
def fingerprint(models: Mapping[str, Fit], design: Design, variation: Variation) -> str:
    digest = hashlib.sha256(repr((variation, sorted(variation.truths or models))).encode())
    tables = [design.training, design.scored] if design.folds is None else [design.training]
    fold = np.repeat([-1, 0], list(map(len, tables))) if design.folds is None else design.folds.fold
    arrays: list[Any] = [fold, np.concatenate([design.along(table) for table in tables])]
    arrays.append([] if design.labels is None else pd.factorize(design.labels)[0])
    for name, fit in sorted(models.items()):
        model = fit._estimate.model
        digest.update(_described(name, fit).encode())
        # The fitted curve stands for the body of a Python function. Its last digits may differ between machines.
        parts = [model.rows(table) for table in tables]
        means = [model.at(rows.inputs, fit._estimate.values)["mean"] for rows in parts]
        size = sum(np.abs(mean).sum() for mean in (means if np.ndim(means[0]) else means[:1]))
        digest.update(f"{size:.5g}".encode())
        arrays += [[value for key, value in fit.curve.start.items() if key not in model.fitted.values()]]
        arrays += [np.concatenate([rows.y for rows in parts])]
        arrays += [np.concatenate([rows.inputs[key] for rows in parts]) for key in parts[0].inputs]
    for array in map(np.asarray, arrays):
        digest.update("\0".join(array).encode() if array.dtype.kind == "U" else array.astype("<f8").tobytes())
    return digest.hexdigest()


def _described(name: str, fit: Fit) -> str:
    curve, model = fit.curve, fit._estimate.model
    law = _LAW_KEYS.get(model.law.name, model.law.name)
    if model.law.name == "student-t" and not isinstance(curve.df, str):
        law = f"StudentT(df={float(curve.df)!r})"
    bounds = {}
    for key in model.names:
        low, high = curve.bounds.get(key, (None, None))
        bounds[key] = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    sigma = model.arguments["sigma"].text if "sigma" in model.arguments else None
    constants = {key: float(value) for key, value in model.constants.items()}
    others = {key: _plain(value) for key, value in curve.settings.items() if key not in _SPELT_OUT | {"derived"}}
    return f"(({name!r}, {model.predictor.text!r}, {sigma!r}, {law}, {bounds}), {constants}){others or ''}"


def _plain(value: Any) -> Any:
    """A setting with no address in memory and no abridged array in its ``repr``."""
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return getattr(value, "__name__", None) if callable(value) else np.asarray(value).tolist()
